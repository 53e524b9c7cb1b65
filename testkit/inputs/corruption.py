"""Seeded damage to the layouts of an annotated Mosaic GPU module, spelled by JAX and not by us."""

import functools
import random
import re

from jax.experimental.mosaic.gpu import fragmented_array, layouts

from testkit.kernels.mosaic_gpu.lowering import lower_annotated, parsed
from tilesat.encoders.errors import InputError
from tilesat.encoders.ir.edits import SetAttributes
from tilesat.encoders.ir.graph import split_commas
from tilesat.encoders.ir.mlir import Module
from tilesat.encoders.ir.source import Limits
from tilesat.service import engine
from tilesat.service.schemas import Request

MARKS = {"layouts": "vector<", "transforms": "workgroup", "tmem_layouts": "tmem"}
ATTRIBUTES = [f"{side}_{suffix}" for side in ("in", "out") for suffix in MARKS]
CAST_TARGETS = ("new_layout", "transforms")


@functools.cache
def _tiled_layouts():
    named = [v for v in vars(fragmented_array).values() if type(v) is fragmented_array.TiledLayout]
    named += [fragmented_array.tmem_native_layout(vector) for vector in (1, 4)]
    reduced = [layout.reduce((axis,)) for layout in named for axis in (0, 1) if _is_2d(layout)]
    with parsed("module {}"):
        return [[str(layouts.to_layout_attr(x)) for x in group] for group in (named, reduced)]


def _is_2d(layout):
    return len(layout.base_tile_shape) == 2


def _other(rng, kind):
    """A layout for a value of this type, more often plausible than not."""
    shape = list(kind.shape)
    if "workgroup" in kind.text:
        width = rng.choice([32, 64, 128])
        atom = f"8, {8 * width // kind.bits}"
        tile = rng.choice([atom] * 8 + ["8, 8", "8, 32", "8, 128", "16, 64", "64, 64", "32"])
        tile, swizzle = f"#mosaic_gpu.tile<[{tile}]>", f"#mosaic_gpu.swizzle<{width} : i32>"
        return f"[{rng.choice(['', tile, swizzle, *[f'{tile}, {swizzle}'] * 4])}]"
    family = rng.choice([*["tiled"] * 6, *["strided"] * 3, "splat"])
    if family == "splat":
        return f"#mosaic_gpu.WGSplatFragLayout<{shape}>"
    if family == "strided":
        return f"#mosaic_gpu.WGStridedFragLayout<{shape}, {rng.choice([1, 2, 4, 8, 16])}>"
    return rng.choice(_tiled_layouts()[len(shape) == 1 or rng.random() < 0.2])


def _type(op, name, position):
    side, _, suffix = name.partition("_")
    types = [value.type for value in (op.operands if side == "in" else op.results)]
    return [kind for kind in types if MARKS[suffix] in kind.text][position]


def corrupted(text, seed):
    """Changes one layout: in one place, in a stretch of ops, or wherever it occurs.

    The wider changes leave neighbours agreeing, so that only a rule of some op can object.
    """
    rng, module = random.Random(seed), Module.parse(text)
    ops = module.graph(Limits()).ops
    entries = {
        (op, name): split_commas(op.attributes[name][1:-1])
        for op in ops
        for name in ATTRIBUTES
        if name in op.attributes
    }
    sites = [(*key, n) for key, texts in entries.items() for n in range(len(texts))]
    op, name, position = site = rng.choice(sites)
    old, kind = entries[op, name][position], _type(*site)
    new = next(t for t in iter(lambda: _other(rng, kind), None) if t != old)
    reach = rng.choice([None, 3, 20, *[len(ops)] * 5])
    edits = []
    for other, name, position in sites:
        texts = entries[other, name]
        near = (
            (other, name, position) == site
            if reach is None
            else abs(other.index - op.index) < reach
        )
        if near and texts[position] == old:
            texts[position] = new
            changed = {name: f"[{', '.join(texts)}]"}
            if reach and re.search("cast|with_transforms", other.name) and name.startswith("out"):
                changed |= {target: new for target in CAST_TARGETS if target in other.attributes}
            edits.append(SetAttributes(other.index, changed))
    module.apply(edits)
    return module.text(), f"{old} -> {new} at op {op.index} ({op.name}), reach {reach}"


def verdicts(text, arch, seed):
    """Whether `check` accepts one corruption, the lowering's complaint if any, and the change."""
    damaged, change = corrupted(text, seed)
    try:
        accepted = engine.check(Request(module=damaged, target=arch)).status == "valid"
    except InputError:
        accepted = False
    try:
        lower_annotated(damaged, arch)
    except Exception as error:
        return accepted, f"{type(error).__name__}: {error}", change
    return accepted, None, change
