"""Modules of any size for each compiler, in the shapes that strain a solver in different ways.

| Shape | What grows |
|---|---|
| `long` | A chain of steps, with two values live |
| `wide` | The same steps, with a quarter as many values live as there are steps |
| `pairs` | Loads, each with its store, through two pointers that may alias |
| `conflicts` | Conflicts that have nothing to do with each other |
| `far` | The chain between the two annotations of one conflict |
"""

import random
from typing import NamedTuple

from .small_modules import WGMMA, kernel

ALONG = {"rows": 1, "columns": 0}


class Step(NamedTuple):
    """`result = kind(left) + right`. A kind in `ALONG` sums that way, and broadcasts back."""

    result: int
    kind: str
    left: int
    right: int


class Program(NamedTuple):
    loads: range
    steps: list[Step]
    stores: range


def program(shape, size):
    choose, width = random.Random(size), max(size // 4, 2) if shape == "wide" else 2
    kinds = ["plain", "plain", "plain", "transposed", *ALONG]
    steps = [
        Step(result, choose.choice(kinds), *choose.sample(range(result - width, result), 2))
        for result in range(width, width + size)
    ]
    return Program(range(width), steps, range(size, size + width))


_STRIDED = "#mosaic_gpu.WGStridedFragLayout<[128, 128], 2>"
_TILE, _ROW = "memref<128x128xf32>", "vector<128xf32>"


def _load(name):
    return f'%{name} = "mosaic_gpu.vector_load"(%x) : ({_TILE}) -> VECTOR'


def _store(name):
    return f'"mosaic_gpu.vector_store"(%{name}, %y) : (VECTOR, {_TILE}) -> ()'


def _cast(name, source, layout):
    cast = f'"mosaic_gpu.layout_cast"(%{source}) <{{new_layout = {layout}}}>'
    return f"%{name} = {cast} : (VECTOR) -> VECTOR"


def _mosaic_gpu_lines(shape, size):
    if shape == "conflicts":
        for n in range(size):
            yield _load(f"t{n}")
            yield from (_cast(f"a{n}", f"t{n}", WGMMA), _cast(f"b{n}", f"t{n}", _STRIDED))
            yield from (_store(f"a{n}"), _store(f"b{n}"))
        return
    if shape == "far":
        yield from (_load("first"), _cast("t0", "first", WGMMA))
        yield from (f"%t{n + 1} = arith.mulf %t{n}, %t{n} : VECTOR" for n in range(size))
        yield from (_cast("last", f"t{size}", _STRIDED), _store("last"))
        return
    loads, steps, stores = program(shape, size)
    yield f"%zero = arith.constant dense<0.0> : {_ROW}"
    yield from (_load(f"t{n}") for n in loads)
    for n, kind, left, right in steps:
        operand = f"%t{left}"
        if (axis := ALONG.get(kind)) is not None:
            yield (
                f"%r{n} = vector.multi_reduction <add>, {operand}, %zero"
                f" {{offset = 0 : i32, scratch_size = 2048 : i32}} [{axis}] : VECTOR to {_ROW}"
            )
            yield (
                f'%b{n} = "mosaic_gpu.broadcast_in_dim"(%r{n})'
                f" <{{broadcast_dimensions = array<i64: {1 - axis}>}}> : ({_ROW}) -> VECTOR"
            )
            operand = f"%b{n}"
        yield f"%t{n} = arith.addf {operand}, %t{right} : VECTOR"
    yield from (_store(f"t{n}") for n in stores)


def mosaic_gpu(shape, size):
    """Registers have no transpose there, so those steps are plain."""
    body = list(_mosaic_gpu_lines(shape, size))
    body.append(f"%v{len(body) + 1} = arith.mulf %v0, %v0 : VECTOR")
    return kernel(body, shape, "128x128", "model.py", 1)


_FLOATS, _OFFSETS = "tensor<64x64xf32>", "tensor<64x64xi32>"
_POINTERS = "tensor<64x64x!tt.ptr<f32>>"
_ARGUMENTS = ", ".join(f"%{name}: !tt.ptr<f32> {{tt.divisibility = 16 : i32}}" for name in "xy")
_ROW_MAJOR = f"""\
%range = tt.make_range {{end = 64 : i32, start = 0 : i32}} : tensor<64xi32>
%pitch = arith.constant dense<64> : tensor<64xi32>
%starts = arith.muli %range, %pitch : tensor<64xi32>
%column = tt.expand_dims %starts {{axis = 1 : i32}} : tensor<64xi32> -> tensor<64x1xi32>
%row = tt.expand_dims %range {{axis = 0 : i32}} : tensor<64xi32> -> tensor<1x64xi32>
%down = tt.broadcast %column : tensor<64x1xi32> -> {_OFFSETS}
%across = tt.broadcast %row : tensor<1x64xi32> -> {_OFFSETS}
%offsets = arith.addi %down, %across : {_OFFSETS}"""


def _tile_of(base, n):
    return f"""\
%{base}{n}_skip = arith.constant {4096 * n} : i32
%{base}{n}_start = tt.addptr %{base}, %{base}{n}_skip : !tt.ptr<f32>, i32
%{base}{n}_all = tt.splat %{base}{n}_start : !tt.ptr<f32> -> {_POINTERS}
%{base}{n} = tt.addptr %{base}{n}_all, %offsets : {_POINTERS}, {_OFFSETS}"""


def _triton_load(n):
    return f"{_tile_of('x', n)}\n%t{n} = tt.load %x{n} : {_POINTERS}"


def _triton_store(n):
    return f"{_tile_of('y', n)}\ntt.store %y{n}, %t{n} : {_POINTERS}"


def _triton_step(n, kind, left, right):
    if kind == "transposed":
        yield f"%b{n} = tt.trans %t{left} {{order = array<i32: 1, 0>}} : {_FLOATS} -> {_FLOATS}"
    elif kind in ALONG:
        axis, kept = f"{{axis = {ALONG[kind]} : i32}}", "64x1" if kind == "rows" else "1x64"
        yield f"""\
%r{n} = "tt.reduce"(%t{left}) <{axis}> ({{
^bb0(%a: f32, %b: f32):
  %sum = arith.addf %a, %b : f32
  tt.reduce.return %sum : f32
}}) : ({_FLOATS}) -> tensor<64xf32>
%k{n} = tt.expand_dims %r{n} {axis} : tensor<64xf32> -> tensor<{kept}xf32>
%b{n} = tt.broadcast %k{n} : tensor<{kept}xf32> -> {_FLOATS}"""
    operand = f"%t{left}" if kind == "plain" else f"%b{n}"
    yield f"%t{n} = arith.addf {operand}, %t{right} : {_FLOATS}"


def triton(shape, size):
    """TTIR."""
    if shape == "pairs":
        body = [line for n in range(size) for line in (_triton_load(n), _triton_store(n))]
    else:
        loads, steps, stores = program(shape, size)
        body = [*map(_triton_load, loads)]
        body += [line for step in steps for line in _triton_step(*step)]
        body += map(_triton_store, stores)
    function = f"tt.func public @{shape}({_ARGUMENTS}) {{"
    return "\n".join(["module {", function, _ROW_MAJOR, *body, "tt.return", "}", "}"])


def gluon(size):
    """`conflicts`, since only Gluon's authors can write one."""
    launch = (
        '"ttg.num-ctas" = 1 : i32, "ttg.num-warps" = 4 : i32, ttg.target = "cuda:90",'
        ' "ttg.threads-per-warp" = 32 : i32'
    )
    unset, anywhere = (f"tensor<512x{e}, #gluon.auto_encoding>" for e in ("i32", "!tt.ptr<i32>"))
    body = []
    for n in range(size):
        body += [
            f"%r{n} = tt.make_range {{end = {n + 512} : i32, start = {n} : i32}} : {unset}",
            f"%s{n} = tt.splat %y : !tt.ptr<i32> -> {anywhere}",
            f"%p{n} = tt.addptr %s{n}, %r{n} : {anywhere}, {unset}",
            f"%t{n} = tt.load %p{n} : {anywhere}",
        ]
        for vector in (1, 4):
            layout = (
                f"#ttg.blocked<{{sizePerThread = [{vector}], threadsPerWarp = [32],"
                " warpsPerCTA = [4], order = [0]}>"
            )
            indices, name = f"tensor<512xi32, {layout}>", f"{n}_{vector}"
            pointers = f"tensor<512x!tt.ptr<i32>, {layout}>"
            body += [
                f"%i{name} = gluon.set_auto_layout %t{n} : {unset} -> {indices}",
                f"%s{name} = tt.splat %y : !tt.ptr<i32> -> {pointers}",
                f"%p{name} = tt.addptr %s{name}, %i{name} : {pointers}, {indices}",
                f"tt.store %p{name}, %i{name} : {pointers}",
            ]
    opening = [
        f"module attributes {{{launch}}} {{",
        "tt.func public @conflicts(%y: !tt.ptr<i32>) {",
    ]
    return "\n".join([*opening, *body, "tt.return", "}", "}"])


def mosaic_tpu(shape, size):
    """A Case, since the hook takes only what JAX lowers."""
    import jax.numpy as jnp
    from jax.experimental import pallas as pl

    from ..kernels.mosaic_tpu.cases import F32, Case, S

    loads, steps, stores = program(shape, size)

    def flow(x, y):
        values = [x[n, n % 8 : n % 8 + 128] for n in loads]
        for _, kind, left, right in steps:
            operand = values[left].T if kind == "transposed" else values[left]
            if kind in ALONG:
                operand = jnp.sum(operand, ALONG[kind], keepdims=True)
            values.append(operand + values[right])
        for place, n in enumerate(stores):
            y[place] = values[n]

    def conflicts(x, y):
        for n in range(size):
            y[n] = (x[n] + 1).reshape(2053, 3)

    if shape == "conflicts":
        body, given, made = conflicts, (size, 3, 2053), (size, 2053, 3)
    else:
        body, given, made = flow, (len(loads), 136, 128), (len(stores), 128, 128)
    return Case(lambda: pl.pallas_call(body, out_shape=S(made, F32)), (S(given, F32),))
