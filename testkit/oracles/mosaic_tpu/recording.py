"""Records libtpu's layouts for our own kernels. Needs libtpu: see .ci/setup/libtpu.sh.

    python -m testkit.oracles.mosaic_tpu.recording --chips v5e v6e

A recording is a folder named for libtpu's version and JAX's, with one for each chip. That holds
each module from before inference, in canonical/, and with libtpu's layouts, in stock/. The tests
take in every recording that this JAX wrote.
"""

import argparse
import sys
from pathlib import Path

import jax

from testkit.kernels.mosaic_tpu import KERNELS, OPERATIONS, ORDINARY
from testkit.kernels.mosaic_tpu.dumps import CANONICAL, INFERRED
from testkit.kernels.mosaic_tpu.environment import PYTHON
from tilesat.clients.mosaic_tpu.libtpu.compiler import Compiler
from tilesat.encoders.mosaic_tpu.targets import CHIPS, DEFAULT_CHIP

RECORDED = Path(__file__).with_name("recorded")
_FOLDERS = {"canonical": CANONICAL, "stock": INFERRED}


def record(compiler, cases, chip, root=RECORDED):
    """Returns the chip's folder. A kernel that is refused is named, and left out."""
    folder = root / f"libtpu-{compiler.version}-jax-{jax.__version__}" / chip
    for name, case in cases.items():
        [kernel] = case.kernels(chip)
        schedule = compiler.compile(kernel.call(), chip)
        if schedule.error:
            print(f"{name} is not recorded for {chip}: {schedule.error}", file=sys.stderr)
            continue
        for part, stage in _FOLDERS.items():
            (folder / part).mkdir(parents=True, exist_ok=True)
            (folder / part / f"{name}.mlir").write_text(schedule.stages[stage])
    return folder


def recordings():
    """The chips' folders that this JAX can read."""
    return sorted(RECORDED.glob(f"*-jax-{jax.__version__}/*"))


def dumps_in(folder):
    """By kernel, the modules from before and after inference."""
    paths = sorted((folder / "canonical").glob("*.mlir"))
    return {p.stem: tuple((folder / part / p.name).read_text() for part in _FOLDERS) for p in paths}


def main():
    parser = argparse.ArgumentParser(description="Records libtpu's layouts for our own kernels.")
    parser.add_argument("--chips", nargs="+", default=[DEFAULT_CHIP], choices=CHIPS)
    chips, compiler = parser.parse_args().chips, Compiler(PYTHON, tuple(_FOLDERS.values()))
    if compiler.version is None:
        parser.error(f"{PYTHON} has no libtpu: run .ci/setup/libtpu.sh")
    for chip in chips:
        print(record(compiler, KERNELS | OPERATIONS | ORDINARY, chip))


if __name__ == "__main__":
    main()
