"""Layouts as people type them, and the spellings of a swizzle."""

import itertools

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from tilesat.clients import InputError
from tilesat.service.algebra import answers
from tilesat.service.algebra.schemas import LayoutRequest, SwizzleRequest
from tilesat.solver.layouts import cute, spelling
from tilesat.solver.layouts.shared import FAMILIES, Tile


def read(text):
    return answers.layout(LayoutRequest(expression=text)).text


def swizzle(shape, **fields):
    return answers.swizzle(SwizzleRequest(shape=shape, dtype="f16", **fields))


ATOM = "Sw<3,3,3> o 0 o (8,64):(64,1)"
BLOCKED = "#ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>"  # noqa: E501
ROWS = "blocked([1,4], [4,8], [4,1], [1,0], shape=[16,32])"
MMA = "#ttg.nvidia_mma<{versionMajor = 3, versionMinor = 0, warpsPerCTA = [4, 1], instrShape = [16, 8, 16]}>"  # noqa: E501
MFMA = "#ttg.amd_mfma<{version = 3, warpsPerCTA = [2, 2], instrShape = [32, 32, 8], isTransposed = true}>"  # noqa: E501


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("Layout<Shape<_32,_32>, Stride<Int<33>,_1>>{}", "(32,32):(33,1)"),
        ("using L = cute::Layout<cute::Shape<cute::_4,_8>>;  // tile", "(4,8):(1,4)"),
        ("auto l = make_layout(make_shape(Int<2>{}, 3), LayoutRight{});", "(2,3):(3,1)"),
        ("make_layout(make_shape(2,3), make_stride(1,2))", "(2,3):(1,2)"),
        ("decltype(composition(Swizzle<3,3,3>{}, Layout<Shape<_8,_64>,Stride<_64,_1>>{}))", ATOM),
        ("ComposedLayout<Swizzle<3,4,3>, smem_ptr_flag_bits<16>, (8,64):(64,1)>", ATOM),
        ("a = cute.make_layout((2, 6), stride=(6, 1))", "(2,6):(6,1)"),
        ("cute.make_ordered_layout((2,3,4), order=(2,0,1))", "(2,3,4):(12,1,3)"),
        ("cute.make_composed_layout(cute.make_swizzle(3,3,3), 0, (8,64):(64,1))", ATOM),
        ("make_layout(4:1, 2:8)", "(4,2):(1,8)"),
        ("gmem_ptr[32b](0x7f42efc00000) o (_2,_2):(_1,_2):\r\n 1 2\r\n 3e+0 4\n", "(2,2):(1,2)"),
        ("3:\n11", "3:11"),
        ("Sw<3,4,3>_smem_ptr[16b](0x7f00) o (_8,_64):(_64,_1)", ATOM),
        ("tensor<ptr<bf16, smem, align<1024>, S<3,4,3>> o (8,64):(64,1)>", ATOM),
        ("tensor(raw_ptr(0x01: f32, generic, align<4>) o (2):(1), data=\n[1., 2.])", "(2):(1)"),
        ("size<0>((4,8):(1,4))", "4"),
        ("cute.size((4,(2,3)), mode=[1,1])", "3"),
        ("stride<1>((4,8):(1,4))", "4"),
        ("select<1,0>((4,8):(1,4))", "(8,4):(4,1)"),
        ("group<0,2>((2,3,5):(1,2,6))", "((2,3),5):((1,2),6)"),
        ("take<1,3>((2,3,5):(1,2,6))", "(3,5):(2,6)"),
        ("take<1,-1>((2,3,5):(1,2,6))", "(3,5):(2,6)"),
        ("coalesce(prepend(6:4, 4:1))", "24:1"),
        ("append((2,3), 5)", "(2,3,5)"),
        ("append<3>((4):(1))", "(4,1,1):(1,0,0)"),
        ("cute.prepend((4,8), 2, up_to_rank=4)", "(2,2,4,8)"),
        ("cute.append((4,8), 2, up_to_rank=2)", "(4,8)"),
        ("cute.group_modes((2,3,5), 1)", "(2,(3,5))"),
        ("cute.group_modes((2,3,5), 0, -1)", "((2,3),5)"),
        ("cute.coalesce(((2,3),4):((1,2),6), target_profile=(1,1))", "(6,4):(1,6)"),
        ("cute.complement(4:2, cotarget=16)", "(2,2):(1,8)"),
        ("cute.raked_product((8,16):(1,8), tiler=(2,3):(1,2))", "((2,8),(3,16)):((128,1),(256,8))"),
        ("cute.make_ordered_layout((2,4,3), order=(0,0,1))", "(2,4,3):(1,1,8)"),
        ("cute.slice_((4,8,2):(1,4,32), (None,3,None))", "(4,2):(1,32)"),
        ("cute.ceil_div((100,(6,8),7), (32,16))", "(4,3,7)"),
        ("cute.recast_layout(16, 8, (4,16):(16,1))", "(4,8):(8,1)"),
        ("cute.recast_layout(8, 32, make_layout((1,4)))", "(1,16):(4,1)"),
        (
            "cute.make_layout_tv((4,32):(32,1), (4,8):(8,1))",
            "((16,256), ((32,4),(8,4)):((128,4),(16,1)))",
        ),
        ("idx2crd((1,5), (3,(2,3)))", "(1,(1,2))"),
        ("flat_divide((8,6):(1,8), (4,2))", "(4,2,2,3):(1,8,4,16)"),
        (f"tile_to_shape({ATOM}, (128,64))(9,8)", "576"),
        ("tile_to_shape((2,2):(1,2), Shape<_4,_4>{}, Step<_2,_1>{})(2,0)", "8"),
        ("local_tile((512,256):(1,512), (128,8), (0,_))", "(128,8,32):(1,512,4096)"),
        ("local_tile((16,8):(1,16), (4,99,2), (1,0,_), Step<_1,X,_1>{})(1,1,2)", "85"),
        ("local_partition((8,8):(1,8), (2,4):(4,1), 6)(1,1)", "51"),
        (f"tensor<16x32xf16, {BLOCKED}>", ROWS),
        (f"#blocked = {BLOCKED}\r\n\r\ntensor<16x32x!tt.ptr<f16>, #blocked>", ROWS),
        (f"#blocked = {BLOCKED}\n", ROWS),
        ("gl.BlockedLayout([1,4], [4,8], warps_per_cta=[4,1], order=[1,0])", ROWS),
        (f"tensor<64x8xf32, {MMA}>", "plgpu.Layout.WGMMA"),
        ("gl.NVMMADistributedLayout([3,0], [4,1], [16,8,16], shape=[64,8])", MMA),
        ("gl.amd.AMDMFMALayout(3, [32,32,8], True, [2,2])", MFMA),
        ("gl.NVMMASharedLayout(128, 16)", ATOM),
        (
            "!ttg.memdesc<8x64xf16, #ttg.swizzled_shared<{vec = 8, perPhase = 1, maxPhase = 8, "
            "order = [1, 0]}>, #smem, mutable>",
            ATOM,
        ),
        ("plgpu.SMEM((8,64), jnp.bfloat16, transforms=(plgpu.SwizzleTransform(128),))", ATOM),
        (
            "!ttg.memdesc<3x8x64xf16, #ttg.nvmma_shared<{swizzlingByteWidth = 128, "
            "transposed = false, elementBitWidth = 16}>, #smem, mutable>",
            ATOM,
        ),
        (f"on_shape({BLOCKED}, [32, 32])", ROWS.replace("16,32", "32,32")),
        (f"gl.SliceLayout(0, {ROWS})", f"gl.SliceLayout(0, {BLOCKED})"),
        ("gl.amd.AMDWMMALayout(2, True, [[0,1], [1,0]])", "gl.amd.AMDWMMALayout(2, True, [2,2])"),
        ("TilingTransform((8, 64)) + SwizzleTransform(128)", ATOM),
        ("32,{0,0},(8,128)", "(8,128):(128,1)"),
        ('[#tpu.vpad<"16,{0,0},(16,128)">]', "((2,8),128):((1,256),2)"),
        ("on_shape(32,{1,5},(8,128), [16,256])(7,123)", str(4 * 1024)),
        ("plgpu.Layout.WG_STRIDED((8, 128), vec_size=4)", "strided(4, shape=[8,128])"),
    ],
)
def test_a_layout_is_read_as_its_own_language_spells_it(typed, meant):
    assert read(typed) == read(meant)


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("tensor<16x32xf16, #blocked2>", "paste the line that defines #blocked2"),
        ("tensor<16x32xf16>", "has no layout"),
        ("tile_to_shape((8,64), (12,64))", "do not fill"),
        ("size<2>((4,8))", "no mode 2"),
        ("take<5,9>((4,8))", "no modes from 5 up to 9"),
        ("local_partition((8,16), (4,8):(1,8), 5)", "has no thread 5"),
        ("local_partition((8,16), (4,8), 32)", "has no thread 32"),
        ("local_partition((8,16), (4,8), (1,1))", "has no thread"),
        ("append<1>((4,8))", "cannot be padded"),
        ("append((4,8), up_to_rank=1000000000)", "cannot be padded"),
        ("coalesce((4,8), profile=1, target_profile=1)", "under two names"),
        ("recast_layout(8, 16, 4:2)", "no mode of stride 1"),
        ("recast_layout(32, 8, (4,4):(1,6))", "cuts an element"),
        ("make_layout_tv((4,8):(1,8), (2,2))", "no gap or repeat"),
        ("ceil_div((4,8), (0,2))", "at least 1"),
        ("gl.BlockedLayout([1])", "missing or malformed"),
        ("gl.SliceLayout(0, 3)", "a parent is"),
        ("tensor<4x8xf16, #gluon.auto_encoding>", "yet to be chosen"),
        ("on_shape((4,8):(1,4), [8,8])", "has its shape already"),
        ("plgpu.SMEM((8,64), dtype, transforms=(plgpu.SwizzleTransform(0),))", "bytes, not 0"),
        ("TilingTransform((8, 64)) + SwizzleTransform(48)", "bytes, not 48"),
        ("32,{9,0},(8,128)", "no vreg holds"),
        ("on_shape(32,{0,0},(8,128), [128])", "no layout of a vector of shape"),
        ("memref<8x128xf32>", "expected a type such as"),
        ("plgpu.TMEM((32, 64), jnp.float32)", "takes 128 rows"),
        ("plgpu.Layout.MMA_LHS(jnp.bfloat16, warps=2)", "unexpected keyword"),
        ("TensorMemoryLayout((32, 8), col_stride=1)", "64 or 128"),
    ],
)
def test_what_cannot_be_read_says_why(typed, cause):
    with pytest.raises(InputError, match=cause):
        read(typed)


