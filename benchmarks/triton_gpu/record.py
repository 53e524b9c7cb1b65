"""Times the answers of this project's training kernels on a GPU, for triton_fit.py.

python -m benchmarks.triton_gpu.record
"""

from functools import partial

from benchmarks.triton_field.counting import OWN, compact, features_of
from tilesat.encoders.triton.targets import Work

from . import timing
from .training import training_cases

ANSWERS, REPEATS = 10, 24


def main():
    """One line a kernel. Each answer is its microseconds, then its work."""
    cases = training_cases()
    found = timing.alternatives_of(cases, ANSWERS)
    import torch

    entries = {"gpu": torch.cuda.get_device_name(), "work": Work._fields}
    for name, answers in found.items():
        case, problem = cases[name], cases[name].problem()
        compiled = [timing.compile_module(case, answer.module) for answer in answers]
        times = timing.microseconds([partial(case.launch, problem, k) for k in compiled], REPEATS)
        entries[name] = [
            [round(number, 2) for number in (us, *features_of(answer.module).work)]
            for answer, us in zip(answers, times, strict=True)
        ]
    lines = [f'"{name}": {compact(entry)}' for name, entry in entries.items()]
    OWN.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
