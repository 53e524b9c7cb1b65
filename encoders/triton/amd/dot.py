"""The rules of `tt.dot` and `tt.dot_scaled` on AMD's matrix cores."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import product

from ....solver.layouts.linear import BLOCK, LANE, REGISTER, WARP, LinearLayout
from ....solver.problem import Variable, relation
from ...ir.graph import Op, Value
from ..attributes import Layout, is_tensor, layout, layout_of
from ..bridge import MULTIPLY_ADDS
from ..layouts import LEVELS, Shape, dot_operand, is_blocked, linear
from ..miscompiles import how_to_name
from ..model import RULES, Model, rule
from ..rules.dot import ELEMENT_FORMATS, check_dot, check_scaled_dot, multiply, offer_vector_units
from ..targets import Work
from . import matmul as cores
from .chips import Chip, chip
from .layouts import SCALED_WMMA_K, Accumulator, Wmma, by, operand_axes, unsplit
from .matmul import Matmul
from .spelling import read, write

_OFFERED = 8
"""Accumulators offered for an AutoLayout, beside those that the module already names."""
_NAMES = "AB"
_ZERO = re.compile(r"dense<0(\.0+e\+00)?>")
PRECISIONS = ("tf32", "tf32x3", "ieee", "bf16x3", "bf16x6")


def _member(op: Op, attribute: str, members: Sequence[str], default: str = "") -> str:
    """Reads an enumeration, which generic form gives by its number."""
    if attribute not in op.attributes:
        return default
    number = op.integer(attribute)
    return members[number] if 0 <= number < len(members) else str(number)


@rule("tt.dot", vendor="amd")
def dot(op: Op, m: Model) -> None:
    if not check_dot(op, m):
        return
    a, b, accumulator = (value.type for value in op.operands)
    hardware, types = chip(m.target.name), (a.element, b.element)
    fast = _member(op, "inputPrecision", PRECISIONS, "ieee") == "tf32"
    if fast and types == ("f32", "f32") and hardware.shapes("tf32", "tf32", "f32"):
        types = ("tf32", "tf32")
    start = op.operands[2].owner
    matmul = Matmul(
        hardware,
        accumulator.shape,
        a.shape[-1],
        types,
        accumulator.element,
        a.bits,
        from_zero=start.name == "arith.constant" and bool(_ZERO.match(start.attributes["value"])),
        doubled=types[0] == "tf32" and m.release.doubles_tf32,
        early_wmma=not m.release.completes_wmma,
    )
    stated = layout_of(op.result)
    if MULTIPLY_ADDS in op.attributes:
        RULES[op.name](op, m)
    elif is_blocked(stated) or (stated.is_auto and not _accumulators(op, m, matmul)):
        _multiply_on_vector_units(op, m, matmul)
    elif _may_leave_matrix_cores(m, matmul) and not _accumulators(op, m, matmul):
        multiply(op, m, f"no k_width is right for a K of {matmul.k}")
    else:
        _multiply(op, m, matmul, scales={})


def _may_leave_matrix_cores(m: Model, matmul: Matmul) -> bool:
    """Triton 3.7 gives WMMA a dot of any K. The vector units take a word of K at a time."""
    fills_a_word = matmul.types[0] in ("f16", "bf16", "i8") and matmul.k * matmul.bits >= 32
    on_wmma = matmul.chip.core == "WMMA" and bool(matmul.instructions())
    return matmul.early_wmma and on_wmma and not m.gluon and fills_a_word


def _multiply_on_vector_units(op: Op, m: Model, matmul: Matmul) -> None:
    RULES[op.name](op, m)
    if not layout_of(op.result).is_auto:
        return
    m.notice("no_matrix_instruction", f"{matmul.lack()}: it runs on the vector units", op)
    m.require(op, m.values[op.result], relation(is_blocked), "amd.instruction", matmul.lack())
    offer_vector_units(op, m)


@rule("tt.dot_scaled", vendor="amd")
def scaled_dot(op: Op, m: Model) -> None:
    if not check_scaled_dot(op, m):
        return
    hardware, (a, _, accumulator) = chip(m.target.name), op.operands[:3]
    formats = (
        _member(op, "a_elem_type", ELEMENT_FORMATS),
        _member(op, "b_elem_type", ELEMENT_FORMATS),
    )
    given = [index for index, scale in enumerate(op.segments()[3:]) if scale]
    scales = {index: position for position, index in enumerate(given, start=3)}
    k = a.type.shape[-1] * (2 if formats[0] == "e2m1" else 1)
    matmul = Matmul(hardware, accumulator.type.shape, k, formats, accumulator.type.element, bits=8)
    matmul = replace(matmul, early_wmma=not m.release.completes_wmma)
    tensors = [op.operands[position] for position in scales.values()]
    if not all(map(_is_uniform, tensors)):
        matmul = replace(matmul, scale_block=k // tensors[0].type.shape[-1])
    if fault := _scaled_fault(op, m, matmul, scales):
        m.unsatisfiable(op, *fault)
    else:
        _multiply(op, m, matmul, scales)


def _is_uniform(value: Value) -> bool:
    """Whether all of its elements are equal, as those of an absent or a scalar scale are."""
    op = value.owner
    if value.is_argument:
        return False
    if op.name in ("ttg.convert_layout", "gluon.set_auto_layout", "tt.broadcast"):
        return op.operands[0].type.size == 1 or _is_uniform(op.operands[0])
    splat = op.name == "arith.constant" and op.attributes["value"][len("dense<")] not in '["'
    return splat or op.name == "tt.splat"


def _scaled_fault(
    op: Op, m: Model, matmul: Matmul, scales: dict[int, int]
) -> tuple[str, str] | None:
    """What no layout could put right."""
    hardware = matmul.chip
    for name, side, kind in zip(_NAMES, ("lhs", "rhs"), matmul.types, strict=True):
        if kind not in cores.FORMATS:
            return "amd.scaled.format", f"{name} must be e2m1, e4m3 or e5m2, not {kind}"
        if kind == "e2m1" and op.attributes.get(f"{side}_k_pack") == "false":
            return "amd.scaled.packing", f"{name} must pack its two values a byte along K"
    if not matmul.instructions():
        return "amd.instruction", matmul.lack()
    if len(scales) == 1 or (not scales and hardware.core == "WMMA"):
        both = "both scales" if hardware.core == "WMMA" else "both scales or neither"
        return "amd.scale.missing", f"a scaled {hardware.core} takes {both}: 127 scales by one"
    # gfx1250 can also scale every 16 values, but early releases do not use that.
    finer = hardware.core == "WMMA" and 16 in m.release.scale_blocks and not _is_counted(op, m)
    blocks = (cores.SCALE_BLOCK, 16) if finer else (cores.SCALE_BLOCK,)
    shapes = {index: op.operands[position].type.shape for index, position in scales.items()}
    for index, shape in shapes.items():
        block = matmul.k // shapes[0][-1]
        block = block if block in blocks else cores.SCALE_BLOCK
        if shape != (needed := replace(matmul, scale_block=block).scale_shape(index)):
            return "amd.scale.shape", (
                f"{_NAMES[index]} has one scale for every {block} of its {matmul.k} values along "
                f"K, so its scales must be {by(needed)}, not {by(shape)}"
            )
    return None


def _either(words: Sequence[object]) -> str:
    *others, last = map(str, words)
    return f"{', '.join(others)} or {last}" if others else last


def _named(m: Model) -> list[Accumulator]:
    """The accumulators that the module's layouts name, if only as a parent."""
    found = []
    for encoding in dict.fromkeys(layout_of(v) for v in m.graph.values if is_tensor(v)):
        while isinstance(parent := encoding.get("parent"), Layout):
            encoding = parent
        found.append(read(encoding))
    return [one for one in dict.fromkeys(found) if one is not None]


