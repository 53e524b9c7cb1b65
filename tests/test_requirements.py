import tomllib
from pathlib import Path

from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]


def test_linux_on_arm_gets_the_last_z3_with_a_wheel_for_debian_12():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    for lines in (declared, (ROOT / "requirements.txt").read_text().splitlines()):
        z3 = [Requirement(line) for line in lines if line.startswith("z3-solver")]
        on_arm = [
            r for r in z3 if not r.marker or r.marker.evaluate({"platform_machine": "aarch64"})
        ]
        assert [str(r.specifier) for r in on_arm] == ["==4.15.4.0"]
