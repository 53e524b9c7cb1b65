"""Loads and stores between registers and shared or global memory."""

from ....solver.problem import Variable, relation
from ...ir.graph import Op, Value
from ..layouts import SPLAT, Layout, Tiled, is_tiled, vector_length
from ..model import Model, rule
from ..offsets import Start
from ..refs import PLAIN, Kind, Ref, Transforms, kind_of, ref_of
from ..releases import Release
from ..rows import has_ragged_rows, long_shares, split_sectors
from ..targets import VECTOR_BYTES
from ..transfers import Site, Transfer, is_coalesced, starts_a_swizzle, transfer

_WORD_BYTES = 4
_PERIOD = 8192
"""In elements. No alignment that matters is coarser, and views that agree share their tables."""


def cheapest(
    layout: Layout, transforms: Transforms, site: Site, wish: bool | None
) -> Transfer | None:
    """A transfer that says nothing about `optimized` is so where it can be."""
    if wish is not False and site.shared:
        found = transfer(layout, transforms, site, True)
        if wish or (found and found.conflict_free):
            return found if found and found.conflict_free else None
    return transfer(layout, transforms, site, False)


def _possible(layout: Layout, transforms: Transforms, site: Site, wish: bool | None) -> bool:
    return cheapest(layout, transforms, site, wish) is not None


def _base_cost(layout: Layout, transforms: Transforms, site: Site, wish: bool | None) -> int:
    found = cheapest(layout, transforms, site, wish)
    return found.cost - found.excess if found else 0


def _excess(layout: Layout, transforms: Transforms, site: Site, wish: bool | None) -> int:
    found = cheapest(layout, transforms, site, wish)
    return found.excess if found else 0


def may_be_optimized(layout: Layout, ref: Ref, release: Release) -> bool:
    """Of a transfer of global memory."""
    return not isinstance(layout, Tiled) or (release.optimizes_global and is_coalesced(layout, ref))


def _is_not_splat(layout: Layout) -> bool:
    return layout is not SPLAT


def wish_of(op: Op) -> bool | None:
    return op.flag("optimized") if "optimized" in op.attributes else None


def _charge_ragged_rows(op: Op, m: Model, layout: Variable, ref: Ref, what: str) -> None:
    amount = relation(long_shares, ref.shape, ref.bits)
    m.charge(op, layout, amount, "gmem.long_rows", f"{what} leaves a long row to few threads")
    if not op.results:
        amount = relation(split_sectors, ref.shape)
        m.charge(op, layout, amount, "gmem.split_sectors", f"{what} fills sectors in part")


def _transfer(op: Op, m: Model, layout: Variable, position: int, plain: bool = True) -> None:
    ref: Value = op.operands[position]
    shared, verb = kind_of(ref.type) is Kind.SMEM, "storing" if position else "loading"
    # Ampere has ldmatrix, and Hopper adds stmatrix.
    matrices = plain and shared and "cluster" not in ref.type.parameters[-1]
    matrices &= m.target.major >= 9 or not position
    minor, major = m.offsets.start(ref)
    site = Site(
        ref_of(ref.type),
        shared,
        Start(minor.modulo(_PERIOD), major.modulo(_PERIOD)),
        ((8, 16) if m.target.major >= 10 else (16,)) if matrices else (),
        plain,
    )
    if "atomic_type" in op.attributes:  # Only 16-bit floats in global memory have vector atomics.
        is_vectorised = site.ref.bits == 16 and not shared
        site = site._replace(piece=VECTOR_BYTES if is_vectorised else _WORD_BYTES)
    wish, what = wish_of(op), f"{verb} {ref.type}"
    if shared:
        transforms = m.use(op, position)
        scope: tuple[Variable, ...] = (layout, transforms)
        arguments: tuple[Transforms | Site | bool | None, ...] = (site, wish)
        if wish:
            message = f"{what} must have no bank conflicts, unless it says optimized=False"
        else:
            message = (
                f"{what} needs aligned, contiguous vectors; strided layouts need no transforms"
            )
        m.require(
            op, scope, relation(_possible, *arguments), "smem.transfer", message, miscompiles=True
        )
        if minor.multiple or major.multiple:
            message = "a swizzled view must start where the swizzle's 8 rows do"
            m.require(
                op,
                transforms,
                relation(starts_a_swizzle, site),
                "smem.swizzle_start",
                message,
                miscompiles=True,
            )
        name, waste = "smem.bank_conflicts", f"{what} has bank conflicts"
    else:
        transforms, scope, arguments = None, (layout,), (PLAIN, site, False)
        message = f"{what} with strides {site.ref.strides} needs aligned, contiguous vectors"
        if m.mode.lowering:
            holds = relation(_possible, *arguments)
            m.require(op, scope, holds, "gmem.transfer", message, miscompiles=True)
        if wish and m.mode.checking:  # A solve clears the flag, which means nothing here.
            message = "this tiled transfer of global memory must say optimized=False"
            holds = relation(may_be_optimized, site.ref, m.mode.release)
            m.lowering_requires(op, layout, holds, "gmem.optimized", message)
        name, waste = "gmem.uncoalesced", f"{what} is not coalesced"
        if has_ragged_rows(site.ref):
            _charge_ragged_rows(op, m, layout, site.ref, what)
    m.charge(op, scope, relation(_base_cost, *arguments), "transfer", what)
    m.charge(op, scope, relation(_excess, *arguments), name, waste)
    m.transfers[op] = layout, transforms, site


