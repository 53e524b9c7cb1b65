import re
import subprocess
import sys
from pathlib import Path

import pytest
import triton
import triton.language as tl
from triton import knobs
from triton.backends.nvidia.compiler import CUDABackend
from triton.runtime.errors import PTXASError

from testkit.harness.fake_gpu import Tensor, fake_gpu
from testkit.harness.lifetimes import leaving_no_frames
from testkit.kernels.triton import CASES
from testkit.kernels.triton.every_op import EVERY_OP
from testkit.kernels.triton.generated import generated
from testkit.kernels.triton.gluon_inference import CONFLICTING, SOLVABLE
from testkit.kernels.triton.versions import run_with_triton
from tilesat.clients import LayoutConflict, NoAnswer, TilesatWarning
from tilesat.clients import triton as hook
from tilesat.encoders.triton.releases import RELEASES

pytestmark = pytest.mark.usefixtures("cold_cache")

NVIDIA = {name: case for name, case in CASES.items() if case.target.startswith("sm")}
SMALL = CASES["mixed_elementwise"]


def compile_solved(case, **options):
    with hook.install(on_error="raise", **options) as installed:
        kernel = case.compile()
    (result,) = installed.results
    return kernel, result


@pytest.mark.slow
@pytest.mark.filterwarnings("error::tilesat.clients.TilesatWarning")
@pytest.mark.parametrize("name", NVIDIA | SOLVABLE | EVERY_OP)
def test_every_case_solves_and_compiles_to_a_cubin(name):
    kernel, result = compile_solved(case := (NVIDIA | SOLVABLE | EVERY_OP)[name])
    assert kernel.asm["cubin"]
    assert result.lower_bound == (result.choice.cheapest_cost if result.choice else result.cost)
    assert (result.status == "optimal") == (result.cost == result.lower_bound)
    if case.fn.is_gluon():  # Stock has not chosen its open layouts yet.
        assert result.baseline_cost is None
    else:
        assert result.cost <= result.baseline_cost


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*own layouts are not legal")
@pytest.mark.parametrize("first", range(0, 200, 25))
def test_generated_kernels_solve_and_compile_to_cubins(first, monkeypatch):
    monkeypatch.setenv("DISABLE_PTXAS_OPT", "1")
    monkeypatch.setenv("TRITON_DISABLE_LINE_INFO", "1")
    results = [compile_solved(generated(seed)) for seed in range(first, first + 25)]
    assert all(kernel.asm["cubin"] for kernel, _ in results)
    assert any(result.cost < result.baseline_cost for _, result in results)


def test_a_column_sum_loses_most_of_its_trips_through_shared_memory():
    case = CASES["layernorm_bwd"]
    stock, (solved, _) = case.compile(), compile_solved(case)
    assert 2 * solved.asm["ptx"].count("ld.shared") < stock.asm["ptx"].count("ld.shared")


@pytest.mark.parametrize("name", ["gluon_unresolved", "gluon_conflict", "lower_triangle"])
def test_stock_rejects_the_gluon_kernels_that_the_hook_is_for(name):
    with pytest.raises(RuntimeError):
        (CASES | SOLVABLE)[name].compile()


def test_a_real_conflict_raises_with_both_of_its_lines_and_repair_converts():
    with hook.install(), pytest.raises(LayoutConflict) as raised:
        CONFLICTING.compile()
    steps = [s for s in raised.value.result.conflict.constraints if s.rule == "gluon.written"]
    lines = [Path(s.location.file).read_text().splitlines()[s.location.line - 1] for s in steps]
    assert sorted(re.search("ROWS|COLUMNS", line)[0] for line in lines) == ["COLUMNS", "ROWS"]
    with pytest.warns(TilesatWarning, match="converted 64x64 f32"):
        kernel, _ = compile_solved(CONFLICTING, repair=True)
    assert kernel.asm["ttgir"].count("ttg.convert_layout") == 1


@pytest.mark.parametrize("on_error", ["stock", "raise"])
def test_a_program_that_catches_a_conflict_gets_its_tensors_back(on_error):
    def is_refused():
        try:
            CONFLICTING.compile()
        except LayoutConflict:
            return True

    with hook.install(on_error=on_error):
        assert leaving_no_frames(is_refused)


def test_a_warm_disk_cache_hides_neither_the_hook_nor_its_removal():
    stock = SMALL.compile()
    solved, _ = compile_solved(SMALL)
    with hook.install(on_error="raise") as again:
        assert SMALL.compile().hash == solved.hash != stock.hash
    assert not again.results
    assert compile_solved(SMALL, reswizzle=True)[0].hash != solved.hash
    assert SMALL.compile().hash == stock.hash


