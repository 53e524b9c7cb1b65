"""Whether a generated kernel computes what numpy does: under stock, the hook, and `bitwise=True`.

verdicts(seed=7)["hook"].outcome == "right"
"""

import re
from functools import cache
from typing import Literal, NamedTuple

import numpy as np

from testkit.kernels.triton.emulator import emulate
from testkit.kernels.triton.generated import as_case
from testkit.kernels.triton.indexed import BLOCKS, indexed
from testkit.oracles import ptx
from tilesat.clients.errors import LayoutConflict

from .cuda_launcher import Launch, Launcher, Trap
from .triton_modes import MODES, Compilations

_PAD = 1 << 12
"""Bytes around each array on a GPU, where stray writes show."""
_FILLER = b"\xa5" * _PAD
_MOST_SHARED = 227 << 10
"""Of a block on Hopper."""
_ROUNDS = re.compile(r"arith\.(add|sub|mul|div)f|math\.fma|dot |fadd")


class TooLarge(Exception):
    pass


class Verdict(NamedTuple):
    outcome: Literal["right", "wrong", "refused", "failed"]
    """A kernel is refused with a LayoutConflict. Any other error of a compilation is a failure."""
    reason: str = ""
    changed: bool = False
    """Whether it is compiled otherwise than by stock."""
    has_stocks_bits: bool = False
    error: float = 0.0
    """The root mean square, over its inexact results of 16 bits."""
    mended: bool = False
    """Whether the hook says that stock computes some value wrongly, which a tolerance may hide."""


def on_emulator(program, binary):
    """The arrays after a launch."""
    arrays = program.arrays(BLOCKS)
    races = ptx.launch(binary.ptx, program.arguments(arrays), (BLOCKS,))
    # A shuffle may hand a loaded value to the lane that writes it back, which needs no barrier.
    if races := [race for race in races if race.across_warps or not program.updates_in_place]:
        raise ptx.Fault(f"lines {sorted({line for race in races for line in race.lines})} race")
    return arrays


_launcher = cache(Launcher)


def on_gpu(program, binary):
    arrays, metadata = program.arrays(BLOCKS), binary.metadata
    if metadata["shared"] > _MOST_SHARED:
        raise TooLarge(f"it takes {metadata['shared']} bytes of shared memory")
    memory = _FILLER + b"".join(array.tobytes() + _FILLER for array in arrays)
    *starts, _ = np.cumsum([_PAD, *(array.nbytes + _PAD for array in arrays)]).tolist()
    sizes = BLOCKS, 32 * metadata["num_warps"], metadata["shared"]
    scalars = program.arguments(arrays)[len(arrays) :]
    after = _launcher().run(Launch(binary.cubin, metadata["name"], *sizes, memory, starts, scalars))
    if any(after[end - _PAD : end] != _FILLER for end in [*starts, len(after)]):
        raise Trap("it writes outside its arrays")
    return [np.frombuffer(after, a.dtype, a.size, at) for a, at in zip(arrays, starts, strict=True)]


def _compared(program, found, expected):
    errors = []
    for number, (ours, right) in enumerate(zip(found, expected, strict=True)):
        wrong = ours != right
        if number in program.tolerances:
            distances = abs(ours.astype(float) - right.astype(float))
            wrong = ~(distances <= program.tolerances[number])
            if right.itemsize == 2:
                errors.append(distances[wrong | (right != program.arrays(BLOCKS)[number])])
        if wrong.any():
            at = wrong.argmax()
            first = f"{ours[at]} at {at}, for {right[at]}"
            return Verdict("wrong", f"{wrong.sum()} elements of p{number}; the first is {first}")
    errors = np.concatenate([[], *errors])
    return Verdict("right", error=float(np.sqrt(np.square(errors).sum() / max(len(errors), 1))))


def _instructions(binary):
    """Without what only says where they came from."""
    code = binary.ptx[: binary.ptx.rindex("$L__func_end")]
    return re.sub(r"\s+", " ", re.sub(r"//.*|\.loc\s.*|\$L__tmp\d+:", "", code))


class Trial:
    """One kernel. Stock is to be judged first."""

    def __init__(self, program, capability=90, gpu=False):
        self.program, self._run = program, on_gpu if gpu else on_emulator
        self._expected = program.arrays(BLOCKS)
        emulate(program.source("kernel"), "kernel", BLOCKS, program.arguments(self._expected))
        self.compilations = Compilations(as_case(program, "kernel", BLOCKS), capability, gpu)
        self._runs = {}
        """A verdict and the arrays' bytes, by the instructions that were run."""
        self._stock = None

    @property
    def modes(self):
        """`bitwise` comes up only if floats are added, since it cannot differ otherwise."""
        for mode in MODES:
            if mode != "bitwise" or _ROUNDS.search(self.compilations.given or ""):
                yield mode

    def _judged(self, binary):
        try:
            found = self._run(self.program, binary)
        except (ptx.Fault, Trap) as fault:
            return Verdict("wrong", str(fault)), None
        except TooLarge as error:
            return Verdict("failed", str(error)), None
        return _compared(self.program, found, self._expected), [a.tobytes() for a in found]

    def verdict(self, mode):
        """What the emulator cannot run is no verdict, and raises."""
        try:
            binary = self.compilations.compile(mode)
        except LayoutConflict as conflict:
            return Verdict("refused", str(conflict))
        except Exception as error:
            return Verdict("failed", f"{type(error).__name__}: {error}")
        if (code := _instructions(binary)) not in self._runs:
            self._runs[code] = self._judged(binary)
        if mode == "stock":
            self._stock = code
        (verdict, bits), (_, stocks) = self._runs[code], self._runs.get(self._stock, (None, None))
        same = bits is not None and bits == stocks
        return verdict._replace(
            changed=code != self._stock, has_stocks_bits=same, mended=binary.mended
        )


def verdicts(seed, modes=tuple(MODES), capability=90, gpu=False, family=indexed):
    """By mode, for the kernel `family(seed)`."""
    trial = Trial(family(seed), capability, gpu)
    return {mode: trial.verdict(mode) for mode in trial.modes if mode in modes}


def faults(seed, gpu=False, family=indexed):
    """What the hook does wrong. It may refuse a Gluon kernel that stock does not get right."""
    found = verdicts(seed, gpu=gpu, family=family)
    stock = found.pop("stock").outcome
    excused = {"right": (), "wrong": ("refused",), "failed": ("refused", "failed")}[stock]
    wrong = [f"{m}: {v.reason}" for m, v in found.items() if v.outcome not in ("right", *excused)]
    if stock == "right" and "bitwise" in found and not found["bitwise"].has_stocks_bits:
        wrong.append("bitwise: it lacks stock's bits")
    return wrong
