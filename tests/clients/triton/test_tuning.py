import pytest
import triton
import triton.language as tl

from testkit.harness.fake_gpu import Tensor, fake_gpu
from tilesat.clients.triton import tune


def widen(x, y, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + at, tl.load(x + at, mask=at < n).to(tl.float32))


@pytest.fixture
def launched(cold_cache):
    with fake_gpu() as hashes:
        yield hashes


def tuned(launched, milliseconds, **options):
    """The nth distinct kernel that runs is said to take `milliseconds[n]`."""

    def timer(launch):
        launch()
        return milliseconds[list(dict.fromkeys(launched)).index(launched[-1]) % 3]

    return tune(alternatives=3, do_bench=timer, on_error="raise", **options)(triton.jit(widen))


def run(kernel, n=4096, y=None):
    return kernel[(2,)](Tensor(tl.int8), y or Tensor(tl.float32), n, BLOCK=2048)


@pytest.mark.parametrize("fastest", [0, 2])
def test_the_fastest_answer_is_kept_and_later_launches_run_only_it(launched, fastest):
    kernel = tuned(launched, [1 if n == fastest else 2 for n in range(3)])
    run(kernel)
    assert [timing.chosen for timing in kernel.timings] == [n == fastest for n in range(3)]
    assert sum(timing.stock for timing in kernel.timings) == 1
    before = len(launched)
    run(kernel)
    assert launched[before:] == [list(dict.fromkeys(launched))[fastest]]


def test_stock_wins_a_tie(launched):
    run(kernel := tuned(launched, [1, 1, 1]))
    assert [timing.chosen for timing in kernel.timings] == [t.stock for t in kernel.timings]


def test_the_choice_is_remembered_on_disk_for_each_key(launched):
    chosen = run(tuned(launched, [2, 1, 2], key=["n"]))
    before, fresh = len(launched), tuned(launched, [1, 2, 2], key=["n"])
    assert run(fresh).hash == chosen.hash
    assert len(launched) == before + 1
    assert run(fresh, n=8192).hash != chosen.hash


def test_a_restored_tensor_sees_one_launch(launched):
    run(tuned(launched, [1, 2, 3], restore_value=["y"]), y=(y := Tensor(tl.float32)))
    assert y.value == 1 < len(launched)


def test_it_sits_under_autotune(launched):
    kernel = tuned(launched, [2, 1, 2])
    outer = triton.autotune([triton.Config({"BLOCK": 2048})], key=["n"])(kernel)
    outer[(2,)](Tensor(tl.int8), Tensor(tl.float32), 4096)
    assert len(kernel.timings) == 3


def test_misuse_is_refused_at_once():
    with pytest.raises(TypeError, match=r"directly above @triton\.jit"):
        tune()(widen)
    with pytest.raises(ValueError, match="no argument named 'm'"):
        tune(key=["m"])(triton.jit(widen))
