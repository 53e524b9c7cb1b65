"""A module with one small thing changed, which some test should notice."""

import ast
import copy
import inspect
from typing import NamedTuple

_BOUNDARIES = {ast.Lt: ast.LtE, ast.LtE: ast.Lt, ast.Gt: ast.GtE, ast.GtE: ast.Gt}
_OPERATORS = {
    ast.And: ast.Or,
    ast.Or: ast.And,
    ast.Add: ast.Sub,
    ast.Sub: ast.Add,
    ast.Mult: ast.FloorDiv,
    ast.FloorDiv: ast.Mult,
    ast.Mod: ast.FloorDiv,
}
_OPPOSITES = {"min": "max", "max": "min", "any": "all", "all": "any"}


class Mutant(NamedTuple):
    kind: str
    old: ast.AST
    new: ast.AST

    def __str__(self):
        return f"{self.old.lineno}: {ast.unparse(self.old)} -> {ast.unparse(self.new)}"

    def code(self, tree, file):
        """Of the tree that `old` is in, which stays as it is."""
        changed = copy.deepcopy(tree, {id(self.old): ast.copy_location(self.new, self.old)})
        return compile(ast.fix_missing_locations(changed), file, "exec")


def _conditions(tree):
    """Each `if`, each comparison, and each side of an `and` or an `or` that is a condition."""
    found = []
    for node in ast.walk(tree):
        if isinstance(node, (ast.If, ast.IfExp)):
            found += [node.test, *(node.test.values if isinstance(node.test, ast.BoolOp) else ())]
        elif isinstance(node, ast.Compare):
            found.append(node)
    return sorted(set(found), key=lambda node: (node.lineno, node.col_offset, -node.end_col_offset))


def _with(node, **fields):
    return type(node)(**dict(ast.iter_fields(node)) | fields)


def _changes(node):
    match node:
        case ast.Expr(ast.Call()):
            yield "dropped call", ast.Pass()
        case ast.Compare(ops=ops):
            for at, op in enumerate(ops):
                if other := _BOUNDARIES.get(type(op)):
                    yield "comparison", _with(node, ops=[*ops[:at], other(), *ops[at + 1 :]])
        case ast.Constant(bool(value)):
            yield "constant", ast.Constant(not value)
        case ast.Constant(int(value)):
            yield "constant", ast.Constant(value + 1)
        case ast.BoolOp(op=op) | ast.BinOp(op=op) | ast.AugAssign(op=op) if type(op) in _OPERATORS:
            yield "operator", _with(node, op=_OPERATORS[type(op)]())
        case ast.Call(ast.Name(name)) if name in _OPPOSITES:
            yield "operator", _with(node, func=ast.Name(_OPPOSITES[name], ast.Load()))


def mutants(tree):
    """All of them, but for those in the text of a message or in a `case` pattern."""
    fixed = [node for node in ast.walk(tree) if isinstance(node, (ast.JoinedStr, ast.pattern))]
    spared = {inner for node in fixed for inner in ast.walk(node)}
    found = [Mutant("condition", node, ast.UnaryOp(ast.Not(), node)) for node in _conditions(tree)]
    found += [Mutant(kind, node, new) for node in ast.walk(tree) for kind, new in _changes(node)]
    return [mutant for mutant in found if mutant.old not in spared]


def inverted(module):
    """For each condition: its line and text, and a function that runs the module without it."""
    tree = ast.parse(inspect.getsource(module))
    for mutant in mutants(tree):
        if mutant.kind == "condition":
            code, names = mutant.code(tree, module.__file__), {"__package__": module.__package__}
            yield str(mutant), lambda c=code, n=names: exec(c, n)
