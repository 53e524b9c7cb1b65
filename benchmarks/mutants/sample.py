"""A seeded sample, with equal shares for each area and each kind of change."""

import ast
import random
from collections import Counter, defaultdict
from itertools import chain, zip_longest
from pathlib import Path
from typing import NamedTuple

from testkit.harness.missing import ROOT
from testkit.harness.mutants import Mutant, mutants

AREAS = {
    "mosaic_gpu": ["encoders/mosaic_gpu/rules/**/*.py"],
    "triton": ["encoders/triton/rules/**/*.py"],
    "mosaic_tpu": ["encoders/mosaic_tpu/rules/**/*.py"],
    "solver": [
        "solver/search/*.py",
        "solver/explain/*.py",
        "solver/verify.py",
        "solver/alternatives.py",
    ],
}
FILES = {
    file: area
    for area, patterns in AREAS.items()
    for pattern in patterns
    for file in sorted(ROOT.glob(pattern))
}


def lines_of(node):
    return set(range(node.lineno, node.end_lineno + 1))


class Drawn(NamedTuple):
    file: Path
    tree: ast.Module
    mutant: Mutant

    def __str__(self):
        return f"{self.file.relative_to(ROOT)}:{self.mutant}"

    @property
    def definition(self):
        """The top-level statement that it is in."""
        return next(top for top in self.tree.body if top.end_lineno >= self.mutant.old.lineno)

    def lines(self):
        """Its own, and the first of its statement, where Python puts a folded constant."""
        old = self.mutant.old
        around = [n for n in ast.walk(self.definition) if isinstance(n, ast.stmt)]
        return lines_of(old) | {max(n.lineno for n in around if lines_of(old) <= lines_of(n))}

    def mentions(self):
        """The lines that name its function or constant. A test that runs one may depend on the
        mutant without running it, since a relation's table is built only once."""
        top = self.definition
        defined = {top.name} if hasattr(top, "name") else {n.id for n in _names(top, ast.Store)}
        return {name.lineno for name in _names(self.tree, ast.Load) if name.id in defined}


def _names(tree, use):
    return [n for n in ast.walk(tree) if isinstance(n, ast.Name) and isinstance(n.ctx, use)]


def draw(seed, count):
    """A mutant's lot depends on its text and not its line, so a seed outlasts most edits."""
    shares, alike = defaultdict(dict), Counter()
    for file, area in FILES.items():
        tree = ast.parse(file.read_text())
        for mutant in mutants(tree):
            text = f"{seed} {area} {file.name} {ast.unparse(mutant.old)} {ast.unparse(mutant.new)}"
            alike[text] += 1
            lot = random.Random(f"{text} {alike[text]}").random()
            shares[mutant.kind, area][lot] = Drawn(file, tree, mutant)
    ranked = [[share[lot] for lot in sorted(share)] for _, share in sorted(shares.items())]
    return [drawn for drawn in chain(*zip_longest(*ranked)) if drawn][:count]
