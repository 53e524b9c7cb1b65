"""A run's page of the dashboard as one file, which needs no server and loads nothing."""

import base64
import hashlib
import re
from importlib import resources

from ..service.reports import RunReport

_SCRIPTS = ("dom.js", "format.js", "widgets.js", "runs/view.js")
_STYLES = ("styles/base.css", "styles/solves.css")
_START = r"""
const run = JSON.parse(document.getElementById("run").textContent);
const served = /^https?:\/\//.test(run.server);
const linkTo = (id) => (served ? `${run.server}/#/solves/${encodeURIComponent(id)}` : null);
fill(document.querySelector("main"), h("div.page.stack", runView(run, linkTo)));
"""


def _joined(names: tuple[str, ...]) -> str:
    folder = resources.files("tilesat.service") / "dashboard"
    return "\n".join((folder / name).read_text("utf-8") for name in names)


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def as_html(run: RunReport) -> str:
    script = re.sub(r"^import [^;]*;|^export ", "", _joined(_SCRIPTS), flags=re.M) + _START
    style, data = _joined(_STYLES), run.model_dump_json().replace("<", "\\u003c")
    policy = f"default-src 'none'; script-src {_digest(script)}; style-src {_digest(style)}"
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="content-security-policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>A run · tilesat</title>
<style>{style}</style>
<main><noscript>This page needs JavaScript.</noscript></main>
<script type="application/json" id="run">{data}</script>
<script type="module">{script}</script>
</html>
"""
