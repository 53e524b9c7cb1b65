"""jaxlib's MLIR, for every encoder: bytes to a Graph, and edits to text.

MLIR can crash on hostile input, so a process that serves HTTP never calls into this file.
"""

import re
import resource
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, cached_property, partial
from importlib import import_module
from typing import Any

from jaxlib.mlir import ir, passmanager
from jaxlib.mlir._mlir_libs import _jax_mlir_ext

from ..errors import InputError, Location
from .containers import LOCATIONS_FOLLOW
from .edits import Carry, Edit, Erase, Insert, SetAttributes, SetOperand, SetType
from .graph import Block, Graph, Op, Type, Value, parse_type, split_commas
from .locator import Locator, unescaped
from .memory_file import memory_file
from .source import Limits, check_shape

_PARSER_FILE = "-"
_UNVERIFIED = "tilesat_unverified."
_UNVERIFIED_NAME = re.compile(rf'"{re.escape(_UNVERIFIED)}(?=[\w.$]+"\()')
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
        file = unescaped(str(location).removeprefix('loc("').rpartition('":')[0])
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


def _printed(module: Any, **flags: bool) -> str:
    """To a string MLIR calls Python for every token, which takes longer than the printing. To a
    file it does not, but it aborts if a write fails, as one past `ulimit -f` would."""
    if resource.getrlimit(resource.RLIMIT_FSIZE)[0] != resource.RLIM_INFINITY:
        return str(module.operation.get_asm(**flags))
    with memory_file() as (file, path):
        module.operation.print(file=path, **flags)
        return file.read().decode()


def _listed_locations(bytecode: bytes, context: Any) -> list[Any]:
    """The bindings cannot index an array of locations, so each is read as an empty module's."""
    text = _printed(ir.Module.parse(bytecode, context), enable_debug_info=True)
    listed = re.search(r"^module attributes \{tpu\.locs = \[(.*)\]\}", text, re.M)
    aliases = re.findall(r"^#loc\d* = .*", text, re.M)
    holders = [f"module {{}} loc({alias})" for alias in listed[1].split(", ")] if listed else []
    return [op.location for op in ir.Module.parse("\n".join(aliases + holders), context).body]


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


def _with_editable_constant(op: re.Match[str]) -> str:
    """A constant's value repeats its type, so edits must be able to reach it."""
    return _as_unregistered(op) if '"arith.constant"(' in op[0] else op[0]


def _carrying(loop: Any, start: Any, yielded: Any, attributes: dict[str, Any]) -> Any:
    """A new loop in place of `loop`, with its body: MLIR cannot add a result to an op."""
    body, types = loop.regions[0].blocks[0], [result.type for result in loop.results]
    end, operands = body.operations[len(body.operations) - 1], [*loop.operands, start]
    with loop.location, ir.InsertionPoint(end):
        ir.Operation.create(end.name, [], [*end.operands, yielded])
    with loop.location, ir.InsertionPoint(loop):
        new = ir.Operation.create(loop.name, [*types, start.type], operands, attributes, regions=1)
    end.erase()
    body.append_to(new.regions[0])
    for old, result in zip(loop.results, new.results, strict=False):
        old.replace_all_uses_with(result)
    loop.erase()
    return new


