import pytest
import triton
import triton.language as tl
from triton.compiler import ASTSource, make_backend

from testkit.kernels.triton import TARGETS
from testkit.kernels.triton.tunable import matmul
from tilesat.clients.triton.tiles.sources import FrontEnd
from tilesat.encoders.ir.source import Limits
from tilesat.encoders.triton import encoder
from tilesat.encoders.triton.prediction.forecast import forecast
from tilesat.encoders.triton.prediction.launch import Launch
from tilesat.encoders.triton.prediction.occurrences import occurrences

pytestmark = pytest.mark.slow


def source_of(function, types, **constants):
    signature = dict(
        zip(function.arg_names, [*types, *["constexpr"] * len(constants)], strict=True)
    )
    aligned = {(n,): [["tt.divisibility", 16]] for n in range(len(types))}
    return ASTSource(function, signature, constants, aligned)


def lowered(source, target="sm_90", **options):
    options = make_backend(TARGETS[target]).parse_options(options)
    return FrontEnd().source(source, TARGETS[target], options).lowered().text


def product(rows, columns, depth):
    return source_of(matmul, ["*fp16"] * 3 + ["i32"], BM=rows, BN=columns, BK=depth)


@triton.jit
def ragged(x, lengths, n, STEP: tl.constexpr):
    block = tl.program_id(0)
    if block >= n:
        return
    for at in range(block + 1):
        tl.store(x + at, 1.0)
    for at in range(tl.load(lengths + block), tl.load(lengths + block + 1), STEP):
        tl.atomic_add(x + at, 1.0)


@pytest.mark.parametrize(("n", "step", "stores"), [(12, 1, 6.5), (6, 1, 21 / 12), (12, 4, 6.5)])
def test_ops_run_as_often_as_the_grid_and_the_arguments_say(n, step, stores):
    text = lowered(source_of(ragged, ["*fp32", "*i32", "i32"], STEP=step))
    runs = occurrences(encoder.parse(text, "", None).graph(Limits()), (12,), (n,))
    by_name = {op.name: times for op, times in runs.items()}
    assert by_name["tt.store"] == pytest.approx(stores)
    assert by_name["tt.atomic_rmw"] == pytest.approx(1024 / step * n / 12)


def test_a_large_matmul_is_predicted_near_the_chips_peak_and_scales():
    text = lowered(product(128, 128, 64), num_warps=8)

    def seconds(grid=(32, 32), depth=4096, processors=132):
        return forecast(text, Launch(grid, (depth,), 100 << 20, processors)).seconds

    assert 300e12 < 2 * 4096**3 / seconds() < 1000e12
    for doubled in (seconds(grid=(64, 32)), seconds(depth=8192), seconds(processors=66)):
        assert 1.6 < doubled / seconds() < 2.4
    assert seconds(grid=(0, 32)) > 0


@pytest.mark.parametrize(("target", "depth"), [("sm_90", 64), ("sm_90", 256), ("sm_80", 256)])
def test_a_kernel_cannot_fit_just_where_triton_takes_too_much(target, depth):
    source, options = product(128, 128, depth), {"num_warps": 8}
    found = forecast(lowered(source, target, **options), Launch((1,), (1024,), 1 << 20, 132))
    shared = triton.compile(source, TARGETS[target], options).metadata.shared
    assert (found.shared, found.cannot_fit) == (shared, depth == 256)


def test_each_block_of_a_cluster_holds_only_its_part_of_a_buffer():
    source, options = product(256, 256, 128), {"num_warps": 8, "num_ctas": 4}
    found = forecast(lowered(source, **options), Launch((1,), (1024,), 1 << 20, 132))
    shared = triton.compile(source, TARGETS["sm_90"], options).metadata.shared
    assert (found.shared, found.overflow) == (shared, None)


@pytest.mark.parametrize("target", ["sm_100", "gfx942"])
def test_other_chips_get_a_prediction(target):
    times = [
        forecast(lowered(product(size, size, 32), target), launch).seconds
        for size in (16, 128)
        for launch in [Launch((4096 // size,) * 2, (4096,), 100 << 20, 132)]
    ]
    assert times[0] > 2 * times[1] > 0
