"""The bank model's wavefronts beside a Hopper GPU's counters and clock. Needs nvcc and ncu.

python -m benchmarks.bank_conflicts [--save FILE]
"""

import argparse
import csv
import json
import random
import subprocess
import sys
import tempfile
from pathlib import Path

from tilesat.solver.layouts import banks, gf2
from tilesat.solver.layouts.distributed import spread
from tilesat.solver.layouts.shared import plain
from tilesat.solver.layouts.swizzle import Access, synthesize

INSTRUCTIONS = [(op, width) for op in ("load", "store") for width in banks.WIDTHS]
INSTRUCTIONS += [("ldmatrix", 16), ("stmatrix", 16)]
EXECUTIONS = 16 * 512
"""WARPS * REPEATS in the kernel."""
COUNTER = "l1tex__data_pipe_lsu_wavefronts_mem_shared.sum"
LANES = range(32)


def patterns(width, may_idle, rng):
    """Addresses in units of the width."""
    line = 128 // width
    yield "contiguous", list(LANES)
    yield "stride 2", [2 * lane for lane in LANES]
    yield "stride 3", [3 * lane for lane in LANES]
    yield "column", [line * lane for lane in LANES]
    yield "padded column", [(line + max(4 // width, 1)) * lane for lane in LANES]
    yield "one address", [0] * 32
    yield "halves alike", [lane % 16 for lane in LANES]
    yield "quarters alike", [lane % 8 for lane in LANES]
    yield "halves in the same banks", [lane % 16 // 8 * line + lane % 8 for lane in LANES]
    for bit in (1, 2, 4):
        squeezed = [lane // (2 * bit) * bit + lane % bit for lane in LANES]
        yield f"lane and lane^{bit} alike", squeezed
        yield f"lane and lane^{bit} alike, stride 2", [2 * at for at in squeezed]
    yield (
        "lane and lane^3 alike",
        [min(lane, lane ^ 3) // 4 * 2 + min(lane, lane ^ 3) % 2 for lane in LANES],
    )
    yield "pairs alike in one half", [lane // 2 if lane < 16 else lane for lane in LANES]
    yield "halves paired differently", [lane & (30 if lane < 16 else 29) for lane in LANES]
    for number in range(3):
        yield f"random {number}", [rng.randrange(8 * line) for _ in LANES]
        yield f"random linear {number}", gf2.elements(rng.randrange(8 * line) for _ in range(5))
    if may_idle:
        for count in (1, 8, 16, 24):
            yield f"first {count} lanes", [lane if lane < count else None for lane in LANES]
        yield "first 8 lanes, column", [line * lane if lane < 8 else None for lane in LANES]
        yield "even lanes", [None if lane % 2 else lane // 2 for lane in LANES]
        yield "random lanes", [rng.choice([None, rng.randrange(8 * line)]) for _ in LANES]


def transposes():
    """The first instruction of each side of a 128x128 transpose, before and after its swizzle."""
    shape = (128, 128)
    for bits in (8, 16, 32):
        vector = 32 // bits
        accesses = [
            Access(spread(shape, vector, 1, 1, 32, 4), store=True, vector=vector),
            Access(spread(shape, 1, 0, 0, 32, 4), vector=1),
        ]
        swizzled = synthesize(shape, bits, accesses, "cute").layout
        for label, memory in (("plain", plain(swizzled.tile)), ("swizzled", swizzled)):
            for access in accesses:
                offsets = [gf2.apply(memory.offsets, at) for at in gf2.elements(access.lanes)]
                op, width = "store" if access.store else "load", access.vector * bits // 8
                yield f"{bits}-bit transpose, {label}", op, width, [o * bits // 8 for o in offsets]


def cases():
    rng = random.Random(0)
    for op, width in INSTRUCTIONS:
        for name, units in patterns(width, "matrix" not in op, rng):
            yield name, op, width, [None if unit is None else unit * width for unit in units]
    yield from transposes()


def measure(listed):
    """For each case, the counted wavefronts and the cycles, both for one instruction."""
    lines = [
        [INSTRUCTIONS.index((op, width)), *(-1 if at is None else at for at in addresses)]
        for _, op, width, addresses in listed
    ]
    text = "\n".join(" ".join(map(str, line)) for line in lines)
    with tempfile.TemporaryDirectory() as folder:
        program, log = f"{folder}/probe", Path(folder, "log.csv")
        command = [program, Path(folder, "cases.txt")]
        command[1].write_text(text)
        source = Path(__file__).with_suffix(".cu")
        subprocess.run(["nvcc", "-O2", "-arch=sm_90", source, "-o", program], check=True)
        options = {"text": True, "stdout": subprocess.PIPE, "check": True}
        cycles = [float(word) for word in subprocess.run(command, **options).stdout.split()]
        profiler = ["ncu", "--clock-control", "none", "--cache-control", "none", "--csv"]
        subprocess.run([*profiler, "--metrics", COUNTER, "--log-file", log, *command], **options)
        rows = [row for row in csv.reader(log.read_text().splitlines()) if COUNTER in row]
    return [float(row[-1].replace(",", "")) / EXECUTIONS for row in rows], cycles


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--save", type=Path, help="write the cases and their counts as JSON lines")
    save, listed = parser.parse_args().save, list(cases())
    records, agreed = [], 0
    print(f"{'case':36} {'instruction':12} model counter cycles")
    for (name, op, width, addresses), counted, cycles in zip(listed, *measure(listed), strict=True):
        model = banks.wavefronts(addresses, width, store=op[:2] == "st", matrix="matrix" in op)
        agreed += model == round(counted)
        records.append([name, op, width, round(counted, 2), round(cycles, 2), addresses])
        if model != round(counted) or "transpose" in name:
            print(f"{name:36} {op:8} {width:3} {model:5} {counted:7.2f} {cycles:6.1f}")
    print(f"The model equals the counter in {agreed} of {len(listed)} cases.")
    if save:
        save.write_text("".join(json.dumps(r, separators=(",", ":")) + "\n" for r in records))
    return agreed != len(listed)


if __name__ == "__main__":
    sys.exit(main())