def _moves_words(layout: Layout, bits: int, once: bool) -> bool:
    repeats = once and isinstance(layout, Tiled) and layout.copies > 1
    return layout is not SPLAT and not repeats and vector_length(layout) * bits in (32, 64, 128)


@rule("mosaic_gpu.vector_load")
def load(op: Op, m: Model) -> None:
    layout = m.define(op.result)
    if m.mode.checking:
        m.require(op, layout, relation(_is_not_splat), "load.splat", "a load is never uniform")
    _transfer(op, m, layout, 0)


@rule("mosaic_gpu.multimem_load_reduce")
def load_reduce(op: Op, m: Model) -> None:
    layout = m.define(op.result)
    _transfer(op, m, layout, 0, plain=False)
    holds = relation(_moves_words, op.result.type.bits, False)
    m.lowering_requires(op, layout, holds, "multimem.width", "multimem moves 4, 8 or 16 bytes")


def _is_atomic_once(layout: Layout, bits: int) -> bool:
    once = not isinstance(layout, Tiled) or layout.copies == 1
    return layout is not SPLAT and once and layout.vector * bits % 32 == 0


@rule("mosaic_gpu.vector_store")
def store(op: Op, m: Model) -> None:
    layout, bits = m.use(op, 0), op.operands[0].type.bits
    atomic, multimem = "atomic_type" in op.attributes, op.flag("multimem")
    _transfer(op, m, layout, 1, plain=not (atomic or multimem))
    if atomic:
        message = "an atomic store needs each element in one thread, in whole 32-bit words"
        m.lowering_requires(op, layout, relation(_is_atomic_once, bits), "store.atomic", message)
    elif multimem:
        holds = relation(_moves_words, bits, False)
        m.lowering_requires(op, layout, holds, "multimem.width", "multimem moves 4, 8 or 16 bytes")


def _stores_remotely(layout: Layout, transforms: Transforms, bits: int, atomic: bool) -> bool:
    if not (isinstance(layout, Tiled) and transforms.tiling and transforms.swizzle):
        return False
    return _is_atomic_once(layout, bits) and (atomic or layout.vector * bits <= 64)


@rule("mosaic_gpu.async_store_smem")
def store_to_another_block(op: Op, m: Model) -> None:
    layout = m.use(op, 0)
    _transfer(op, m, layout, 1, plain=False)
    _, transforms, site = m.transfers[op]
    assert transforms is not None
    holds = relation(_stores_remotely, site.ref.bits, "atomic_type" in op.attributes)
    message = "an asynchronous store needs a swizzled buffer, and tiled vectors of 4 or 8 bytes"
    m.lowering_requires(op, (layout, transforms), holds, "store.async", message)
    m.require(op, layout, relation(is_tiled), "store.tiled", "an asynchronous store is tiled")


@rule(
    "memref.load",
    "memref.store",
    "mosaic_gpu.try_cluster_cancel",
    "mosaic_gpu.query_cluster_cancel",
)
def scalar_access(op: Op, m: Model) -> None:
    buffer = m.use(op, int(op.name == "memref.store"))
    m.one_of(
        op, buffer, (PLAIN,), "smem.scalar", "a scalar access needs a buffer with no transforms"
    )
