"""Our model of shared-memory transfers against the function that JAX's lowering calls."""

from math import prod

import pytest
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st
from jax._src.lib.mlir import ir
from jax._src.lib.mlir.dialects import builtin
from jax.experimental.mosaic.gpu import dialect_lowering, utils
from jax.experimental.mosaic.gpu import fragmented_array as fa

from testkit.kernels.mosaic_gpu import BLACKWELL, HOPPER
from testkit.kernels.mosaic_gpu.lowering import CAPABILITIES, parsed
from testkit.kernels.mosaic_gpu.strategies import tiled_layouts, to_jax
from tilesat.encoders.mosaic_gpu import named
from tilesat.encoders.mosaic_gpu.layouts import Strided
from tilesat.encoders.mosaic_gpu.offsets import ZERO, Congruence, Start
from tilesat.encoders.mosaic_gpu.refs import (
    PLAIN,
    Ref,
    applies,
    atom,
    contiguous_strides,
    placement,
)
from tilesat.encoders.mosaic_gpu.targets import SECTOR, SHORT_RUN
from tilesat.encoders.mosaic_gpu.transfers import Site, is_coalesced, starts_a_swizzle, transfer


def jax_accepts(layout, transforms, ref, optimized, arch):
    tiling = transforms.tiling or ref.shape
    major, minor = CAPABILITIES[arch]
    attributes = f"mosaic_gpu.arch_major = {major} : i32, mosaic_gpu.arch_minor = {minor} : i32"
    with (
        parsed(f"module attributes {{{attributes}}} {{}}") as module,
        ir.InsertionPoint(module.body),
    ):
        strides = ir.StridedLayoutAttr.get(0, dialect_lowering.tile_strides(ref.strides, tiling))
        element = ir.IntegerType.get_signless(ref.bits)
        type = ir.MemRefType.get(
            utils.tile_shape(ref.shape, tiling), element, strides, utils.smem()
        )
        buffer = builtin.unrealized_conversion_cast([type], [])
        arguments = (buffer, transforms.swizzle or 16, to_jax(layout), ref.shape, optimized, 2)
        for matrices in (True, False):
            try:
                return bool(
                    next(fa.FragmentedArray.transfer_tiled(*arguments, use_txmatrix=matrices))
                )
            except fa.TxMatrixIneligible:
                continue
            except (fa.TransferPlanDerivationError, fa.UnsupportedTransferError, ValueError):
                return False


@st.composite
def buffers(draw, layout):
    rows, columns = (max(n, 8) * draw(st.sampled_from([1, 2, 3, 4])) for n in layout.tile)
    bits, transposed = draw(st.sampled_from([8, 16, 32])), draw(st.booleans())
    ref = Ref((rows, columns), (1, rows) if transposed else (columns, 1), bits)
    options = [PLAIN, *(atom(swizzle, bits, transposed) for swizzle in (128, 64, 32, 16))]
    return ref, draw(st.sampled_from([t for t in options if applies(t, ref)]))


@settings(max_examples=300)
@given(tiled_layouts(2, 2), st.booleans(), st.sampled_from([HOPPER, BLACKWELL]), st.data())
def test_a_transfer_is_possible_exactly_when_jax_can_emit_it(layout, optimized, arch, data):
    ref, transforms = data.draw(buffers(layout))
    # Two refusals are ours alone, and have tests of their own.
    assume(not transforms.swizzle or layout.vector * ref.bits <= 128)
    assume(max(ref.strides) * ref.bits % 128 == 0)
    site = Site(ref, True, matrix_bits=(16,) if arch == HOPPER else (8, 16))
    found = transfer(layout, transforms, site, optimized)
    possible = found is not None and (found.conflict_free or not optimized)
    assert possible == jax_accepts(layout, transforms, ref, optimized, arch)


@pytest.mark.skipif(not hasattr(fa, "plan_gmem_transfer"), reason="JAX has this test from 0.12")
@settings(max_examples=300)
@given(tiled_layouts(2, 2), st.sampled_from([0, 0, 8, 64]), st.data())
def test_a_global_transfer_is_coalesced_exactly_when_jax_says_so(layout, padding, data):
    ref, _ = data.draw(buffers(layout))
    ref = ref._replace(strides=tuple(s + padding * (s > 1) for s in ref.strides))
    nested = ([(n,) for n in numbers] for numbers in (ref.shape, ref.strides))
    try:
        accepted = bool(fa.plan_gmem_transfer(*nested, to_jax(layout), ref.bits))
    except fa.TransferPlanDerivationError:
        accepted = False
    assume(transfer(layout, PLAIN, Site(ref, False), False))
    assert is_coalesced(layout, ref) == accepted


