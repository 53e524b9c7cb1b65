"""The README's examples run, and the manual's links lead somewhere."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.S | re.M)


def test_the_demo_solves_the_softmax_as_the_readme_says():
    demo = subprocess.run(
        [sys.executable, "examples/demo.py"], cwd=ROOT, capture_output=True, text=True, check=True
    )
    for shown in ("WGMMA.reduce(1)", "SwizzleTransform(128)", "optimal", "lowering accepted"):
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
