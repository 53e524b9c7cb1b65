"""The only file that touches MLIR objects: bytes to a Graph, and edits to text.

MLIR can crash on hostile input, so a process that serves HTTP never calls into this file.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, cached_property
from importlib import import_module
from typing import Any
from urllib.parse import unquote

from jaxlib.mlir import ir, passmanager
from jaxlib.mlir._mlir_libs import _jax_mlir_ext

from .edits import Edit, Erase, Insert, SetAttributes, SetOperand, SetType
from .errors import InputError, Location
from .graph import Block, Graph, Op, Type, Value, parse_type, split_commas
from .source import Limits, check_shape

_ESCAPE = re.compile(r"\\([0-9A-F]{2})|\\\\|%")
_PARSER_FILE = "-"
_UNVERIFIED = "tilesat_unverified."
_GENERIC_OP = re.compile(r'^ *(?:%[^"\n]* = )?"[\w.$]+"\([^)]*\)(?:\[[^\]]*\])?( <\{.*)?', re.M)
_PROPERTIES_END = re.compile(r'"(?:[^"\\]|\\.)*"|[{}]')


@cache
def _upstream_dialects() -> Any:
    registry = ir.DialectRegistry()
    _jax_mlir_ext.register_dialects(registry)
    return registry


def _frames(location: Any, name: str) -> Iterator[Location]:
    if isinstance(location, ir.FileLineColLoc):
        # The bindings abort on a file name that is not UTF-8, but print it with escapes.
        printed = str(location).removeprefix('loc("').rpartition('":')[0]
        file = unquote(_ESCAPE.sub(lambda m: "%" + (m[1] or m[0][-1].encode().hex()), printed))
        file = name if file == _PARSER_FILE else file
        if location.start_line:
            yield Location(file, location.start_line, location.start_col)
    elif isinstance(location, ir.NameLoc):
        yield from _frames(location.child_loc, name)
    elif isinstance(location, ir.CallSiteLoc):
        yield from _frames(location.callee, name)
        yield from _frames(location.caller, name)
    elif isinstance(location, ir.FusedLoc):
        for part in location.locations:
            yield from _frames(part, name)


def _refusal(code: str, error: Any, name: str) -> InputError:
    if not error.error_diagnostics:
        return InputError(code, error.message)
    first = error.error_diagnostics[0]
    if re.search(r"Dialect `\w+' not found|unregistered dialect", first.message):
        code = "unknown_dialect"
    detail = first.message.partition(". If this is intended")[0].strip()
    # A diagnostic's location is not downcast to its kind, but one made from its attribute is.
    location = ir.Location.from_attr(first.location.attr, first.location.context)
    return InputError(code, detail[:1000], next(_frames(location, name), None))


class _Attributes(Mapping[str, str]):
    """Prints an attribute only when a rule asks for it: most are never read."""

    __slots__ = ("_handle",)

    def __init__(self, handle: Any) -> None:
        self._handle = handle

    def __getitem__(self, name: str) -> str:
        return str(self._handle.attributes[name])

    def __contains__(self, name: object) -> bool:
        return name in self._handle.attributes

    def __iter__(self) -> Iterator[str]:
        return iter(list(self._handle.attributes))

    def __len__(self) -> int:
        return len(self._handle.attributes)


def _split_properties(rest_of_line: str) -> tuple[str, str]:
    """Splits ` <{a = 1}> : ...` into `a = 1` and ` : ...`."""
    depth = 0
    for token in _PROPERTIES_END.finditer(rest_of_line):
        depth += (token[0] == "{") - (token[0] == "}")
        if not depth:
            return rest_of_line[3 : token.start()], rest_of_line[token.end() + 1 :]
    return "", rest_of_line


def _properties(rest_of_line: str) -> dict[str, str]:
    entries = [entry.partition(" = ") for entry in split_commas(_split_properties(rest_of_line)[0])]
    return {key.strip('"'): value or "unit" for key, _, value in entries}


def _as_unregistered(op: re.Match[str]) -> str:
    """The bindings always verify, so the op gets a name that no dialect claims. Its properties
    become attributes, which edits can reach, unless regions stand between the two."""
    line = op[0]
    properties, rest = _split_properties(op[1] or "")
    if properties and not rest.startswith(" ("):
        head = line.removesuffix(op[1])
        tail = f", {rest[2:]}" if rest.startswith(" {") else f"}}{rest}"
        line = f"{head} {{{properties}{tail}"
    return line if '"builtin.module"' in line else line.replace('"', f'"{_UNVERIFIED}', 1)


class Module:
    """A parsed module, or a compiler's live one. Apply edits once: they outdate the numbering."""

    def __init__(self, module: Any, name: str = "<module>", *, foreign: bool = False) -> None:
        self._module, self._name, self._foreign = module, name, foreign

    @classmethod
    def parse(
        cls,
        source: str | bytes,
        name: str = "<module>",
        *,
        dialects: Sequence[str] = ("mosaic_gpu", "tpu"),
        foreign: bool = False,
        verify: bool = True,
    ) -> "Module":
        """Parses and verifies in a fresh context, with jaxlib's upstream and Mosaic `dialects`.

        `foreign` admits ops of any other dialect, in generic form and unverified.
        Without `verify`, every op of a generic text is read that way.
        """
        context = ir.Context()
        context.enable_multithreading(False)
        context.append_dialect_registry(_upstream_dialects())
        for dialect in dialects:
            import_module(f"jaxlib.mosaic.python.{dialect}").register_dialect(context)
        if not verify and isinstance(source, str):
            source, foreign = _GENERIC_OP.sub(_as_unregistered, source), True
        context.allow_unregistered_dialects = foreign
        try:
            return cls(ir.Module.parse(source, context), name, foreign=foreign)
        except ir.MLIRError as error:
            raise _refusal("parse_error", error, name) from None

    def run_passes(self, pipeline: str) -> None:
        """Must come before `graph`."""
        # A pass that makes ops of a dialect that is not loaded would make unregistered ones.
        self._module.context.load_all_available_dialects()
        try:
            with self._module.context:
                passmanager.PassManager.parse(pipeline).run(self._module.operation)
        except ir.MLIRError as error:
            raise _refusal("invalid_module", error, self._name) from None

    @cached_property
    def _ops(self) -> list[Any]:
        ops: list[Any] = []
        advance = ir.WalkResult.ADVANCE

        def visit(op: Any) -> Any:
            ops.append(op)
            return advance

        self._module.operation.walk(visit, ir.WalkOrder.PRE_ORDER)
        return ops

    def graph(self, limits: Limits) -> Graph:
        if len(self._ops) == 1:
            raise InputError("empty_module", "the module is empty")
        if len(self._ops) > limits.ops:
            detail = f"the module has {len(self._ops)} ops, over the limit of {limits.ops}"
            raise InputError("too_many_ops", detail)
        return self._walked[0]

    @cached_property
    def _walked(self) -> tuple[Graph, list[Any]]:
        """The Graph, and the MLIR value behind each of its values."""
        module, handles, name = self._module, self._ops, self._name
        ops: list[Op] = []
        values: dict[Any, Value] = {}
        types: dict[Any, Type] = {}
        homes: dict[Any, tuple[Op, Block]] = {}

        def read_frames(index: int) -> tuple[Location, ...]:
            # Naming the module here lets each op keep it alive, which an op's handle does not.
            with module.context:
                return tuple(_frames(handles[index].location, name))

        def define(defined: Any, owner: Op, is_argument: bool) -> tuple[Value, ...]:
            new = []
            # Iterating over an MLIR list ends in a C++ exception, which costs more than indexing.
            for position in range(len(defined)):
                handle = defined[position]
                kind = types.get(mlir_type := handle.type)
                if kind is None:
                    kind = types[mlir_type] = check_shape(parse_type(str(mlir_type)))
                values[handle] = value = Value(len(values), kind, owner, position, is_argument, [])
                new.append(value)
            return tuple(new)

        for index, (handle, attributes) in enumerate(zip(handles, self._attributes(), strict=True)):
            op = Op(index, handle.name.removeprefix(_UNVERIFIED), None, attributes, read_frames)
            ops.append(op)
            if index:
                op.parent, block = homes[handle.block]
                block.ops.append(op)
            op.results = define(handle.results, op, False)
            if count := len(regions := handle.regions):
                op.regions = blocks = [list[Block]() for _ in range(count)]
                for number in range(count):
                    inner = regions[number].blocks
                    for mlir_block in [inner[i] for i in range(len(inner))]:
                        blocks[number].append(Block(define(mlir_block.arguments, op, True), []))
                        homes[mlir_block] = op, blocks[number][-1]
        for op, handle in zip(ops, handles, strict=True):
            if count := len(operands := handle.operands):
                op.operands = tuple([values[operands[i]] for i in range(count)])
                for position, value in enumerate(op.operands):
                    value.uses.append((op, position))
        return Graph(ops, list(values.values())), list(values)

    def _attributes(self) -> list[Mapping[str, str]]:
        attributes: list[Mapping[str, str]] = [_Attributes(handle) for handle in self._ops]
        if self._foreign:
            # The bindings cannot reach the properties of an unregistered op, but they print them.
            text = self._module.operation.get_asm(print_generic_op_form=True, use_local_scope=True)
            for index, properties in enumerate(_GENERIC_OP.findall(text)):
                if properties:
                    attributes[index] = {**_properties(properties), **attributes[index]}
        return attributes

    def apply(self, edits: Iterable[Edit]) -> None:
        ops, context = self._ops, self._module.context
        attribute: Callable[[str], Any] = cache(lambda text: ir.Attribute.parse(text, context))
        mlir_type: Callable[[str], Any] = cache(lambda text: ir.Type.parse(text, context))
        inserted: dict[int, Any] = {}
        edits = list(edits)
        # Values are numbered before anything moves, and only if some edit names one.
        known = [] if all(type(e) is SetAttributes for e in edits) else self._walked[1]

        def value(number: int) -> Any:
            return inserted[number] if number in inserted else known[number]

        for edit in edits:
            match edit:
                case SetAttributes():
                    attributes = ops[edit.op].attributes
                    for name, text in edit.attributes.items():
                        if text is not None:
                            attributes[name] = attribute(text)
                        elif name in attributes:
                            del attributes[name]
                case SetOperand():
                    ops[edit.op].operands[edit.position] = value(edit.value)
                case SetType():
                    value(edit.value).set_type(mlir_type(edit.type))
                case Insert():
                    types = [mlir_type(text) for text in edit.results.values()]
                    new = self._insert(edit, [value(n) for n in edit.operands], types, attribute)
                    inserted.update(zip(edit.results, new.results, strict=True))
                case Erase():
                    ops[edit.op].erase()

    def _insert(
        self, edit: Insert, operands: list[Any], types: list[Any], attribute: Callable[[str], Any]
    ) -> Any:
        like, place = self._ops[edit.like], ir.InsertionPoint(self._ops[edit.before])
        attributes = {name: attribute(text) for name, text in edit.attributes.items()}
        if edit.name is not None:
            with suppress(ValueError):  # Loads the op's dialect, unless it is a foreign one.
                self._module.context.get_dialect_descriptor(edit.name.partition(".")[0])
            return ir.Operation.create(
                edit.name, types, operands, attributes, loc=like.location, ip=place
            )
        clone = like.clone(ip=place)
        for position, operand in enumerate(operands):
            clone.operands[position] = operand
        for result, result_type in zip(clone.results, types, strict=True):
            result.set_type(result_type)
        for name, parsed in attributes.items():
            clone.attributes[name] = parsed
        return clone

    def text(self, locations: bool = True) -> str:
        """Generic form, which is the only one that other versions of a compiler can read."""
        text: str = self._module.operation.get_asm(
            enable_debug_info=locations, print_generic_op_form=True, assume_verified=True
        )
        return text.replace(f'"{_UNVERIFIED}', '"') if self._foreign else text
