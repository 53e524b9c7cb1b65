"""A module with one of its conditions inverted."""

import ast
import inspect


def _conditions(tree):
    """Each `if`, each comparison, and each side of an `and` or an `or` that is a condition."""
    found = []
    for node in ast.walk(tree):
        if isinstance(node, (ast.If, ast.IfExp)):
            found += [node.test, *(node.test.values if isinstance(node.test, ast.BoolOp) else ())]
        elif isinstance(node, ast.Compare):
            found.append(node)
    return sorted(set(found), key=lambda node: (node.lineno, node.col_offset, -node.end_col_offset))


class _Inverter(ast.NodeTransformer):
    def __init__(self, condition):
        self._condition = condition

    def visit(self, node):
        is_it = node is self._condition
        return ast.UnaryOp(ast.Not(), node) if is_it else self.generic_visit(node)


def inverted(module):
    """For each condition: its line and text, and a function that runs the module without it."""
    source = inspect.getsource(module)
    for number in range(len(_conditions(ast.parse(source)))):
        tree = ast.parse(source)
        condition = _conditions(tree)[number]
        tree = ast.fix_missing_locations(_Inverter(condition).visit(tree))
        code, names = compile(tree, module.__file__, "exec"), {"__package__": module.__package__}
        yield f"{condition.lineno}: {ast.unparse(condition)}", lambda c=code, n=names: exec(c, n)
