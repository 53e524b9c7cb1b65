"""Every name that a solve gives a layout reads back as that layout."""

import dataclasses
import itertools
import json
import random

import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from jax.experimental.mosaic.gpu import dialect as plgpu_dialect
from jax.experimental.mosaic.gpu import layouts as jax_layouts
from jax.experimental.pallas import mosaic_gpu as plgpu
from jaxlib.mlir import ir

from testkit.inputs.dashboard_examples import pallas_gpu, pallas_tpu
from testkit.kernels.mosaic_gpu import solvable
from testkit.kernels.mosaic_gpu.strategies import tiled_layouts
from testkit.kernels.triton import CASES
from testkit.kernels.triton.lowering import lowered
from testkit.kernels.triton.specialized import CLUSTERED, SPECIALIZED
from testkit.kernels.triton.versions import run_with_triton
from testkit.oracles.amd.sweep import accumulator
from tilesat.clients import Client
from tilesat.encoders.ir.graph import parse_type
from tilesat.encoders.mosaic_gpu import layouts as gpu
from tilesat.encoders.mosaic_gpu import named, refs
from tilesat.encoders.mosaic_gpu.spelling import as_python
from tilesat.encoders.mosaic_tpu import buffers, pictures
from tilesat.encoders.mosaic_tpu import layouts as tpu
from tilesat.encoders.triton import attributes, layouts
from tilesat.encoders.triton.amd import spelling as amd
from tilesat.service.algebra import answers
from tilesat.service.algebra.schemas import LayoutRequest
from tilesat.solver.layouts import cute
from tilesat.solver.layouts.expression import evaluate


def read(text, shape=None):
    return evaluate(*answers.readable(f"on_shape({text}, {list(shape)})" if shape else text))


def positions(layout, shape):
    assert tuple(mode.size() for mode in layout) == shape
    return [layout(*at) for at in np.ndindex(shape)]


def jax_attribute(code):
    made = eval(code, {"plgpu": plgpu, "jnp": jnp})
    with ir.Context() as context:
        plgpu_dialect.register_dialect(context)
        return str(jax_layouts.to_layout_attr(getattr(made, "layout", None) or made.to_mgpu()))


MODULES = {
    "tensor memory": lambda: (lowered(SPECIALIZED["specialized_matmul"]), None),
    "a cluster": lambda: (lowered(CLUSTERED), None),
    **{
        target: lambda t=target: (lowered(dataclasses.replace(CASES["attention"], target=t)), None)
        for target in ("sm_90", "sm_100", "gfx942", "gfx1200")
    },
    "Hopper": lambda: pallas_gpu("flash_attention_causal"),
    "Blackwell": lambda: pallas_gpu(solvable("sm_100a")[0]),
    "a TPU": lambda: pallas_tpu("td_error", "v5e"),
}


@pytest.mark.parametrize("module", MODULES)
def test_every_candidate_of_a_solve_is_drawn_and_its_answer_reads_back(module):
    view = Client().solve(*MODULES[module](), view=True).view
    names = {name for candidates in view.candidates for name in candidates}
    assert len(names) > 3
    for name in names:
        drawn = answers.layout(LayoutRequest(expression=name))
        assert drawn.picture and read(drawn.text) == read(name), name


def assert_one_meaning(layout):
    texts = [as_python(layout, layout.tile), gpu.to_attribute(layout, layout.tile)]
    assert {read(text) for text in [*texts, str(gpu.Tmem(layout))]} == {read(str(layout))}


@pytest.mark.parametrize("layout", gpu.NAMES, ids=str)
def test_every_spelling_of_a_named_layout_of_mosaic_gpu_reads_back(layout):
    assert_one_meaning(layout)


@given(tiled_layouts())
def test_every_spelling_of_any_tiled_layout_reads_back(layout):
    assert_one_meaning(layout)


@pytest.mark.parametrize(
    ("layout", "shape", "dtype"),
    [
        (named.tmem_default(1), (128, 32), "float32"),
        (named.tmem_default(2), (128, 32), "bfloat16"),
        (named.tmem_half_lane(32, 1), (64, 32), "bfloat16"),
        (named.tmem_m64_collective(32, 4), (64, 32), "int8"),
        (named.SCALES, (128, 8), "float8_e8m0fnu"),
        (named.B_SCALES_M64_COLLECTIVE, (256, 4), "float8_e8m0fnu"),
        (named.SPARSE_METADATA, (128, 16), "uint2"),
    ],
)
def test_what_we_advise_for_tensor_memory_is_python_for_that_layout(layout, shape, dtype):
    code = f"plgpu.TMEM({shape}, jnp.{dtype}, {as_python(layout, shape)})"
    assert read(code) == read(str(layout), shape) == read(jax_attribute(code), shape)


