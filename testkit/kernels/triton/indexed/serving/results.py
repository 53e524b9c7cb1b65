"""Accumulators, and the epilogues that write them."""

from .sketch import dtype, is_integer


def accumulator(loop, kind, *sizes):
    """For dots whose operands are of this `kind`."""
    total = "tl.int32" if is_integer(kind) else "tl.float32"
    return loop.ahead("total", f"tl.zeros({list(sizes)}, {total})")


def accumulate(sketch, total, left, right, kind):
    given = f"tl.dot({left}, {right}, {total}{', out_dtype=tl.int32' * is_integer(kind)})"
    sketch.lines.append(f"{total} = {sketch.pick(given, f'{total} + tl.dot({left}, {right})')}")


def rounded(value, kind):
    """An exact sum has one nearest number of a narrower type."""
    rounding = ', fp_downcast_rounding="rtne"' * (kind != "fp32")
    return f"tl.cast(tl.cast({value}, tl.float32), {dtype(kind)}{rounding})"


def place(sketch, kind, rows, columns, part=None):
    """Pointers into a new matrix, and the argument for their mask. Each `part` has its own."""
    outer, inner = (columns, rows) if sketch.chance(0.15) else (rows, columns)
    stride = sketch.stride(inner.extent)
    size = outer.extent * stride
    base = sketch.array(kind, size * (2 if part else 1), -9, 9)
    base += f" + {part} * {size}" if part else ""
    strides = [sketch.number("stride", stride), 1][:: 1 if outer is rows else -1]
    sides = list(zip((rows, columns), ("[:, None]", "[None, :]"), strides, strict=True))
    offsets = " + ".join(f"{side.index}{axis} * {step}" for side, axis, step in sides)
    mask = " & ".join(f"{side.mask}{axis}" for side, axis, _ in sides if side.mask)
    return sketch.define("out", f"{base} + {offsets}"), mask and f", mask={mask}"


def store(sketch, value, *where):
    pointers, mask = place(sketch, kind := sketch.pick("fp32", "fp32", "fp16", "bf16"), *where)
    sketch.lines.append(f"tl.store({pointers}, {rounded(value, kind)}{mask})")


def _store_twice(sketch, value, *where):
    store(sketch, value, *where)
    store(sketch, sketch.pick(value, f"tl.maximum({value}, 0)"), *where)


def _update(sketch, value, *where):
    pointers, mask = place(sketch, "fp32", *where)
    sketch.updates_in_place = True
    sketch.lines.append(f"tl.store({pointers}, tl.load({pointers}{mask}) + {value}{mask})")


def _add_atomically(sketch, value, rows, columns, part):
    pointers, mask = place(sketch, kind := sketch.pick("fp32", "fp32", "i32"), rows, columns)
    sketch.lines.append(f"tl.atomic_add({pointers}, tl.cast({value}, {dtype(kind)}){mask})")


def write(sketch, value, rows, columns, part=None):
    """With a `part`, other blocks have sums for the same rows and columns."""
    if sketch.chance(0.3):
        side, axis = sketch.pick((rows, "[:, None]"), (columns, "[None, :]"))
        factors = f"tl.load({sketch.array('fp32', side.extent, 1, 2)} + {side.index})"
        value = sketch.define("scaled", f"{value} * {factors}{axis}")
    ways = {store: 6, _store_twice: 2, _update: 2, _add_atomically: 12 if part else 1}
    sketch.weighted(ways)(sketch, value, rows, columns, part)
