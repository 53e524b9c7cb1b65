"""Seeded Gluon kernels that write a layout only in `set_auto_layout`, and how each side resolves
them. They are never run, so their accesses may overlap."""

import linecache
import random

import triton
from triton._C.libtriton import ir, passes
from triton.experimental import gluon
from triton.experimental.gluon import language as gl

from tilesat.clients import Client, LayoutConflict
from tilesat.encoders.ir.source import Limits
from tilesat.encoders.triton import bridge
from tilesat.encoders.triton.attributes import is_tensor, layout_of
from tilesat.encoders.triton.encoder import parse
from tilesat.encoders.triton.layouts import linear

from .case import Case
from .lowering import context, lowered

_SPLITS = not triton.__version__.startswith(("3.6", "3.7"))
"""Those abort on splitting a tensor that has no layout yet."""
_SHUFFLE = '"shfl.sync.bfly.b32 $0, $1, 1, 31, -1;", "=r,r", [v], gl.int32, True, 1'


class OnCluster(Case):
    @property
    def options(self):
        return super().options | {"num_ctas": 2}


class Pinned:
    """One value `v`, taken through a few steps. Any tensor on the way may get the layout."""

    def __init__(self, seed, pins=1):
        self._random, self._lines, self._places = random.Random(seed), [], []
        self.blocks = self._random.choice([1, 1, 2])
        self._shape = self._random.choice([[512], [2048], [32, 64], [64, 16]])
        self._set("v", f"gl.load(x + {self._index()})")
        for _ in range(self._random.randint(1, 5)):
            self._random.choice(self._STEPS)(self)
        # Triton 3.6 passes no layout from a stored value to its pointers.
        at = self._index()
        self._lines.append(f"gl.store(y + {at}, v + {at})")
        for line, name, shape in sorted(self._random.sample(self._places, pins), reverse=True):
            self._lines.insert(line, f"gl.set_auto_layout({name}, {self._layout(shape)})")

    def _layout(self, shape):
        def spread(bits):
            axes = [self._random.randrange(len(shape)) for _ in range(bits)]
            return [1 << axes.count(axis) for axis in range(len(shape))]

        order = self._random.sample(range(len(shape)), len(shape))
        cluster = [
            [int(size == max(shape) and size not in shape[:n]) for n, size in enumerate(shape)]
        ]
        fields = [spread(self._random.randrange(3)), spread(5), spread(2), order]
        fields += [cluster] * (self.blocks - 1)
        return f"gl.BlockedLayout({', '.join(map(str, fields))})"

    def _set(self, name, expression, shape=None):
        self._shape = shape or self._shape
        self._lines.append(f"{name} = {expression}")
        self._places.append((len(self._lines), name, self._shape))
        return name

    def _index(self):
        name = f"i{len(self._lines)}"
        if len(self._shape) == 1:
            return self._set(name, f"gl.arange(0, {self._shape[0]})")
        rows, columns = self._shape
        if self._random.random() < 0.3:
            return self._set(name, f"gl.arange(0, {rows * columns}).reshape({rows}, {columns})")
        ranges = f"gl.arange(0, {rows})[:, None] * {columns} + gl.arange(0, {columns})[None, :]"
        return self._set(name, ranges)

    def _shuffle(self):
        self._set("v", f"gl.inline_asm_elementwise({_SHUFFLE})")

    def _masked(self):
        at = self._index()
        sibling = self._set("moved", f"{at} + 3")
        self._set("v", f"v + gl.load(x + {at}, mask={sibling} < 99, other=0)")

    def _stored_index(self):
        at = self._index()
        self._lines.append(f"gl.store(y + {at}, {at} * 2)")
        self._set("v", f"v ^ {at}")

    def _reshape(self):
        size = self._shape[0] * (self._shape[1:] or [1])[0]
        shape = [size // 8, 8] if len(self._shape) == 1 and size > 8 else [size]
        self._set("v", f"v.reshape({shape})", shape)

    def _transpose(self):
        if len(self._shape) == 2:
            self._set("v", "v.permute(1, 0)", self._shape[::-1])

    def _centre(self):
        if len(self._shape) == 2:
            axis = self._random.randrange(2)
            self._set("v", f"v - gl.expand_dims(gl.max(v, {axis}), {axis})")

    def _sum(self):
        if len(self._shape) == 2:
            axis = self._random.randrange(2)
            self._set("v", f"gl.sum(v, {axis})", [self._shape[1 - axis]])

    def _pairs(self):
        if _SPLITS:
            self._lines.append("a, b = gl.split(gl.join(v, v + 1))")
            self._set("v", "a * b")
        else:
            self._set("v", f"gl.sum(gl.join(v, v + 1), {len(self._shape)})")

    def _halves(self):
        *outer, last = self._shape
        if _SPLITS and last >= 16:
            self._lines.append(f"a, b = gl.split(v.reshape({[*outer, last // 2, 2]}))")
            self._set("v", "a + b", [*outer, last // 2])

    def _loop(self):
        at = self._index()
        self._lines += ["for _ in range(n):", f"    v += gl.load(x + {at})", f"    {at} += 64"]

    def _branch(self):
        at = self._index()
        self._lines += ["if n > 3:", f"    v = v * gl.load(x + {at})"]

    _STEPS = (
        *(_shuffle, _masked, _stored_index, _reshape, _transpose, _centre, _sum),
        *(_pairs, _halves, _loop, _branch),
    )

    def source(self):
        return "@jit\ndef kernel(x, y, n):\n" + "".join(f"    {line}\n" for line in self._lines)

    def module(self):
        source, scope = self.source(), {"jit": gluon.jit, "gl": gl, "__name__": __name__}
        file = f"<pinned {hash(source)}>"
        linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
        exec(compile(source, file, "exec"), scope)
        case = OnCluster if self.blocks > 1 else Case
        return lowered(case(scope["kernel"], "*i32 *i32 i32", {}))


def _forms(module):
    graph = parse(bridge.generic_form(module), "<module>", None).graph(Limits())
    tensors = filter(is_tensor, graph.values)
    return [(v.owner.name, linear(layout_of(v), v.type.shape).compact()) for v in tensors]


def stock_resolution(text):
    """Each tensor's op and linear form, or None if stock cannot resolve the module."""
    module = bridge.load(text, context())
    manager = ir.pass_manager(module.context)
    passes.gluon.add_resolve_auto_encodings(manager)
    try:
        manager.run(module, "resolve")
    except RuntimeError:
        return None
    return _forms(module)


def our_resolution(text):
    """Alike, once Triton has verified our answer. Or else the conflict."""
    try:
        return _forms(bridge.load(Client().solve(text, cache=False).module, context()))
    except LayoutConflict as error:
        return error.result.conflict