@pytest.mark.parametrize(
    "code",
    [
        "plgpu.Layout.TCGEN05_TMEM_NATIVE(8)",
        "plgpu.Layout.TCGEN05_M64_COLLECTIVE(64)",
        "plgpu.Layout.TCGEN05_M64_COLLECTIVE_NATIVE(64, packing=2)",
        "plgpu.Layout._WGMMA_ACC_32BIT",
        "plgpu.Layout.MMA_ACC(jnp.float16, m_warps=1)",
        "plgpu.Layout.MMA_LHS(jnp.int8)",
        "plgpu.Layout.MMA_RHS(jnp.bfloat16, m_warps=2)",
        "plgpu.TMEMLayout.SCALES_LAYOUT",
        "plgpu.TMEMLayout.SCALES_M64_COLLECTIVE_LAYOUT",
        "plgpu.TMEMLayout.SPARSE_METADATA_LAYOUT",
        "plgpu.TMEMLayout.M64_COLLECTIVE_LAYOUT(32)",
        "plgpu.TMEM((64, 32), jnp.bfloat16, packed=True)",
        "plgpu.TMEM((64, 32), jnp.float32, collective=True)",
    ],
)
def test_a_constructor_of_pallas_means_what_it_does_to_jax(code):
    assert read(code) == read(jax_attribute(code))


