"""How long swizzle synthesis takes, and the wavefronts that it saves over a row-major tile.

python -m benchmarks.swizzle [--random N]
"""

import argparse
import random
import statistics
import sys
import time
from itertools import product

from tilesat.solver.layouts import banks, gf2
from tilesat.solver.layouts.access import measure
from tilesat.solver.layouts.distributed import blocked, spread, wgmma
from tilesat.solver.layouts.shared import plain
from tilesat.solver.layouts.swizzle import Access, synthesize

SHAPE, REPEATS = (128, 128), 9


def along_rows(vector):
    return spread(SHAPE, vector, 1, 1, lanes=32, warps=4)


def down_columns(vector, axis=1):
    return spread(SHAPE, vector, axis, 0, lanes=32, warps=4)


def cases():
    for bits in (8, 16, 32):
        # Beside 16-byte stores of 8-bit rows, a column has conflicts in every linear layout.
        vector = 4 if bits == 8 else 128 // bits
        rows, columns = along_rows(128 // bits), Access(down_columns(1), vector=1)
        yield f"transpose, {bits}-bit", bits, [Access(rows, True, vector), columns]
        yield "  with the writer's vector free", bits, [Access(rows, True), columns]
        yield "  with both free", bits, [Access(rows, True), Access(down_columns(128 // bits, 0))]
    six = [
        (along_rows(8), 8),
        (down_columns(8), 8),
        (wgmma(SHAPE), 2),
        (blocked(SHAPE, [1, 8], [16, 2], [4, 1], [1, 0]), 8),
        (blocked(SHAPE, [1, 4], [8, 4], [4, 1], [1, 0]), 4),
        (blocked(SHAPE, [2, 8], [8, 4], [2, 2], [0, 1]), 8),
    ]
    yield "six accesses, 16-bit", 16, [Access(x, i == 0, v) for i, (x, v) in enumerate(six)]
    yield "  with all vectors free", 16, [Access(x, i == 0) for i, (x, _) in enumerate(six)]


def enumerated(access, memory, vector):
    """The wavefronts of every instruction of every warp, and the fewest that they could take."""
    bits = memory.tile.element_bits
    width, counted, ideal = vector * bits // 8, 0, 0
    for register, warp in product(gf2.elements(access.registers), gf2.elements(access.warps)):
        offsets = [
            memory(*divmod(register ^ warp ^ x, SHAPE[1])) for x in gf2.elements(access.lanes)
        ]
        if offsets[0] % vector == 0:
            counted += banks.wavefronts([o * bits // 8 for o in offsets], width, store=access.store)
            ideal += banks.ideal_wavefronts(width, store=access.store)
    return counted, ideal


def timed(bits, accesses, repeats):
    times = []
    for _ in range(repeats):
        start = time.process_time()
        best = synthesize(SHAPE, bits, accesses)
        times.append(1000 * (time.process_time() - start))
    return best, statistics.median(times)


def random_access(rng):
    lanes, warps = 1 << rng.randrange(6), 1 << rng.randrange(3)
    held, order = [1 << rng.randrange(3), 1 << rng.randrange(4)], rng.choice([[0, 1], [1, 0]])
    layout = blocked(SHAPE, held, [lanes, 32 // lanes], [warps, 4 // warps], order)
    return Access(layout, store=rng.random() < 0.5)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--random", type=int, default=10, metavar="N", help="cases of each size")
    count, failed = parser.parse_args().random, False
    print(f"{'128x128 tile':34} CPU ms  row-major  swizzled  conflicts  proved")
    for name, bits, accesses in cases():
        best, milliseconds = timed(bits, accesses, REPEATS)
        pairs = list(zip(accesses, best.costs, strict=True))
        after, ideal = map(
            sum, zip(*(enumerated(a, best.layout, c.vector) for a, c in pairs), strict=True)
        )
        before = sum(row_major(access, best.layout.tile) for access in accesses)
        failed |= not (after == best.wavefronts == ideal and best.proved)
        print(
            f"{name:34} {milliseconds:6.1f} {before:10} {after:9} {after - ideal:10}  {best.proved}"
        )
    rng = random.Random(0)
    for size in (2, 3, 6) if count else ():
        problems = [[random_access(rng) for _ in range(size)] for _ in range(count)]
        runs = [timed(rng.choice([8, 16, 32]), accesses, 1) for accesses in problems]
        times = [milliseconds for _, milliseconds in runs]
        print(
            f"{size} random blocked layouts: median {statistics.median(times):.0f} ms, "
            f"worst {max(times):.0f} ms, {sum(best.proved for best, _ in runs)} of {count} proved"
        )
    return failed


def row_major(access, tile):
    return measure(access, plain(tile), banks.NVIDIA).wavefronts


if __name__ == "__main__":
    sys.exit(main())
