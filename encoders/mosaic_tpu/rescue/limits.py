"""The kinds of op that Mosaic has been seen to refuse, in the words of a kernel's author.

No limit is a constraint. Each release of libtpu lifts some, so an op at a limit is only a suspect
until the user's own libtpu has refused it.
"""

from collections.abc import Callable, Container
from typing import NamedTuple

from ...ir.graph import Graph, Op, Type
from .. import buffers
from ..flow import unreshaped
from ..rules import RULES
from ..rules.elementwise import POINTWISE
from ..rules.reshapes import RESHAPES
from ..rules.transfer import CONTROL_FLOW, constant_of, names
from ..targets import CHIPS, DEFAULT_CHIP, LANES, SUBLANES
from .arithmetic import CASTS
from .carries import BRANCHING, is_awkward
from .windows import ACCESSES, Span, Window, window_of


class Limit(NamedTuple):
    name: str
    ops: Container[str]
    applies: Callable[[Op], bool]
    rule: str
    fix: str


def _vectors(op: Op) -> list[Type]:
    return [value.type for value in (*op.operands, *op.results) if value.type.kind == "vector"]


def _always(op: Op) -> bool:
    return True


def _is_narrow(op: Op) -> bool:
    return any(vector.bits < 32 for vector in _vectors(op))


def _is_not_words(op: Op) -> bool:
    return _is_narrow(op) or any(len(vector.shape) < 2 for vector in _vectors(op))


def _ends(op: Op) -> tuple[tuple[int, ...], tuple[int, ...]]:
    return (1, *unreshaped(op.result).type.shape), (1, *op.result.type.shape)


def _gains_last_axis(op: Op) -> bool:
    before, after = _ends(op)
    return _is_narrow(op) and after[-1] == 1 != before[-1]


def _regroups(op: Op) -> bool:
    before, after = ([n for n in shape if n != 1] for shape in _ends(op))
    loses_last_axis = _ends(op)[0][-1] == 1 != _ends(op)[1][-1]
    return before[-1:] != after[-1:] or loses_last_axis


def _parts_packed_rows(op: Op) -> bool:
    before, after = _ends(op)
    return op.result.type.bits == 1 or (_is_narrow(op) and before[-2:] != after[-2:])


def _access(applies: Callable[[Window], bool]) -> Callable[[Op], bool]:
    return lambda op: (window := window_of(op)) is not None and applies(window)


def _is_strided(window: Window) -> bool:
    return any(span.stride != 1 for span in window.spans)


def _is_unproven(window: Window) -> bool:
    rows = buffers.tiles_of(window.memref, CHIPS[DEFAULT_CHIP]).rows
    tiles = [span.tile for span in window.spans]
    tiles[-2:-1] = [rows][: len(tiles) - 1]
    pairs = zip(window.spans, tiles, strict=True)
    return any(span.start is None and not span.starts_on(tile) for span, tile in pairs)


def _splits_a_tile(span: Span) -> bool:
    """A load or a store may end within a tile, but a view that it goes through may not."""
    tile, is_viewed = min(span.tile, LANES), len(span.terms) > 1
    if is_viewed:
        return not span.starts_on(tile) or (span.size < span.extent and span.size % tile != 0)
    return (span.start or 0) % tile != 0


def _is_ragged(window: Window) -> bool:
    if window.vector.bits < 32 and (window.mask or len(window.spans) == 1):
        return True
    return any(map(_splits_a_tile, window.spans))


def _is_unaligned_view(op: Op) -> bool:
    if op.name != "tpu.memref_slice":
        views = [value.owner for value in op.operands if "semaphore" not in value.type.text]
        return any(view.name == "tpu.memref_slice" and _is_unaligned_view(view) for view in views)
    whole, part = op.operands[0].type.shape, op.result.type.shape
    starts = [constant_of(start) for start in op.operands[1 : 1 + len(whole)]]
    axes = zip(starts[::-1], part[::-1], whole[::-1], (LANES, SUBLANES), strict=False)
    return any(n != extent and (n % tile or (start or 0) % tile) for start, n, extent, tile in axes)


def _is_shifted(op: Op) -> bool:
    offsets, rank = op.integers("offsets"), len(op.result.type.shape)
    return _is_not_words(op) or (len(offsets) == rank and offsets[-1] % LANES != 0)