def launch(fn):
    tensors = [Tensor(kind) for kind in (tl.int8, tl.float16, tl.float32, tl.float32)]
    return fn[(1,)](*tensors, BLOCK=2048)


def test_the_cache_in_memory_hides_neither_the_hook_nor_its_removal():
    fn = triton.jit(SMALL.fn.fn)
    with fake_gpu() as launched:
        launch(fn)
        with hook.install(on_error="raise") as installed:
            launch(fn)
        launch(fn)
    assert len(installed.results) == 1
    assert launched[0] == launched[2] != launched[1]


def test_an_earlier_stages_hook_still_runs_and_is_put_back(monkeypatch):
    seen = []
    monkeypatch.setattr(knobs.runtime, "add_stages_inspection_hook", lambda *a: seen.append(a))
    earlier = knobs.runtime.add_stages_inspection_hook
    compile_solved(SMALL)
    assert len(seen) == 1
    assert knobs.runtime.add_stages_inspection_hook is earlier


def test_of_nested_hooks_only_the_inner_one_solves():
    with hook.install(on_error="raise") as outer:
        compile_solved(SMALL, cache=False)
    assert not outer.results


def test_a_hook_with_a_url_solves_there_and_imports_no_solver(server_url):
    script = f"""
import sys
from testkit.kernels.triton import CASES
from tilesat.clients import triton
with triton.install({server_url!r}, on_error="raise") as hook:
    CASES["gluon_unresolved"].compile()
assert hook.results and not {{"z3", "jaxlib", "fastapi", "torch"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=Path(__file__).parents[3])


def test_without_an_answer_stock_compiles_with_a_warning_or_the_hook_raises(monkeypatch):
    def unreachable(*arguments, **options):
        raise NoAnswer("no server")

    monkeypatch.setattr("tilesat.clients.Client.solve", unreachable)
    with hook.install(), pytest.warns(TilesatWarning, match="no server"):
        assert CASES["gluon_auto"].compile().asm["cubin"]
    with hook.install(on_error="raise"), pytest.raises(NoAnswer):
        SMALL.compile()


def fail_to_assemble(monkeypatch, times):
    assemble, errors = CUDABackend.make_cubin, [PTXASError("no such instruction")] * times

    def failing(*arguments):
        if errors:
            raise errors.pop()
        return assemble(*arguments)

    monkeypatch.setattr(CUDABackend, "make_cubin", failing)


def test_stock_compiles_a_kernel_whose_answer_triton_rejects(monkeypatch):
    stock = CASES["layernorm_bwd"].compile()
    fail_to_assemble(monkeypatch, 1)
    with hook.install(), pytest.warns(TilesatWarning, match="rejects the layouts that were found"):
        assert CASES["layernorm_bwd"].compile().asm["ptx"] == stock.asm["ptx"]


def test_a_kernel_that_stock_cannot_assemble_fails_with_stocks_error(monkeypatch):
    fail_to_assemble(monkeypatch, 9)
    with hook.install(on_error="raise"), pytest.raises(PTXASError):
        CASES["layernorm_bwd"].compile()
    warns = pytest.warns(TilesatWarning, match="fails with its own layouts too")
    with hook.install(), warns, pytest.raises(PTXASError):
        CASES["layernorm_bwd"].compile()


@pytest.mark.slow
@pytest.mark.parametrize("version", [release.name for release in RELEASES[1:]])
def test_the_hook_works_on_each_other_triton(version):
    script = """
import triton
from testkit.kernels.triton import CASES
from testkit.kernels.triton.every_op import EVERY_OP
from testkit.kernels.triton.gluon_inference import SOLVABLE
from tilesat.clients import triton as hook
cases = CASES | SOLVABLE | EVERY_OP
stock = cases["softmax"].compile()
names = "softmax rope gather scan layernorm_bwd dot_scaled attention matmul_gelu_sm_100"
names = [*names.split(), "gluon_conflict", "descriptors", "control_flow", *SOLVABLE]
with hook.install(on_error="raise") as installed:
    kernels = [cases[name].compile() for name in names]
assert len(installed.results) == len(names) and kernels[0].hash != stock.hash
assert not [r.warnings for r in installed.results if r.warnings]
assert any(r.cost < (r.baseline_cost or 0) for r in installed.results)
print(triton.__version__)
"""
    assert run_with_triton(version, script).startswith(version)


def test_the_example_in_the_manual_runs():
    manual = (Path(__file__).parents[3] / "docs" / "triton.md").read_text()
    source = re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1]
    path = Path(knobs.cache.dir, "example.py")
    path.write_text(source)
    done = subprocess.run([sys.executable, path], check=True, capture_output=True, text=True)
    assert done.stdout.split() == ["changed", "True"]