@st.composite
def views(draw):
    """Windows of a buffer, with unit axes, in any order."""
    shape = draw(st.lists(st.sampled_from([1, 1, 2, 6, 128, 512]), min_size=1, max_size=3))
    whole = [size + draw(st.sampled_from([0, 0, 0, 1, 4])) for size in shape]
    axes = draw(st.permutations(list(zip(shape, contiguous_strides(whole), strict=True))))
    return Ref(*zip(*axes, strict=True), 32)


@settings(max_examples=300)
@given(views(), st.sampled_from([1, 2, 4]))
@example(Ref((1, 512), (1, 1), 32), 4)
def test_jax_can_emit_every_strided_transfer_that_we_allow(ref, vector):
    if transfer(Strided(vector), PLAIN, Site(ref, False), False) is None:
        assert vector > 1 or prod(ref.shape) % 128
        return
    with parsed("module {}") as module, ir.InsertionPoint(module.body):
        strides = ir.StridedLayoutAttr.get(0, ref.strides)
        type = ir.MemRefType.get(ref.shape, ir.F32Type.get(), strides)
        buffer = builtin.unrealized_conversion_cast([type], [])
        assert next(fa.FragmentedArray.transfer_strided(buffer, vector))


@given(st.sampled_from([(8, 16), (4, 32), (16,), (2, 8, 8)]), st.booleans())
def test_tiles_lie_where_jax_puts_them(tiling, transposed):
    ref = Ref((4, 32, 64), (4096, 1, 32) if transposed else (4096, 64, 1), 16)
    assume(not (transposed and len(tiling) == 1))
    axes = placement(PLAIN._replace(tiling=tiling), ref)
    ours = [axis[0][1] for axis in axes] + [axis[1][1] for axis in axes[-len(tiling) :]]
    assert tuple(ours) == dialect_lowering.tile_strides(ref.strides, tiling)


def test_a_swizzle_removes_the_bank_conflicts_of_a_wgmma_load():
    site = Site(Ref((64, 64), (64, 1), 16), True, matrix_bits=(16,))
    plain, swizzled = (transfer(named.WGMMA, t, site, False) for t in (PLAIN, atom(128, 16, False)))
    assert plain.excess > 0
    assert (swizzled.excess, swizzled.cost) == (0, plain.cost - plain.excess)


@pytest.mark.parametrize(("bits", "spare_sectors"), [(16, 4), (32, 0)])
def test_wgmma_rows_pay_for_half_used_sectors_and_for_short_runs(bits, spare_sectors):
    """Each of 16 instructions takes one sector from each of eight lines, where four would do."""
    site = Site(Ref((64, 64), (64, 1), bits), False)
    tiled, strided = (transfer(layout, PLAIN, site, False) for layout in (named.WGMMA, Strided(4)))
    assert (tiled.excess, strided.excess) == (16 * (spare_sectors * SECTOR + 4 * SHORT_RUN), 0)
    if bits == 16:
        assert tiled.cost == 2 * strided.cost + 16 * 4 * SHORT_RUN


def test_a_vector_wider_than_a_chunk_cannot_be_swizzled():
    ref, layout = Ref((64, 32), (32, 1), 32), named.WGMMA_UPCAST_4X
    assert transfer(layout, PLAIN, Site(ref, True), False) is not None
    assert transfer(layout, atom(128, 32, False), Site(ref, True), False) is None


def test_ldmatrix_needs_rows_that_start_at_multiples_of_16_bytes():
    ref = Ref((64, 64), (68, 1), 16)
    assert transfer(named.WGMMA, PLAIN, Site(ref, True), False) is not None
    assert transfer(named.WGMMA, PLAIN, Site(ref, True, matrix_bits=(16,)), False) is None


def test_a_misaligned_strided_vector_is_split_at_a_price_where_it_can_be():
    site = Site(Ref((1024,), (1,), 32), False, Start(Congruence(2, 64), ZERO))
    assert [v for v in (1, 2, 4) if not transfer(Strided(v), PLAIN, site, False).excess] == [1, 2]
    atomic = site._replace(plain=False)
    assert [v for v in (1, 2, 4) if transfer(Strided(v), PLAIN, atomic, False)] == [1, 2]


def test_a_view_four_rows_into_a_swizzle_is_refused():
    ref, transforms = Ref((4, 32), (32, 1), 32), atom(128, 32, False, rows=4)
    starts = [Start(ZERO, Congruence(32 * row, 0)) for row in (0, 4, 8)]
    assert [starts_a_swizzle(transforms, Site(ref, True, s)) for s in starts] == [True, False, True]
