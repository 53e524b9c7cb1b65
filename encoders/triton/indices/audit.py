"""Holds what Triton believes against what is true, wherever its lowering may act on it.

Most beliefs follow from `Alignment`, and the rest go to Z3. One that the module's own layouts rely
on, and that is false for ordinary arguments, is mended: the true facts are stated on the ops behind
it. One that is not proved stays as a doubt, on which no layout may rely more than those do.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from ...ir.graph import Graph, Value
from ..attributes import layout_of
from ..layouts import axis_mask
from ..releases import Release
from .alignment import Alignment
from .beliefs import Beliefs
from .proofs import UNSETTLED, Prover
from .runs import Axis, every, weaker
from .sites import Site, relied_bits, run_bits, sites
from .values import unit


class Refutation(NamedTuple):
    site: Site
    release: Release
    example: str


class Doubt(NamedTuple):
    site: Site
    release: Release
    runs: tuple[int, ...]
    """As believed."""
    bits: int
    """Those along which the runs are not proved."""
    example: str | None
    """Against what the module's own layout relies on."""


def _implies(true: Axis, believed: Axis, step: int) -> bool:
    return (
        true.contiguity >= believed.contiguity
        and true.constancy >= believed.constancy
        and every(true, believed.contiguity, step) >= believed.divisibility
    )


class Audit:
    """For a module that any of `releases` may compile. Unless `mending`, nothing is stated."""

    def __init__(
        self,
        graph: Graph,
        ordinary: Alignment,
        releases: Sequence[Release],
        on_nvidia: bool,
        mending: bool,
    ) -> None:
        self._ordinary, self._origins = ordinary, ordinary.origins
        self._sites = list(sites(graph, on_nvidia and any(r.counts_addresses for r in releases)))
        self.prover = Prover([op for op in graph.ops if op.name == "llvm.intr.assume"])
        self.stated: dict[Value, tuple[Axis, ...]] = {}
        """The facts to put on the op that yields each value."""
        self.mended: list[Refutation] = []
        self._releases = releases
        self._forget_beliefs()
        self._true = [site.runs(ordinary) for site in self._sites]
        self._runs: defaultdict[str, dict[Site, tuple[int, ...]]] = defaultdict(dict)
        while mending and self._mend():
            pass
        self.doubts = [doubt for release in releases for doubt in self._doubts(release)]
        # The sites' runs are known. Kept through the search, the facts slow the garbage collector.
        self._forget_beliefs()

    def _forget_beliefs(self) -> None:
        self._beliefs = {r: Beliefs(self._origins, r, self.stated) for r in self._releases}

    def runs(self, site: Site, release: Release) -> tuple[int, ...]:
        """What that Triton will take as one, once the module is mended."""
        known = self._runs[release.name]
        if (runs := known.get(site)) is None:
            runs = site.runs(self._beliefs[release])
            if site.singly:
                vectors = self.runs(site._replace(singly=False), release)
                pairs = zip(runs, vectors, strict=True)
                runs = tuple([n if v == 1 and release.counts_addresses else 1 for n, v in pairs])
            known[site] = runs
        return runs

    def _vector(self, site: Site, beliefs: Iterable[Beliefs]) -> int:
        layout, shape = layout_of(site.value), site.value.type.shape
        return max(relied_bits(layout, shape, site.runs(b), True) for b in beliefs)

    @cached_property
    def narrowed(self) -> list[Site]:
        """The accesses whose own layouts have shorter vectors for what is stated."""
        if not self.stated:
            return []
        unmended = [Beliefs(self._origins, release, {}) for release in self._releases]
        return [
            site
            for site in self._sites
            if site.is_access
            and not site.singly
            and self._vector(site, self._beliefs.values()) < self._vector(site, unmended)
        ]

    @cached_property
    def _strict(self) -> Alignment:
        return Alignment(self._origins, ordinary=False)

    def _example(self, site: Site, runs: tuple[int, ...], true: tuple[int, ...]) -> str | None:
        """Against what the site's own layout relies on or, if that is left open, any could."""
        shape, layout = site.value.type.shape, layout_of(site.value)
        unproved = run_bits(shape, runs) & ~run_bits(shape, true)
        if layout.is_auto:
            relied = [run_bits(shape, runs) & axis_mask(shape, a) for a in range(len(shape))]
        else:
            relied = [relied_bits(layout, shape, runs, site.is_access)]
        ask = self.prover.example_against
        examples = (ask(site, bits, self._ordinary) for bits in relied if bits & unproved)
        return next(filter(None, examples), None)

    def _mend(self) -> bool:
        """What is stated for one site may change what Triton believes at an earlier one."""
        count = len(self.mended)
        for release in self._releases:
            for site, true in zip(self._sites, self._true, strict=True):
                runs = self.runs(site, release)
                example = runs != true and self._example(site, runs, true)
                if example and self._state(site, release):
                    self.mended.append(Refutation(site, release, example))
        return len(self.mended) > count

    def _state(self, site: Site, release: Release) -> bool:
        """Every false fact behind the site is replaced, so that none hangs on a single hint."""
        behind = [v for v in self._origins.behind(*site.values) if not self._origins[v].merged]
        changed = False
        while facts := dict(self._corrections(behind, self._beliefs[release])):
            self.stated |= facts
            changed = True
            self._forget_beliefs()
            self._runs.clear()
        return changed

    def _corrections(
        self, values: list[Value], beliefs: Beliefs
    ) -> Iterator[tuple[Value, tuple[Axis, ...]]]:
        for value in values:
            step = unit(value)
            pairs = list(zip(self._ordinary.of(value).axes, beliefs.of(value).axes, strict=True))
            if not value.is_argument and not all(_implies(*pair, step) for pair in pairs):
                yield value, tuple([weaker(*pair, unit=step) for pair in pairs])

    def _doubts(self, release: Release) -> Iterator[Doubt]:
        certain = self._strict if self._ordinary.assumed else self._ordinary
        for site, true in zip(self._sites, self._true, strict=True):
            runs, shape = self.runs(site, release), site.value.type.shape
            proved = true if certain is self._ordinary else site.runs(certain)
            if runs == proved:
                continue
            bits = run_bits(shape, runs) & ~run_bits(shape, proved)
            for axis, (run, known) in enumerate(zip(runs, true, strict=True)):
                along = run_bits(shape, runs) & axis_mask(shape, axis)
                if run > known and self.prover.proves(site, along, self._strict):
                    bits &= ~along
            if bits:
                example = self._example(site, runs, true)
                yield Doubt(site, release, runs, bits, None if example == UNSETTLED else example)
