"""The README's examples run, and the manual's links lead somewhere."""

import os
import re
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

from testkit.harness.farm import free_port

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.S | re.M)


def test_the_demo_solves_the_softmax_as_the_readme_says():
    demo = subprocess.run(
        [sys.executable, "examples/demo.py"], cwd=ROOT, capture_output=True, text=True, check=True
    )
    for shown in ("TILED(", "SwizzleTransform(128)", "optimal", "lowering accepted"):
        assert shown in demo.stdout


@pytest.mark.parametrize("page", ["README.md", "docs/mosaic-gpu.md"])
def test_the_python_example_runs(page):
    (code,) = blocks(page, "python")
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_rule_in_the_architecture_guide_is_the_real_one():
    (code,) = blocks("docs/architecture.md", "python")
    assert code in (ROOT / "encoders/mosaic_gpu/rules/shapes.py").read_text()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_file_and_a_heading(page):
    for file, anchor in re.findall(r"\]\(([\w./-]+\.\w+)?(?:#([\w-]+))?\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_tutorials_commands_print_what_it_shows(tmp_path):
    text = (ROOT / "docs/tutorial.md").read_text()
    for name, code in re.findall(r"Save \w+ as `(.*?)`.*?```python\n(.*?)```", text, re.S):
        (tmp_path / name).write_text(code)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = os.environ | {"PATH": path, "TRITON_CACHE_DIR": str(tmp_path), "no_proxy": "127.0.0.1"}
    env["TILESAT_DATA_DIR"] = str(tmp_path / "data")
    run = partial(subprocess.run, cwd=tmp_path, env=env, text=True, stdout=subprocess.PIPE)
    assert run([sys.executable, "norm.py"], stderr=subprocess.DEVNULL).returncode
    sessions = blocks("docs/tutorial.md", "console")
    assert len(sessions) == 3
    for session in sessions:
        lines = session.replace("8471", str(free_port())).splitlines()
        script = [line[2:] for line in lines if line.startswith("$ ")]
        script.insert(0, "trap 'kill $(jobs -p) 2> /dev/null || true' EXIT")
        done = run(["bash", "-ec", "\n".join(script)], stderr=subprocess.STDOUT)
        assert done.returncode == 0, done.stdout
        assert {line for line in lines if not line.startswith("$ ")} <= set(
            done.stdout.splitlines()
        )