def _is_counted(op: Op, m: Model) -> bool:
    """Whether WMMA is to be spelled as Triton 3.6 does."""
    stated = read(layout_of(op.result))
    named = (one for one in ([stated] if stated else _named(m)) if isinstance(one, Wmma))
    return next((one.counted for one in named), m.release.counts_wmma_warps)


def _accumulators(op: Op, m: Model, matmul: Matmul) -> list[Accumulator]:
    """What an accumulator that is not given could be."""
    best = cores.accumulators(matmul, m.warps(op), _is_counted(op, m))[:_OFFERED]
    named = [one for one in _named(m) if _is_right(one, matmul)]
    return list(dict.fromkeys([*named, *best]))


def _is_right(accumulator: Accumulator, matmul: Matmul) -> bool:
    fits = cores.suits_chip(accumulator, matmul.chip) and cores.has_instruction(accumulator, matmul)
    return (
        fits and accumulator.rank == len(matmul.shape) and bool(cores.k_widths(accumulator, matmul))
    )


def _multiply(op: Op, m: Model, matmul: Matmul, scales: dict[int, int]) -> None:
    """`scales` gives the position of each operand's scales."""
    accumulator = m.result(op)
    m.use(op, 2, accumulator, convertible=True)
    operands = [m.operand(op, index) for index in (0, 1)]
    scale_of = {index: m.operand(op, position) for index, position in scales.items()}
    shapes = {index: op.operands[position].type.shape for index, position in scales.items()}
    stated = read(m.stated[accumulator])

    _require_instruction(op, m, matmul, accumulator)
    for index, operand in enumerate(operands):
        _require_operand(op, m, matmul, index, (accumulator, operand), stated)
    m.require(
        op,
        tuple(operands),
        relation(_same_k_width),
        "amd.k_width.same",
        "A and B must have one k_width",
    )
    for index, scale in scale_of.items():
        message = _scale_advice(m.stated[operands[index]], m.stated[scale], index, shapes, matmul)
        variables = operands[index], scale
        arguments = index, shapes[index], matmul.k
        m.require(
            op,
            variables,
            relation(_follows, *arguments),
            "amd.scale.layout",
            message,
            miscompiles=True,
        )
    m.charge(op, accumulator, relation(_work, matmul), "amd.matrix", "the matrix instructions")

    settled = stated is not None and _is_right(stated, matmul)
    choices = [stated] if stated and settled else _accumulators(op, m, matmul)
    written = [m.stated[operand] for operand in operands]
    if not m.names_release and any(layout.is_auto for layout in written):
        _warn_if_releases_differ(op, m, matmul, choices)
    m.add_candidates(accumulator, [write(choice) for choice in choices])
    for choice, index in product(choices, (0, 1)):
        legal = cores.k_widths(choice, matmul)
        best = cores.k_widths(choice, replace(matmul, from_zero=False))
        # A scaled dot is offered only the width that Triton itself uses.
        best = best[: 1 if matmul.scale_block else 2]
        widths = [*best, *(one["kWidth"] for one in written if one.get("kWidth") in legal)]
        parent = cores.parent(choice, index, matmul)
        m.add_candidates(
            operands[index], [dot_operand(write(parent), index, width) for width in widths]
        )
        if index in scale_of:
            m.add_candidates(scale_of[index], [_scale(parent, index, shapes[index], matmul.k)])
    # Triton fits its buffers and its loop's schedule to its matrix layouts, so right ones stay.
    if settled and not m.gluon:
        own = m.stated[accumulator]
        fits = _same_k_width(*written) and all(
            _has_parent(own, operand, index, matmul) and _has_k_width(own, operand, matmul)
            for index, operand in enumerate(written)
        )
        for variable in (accumulator, *operands) if fits else (accumulator,):
            m.keep_layout(op, variable, "amd.stock", "a dot keeps the layouts that Triton chose")