@given(st.sampled_from([8, 16, 32]), st.sampled_from([32, 64, 128]), st.booleans())
def test_every_spelling_of_a_buffer_s_transforms_reads_back(bits, width, swizzled):
    transforms, shape = refs.Transforms((8, 8 * width // bits), width * swizzled), (16, 256)
    code = as_python(transforms, ())
    meant = read(f"plgpu.SMEM({shape}, jnp.int{bits}, transforms={code})")
    for text in (str(transforms), refs.transforms_attribute(transforms)):
        assert read(text, shape) == meant
    assert read(code) == read(str(transforms))
    assert read(str(refs.PLAIN), shape) == cute.Layout(shape, (256, 1))


@st.composite
def triton_layouts(draw):
    """With the shape of a tensor on which it repeats."""
    rng, sizes = random.Random(draw(st.integers(0, 1 << 16))), st.sampled_from([1, 2, 4])
    blocks = draw(st.sampled_from([(), ((0, 1),), ((1, 0), (0, 0))]))
    more = {"CGALayout": blocks} if blocks else {}
    warps, kind = draw(st.tuples(sizes, sizes)), draw(st.sampled_from(["blocked", "mma", "amd"]))
    if kind == "blocked":
        rows = layouts.blocked(draw(st.tuples(sizes, sizes)), (4, 8), warps, (1, 0))
        layout = attributes.layout(rows.name, **rows.fields, **more)
        if draw(st.booleans()):
            bases = layouts.linear_form(layout, (256, 256)).bases
            layout = attributes.layout("ttg.linear", **{n: bases(n) for n in layouts.LEVELS})
    elif kind == "mma":
        fields = {"versionMajor": 2, "versionMinor": 0, "warpsPerCTA": warps, **more}
        layout = attributes.layout("ttg.nvidia_mma", **fields, instrShape=(16, 8))
    else:
        made, _ = accumulator(rng)
        if made.core == "WMMA" and draw(st.booleans()):
            bases = made.warp_bases[:: draw(st.sampled_from([1, -1]))]
            made = dataclasses.replace(made, counted=False, warp_bases=bases)
        layout = amd.write(made)
    shape = (4, 256, 256) if kind == "amd" and made.rank == 3 else (256, 256)
    if kind != "blocked" and draw(st.booleans()):
        layout = layouts.dot_operand(layout, draw(st.integers(0, 1)), 8)
    if draw(st.booleans()):
        axis = draw(st.integers(0, len(shape) - 1))
        layout, shape = layouts.sliced(layout, axis), shape[:axis] + shape[axis + 1 :]
    return layout, shape


@settings(max_examples=300)
@given(triton_layouts())
def test_every_spelling_of_triton_reads_back(drawn):
    layout, shape = drawn
    meant = layouts.linear_form(layout, shape)
    for found in (read(str(layout), shape), read(layout.text, shape)):
        assert all(found.columns(level) == meant.columns(level) for level in layouts.LEVELS)
    printed = answers.layout(LayoutRequest(expression=layout.text)).text
    assert read(str(layout)) == read(layout.text) == read(printed)


ASK_TRITON = """
import json, sys
from triton._C.libtriton import gluon_ir
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import rubin
from triton.experimental.gluon.language.nvidia.blackwell import *
from testkit.kernels.triton.lowering import context

made = context()
builder = gluon_ir.GluonOpBuilder(made, "sm100")
asked = json.loads(sys.argv[1])
print(json.dumps([vars(builder.to_linear_layout(eval(c)._to_ir(builder), s)) for c, s in asked]))
"""


def test_tensor_memory_and_padded_buffers_are_where_triton_says():
    kinds = ("1", "2, [[0, 1]]", "1, [[1, 0]], True", "1, fp4_padded=True")
    asked = [
        (f"TensorMemoryLayout(({m}, 16), {kind})", [rows, columns])
        for m, kind, columns in itertools.product((64, 128), kinds, (8, 32, 64))
        for rows in (m, 2 * m, 4 * m)["[[1, 0]]" in kind :]
    ]
    shapes = itertools.product((16, 64, 128, 512), (2, 4, 16))
    scales = ("TensorMemoryScalesLayout()", "rubin.TensorMemoryScalesLayout([], 'kThenMn')")
    asked += itertools.product(scales, shapes)
    padded = [(f"gl.NVMMASharedLayout(128, 8, 2, {t}, True)", [128, 128]) for t in (False, True)]
    said = json.loads(run_with_triton("3.9", ASK_TRITON, json.dumps(asked + padded)))
    for (code, shape), theirs in zip(asked, said, strict=False):
        ours = read(code, shape)
        bases = [list(map(list, ours.bases(name))) for name in ("row", "column")]
        assert bases == [theirs["rows"], theirs["cols"]], (code, shape)
    for (code, shape), theirs in zip(padded, said[len(asked) :], strict=True):
        offsets = [read(code, shape)(*basis) for basis in theirs["offset_bases"]]
        assert offsets == [0 if bit == 3 else 1 << bit for bit in range(15)]


def test_the_blocks_that_triton_3_6_counts_share_a_buffer_as_bases_do():
    counted = "tensor_memory_encoding(blockM=128, blockN=8, colStride=1, CTASplitM=2, CTASplitN=2)"
    assert read(counted) == read("TensorMemoryLayout((128, 8), 1, [[1, 0], [0, 1]])")
    assert read(counted).bases("block") == ((128, 0), (0, 8))


SHAPES = st.builds(
    lambda planes, rows, columns, rank: (planes, rows, columns)[-rank:],
    *map(st.sampled_from, ([1, 3], [1, 3, 8, 20], [1, 100, 256], [1, 2, 3])),
)


@given(st.sampled_from([8, 16, 32]), SHAPES, st.data())
def test_a_tpu_layout_reads_back_to_the_vregs_that_its_picture_shows(bits, shape, data):
    packing = 32 // bits
    tiles = [(1, 128 * packing), *((packing << n, 128) for n in range(4))]
    tile = data.draw(st.sampled_from(tiles))
    row, lane = (data.draw(st.none() | st.integers(0, n - 1)) for n in (tile[0], 128))
    layout = tpu.Layout(bits, row, lane, *tile, data.draw(st.integers(0, 3)))
    assume(layout.fits(tpu.Form(shape, bits)))
    vector = parse_type(f"vector<{'x'.join(map(str, shape))}xi{bits}>")
    levels = pictures.holders(layout, vector, np.arange(vector.size)).levels
    meant = np.ravel_multi_index([level.values for level in levels], [x.size for x in levels])
    assert positions(read(str(layout), shape), shape) == meant.tolist()


@given(st.sampled_from([1, 2, 8]), SHAPES.filter(lambda shape: len(shape) > 1))
def test_a_tpu_buffer_reads_back_by_name_and_by_type(rows, shape):
    tiles, sizes = tpu.Tiles(rows), "x".join(map(str, shape))
    buffer = parse_type(f"memref<{sizes}xf32, #tpu.memory_space<vmem>>")
    levels = pictures.holders(tiles, buffer, np.arange(buffer.size)).levels
    meant = np.ravel_multi_index([level.values for level in levels], [x.size for x in levels])
    for layout in (read(str(tiles), shape), read(buffers.tiled_type(buffer, tiles))):
        assert positions(layout, shape) == meant.tolist()


def test_a_tpu_buffer_of_narrow_elements_packs_its_rows_as_a_vreg_does():
    buffer = parse_type("memref<32x128xbf16, #tpu.memory_space<vmem>>")
    typed = read(buffers.tiled_type(buffer, tpu.Tiles(16)))
    assert positions(typed, (32, 128)) == positions(read("16,{0,0},(16,128)", (32, 128)), (32, 128))
