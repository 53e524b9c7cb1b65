"""What the compilers' caches keep, across outages, upgrades and options."""

import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from types import ModuleType, SimpleNamespace

import pytest
import triton
import triton.language as tl

from testkit.harness.fake_gpu import Tensor, fake_gpu
from testkit.harness.scripted import DROP, HANG, SIGN_IN, problem, scripted, solved
from testkit.kernels.triton import CASES
from tilesat.clients import NoAnswer, TilesatWarning
from tilesat.clients import triton as hook
from tilesat.clients.transport import remote

pytestmark = pytest.mark.usefixtures("cold_cache")

SMALL = CASES["mixed_elementwise"]


def running(rules):
    return 200, {}, {"rules": rules}


def solves(url=None, build=SMALL.compile, **options):
    with hook.install(url, **options) as installed:
        build()
    return len(installed.results)


@pytest.fixture(autouse=True)
def no_retries(monkeypatch):
    monkeypatch.setattr(remote, "RETRIES", 0)


@pytest.fixture
def torch(monkeypatch):
    """Makes a module of torch's, with only these names in it."""

    def module(name, **names):
        monkeypatch.setitem(sys.modules, f"torch.{name}", made := ModuleType(f"torch.{name}"))
        vars(made).update(names)
        return made

    return module


@pytest.mark.parametrize("fault", [DROP, SIGN_IN, problem(401, "unauthorized")])
def test_a_fallback_is_not_kept_so_the_next_good_run_solves(fault):
    with scripted(fault, solved) as server:
        with hook.install(server.url) as first, pytest.warns(TilesatWarning):
            fallback = SMALL.compile()
        assert [(k.key, k.outcome) for k in first.report().kernels] == [
            (fallback.hash, "fallen_back")
        ]
        assert [solves(server.url), solves(server.url)] == [1, 0]
        with hook.install(server.url):
            assert SMALL.compile().hash != fallback.hash


def test_in_memory_a_fallback_serves_its_own_hook_and_no_later_one():
    kernel = triton.jit(SMALL.fn.fn)

    def launch():
        kernel[(1,)](*map(Tensor, (tl.int8, tl.float16, tl.float32, tl.float32)), BLOCK=2048)

    with scripted(DROP) as server, fake_gpu():
        with hook.install(server.url), pytest.warns(TilesatWarning):
            launch(), launch()
        assert len(server.bodies) == 1
        with pytest.raises(NoAnswer):
            solves(server.url, launch, on_error="raise")


def test_another_kernels_result_is_not_compiled():
    with hook.install(on_error="raise") as installed:
        CASES["layernorm_bwd"].compile()
    theirs = 200, {}, installed.results[0].model_dump(mode="json")
    warns = pytest.warns(TilesatWarning, match="for another request")
    with scripted(theirs) as server, hook.install(server.url), warns:
        assert SMALL.compile().name == SMALL.fn.__name__


def test_a_cache_serves_whatever_on_error_the_password_and_the_urls_spelling_are():
    with scripted(solved) as server:
        assert solves(server.url.replace("//", "//ci:old@"), on_error="raise") == 1
        assert solves(f"{server.url}/v1/") == 0


def test_a_servers_upgrade_misses_the_cache_and_its_absence_does_not():
    counts = []
    with scripted(solved) as server:
        for server.limits in (
            problem(404, "not_found"),
            DROP,
            running("a"),
            running("a"),
            (200, {}, {"sign_in": "/login"}),
            running("b"),
            problem(401, "unauthorized"),
        ):
            counts.append(solves(server.url, on_error="raise"))
    assert counts == [1, 0, 1, 0, 0, 1, 0]


@pytest.mark.usefixtures("impatient")
def test_a_worker_of_inductors_waits_once_for_a_hung_server(torch):
    tasks = torch("_inductor.async_compile", _worker_compile_triton=_compile_in_worker)
    with scripted(HANG, limits=HANG) as server, hook.install(server.url, timeout_s=0.1) as parent:
        for _ in range(3):
            with pytest.warns(TilesatWarning, match="timed out"):
                outcome = pickle.loads(pickle.dumps(tasks._worker_compile_triton))()
        pickle.loads(pickle.dumps(outcome))
    assert (len(server.bodies), server.probes) == (1, 2)
    assert [kernel.outcome for kernel in parent.report().kernels] == ["fallen_back"]


def _compile_in_worker():
    return SimpleNamespace(hash=SMALL.compile().hash), 0


def test_inductors_tag_holds_in_every_thread_and_beside_the_programs_own(torch):
    config = torch("compiler.config", cache_key_tag="")
    with hook.install(), ThreadPoolExecutor(1) as thread:
        ours = config.cache_key_tag
        config.cache_key_tag = "theirs"
        assert ours and thread.submit(lambda: config.cache_key_tag).result() == f"theirs{ours}"
    assert config.cache_key_tag == "theirs"


def test_a_stored_graph_keeps_only_the_kernels_that_this_hook_would_make(torch):
    class Autotuner:
        def __init__(self):
            self.inductor_meta = {}
            self.kernel = SimpleNamespace(compile_results=[self._precompile_config()])

        def _precompile_config(self):
            return SimpleNamespace(kernel=SMALL.compile())

    torch("_inductor.runtime.triton_heuristics", CachingAutotuner=Autotuner)
    bundler = SimpleNamespace(load_autotuners=list)
    torch("_inductor.triton_bundler", TritonBundler=bundler)
    stock = Autotuner()
    with scripted(DROP, solved, limits=running("a")) as server:
        with hook.install(server.url), pytest.warns(TilesatWarning):
            fallback, ours = Autotuner(), Autotuner()
        for server.limits, kept in ((running("a"), [ours]), (running("b"), []), (DROP, [ours])):
            with hook.install(server.url):
                assert bundler.load_autotuners([stock, fallback, ours]) == kept


def test_a_package_that_was_built_ahead_of_time_is_said_to_pass_by(torch):
    inductor = torch("_inductor", aoti_load_package=str.upper)
    with hook.install() as installed, pytest.warns(TilesatWarning, match="passed the hook by"):
        assert inductor.aoti_load_package("model") == "MODEL"
    assert [kernel.outcome for kernel in installed.report().kernels] == ["passed_by"]
