"""Writes an answer into the module, as pins and attributes, and reads the attributes back."""

import json
import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping

from ..errors import InputError
from ..ir.edits import Edit, SetAttributes, SetOperand, SetType
from ..ir.graph import Graph, Op, Value
from . import buffers
from .candidates import Choice, inferred_choice
from .flow import Merge, Step, unreshaped
from .inference import Inference
from .layouts import Layout, Tiles
from .model import Stated
from .pins import PinWriter
from .rules.reshapes import RESHAPES

OPERANDS, RESULTS = "tilesat.operand_layouts", "tilesat.result_layouts"
"""Arrays of strings, one for each operand and each result, and empty for what is no vector."""

VERSION = "stable_mosaic.version"


def is_dump(graph: Graph) -> bool:
    """Whether libtpu wrote the module, and so chose the tilings in it."""
    return any("tpu.main" in op.attributes for op in _functions(graph))


def _functions(graph: Graph) -> list[Op]:
    return [op for region in graph.ops[0].regions for block in region for op in block.ops]


def _unmark(graph: Graph) -> Iterator[Edit]:
    """libtpu refuses, on input, the marks that it leaves in its own dumps."""
    yield SetAttributes(0, {VERSION: None})
    if is_dump(graph):
        for function in _functions(graph):
            mark = "tpu.main" if "tpu.main" in function.attributes else "tpu.core_type"
            yield SetAttributes(function.index, {mark: None})


def _attributes(inference: Inference, choices: Mapping[Step, Choice]) -> Iterator[Edit]:
    arrays: defaultdict[Op, dict[str, list[str]]] = defaultdict(dict)

    def note(op: Op, name: str, position: int, layout: Layout) -> None:
        size = len(op.operands if name == OPERANDS else op.results)
        arrays[op].setdefault(name, [""] * size)[position] = str(layout)

    for step in inference.flow.steps:
        choice, plan = choices.get(step), inference.plans[step]
        if not (choice and plan and choice.plan[:2] == plan[:2]):
            choice = inferred_choice(step, inference)
        for op in (step.op, *step.twins):
            for position, layout in zip(
                step.positions, choice.takes if choice else (), strict=False
            ):
                note(op, OPERANDS, position, layout)
            if step.result and not step.result.is_argument:
                note(op, RESULTS, step.result.position, inference.layouts[step.result])
    for merge in inference.flow.nodes:
        if isinstance(merge, Merge) and not (value := merge.values[-1]).is_argument:
            note(value.owner, RESULTS, value.position, inference.layouts[value])
    for op, named in arrays.items():
        yield SetAttributes(op.index, {name: json.dumps(array) for name, array in named.items()})


def _retile(writer: PinWriter, tilings: Mapping[Value, Tiles]) -> None:
    """A scratch argument gets a tiled type, which an `erase_memref_layout` hides from its users."""
    types = {buffer: buffers.tiled_type(buffer.type, tiles) for buffer, tiles in tilings.items()}
    for buffer, text in types.items():
        writer.edits.append(SetType(buffer.id, text))
        block = buffer.owner.regions[0][0]
        if not buffers.stated_tiles(buffer.type):
            first = block.ops[0]
            plain = writer.insert(first, first, buffers.ERASE, [buffer.id], buffer.type.text)
            writer.edits += [SetOperand(op.index, n, plain) for op, n in buffer.uses]
        arguments = ", ".join(types.get(value, value.type.text) for value in block.arguments)
        signature: dict[str, str | None] = {"function_type": f"({arguments}) -> ()"}
        writer.edits.append(SetAttributes(buffer.owner.index, signature))


def edits(graph: Graph, inference: Inference, choices: Mapping[Step, Choice]) -> list[Edit]:
    writer, chip = PinWriter(graph), inference.flow.chip
    changed = {b: t for b, t in inference.tilings.items() if t != buffers.tilings(b, chip)[0]}
    _retile(writer, changed)
    for (step, number), layout in inference.pins.items():
        position = step.positions[number]
        for op in (step.op, *step.twins):
            value = op.operands[position]
            value = unreshaped(value) if op.name in RESHAPES else value
            pinned = writer.pin(value, layout, op)
            writer.edits.append(SetOperand(op.index, position, pinned))
    return [*_unmark(graph), *writer.edits, *_attributes(inference, choices)]


def _read(op: Op, name: str, position: int) -> Layout:
    texts = re.findall(r'"([^"]*)"', op.attributes.get(name, ""))
    if position >= len(texts) or not texts[position]:
        detail = f"`{op.name}` states no layout in `{name}`: solve the module to get them"
        raise InputError("missing_layout", detail, op.location)
    try:
        layout = Layout.parse(texts[position])
    except ValueError as error:
        raise InputError("bad_layout", str(error), op.location) from None
    return layout


def read_stated(graph: Graph, stock: Inference) -> Stated:
    """A module with pins and none of our attributes states what its pins bring about."""
    flow = stock.flow
    stated: Stated = {}
    has_attributes = any(RESULTS in op.attributes for op in graph.ops)
    by_pins = not has_attributes and any(step.pinned for step in flow.steps)
    for step in flow.steps:
        op, result = step.op, step.result
        takes: tuple[Hashable, ...]
        if by_pins or (result and result.is_argument):
            choice = inferred_choice(step, stock)
            takes = choice.takes if choice else stock.arrivals[step]
            stated[step] = takes, stock.layouts[result] if result else None
            continue
        takes = tuple(_read(op, OPERANDS, position) for position in step.positions)
        gives = _read(op, RESULTS, result.position) if result else None
        stated[step] = (*takes, *stock.arrivals[step][len(takes) :]), gives
    return stated