def _grows_awkwardly(op: Op) -> bool:
    source, result = op.operands[0].type, op.result.type
    both = source.shape[-2:] == (1, 1) and 1 not in result.shape[-2:]
    return source.kind == "vector" and (_is_not_words(op) or both)


def _is_not_a_matrix_transpose(op: Op) -> bool:
    return len(op.result.type.shape) > 2 or op.result.type.element not in ("f32", "i32", "bf16")


_IN_BF16 = names("arith", "addf subf mulf divf maximumf minimumf negf bitcast")


def _computes_narrowly(op: Op) -> bool:
    vectors = _vectors(op)
    plain = ("bf16",) * (op.name in _IN_BF16)
    if op.name in ("arith.andi", "arith.ori", "arith.xori") or op.name.startswith("arith.cmp"):
        vectors = [vector for vector in vectors if vector.bits > 1 or op.operands[0].type.bits == 1]
    if op.name == "arith.select":
        vectors = vectors[-1:]
    return any(vector.bits < 32 and vector.element not in plain for vector in vectors)


def _is_unusual_cast(op: Op) -> bool:
    elements = {vector.element for vector in _vectors(op)}
    usual = ({"f32", "bf16"}, {"f32", "i32"}, {"i1", "i32"}, set[str]())
    return elements not in usual or op.name in ("arith.fptoui", "arith.uitofp")


def _is_unusual_reduction(op: Op) -> bool:
    source = op.operands[0].type
    name = next((name for name in ("reduction_dims", "dimensions") if name in op.attributes), None)
    several = name is not None and len(op.integers(name)) > 1
    return source.element != "f32" or len(source.shape) < 2 or several


def _is_unusual_product(op: Op) -> bool:
    left, right, *rest = _vectors(op)
    usual = left.element == right.element in ("f32", "bf16") and rest[-1].element == "f32"
    return not usual or len(left.shape) != 2 or len(right.shape) != 2


def _hands_on_awkwardly(op: Op) -> bool:
    return any(map(is_awkward, (*op.operands, *op.results)))


