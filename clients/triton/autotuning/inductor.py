"""Catches the first launch of each kernel of `torch.compile`, and gives it another launcher."""

import copy
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from wrapt import register_post_import_hook

from ..inductor import may_sum, sums_in_fixed_order
from .forms import Kernel, Sizes
from .tuner import Tuner
from .workers import backlog_here, call_graph, keep_up, workers_for

_SEEN = "_tilesat_seen"
_OPEN_HEURISTICS = ("POINTWISE", "REDUCTION", "PERSISTENT_REDUCTION")
_OPEN_GRIDS = ("Grid1D", "Grid2D", "Grid3D", "Grid2DWithYZOverflow", "MixOrderReductionGrid")
"""Their launchers work out the grid from the blocks, and no block waits for another."""


class _Watch(NamedTuple):
    """Over a written kernel that won with other warps."""

    withdraws: Callable[[Sequence[Any]], bool]
    own: Any
    """The launcher that it had."""


_replaced: WeakKeyDictionary[Any, list[Any]] = WeakKeyDictionary()
"""Each autotuner's earlier launchers. A CUDA graph may hold their modules, which go with them."""
_watched: WeakKeyDictionary[Any, _Watch] = WeakKeyDictionary()


def _configuration(config: Any) -> str:
    return repr((sorted(config.kwargs.items()), config.num_warps, config.num_stages))


def _open_blocks(autotuner: Any, config: Any) -> tuple[tuple[str, int], ...]:
    """Those that Inductor's coordinate descent would change."""
    meta, descent = autotuner.inductor_meta, autotuner.coordesc_tuner
    if (
        autotuner.heuristic_type.name not in _OPEN_HEURISTICS
        or meta.get("grid_type") not in _OPEN_GRIDS
        or meta.get("tma_min_block_sizes")
    ):
        return ()
    names = [name for name in descent.tunable_fields if name.endswith("BLOCK")]
    return tuple(sorted((name, size) for name, size in config.kwargs.items() if name in names))


def _kernel(
    tuner: Tuner, autotuner: Any, arguments: Sequence[Any], launcher: Any, can_wait: bool = False
) -> Kernel:
    config, descent = launcher.config, autotuner.coordesc_tuner
    own = Sizes(config.num_warps, _open_blocks(autotuner, config))
    if autotuner.fn.fn is None:  # It was compiled by a worker, and pickled without its source.
        autotuner.fn = autotuner._reload_kernel().fn

    def configured(sizes: Sizes) -> Any:
        other = copy.copy(config)
        other.num_warps, other.kwargs = sizes.warps, config.kwargs | dict(sizes.blocks)
        return other

    def allows(sizes: Sizes) -> bool:
        """Inductor leaves out masks that only a block beyond its own limits would need."""
        changed = {("num_warps", sizes.warps), *sizes.blocks} - set(own.blocks)
        beyond = any(descent.value_too_large(*b) or descent.value_too_small(*b) for b in changed)
        return not beyond and bool(descent.is_valid_config(configured(sizes)))

    hashes = (r.kernel.hash for r in autotuner.compile_results if r.config is config)
    return Kernel(
        next(hashes, launcher.cache_hash),
        own,
        lambda sizes: autotuner._precompile_config(configured(sizes)),
        lambda result: result.make_launcher(),
        lambda form, given: form(*given, stream=tuner.device.stream()),
        aliased=tuner.device.are_aliased(arguments),
        generated=not autotuner.custom_kernel,
        sums=not autotuner.custom_kernel and may_sum(autotuner),
        configuration=_configuration(config),
        allows=allows,
        running=launcher if own.blocks else None,
        workers=workers_for(autotuner, configured) if can_wait else None,
    )


def _source(autotuner: Any) -> object:
    meta = autotuner.triton_meta
    return autotuner.fn.src, [meta.get(name) for name in ("signature", "constants", "configs")]


