"""What the Makefile's targets would run on a bare checkout."""

import shlex
import subprocess

import pytest

from testkit.harness.missing import ROOT


def arguments_of(program, target, folder):
    for name in ("requirements.txt", "pyproject.toml"):
        (folder / name).touch()
    command = ["make", "--dry-run", "-f", ROOT / "Makefile", "ARGS=", target]
    printed = subprocess.check_output(command, cwd=folder, text=True).replace("\\\n", " ")
    (line,) = [line for line in printed.splitlines() if program in line]
    return shlex.split(line)


def test_the_demo_takes_only_versions_from_the_requirements(tmp_path):
    arguments = arguments_of("uv pip install", "demo", tmp_path)
    assert arguments[arguments.index("requirements.txt") - 1] == "-c"


@pytest.mark.parametrize("target", ["install", "quick", "test", "lint"])
def test_the_other_targets_install_them_all(tmp_path, target):
    arguments = arguments_of("uv pip install", target, tmp_path)
    assert arguments[arguments.index("requirements.txt") - 1] == "-r"


def test_the_quick_tests_exist_and_cover_every_floor_and_compiler(tmp_path):
    arguments = arguments_of("bin/pytest", "quick", tmp_path)
    paths = [word for word in arguments if word.startswith("tests/")]
    assert [path for path in paths if not (ROOT / path).exists()] == []
    compilers = [f"encoders/{name}" for name in ("mosaic_gpu", "mosaic_tpu", "triton")]
    for folder in ("clients", "service", "solver", *compilers):
        assert any(path.startswith(f"tests/{folder}/") for path in paths), folder
