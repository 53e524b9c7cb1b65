"""From a folder of timed kernels to what the fit reads: each form's time and its counts.

The folder has `timings.jsonl`, and `WORKLOAD.N.KERNEL/FORM.ttgir` for each of its lines' forms.
"""

import json
import multiprocessing
from collections import defaultdict
from functools import partial
from pathlib import Path
from statistics import fmean

from testkit.kernels.triton.lowering import context
from tilesat.encoders.encoding import Wishes
from tilesat.encoders.ir.source import Limits
from tilesat.encoders.triton import bridge, encoder
from tilesat.encoders.triton.features import Counter

FIELD = Path(__file__).with_name("timings.jsonl")
OWN = FIELD.with_name("own_kernels.json")
"""This project's kernels, large matmuls among them. They have no features but their work."""
LARGEST_ERROR = 0.05


def compact(data):
    return json.dumps(data, separators=(",", ":")).replace(".0,", ",")


def features_of(module):
    text = bridge.generic_form(bridge.load(module, context()))
    graph = encoder.parse(text, "<module>", None).graph(Limits())
    encoding = encoder.encode(graph, Wishes(checking=True))
    return Counter(encoding.model).of(encoding.stated())


def _groups(folder, kernel):
    """One for each set of sizes: a row for each form that differs, and stock's first."""
    groups = defaultdict(lambda: defaultdict(list))
    for name, form in kernel["forms"].items():
        path = folder / kernel["name"] / f"{name}.ttgir"
        if "us" in form and form.get("error", 0) <= LARGEST_ERROR and "cap" not in form:
            features = features_of(path.read_text())
            numbers = tuple(float(f"{number:.5g}") for number in features.numbers())
            sizes = features.warps, str(form.get("blocks"))
            groups[sizes][numbers] += [form[s] for s in ("us", "again") if s in form]
    launched = kernel["options"]["num_warps"], str(kernel["options"].get("blocks"))
    return [
        {
            "kernel": kernel["name"],
            "launched": sizes == launched,
            "forms": [[round(fmean(times), 2), *numbers] for numbers, times in forms.items()],
        }
        for sizes, forms in groups.items()
    ]


def counted(folder):
    kernels = map(json.loads, (folder / "timings.jsonl").read_text().splitlines())
    with multiprocessing.get_context("fork").Pool() as pool:
        found = pool.map(partial(_groups, folder), kernels, chunksize=4)
    return [group for groups in found for group in groups if len(group["forms"]) > 1]
