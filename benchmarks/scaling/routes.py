"""The ways to ask. Each yields a function that makes a question ready, as an action to measure."""

import json
import tempfile
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from subprocess import DEVNULL

import httpx

from testkit.harness.servers import run_tilesat, serving
from testkit.inputs import large_modules
from tilesat import clients
from tilesat.clients import Client, LayoutConflict, NoAnswer

from .questions import TARGETS


def _outcome(result):
    cut_short = result.get("stats", {}).get("timed_out")
    return result.get("status", "evaluated") + ", at the limit" * bool(cut_short)


def _asked(ask, **fields):
    try:
        result = ask(**fields)
    except LayoutConflict as conflict:
        result = conflict.result
    except NoAnswer:
        return "unknown"
    return _outcome(dict(result))


def _evaluated(verb, **fields):
    from tilesat.service.algebra import answers, schemas

    request = schemas.LayoutRequest if verb == "layout" else schemas.SwizzleRequest
    return getattr(answers, verb)(request(**fields))


@contextmanager
def client(timeout_s, url=None):
    def ready(verb, subject, fields):
        if subject.compiler != "algebra":
            ask = partial(getattr(asker, verb), timeout_s=timeout_s, cache=False)
            return partial(_asked, ask, **fields)
        if url is None:
            return partial(_asked, partial(_evaluated, verb), **fields)
        post = partial(httpx.post, f"{url}/v1/{verb}", json=fields, timeout=None)
        return lambda: _outcome(post().raise_for_status().json())

    with Client(url) as asker:
        yield ready


@contextmanager
def http(timeout_s):
    with serving("--workers", "1", stderr=DEVNULL) as url, client(timeout_s, url) as ready:
        yield ready


@contextmanager
def cli(timeout_s):
    def ready(verb, subject, fields):
        if verb == "layout":
            words = [fields["expression"]]
        elif verb == "swizzle":
            words = ["x".join(map(str, fields["shape"]))]
            words += [f"--{side}={a}" for side in ("write", "read") for a in fields[f"{side}s"]]
        else:
            (file := Path(folder, f"{subject.size}.mlir")).write_text(fields["module"])
            words = [file, *filter(None, [fields.get("value")]), "--target", fields["target"]]
            words += ["--no-cache", "--timeout", str(timeout_s)]
        return lambda: _outcome(json.loads(run_tilesat(verb, *words, "--json").stdout))

    with tempfile.TemporaryDirectory() as folder:
        yield ready


def _mosaic_gpu(_, subject, fields, stack):
    from jax.experimental.mosaic.gpu import layout_inference

    from testkit.kernels.mosaic_gpu.lowering import HOPPER, as_argument, parsed

    module = stack.enter_context(parsed(fields["module"]))
    return partial(layout_inference.infer_layout, module, arch=as_argument(HOPPER))


def _triton(_, subject, fields, stack):
    """The whole stage that makes TTGIR, with stock's own passes."""
    from triton.backends.compiler import Language
    from triton.compiler import make_backend

    from testkit.kernels.triton import TARGETS as GPUS
    from testkit.kernels.triton.lowering import context
    from tilesat.encoders.triton import bridge

    backend, stages, is_gluon = make_backend(GPUS["sm_90"]), {}, subject.shape == "conflicts"
    options, home = backend.parse_options({}), context()
    backend.add_stages(stages, options, Language.GLUON if is_gluon else Language.TRITON)
    text = fields["module"] if is_gluon else large_modules.triton(subject.shape, subject.count)
    metadata = {"hash": str(subject), "target": GPUS["sm_90"], **vars(options)}
    return partial(stages["ttgir"], bridge.load(text, home), metadata)


def _mosaic_tpu(hook, subject, fields, stack):
    """A scripted compiler stands in for libtpu, and prefers our first answer."""
    from testkit.oracles.mosaic_tpu.scripted import Scripted

    hook.compiler = Scripted(None if subject.shape == "conflicts" else 2, 1)
    hook.compiler.close = lambda: None
    case = large_modules.mosaic_tpu(subject.shape, subject.count)
    return partial(hook._rewrite, *case.kernels(TARGETS["mosaic_tpu"]))


_COMPILATIONS = {"mosaic_gpu": _mosaic_gpu, "triton": _triton, "mosaic_tpu": _mosaic_tpu}


@contextmanager
def hook(timeout_s):
    def ready(_, subject, fields):
        name = subject.compiler
        own = {"target": TARGETS[name]} if name == "mosaic_tpu" else {}
        options = {"on_error": "raise", "timeout_s": timeout_s, "cache": False, **own}
        stack.close()
        installed = stack.enter_context(getattr(clients, name).install(**options))
        compile_it = _COMPILATIONS[name](installed, subject, fields, stack)

        def compiled():
            compile_it()
            return installed.results[-1]

        return partial(_asked, compiled)

    with ExitStack() as stack:
        yield ready


ROUTES = {"client": client, "hook": hook, "cli": cli, "http": http}