_IN_32_BITS = "convert to int32 or float32 first, and back afterwards"
LIMITS = (
    Limit(
        "float16",
        ACCESSES,
        lambda op: any(vector.element == "f16" for vector in _vectors(op)),
        "the 16-bit float of a TPU is bfloat16, and not every libtpu takes float16",
        "convert to bfloat16 or float32 outside the kernel",
    ),
    Limit(
        "reshape.last_axis",
        RESHAPES,
        _gains_last_axis,
        "a new last axis moves elements from lanes to sublanes, which takes 32-bit numbers",
        "add the axis before comparing or narrowing: `x[..., None] > 0`, not `(x > 0)[..., None]`",
    ),
    Limit(
        "reshape.rows",
        RESHAPES,
        _regroups,
        "a reshape can change the last dimension only between multiples of 128",
        "pad the last dimension to a multiple of 128, or reshape outside the kernel",
    ),
    Limit(
        "reshape.packed",
        RESHAPES,
        _parts_packed_rows,
        "masks and narrow numbers share a word between rows, and a reshape cannot part them",
        _IN_32_BITS,
    ),
    Limit(
        "gather",
        ("tpu.dynamic_gather",),
        _always,
        "a gather takes 32-bit elements of a 2-D array, from within 128 columns or 8 rows",
        "gather from each 128 columns or 8 rows in turn and select, or use a one-hot matmul",
    ),
    Limit(
        "access.strided",
        ACCESSES,
        _access(_is_strided),
        "a strided load or store steps over rows of 32-bit elements, in a buffer exactly 128 wide",
        "give the buffer the shape (rows // stride, stride, columns), and index its middle axis",
    ),
    Limit(
        "access.dynamic",
        ACCESSES,
        _access(_is_unproven),
        "an index that is known only at run time must provably fall on the edge of a tile",
        "promise it with pl.multiple_of, or index a leading dimension",
    ),
    Limit(
        "access.ragged",
        ACCESSES,
        _access(_is_ragged),
        "a load or store cannot cover a part of a tile in every type: a 1-D one of narrow numbers"
        " takes whole runs of 256 (16 bits) or 512 (8 bits), and a mask takes 32-bit numbers",
        "give the array two dimensions, such as (1, n), or a 32-bit type, or pad it to whole tiles",
    ),
    Limit(
        "view.unaligned",
        ("tpu.memref_slice", "tpu.enqueue_dma"),
        _is_unaligned_view,
        "`ref.at[...]`, and so a copy, takes whole tiles in its last two dimensions",
        "slice at multiples of 8 rows and 128 columns, or slice a leading dimension",
    ),
    Limit(
        "concatenate",
        ("tpu.concatenate", "tpu.repeat"),
        _is_not_words,
        "only 32-bit arrays of two or more dimensions can be joined at any place",
        "join as (1, n) arrays of int32 or float32, or store each part to its own slice",
    ),
    Limit(
        "slice",
        ("vector.extract_strided_slice",),
        _is_shifted,
        "not every op takes a slice that starts within a tile",
        "slice the ref and not the value, or slice at multiples of 8 rows and 128 columns",
    ),
    Limit(
        "broadcast",
        ("vector.broadcast",),
        _grows_awkwardly,
        "a broadcast grows along rows or along columns at a time, and best in 32 bits",
        "broadcast in two steps, before comparing or narrowing",
    ),
    Limit(
        "transpose",
        ("tpu.transpose", "vector.transpose"),
        _is_not_a_matrix_transpose,
        "a transpose swaps two neighbouring axes at a time, and moves numbers, not masks",
        f"swap one pair of axes in each step; for masks and narrow types, {_IN_32_BITS}",
    ),
    Limit(
        "roll",
        ("tpu.dynamic_rotate",),
        _always,
        "a roll takes a 32-bit array of two or more dimensions, and by a run-time amount or with a"
        " stride only whole tiles",
        "pad the axis to a multiple of 8 rows or 128 columns, or join two slices",
    ),
    Limit(
        "bitcast",
        ("tpu.bitcast",),
        _is_not_words,
        "a bitcast to another width merges or splits rows, and so needs whole words of rows",
        "give the array two dimensions, and a number of rows that fills whole words",
    ),
    Limit(
        "narrow.arithmetic",
        POINTWISE | {"tpu.iota"},
        _computes_narrowly,
        "the vector unit has few instructions for types under 32 bits, fewer on older chips",
        _IN_32_BITS,
    ),
    Limit(
        "cast",
        CASTS,
        _is_unusual_cast,
        "not every pair of types has a conversion, unsigned ones least of all",
        "convert by way of int32 and float32",
    ),
    Limit(
        "reduction",
        ("vector.multi_reduction", "tpu.reduce", "tpu.reduce_index"),
        _is_unusual_reduction,
        "a reduction takes float32 or int32, along one of the last two axes at a time",
        "reduce one axis at a time, in float32 and with keepdims=True",
    ),
    Limit(
        "matmul",
        ("tpu.matmul",),
        _is_unusual_product,
        "the matrix unit multiplies two matrices of one type into 32 bits, batch axis first",
        "make both operands 2-D bfloat16 or float32, and pass preferred_element_type=jnp.float32",
    ),
    Limit(
        "carry",
        BRANCHING,
        _hands_on_awkwardly,
        "a mask or a 1-D array needs one layout on every path through a loop or a branch",
        "hand it on as a 2-D array of numbers: keepdims=True, or astype(jnp.int32)",
    ),
)

ANY_OP = Limit(
    "op",
    (),
    _always,
    "Mosaic does not have this operation for these types, shapes and layouts on this chip",
    "try it on float32 or int32 arrays whose last two dimensions are multiples of 8 and 128",
)
"""For an op that libtpu names, and that is at none of the others."""

_RARE = names("math", "acos asin atan atan2 cbrt cosh erf expm1 log10 log2 powf round sinh tan")
_RARE += names("arith", "ceildivsi divsi divui floordivsi maxui minui remf remsi remui")


def limit_of(op: Op) -> Limit | None:
    return next((limit for limit in LIMITS if op.name in limit.ops and limit.applies(op)), None)


def _is_rare(op: Op) -> bool:
    unknown = op.name not in RULES and op.name not in CONTROL_FLOW
    return bool(_vectors(op)) and (unknown or op.name in _RARE)


def _survives_folding(op: Op) -> bool:
    if op.regions or not op.results:
        return True
    users = (user for user, _ in op.results[0].uses)
    return any(op.name not in RESHAPES or user.name not in RESHAPES for user in users)


def suspects(graph: Graph) -> list[Op]:
    """A kernel that has none is not compiled just to see whether libtpu refuses it."""
    return [op for op in graph.ops if _survives_folding(op) and (limit_of(op) or _is_rare(op))]