class Module:
    """A parsed module, or a compiler's live one. Edits outdate its Graph's numbering."""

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
        return cls._parsed(source, name, context, foreign)

    @classmethod
    def parse_foreign(cls, text: str, name: str = "<module>") -> "Module":
        """Reads the generic form that another build of MLIR wrote, with none of jaxlib's dialects.

        Even `arith` and `gpu` differ between builds: ours would add to their ops, or refuse them.
        """
        context = ir.Context()
        context.enable_multithreading(False)
        return cls._parsed(_GENERIC_OP.sub(_with_editable_constant, text), name, context, True)

    @classmethod
    def _parsed(cls, source: str | bytes, name: str, context: Any, foreign: bool) -> "Module":
        context.allow_unregistered_dialects = foreign
        locations = b""
        if isinstance(source, bytes):
            source, _, locations = source.partition(LOCATIONS_FOLLOW)
        try:
            module = cls(ir.Module.parse(source, context), name, foreign=foreign)
            if locations:
                module._locate(_listed_locations(locations, context))
        except ir.MLIRError as error:
            raise _refusal("parse_error", error, name) from None
        return module

    def _locate(self, locations: list[Any]) -> None:
        """Each op has one, and then each argument of its blocks. Any other count is ignored."""
        arguments = [
            [each for region in op.regions for block in region.blocks for each in block.arguments]
            for op in self._ops
        ]
        if len(locations) == len(self._ops) + sum(map(len, arguments)):
            rest = iter(locations)
            for op, own in zip(self._ops, arguments, strict=True):
                op.location = next(rest)
                for argument in own:
                    argument.set_location(next(rest))
        del self._ops  # A pass may replace them.

    def number_ops(self, file: str) -> None:
        """Moves op 0 to line 1 of `file`, and so on, so that a compiler's error names one op."""
        with self._module.context:
            for line, op in enumerate(self._ops, 1):
                op.location = ir.Location.file(file, line, 0)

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

        locator = Locator(read_frames)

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
            op = Op(index, handle.name.removeprefix(_UNVERIFIED), None, attributes, locator)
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
            text = _printed(self._module, print_generic_op_form=True, use_local_scope=True)
            for index, properties in enumerate(_GENERIC_OP.findall(text)):
                if properties:
                    attributes[index] = {**_properties(properties), **attributes[index]}
        return attributes

    def apply(self, edits: Iterable[Edit | Carry]) -> None:
        ops, context = self._ops, self._module.context
        attribute: Callable[[str], Any] = cache(lambda text: ir.Attribute.parse(text, context))
        mlir_type: Callable[[str], Any] = cache(lambda text: ir.Type.parse(text, context))
        inserted: dict[int, Any] = {}
        edits = list(edits)
        # Values are numbered before anything moves, and only if some edit names one.
        known = [] if all(type(e) is SetAttributes for e in edits) else self._walked[1]

        # What cannot be parsed must fail before a compiler's live module is half edited.
        for edit in edits:
            if isinstance(edit, (SetAttributes, Insert)):
                list(map(attribute, filter(None, edit.attributes.values())))
            if isinstance(edit, Insert):
                list(map(mlir_type, edit.results.values()))
            elif isinstance(edit, SetType):
                mlir_type(edit.type)

        def value(number: int) -> Any:
            return inserted[number] if number in inserted else known[number]

        bodies: list[Any] = []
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
                    operands = [value(n) for n in edit.operands]
                    new = self._insert(edit, operands, types, attribute, bodies)
                    inserted.update(zip(edit.results, new, strict=True))
                case Erase():
                    # MLIR would not object, and the process would crash at the next walk.
                    if any(True for result in ops[edit.op].results for _ in result.uses):
                        raise ValueError(f"an edit erases a {ops[edit.op].name} that is in use")
                    ops[edit.op].erase()
                case Carry():
                    body = ops[edit.loop].regions[0].blocks[0]
                    start, location = value(edit.start), ops[edit.loop].location
                    inserted[edit.argument] = body.add_argument(start.type, location)
        # These replace loops, whose results the edits above may name.
        for edit in (edit for edit in edits if isinstance(edit, Carry)):
            kept = {name: attribute(text) for name, text in edit.attributes.items()}
            ops[edit.loop] = _carrying(ops[edit.loop], value(edit.start), value(edit.yielded), kept)
        for walk in ("_ops", "_walked"):
            vars(self).pop(walk, None)

    def _insert(
        self,
        edit: Insert,
        operands: list[Any],
        types: list[Any],
        attribute: Callable[[str], Any],
        bodies: list[Any],
    ) -> Any:
        """Returns the values that it defines. `bodies` are those of new loops, until they yield."""
        like = self._ops[edit.like]
        place = ir.InsertionPoint(bodies[-1] if bodies else self._ops[edit.before])
        attributes = {name: attribute(text) for name, text in edit.attributes.items()}
        if edit.name is not None:
            with suppress(ValueError):  # Loads the op's dialect, unless it is a foreign one.
                self._module.context.get_dialect_descriptor(edit.name.partition(".")[0])
            create = partial(ir.Operation.create, edit.name, loc=like.location, ip=place)
            if edit.kind == "loop":
                results, arguments = types[: len(types) // 2], types[len(types) // 2 :]
                loop = create(results, operands, attributes, regions=1)
                locations = [like.location] * len(arguments)
                bodies.append(loop.regions[0].blocks.append(*arguments, arg_locs=locations))
                return [*loop.results, *bodies[-1].arguments]
            if bodies and edit.name == "scf.yield":
                bodies.pop()
            return create(types, operands, attributes).results
        clone = like.clone(ip=place)
        for position, operand in enumerate(operands):
            clone.operands[position] = operand
        for result, result_type in zip(clone.results, types, strict=True):
            result.set_type(result_type)
        for name, parsed in attributes.items():
            clone.attributes[name] = parsed
        return clone.results

    def text(self, locations: bool = True) -> str:
        """Generic form, which is the only one that other versions of a compiler can read."""
        text = _printed(
            self._module,
            enable_debug_info=locations,
            print_generic_op_form=True,
            assume_verified=True,
        )
        return _UNVERIFIED_NAME.sub('"', text) if self._foreign else text