def _warn_if_releases_differ(op: Op, m: Model, matmul: Matmul, choices: list[Accumulator]) -> None:
    early = replace(matmul, doubled=matmul.types[0] == "tf32", early_wmma=True)
    for choice in choices:
        offered = set(cores.k_widths(choice, matmul)[:2])
        if not _is_right(choice, early) or offered - set(cores.k_widths(choice, early)):
            message = f"this dot suits Triton {m.release.name}, and older ones may get it wrong"
            m.notice("assumed_release", f"{message}. {how_to_name(m.release)}", op)


def _require_instruction(op: Op, m: Model, matmul: Matmul, accumulator: Variable) -> None:
    hardware = matmul.chip
    message = f"{hardware.name} has no matrix cores, so the accumulator must be blocked"
    if hardware.core:
        message = (
            f"on {hardware.name} the accumulator must be a {hardware.core} layout of version "
            f"{hardware.version}"
        )
    m.require(op, accumulator, relation(_suits, hardware), "amd.version", message, miscompiles=True)
    message = matmul.lack()
    if shapes := matmul.instructions():
        a, b = matmul.types
        message = f"{a} times {b} with K = {matmul.k} needs the instruction shape "
        message += _either([by(shape) for shape in shapes])
        if any(shape[:2] == (64, 4) for shape in shapes):
            message += " (64x4 transposed, 4x64 not)"
        if matmul.accumulator == "f64":
            message += ", with element_bitwidth 64"
    m.require(
        op,
        accumulator,
        relation(_has_instruction, matmul),
        "amd.instruction",
        message,
        miscompiles=True,
    )


def _require_operand(
    op: Op,
    m: Model,
    matmul: Matmul,
    index: int,
    variables: tuple[Variable, Variable],
    stated: Accumulator | None,
) -> None:
    name = _NAMES[index]
    message = f"{name} must be dot operand {index}, with the accumulator's layout as its parent"
    if matmul.chip.core == "WMMA" and matmul.is_packed(index):
        message += " but half of its instruction's K, since e2m1 packs two values a byte"
    m.require(op, variables, relation(_has_parent, index, matmul), "amd.operand.parent", message)
    message = f"{name}'s k_width must give each instruction its own values of K"
    if widths := stated and sorted(cores.k_widths(stated, matmul)):
        reason = "each instruction gets its own values of K"
        reason = "each scale meets its own values" if matmul.scale_block else reason
        message = f"{name}'s k_width must be {_either(widths)}, so that {reason}"
    elif stated:
        message += ", which none does under this accumulator"
    m.require(
        op, variables, relation(_has_k_width, matmul), "amd.k_width", message, miscompiles=True
    )


