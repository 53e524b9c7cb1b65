"""The hook in Triton's compiler: a wrapper around its `ttgir` stage, and part of its cache keys."""

import hashlib
import json
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from functools import cache, cached_property, partial
from importlib import import_module
from pathlib import Path
from typing import Any, NoReturn, Self

from ...encoders.triton import bridge
from ...encoders.triton.releases import nearest
from ...service.calls import rules_version
from ...service.reports import Compiler, KernelReport
from ...service.schemas import Choice, Options, Result
from ..errors import NoAnswer
from ..hook import Hook, OnError
from . import caches, front_end, gathers, loading
from .ahead import Build, Stage
from .assembly import with_rewrites

type Exchange = Callable[[str], str | None]
"""From a module in generic form to the one to compile instead, or to None for stock's."""

METADATA = "tilesat"
"""The entry of a compiled kernel's metadata with its report, or under an `exchange` stock's
module, for whoever finds it cached."""

_NO_WISHES = Options().model_dump(exclude={"timeout_s", "cache"})

_attached: list["TritonHook"] = []
_private: ContextVar["TritonHook | None"] = ContextVar("private", default=None)
_aside = ContextVar("aside", default=False)
_lowering: ContextVar[Stage | None] = ContextVar("lowering", default=None)


@contextmanager
def setting[T](variable: ContextVar[T], value: T) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def standing_aside() -> AbstractContextManager[None]:
    """This thread compiles as if no hook were attached, and shares stock's caches."""
    return setting(_aside, True)


def lowering_by(stage: Stage | None) -> AbstractContextManager[None]:
    """In this thread, a hook gets stock's TTGIR from `stage`, which has it at hand."""
    return setting(_lowering, stage)


def attached_tag() -> str:
    return _attached[-1].tag if _attached else ""


def torch_is_deterministic() -> bool:
    """Whether the program has called `torch.use_deterministic_algorithms(True)`."""
    asks = getattr(sys.modules.get("torch"), "are_deterministic_algorithms_enabled", None)
    return bool(asks and asks())