SHAPES = st.recursive(st.integers(1, 4), lambda s: st.tuples(s, s), max_leaves=4)


@given(st.tuples(SHAPES, SHAPES), st.data())
def test_idx2crd_gives_the_natural_coordinate_of_the_same_element(shape, data):
    index = tuple(data.draw(st.integers(0, cute.product(mode) - 1)) for mode in shape)
    counted = [
        [digits[::-1] for digits in itertools.product(*map(range, cute.flatten(mode)[::-1]))][i]
        for mode, i in zip(shape, index, strict=True)
    ]
    assert [cute.flatten(mode) for mode in cute.idx2crd(index, shape)] == counted


@st.composite
def shared_layouts(draw):
    shape = draw(st.tuples(*[st.sampled_from([8, 16, 64])] * 2))
    tile = Tile.of(shape, draw(st.sampled_from([8, 16, 32])), draw(st.permutations([0, 1])))
    members = list(FAMILIES[draw(st.sampled_from(sorted(FAMILIES)))](tile))
    assume(members)
    return draw(st.sampled_from(members))


@given(shared_layouts())
def test_every_spelling_of_a_buffer_reads_back_to_the_same_banks(layout):
    tile, line = layout.tile, 1024 // layout.tile.element_bits
    spellings = [spelling.as_cute, spelling.as_cute_cpp, spelling.as_gluon, spelling.as_pallas]
    for text in filter(None, (spell(layout) for spell in spellings)):
        request = SwizzleRequest(shape=list(tile.shape), before=str(text))
        found = answers.layout_before(request, tile)
        for at in itertools.product(*(range(0, n, 3) for n in tile.shape)):
            assert found(*at) % line == layout(*at) % line, text


@pytest.mark.parametrize(("shape", "parts"), [([128, 96], 3), ([128, 72], 9), ([3, 64, 64], 3)])
def test_an_extent_that_is_no_power_of_two_is_swizzled_in_parts(shape, parts):
    found = swizzle(shape, writes=["rows"], reads=["ldmatrix"])
    layout = cute.parse(found.cute)
    assert sorted(map(layout, range(layout.size()))) == list(range(cute.product(tuple(shape))))
    assert found.wavefronts == 2 * found.bytes // 128 and f"{parts} parts" in found.notes[-1]
    again = swizzle(shape, writes=["rows"], reads=["ldmatrix"], before=found.cute_cpp)
    assert again.wavefronts_before == found.wavefronts


def test_ldmatrix_transposes_or_is_refused_but_never_moves_single_elements():
    was = swizzle([128, 32], reads=["ldmatrix"], before="(128,32):(1,128)").accesses[0].before
    assert (was.vector, was.wavefronts, was.conflicts) == (8, 512, 448)
    with pytest.raises(InputError, match="ldmatrix and stmatrix cannot use"):
        swizzle([32, 32], reads=["ldmatrix"], before="(32,32):(33,1)")