def _scale(parent: Accumulator, index: int, shape: Shape, k: int) -> Layout:
    """Triton's lowering takes only `#ttg.linear` here, even where a blocked layout is the same."""
    found = parent.scale(index, shape, k // shape[-1])
    return layout("ttg.linear", **{level: found.bases(level) for level in LEVELS})


def _scale_advice(
    operand: Layout, scale: Layout, index: int, shapes: dict[int, Shape], matmul: Matmul
) -> str:
    name, other = _NAMES[index], _NAMES[1 - index]
    derive = f"get_{str(matmul.chip.core).lower()}_scale_layout"
    message = f"{name}'s scales must be in the layout that {derive} derives from {name}'s"
    parent, own = _parent(operand), shapes[index]
    if parent is None or _follows(operand, scale, index, own, matmul.k):
        return message
    if parent.blocks:
        # Before Triton 3.9, `derive` leaves a cluster out, or splits the scales as the result.
        needed = _scale(parent, index, own, matmul.k)
        fields = [*([list(basis) for basis in needed[level]] for level in LEVELS), list(own)]
        return (
            f"each block of a cluster needs all the scales of its part of {name}, so they must "
            f"be in gl.DistributedLinearLayout({', '.join(map(str, fields))})"
        )
    twin = dot_operand(operand["parent"], 1 - index, cores.SCALED_K_WIDTH)
    if any(_follows(twin, scale, 1 - index, shape, matmul.k) for shape in shapes.values()):
        message += f", not from {other}'s"
    return message


# Each relation holds where an earlier one already fails, so that one mistake has one reason.


def _parent(operand: Layout) -> Accumulator | None:
    parent = operand.get("parent")
    return read(parent) if operand.name == "ttg.dot_op" and isinstance(parent, Layout) else None


def _suits(accumulator: Layout, hardware: Chip) -> bool:
    found = read(accumulator)
    return found is not None and cores.suits_chip(found, hardware)


def _has_instruction(accumulator: Layout, matmul: Matmul) -> bool:
    found = read(accumulator)
    if found is None or not cores.suits_chip(found, matmul.chip):
        return True
    return cores.has_instruction(found, matmul)


def _has_parent(accumulator: Layout, operand: Layout, index: int, matmul: Matmul) -> bool:
    found, parent = read(accumulator), _parent(operand)
    if found is None:
        return True
    if parent is None or operand.get("opIdx") != index:
        return False
    k = operand_axes(index)[0]
    return unsplit(parent, k) == unsplit(cores.parent(found, index, matmul), k)


def _has_k_width(accumulator: Layout, operand: Layout, matmul: Matmul) -> bool:
    found = read(accumulator)
    if found is None or _parent(operand) is None or not cores.has_instruction(found, matmul):
        return True
    return operand.get("kWidth") in cores.k_widths(found, matmul)


def _same_k_width(a: Layout, b: Layout) -> bool:
    return not (_parent(a) and _parent(b)) or a.get("kWidth") == b.get("kWidth")


def _follows(operand: Layout, scale: Layout, index: int, shape: Shape, k: int) -> bool:
    parent = _parent(operand)
    if parent is None or parent.rank != len(shape):
        return True
    if scale.name != "ttg.linear" or (found := linear(scale, shape)) is None:
        return False
    block = k // shape[-1]
    needed = parent.scale(index, shape, block)
    if isinstance(parent, Wmma) and not parent.counted and parent.instruction[0] == 16:
        return _as_looked_up(found, block) == _as_looked_up(needed, block)
    return found == needed


def _as_looked_up(scales: LinearLayout, block: int) -> tuple[object, ...]:
    """From Triton 3.7, WMMA finds an instruction's run of scales in any registers, and in either
    half of the wave."""
    registers, lanes = scales.columns(REGISTER), scales.columns(LANE)
    run = (SCALED_WMMA_K // block).bit_length() - 1
    rest = {*registers[run:], *lanes[-1:]} - {0}
    return registers[:run], rest, lanes[:-1], scales.columns(WARP), scales.columns(BLOCK)


def _work(accumulator: Layout, matmul: Matmul) -> Work:
    found = read(accumulator)
    if found is None or found.rank != len(matmul.shape):
        return Work()
    return Work(matrix=cores.multiply_adds(found, matmul) / 1000)