@cache
def _sources_digest() -> str:
    """Another tilesat may answer differently, so its kernels are cached apart."""
    sources = (path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
    return rules_version() + hashlib.sha256(b"".join(sources)).hexdigest()


class TritonHook(Hook):
    """Of the hooks that are attached at one time, only the latest acts.

    One with its own `exchange`, cached under `name`, acts only in the thread that attached it.
    Its `before` exchanges the TTIR.
    """

    def __init__(
        self,
        url: str | None,
        on_error: OnError,
        options: dict[str, Any],
        exchange: Exchange | None = None,
        name: str = "",
        before: Exchange | None = None,
    ) -> None:
        super().__init__("triton", url, on_error, **options)
        fixed = {option: value for option, value in self.options.items() if option != "bitwise"}
        settings = [_sources_digest(), self.client.server, fixed, name]
        digest = hashlib.sha256(json.dumps(settings, sort_keys=True).encode())
        self._key = f"tilesat-{digest.hexdigest()[:24]}"
        self._fallbacks_before = len(caches.fallen_back)
        self.exchange, self.before = exchange, before
        self.stock_text = ""
        """The module for which `exchange` last returned None, even in an earlier process."""

    @property
    def bitwise(self) -> bool:
        """Unless the options say, it follows torch, which a program may switch at any time."""
        return bool(self.options.get("bitwise", torch_is_deterministic()))

    @cached_property
    def rules(self) -> caches.Rules:
        """Asked for at the first kernel. What an `exchange` makes of one depends on no solver."""
        return caches.Rules("") if self.exchange else caches.rules_of(self.client)

    @property
    def tag(self) -> str:
        """The part of `key` that needs no server."""
        return self._key + "-bitwise" * self.bitwise

    @property
    def key(self) -> str:
        return f"{self.tag}-{self.rules.version}"

    def takes(self, key: str) -> bool:
        """Whether a kernel that was compiled under `key` will do."""
        return key.rpartition("-")[0] == self.tag if self.rules.is_guess else key == self.key

    def ask(self, module: str | bytes, target: str | None = None, **options: Any) -> Result:
        return super().ask(module, target, **{"bitwise": self.bitwise} | options)

    def loading_once(self, ttir: str, written: Result, warps: int) -> str | None:
        """The rewritten TTIR of the kernel whose answer is `written`, if any of it changes."""
        shared = {
            name: self.options[name] for name in ("timeout_s", "cache") if name in self.options
        }
        return self.client.rewrite(ttir, f"{written.target},num_warps={warps}", **shared).module

    def attach(self) -> Self:
        import triton
        from triton import knobs

        if self.exchange is None:
            _attached.append(self)
            self.undo.callback(_attached.remove, self)
        else:
            self.undo.callback(_private.reset, _private.set(self))
            if _attached:  # Its patches serve this one too, and other threads may be using them.
                return self
        self.patch(knobs.runtime, "add_stages_inspection_hook", self._inspect)
        self.patch(knobs.compilation, "listener", self._listen)
        caches.allow_diversions(self)
        front_end.attach(self, lambda: self.acting)
        if not nearest(triton.__version__).keys_hook:
            on_disk, in_memory = partial(self._keyed, 0), partial(self._keyed, 1)
            self.patch(import_module("triton.compiler.compiler"), "get_cache_key", on_disk)
            self.patch(import_module("triton.runtime.jit"), "compute_cache_key", in_memory)
        return self

    @property
    def acting(self) -> "TritonHook | None":
        """The hook for which this one's patches work, in this thread."""
        if _aside.get():
            return None
        private = _private.get()
        if not _attached:
            return self if private is self else None
        return private or self if _attached[-1] is self else None

    @property
    def _acting_keys(self) -> tuple[str, str]:
        """On disk, and in memory, where a fallback is kept for its own hook and no later one."""
        if hook := self.acting:
            return (key := hook.key), f"{key}-{hook._fallbacks_before}"
        return "", ""

    def _keyed(self, which: int, original: Callable[..., str], *given: Any, **named: Any) -> str:
        return original(*given, **named) + self._acting_keys[which]

    def _inspect(self, earlier: Any, *arguments: Any) -> tuple[str, str] | None:
        """Triton passes a compilation's stages or, from 3.7, nothing, to ask for a cache key."""
        if not arguments:
            key, digest = earlier() if earlier else ("", "")
            on_disk, in_memory = self._acting_keys
            return key + on_disk, digest + in_memory
        if earlier:
            earlier(*arguments)
        _, stages, _, language, _ = arguments
        if (hook := self.acting) and "ttgir" in stages:
            _Compilation(hook, stages, gluon=language.name == "GLUON")
        return None

    def _listen(self, earlier: Any, **event: Any) -> None:
        if earlier:
            earlier(**event)
        hook, noted = self.acting, event["metadata"].get(METADATA, "")
        if hook and hook.exchange:
            hook.stock_text = noted
        elif hook and noted and event["cache_hit"]:
            kernel = KernelReport.model_validate_json(noted)
            hook.record(kernel.model_copy(update={"from_compiler_cache": True, "seconds": 0.0}))


class _Shown(Exception):
    """Ends a compilation once it has shown the module that it would solve."""


def _show(text: str | None) -> NoReturn:
    raise _Shown(text)


def shown(compiler: Callable[[], object], before: Exchange | None = None) -> str | None:
    """The module that `compiler` would solve, if it has one that `before` does not leave alone."""
    exchange = before and (lambda ttir: before(ttir) or _show(None))
    try:
        with TritonHook(None, "raise", {}, _show, "never finished", exchange).attach():
            compiler()
    except _Shown as ended:
        text: str | None = ended.args[0]
        return text
    return None


def with_loads_once(
    hook: TritonHook, compiler: Callable[[], object], warps: int, written: Result, **options: Any
) -> Result:
    """`written`, with some of its alternatives replaced by those of the rewritten kernel."""
    rewrite = partial(hook.loading_once, written=written, warps=warps)
    if not loading.may_pay(written) or (text := shown(compiler, rewrite)) is None:
        return written
    count = (hook.options | options)["alternatives"]
    return loading.merged(written, hook.ask(text, **options), count)


class _Compilation:
    """One kernel's stages, with ours put in."""

    def __init__(self, hook: TritonHook, stages: dict[str, Stage], gluon: bool) -> None:
        self._hook, self._gluon = hook, gluon
        self._stock_stage = _lowering.get() or stages["ttgir"]
        names, self._ttir_stage = list(stages), stages.get("ttir")
        self._later = with_rewrites({n: stages[n] for n in names[names.index("ttgir") + 1 :]})
        self._build: Build | None = None
        self._text, self._destination = "", caches.Destination.claim()
        stages["ttgir"] = self._lay_out
        stages.update({name: partial(self._go_on, name) for name in self._later})

    def _go_on(self, name: str, source: Any, metadata: dict[str, Any]) -> Any:
        stage = self._later[name]
        if self._build is None:
            return stage(source, metadata)
        return self._build.replay(name, stage, source, metadata)

    def _lay_out(self, module: Any, metadata: dict[str, Any]) -> Any:
        """No layout pass follows Triton's final TTGIR, and it holds stock's answer to beat.
        Gluon's layouts must be resolved before its stage, which would refuse to."""
        hook, self._context, self._metadata = self._hook, module.context, metadata
        if hook.before and (ttir := hook.before(bridge.generic_form(module))):
            module = self._optimised(ttir)
        # The stage uses its module up.
        self._ttir = "" if self._gluon or hook.exchange else str(module)
        self._given = module if self._gluon else self._lowered_anyhow(module, metadata)
        if hook.exchange is not None:
            if (answer := hook.exchange(self._read())) is not None:
                return self._loaded(answer)
            metadata[METADATA] = self._text
            return self._stock()
        module = hook.lay_out(self._report, self._ours, self._stock, self._second_opinion)
        if kernel := hook.kernel(metadata["hash"]):
            metadata[METADATA] = kernel.model_dump_json()
        return module

    def _optimised(self, ttir: str) -> Any:
        assert self._ttir_stage is not None
        module = self._ttir_stage(bridge.load(ttir, self._context), dict(self._metadata))
        module.context = self._context
        return module

    def _lowered(self, module: Any, metadata: dict[str, Any]) -> Any:
        module = self._stock_stage(module, metadata)
        module.context = self._context
        return module

    def _lowered_anyhow(self, module: Any, metadata: dict[str, Any]) -> Any:
        try:
            return self._lowered(module, metadata)
        except RuntimeError:
            if gathers.GATHER not in self._ttir:
                raise
        return self._lowered(gathers.as_laid_out(bridge.load(self._ttir, self._context)), metadata)

    def _report(self) -> KernelReport:
        compiler: Compiler = "gluon" if self._gluon else "triton"
        return KernelReport.of(self._text or str(self._given), compiler, key=self._metadata["hash"])

    def _read(self) -> str:
        if self._gluon:
            bridge.prepare_gluon(self._given)
        self._text = bridge.generic_form(self._given, gluon=self._gluon)
        return self._text

    def _stock(self) -> Any:
        if not self._gluon:
            return self._given
        if bridge.STAND_IN in str(self._given):
            raise NoAnswer("Triton alone cannot take AutoLayout in all of this kernel's calls")
        return self._stock_stage(self._given, self._metadata)

    def _second_opinion(self) -> Any:
        """Stock's module, if all the later stages take it too."""
        module = self._stock()
        self._build = self._stock_build
        return module

    def _loaded(self, text: str) -> Any:
        module = bridge.load(text, self._context)
        return self._stock_stage(module, self._metadata) if self._gluon else module

    def _begun(self, module: Any) -> Build:
        return Build(module, self._later, self._metadata)

    @cached_property
    def _stock_begun(self) -> Build:
        return self._begun(self._loaded(self._text))

    @property
    def _stock_build(self) -> Build:
        return self._stock_begun.finished()

    def _ours(self) -> tuple[Any, Result]:
        try:
            return self._solved()
        except Exception:
            if self._destination:
                self._destination.divert(self._metadata)
            raise

    def _solved(self) -> tuple[Any, Result]:
        result = self._hook.ask(self._read())
        if loading.may_pay(result) and (once := self._loading_once(result)):
            return once
        if result.choice and result.choice.stock:
            return self._given, result
        assert result.module is not None
        text = result.module
        load: Callable[[str], Any] = self._loaded
        if result.stats.get("misleading_ops"):
            text, result = self._audited(text, result)
            load = partial(bridge.load, context=self._context)
        with self._unless_rejected():
            module, build = load(text), self._begun(load(text)).finished()
        if result.choice and (objection := self._objection(build, result)):
            self._build = self._stock_build
            return self._given, _vetoed(result, result.choice, self._text, objection)
        self._build = build
        return module, result

    def _loading_once(self, written: Result) -> tuple[Any, Result] | None:
        """The rewritten kernel, if it is better than the answer for the written one."""
        hook, given = self._hook, bridge.generic_form(bridge.load(self._ttir, self._context))
        if (ttir := hook.loading_once(given, written, self._metadata["num_warps"])) is None:
            return None
        with self._unless_rejected():
            lowered = self._lowered(self._optimised(ttir), dict(self._metadata))
        result = loading.preferred(written, hook.ask(bridge.generic_form(lowered)))
        if result is None or result.module is None:
            return None
        with self._unless_rejected():
            build = self._begun(self._loaded(result.module)).finished()
        if self._objection(build, result):
            return None
        self._build = build
        return self._loaded(result.module), result

    def _audited(self, text: str, first: Result) -> tuple[str, Result]:
        """Gluon's passes fold index arithmetic, and Triton may believe more of what is left."""
        with self._unless_rejected():
            module = self._loaded(text)
            module.context = self._context
            text = bridge.generic_form(module, gluon=True)
        second = self._hook.ask(text, **_NO_WISHES)
        mends = [warning for warning in second.warnings if warning.code == "mended"]
        if not mends or second.module is None:
            return text, first
        return second.module, first.model_copy(update={"warnings": first.warnings + mends})

    @contextmanager
    def _unless_rejected(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._build_stock_instead()
            raise NoAnswer(f"Triton rejects the layouts that were found: {error}") from error

    def _build_stock_instead(self) -> None:
        """A kernel that stock cannot compile either fails with stock's own error: here under
        `raise`, and otherwise when Triton goes on with the module that it made."""
        try:
            self._build = self._stock_build
        except Exception as error:
            if self._hook.on_error == "raise":
                raise
            raise NoAnswer(f"Triton fails with its own layouts too: {error}") from error

    def _objection(self, ours: Build, result: Result) -> str | None:
        """Stock is compiled too only as far as there is something to compare."""
        allowance, limit = (
            result.stats.get(f"shared_{name}", 0) for name in ("allowance", "limit")
        )
        if ours.shared <= allowance and not ours.spilled:
            return None
        stock = None
        with suppress(Exception):
            if ours.spilled or ours.shared > self._stock_begun.shared:
                stock = self._stock_build
        if stock is None or ours.shared <= limit < stock.shared:
            return None
        if ours.shared > max(stock.room(limit, self._metadata["num_warps"]), allowance):
            return f"ours take {ours.shared:,} bytes of shared memory, and they {stock.shared:,}"
        if ours.spilled > stock.spilled:
            return f"ours spill {ours.spilled:,} bytes a thread, and they {stock.spilled:,}"
        return None


def _vetoed(result: Result, choice: Choice, stock: str, objection: str) -> Result:
    message = f"Triton's own layouts stay: {objection}"
    kept = {"stock": True, "reason": "veto", "message": message, "speedup": 1.0}
    fields = {"module": stock, "edits": None, "cost": result.baseline_cost, "status": "feasible"}
    return result.model_copy(update=fields | {"choice": choice.model_copy(update=kept)})