def _launch_with(autotuner: Any, launcher: Any) -> None:
    _replaced.setdefault(autotuner, []).extend(autotuner.launchers)
    autotuner.launchers = [launcher]
    autotuner._cached_launcher = None  # From torch 2.13, a launch looks there first.


def _withdraw(autotuner: Any) -> None:
    if watch := _watched.pop(autotuner, None):
        _launch_with(autotuner, watch.own)


def _adopt(tuner: Tuner, autotuner: Any, kernel: Kernel, own: Any, winner: Any) -> None:
    _launch_with(autotuner, winner)
    if not kernel.generated and winner.config.num_warps != kernel.sizes.warps:
        _watched[autotuner] = _Watch(partial(tuner.withdraws, kernel.key), own)
        tuner.hook.undo.callback(_withdraw, autotuner)  # Nothing would see its launches then.


def _replay(tuner: Tuner, autotuner: Any, arguments: Sequence[Any], key: str) -> bool:
    """Inductor's own choice of block sizes is replayed too, so that nothing is timed."""
    if not (known := tuner.remembered(key)):
        return False
    for launcher in autotuner.launchers:
        if _configuration(launcher.config) == known.configuration:
            kernel = _kernel(tuner, autotuner, arguments, launcher)
            if winner := tuner.replay(kernel, known):
                _adopt(tuner, autotuner, kernel, launcher, winner)
            return winner is not None
    return False


def _first_run(
    tuner: Tuner, run: Any, autotuner: Any, arguments: Sequence[Any], stream: Any
) -> Any:
    """The program's launch comes between the copying and the search: it has Inductor choose."""
    key, sandbox = None, None
    with tuner.guarded():
        key = tuner.key(_source(autotuner), arguments)
        if key and not _replay(tuner, autotuner, arguments, key):
            sandbox = tuner.sandbox(arguments)
    outcome = run(autotuner, *arguments, stream=stream)
    if key and sandbox:
        with tuner.guarded():
            [launcher], backlog = autotuner.launchers, backlog_here(tuner)
            kernel = _kernel(tuner, autotuner, arguments, launcher, backlog is not None)
            adopt = partial(_adopt, tuner, autotuner, kernel, launcher)
            if backlog:
                backlog.jobs.append(tuner.job(kernel, key, sandbox, adopt))
                backlog.work(tuner.device.can_hold)
            elif winner := tuner.tune(kernel, key, sandbox):
                adopt(winner)
    return outcome


def _run(tuner: Tuner, run: Any, autotuner: Any, *arguments: Any, **named: Any) -> Any:
    keep_up(tuner)
    if (watch := _watched.get(autotuner)) and watch.withdraws(arguments):
        _withdraw(autotuner)
    if _SEEN in autotuner.__dict__ or named.keys() != {"stream"} or not tuner.can_tune:
        return run(autotuner, *arguments, **named)
    setattr(autotuner, _SEEN, True)
    meta = autotuner.inductor_meta
    # Whichever form of a reduction wins by the clock, it adds in an order of its own.
    fixed = (meta.get("deterministic") and may_sum(autotuner)) or sums_in_fixed_order(autotuner)
    # A kernel that is saved for a C++ wrapper is launched from its file.
    if fixed or autotuner.triton_interpret or meta.get("store_cubin"):
        return run(autotuner, *arguments, **named)
    return _first_run(tuner, run, autotuner, arguments, named["stream"])


def attach(tuner: Tuner) -> None:
    waiting = [tuner]
    tuner.hook.undo.callback(waiting.clear)

    def patch(owner: str, method: str, wrapper: Callable[..., Any], module: Any) -> None:
        for live in waiting:
            with live.guarded():
                live.hook.patch(getattr(module, owner), method, partial(wrapper, live))

    launches = partial(patch, "CachingAutotuner", "run", _run)
    register_post_import_hook(launches, "torch._inductor.runtime.triton_heuristics")
    graphs = partial(patch, "CompiledFxGraph", "__call__", call_graph)
    register_post_import_hook(graphs, "torch._inductor.output_code")
