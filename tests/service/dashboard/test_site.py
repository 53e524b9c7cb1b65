"""The list of solves, the playground, and what keeps the dashboard safe."""

import json
import re
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from testkit.harness.servers import serving
from testkit.inputs.dashboard_examples import FOLDER, bundled
from testkit.inputs.small_modules import bytecode, conflict, squares
from tilesat.clients import Client

pytestmark = pytest.mark.slow

EXAMPLES = json.loads((FOLDER / "index.json").read_text())
MARKUP = "<img src=x onerror=alert(1)><b>"
DROP = """(bytes) => {
  const dataTransfer = new DataTransfer();
  dataTransfer.items.add(new File([new Uint8Array(bytes)], "dropped.mlirbc"));
  document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}"""


def rows(dash):
    return dash.page.get_by_role("table", name="Solves").locator("tbody tr")


def test_the_list_is_live_and_filters(dash):
    def solve(example):
        return dash.solve(bundled(example)["request"] | {"name": f"listed/{example}.mlir"})

    dash.go("?q=listed/")
    expect(dash.page.get_by_text("No solve matches")).to_be_visible()
    dash.solve({"module": conflict("listed"), "name": "listed/conflict.mlir"})
    solve("layernorm_backward")
    tpu, _ = solve("td_error"), solve("td_error")
    expect(rows(dash)).to_have_count(3)
    saving = round(100 * (1 - tpu["cost"] / tpu["baseline_cost"]))
    cells = ["td_error.mlir", "✓optimal", "Mosaic TPU", "v5e", f"{tpu['cost']:,}"]
    cells += [f"{saving}% below stock", re.compile(r"\d m?s"), re.compile(r"\d hit"), "just now"]
    expect(rows(dash).first.get_by_role("cell")).to_have_text(cells)
    dash.page.get_by_label("Dialect").select_option("triton")
    expect(rows(dash)).to_have_text([re.compile("layernorm_backward.*Triton")])
    dash.page.get_by_label("Dialect").select_option("")
    dash.page.get_by_label("Status").select_option("unsat")
    expect(rows(dash)).to_have_text([re.compile("conflict.mlir.*unsat.*Mosaic GPU")])
    dash.press("conflict.mlir", "link")
    expect(dash.region("Conflict")).to_contain_text("layout_cast")


def test_the_link_that_a_client_prints_opens_the_solve(dash):
    client = Client(dash.url)
    dash.page.goto(client.link(client.solve(squares("linked"))))
    expect(dash.page.get_by_role("heading", level=1)).to_have_text("linked")


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example["name"])
def test_each_example_opens_with_its_source_and_names_no_real_path(dash, example):
    assert not re.search(r'"/\w', bundled(example["name"])["request"]["module"])
    dash.go("")
    dash.page.get_by_role("button", name=example["title"]).click()
    expect(dash.page.get_by_role("heading", level=1)).to_have_text(f"{example['name']}.mlir")
    expect(dash.region("Source")).to_contain_text("def ")
    expect(dash.selected("Dataflow")).to_be_visible()


def test_a_module_can_be_pasted_or_dropped_and_a_bad_one_is_kept(dash):
    dash.refusals.append(422)
    dash.go("")
    box, broken = dash.page.get_by_label("Module", exact=True), squares().replace("mulf", "mulf (")
    box.fill(broken)
    dash.press("Solve")
    expect(dash.page.get_by_role("alert")).to_contain_text(re.compile(r":8:\d+ .*expected"))
    expect(box).to_have_value(broken)
    box.fill(squares("pasted"))
    dash.press("Solve")
    expect(dash.page.get_by_role("heading", level=1)).to_have_text("pasted")
    dash.go("")
    box.wait_for()
    dash.page.evaluate(DROP, list(bytecode(squares("dropped"))))
    expect(dash.page.get_by_role("heading", level=1)).to_have_text("dropped.mlirbc")
    expect(dash.region("IR")).to_contain_text("arith.mulf")


def test_a_missing_solve_and_a_damaged_link_say_so(dash):
    dash.refusals.append(404)
    dash.go("solves/0123")
    expect(dash.page.get_by_role("alert")).to_contain_text("it may have expired")
    dash.open(dash.solve({"module": squares()}), "?try=" + quote('{"timeout_s":3000}'))
    expect(dash.page.get_by_role("alert")).to_contain_text("This link is damaged")


def test_the_playground_evaluates_expressions_and_points_at_mistakes(dash):
    dash.refusals.append(422)
    dash.go("playground")
    result, box = dash.region("Result"), dash.page.get_by_role("textbox", name="Expression")
    grid = result.get_by_role("application")
    for key in ("Home", "ArrowDown", "ArrowDown", "ArrowRight"):
        grid.press(key)
    expect(result.get_by_role("status")).to_have_text(f"(2, 1) → {17 ^ 2}")
    for sample in dash.region("Try").get_by_role("button").all()[1:]:
        with dash.page.expect_response("**/v1/layout") as response:
            sample.click()
        expect(result.get_by_role("group")).to_contain_text(response.value.json()["text"])
        expect(result.get_by_role("group")).to_be_in_viewport()
    box.fill("complement(4:2, 24)")
    expect(result.get_by_role("group")).to_contain_text("(2,3):(1,8)")
    box.fill("(4,2):(1;4)")
    expect(result.get_by_role("alert")).to_contain_text("expression:1:9")
    assert result.locator("pre").inner_text() == "(4,2):(1;4)\n        ^"


def test_the_playground_finds_a_swizzle_and_draws_its_access(dash):
    dash.go("playground/swizzle")
    expect(dash.page.get_by_role("group", name="CuTe", exact=True)).to_contain_text("Sw<3,3,3>")
    for label, text in {"Shape": "32x32", "Element type": "f32", "Reads": "columns"}.items():
        dash.page.get_by_label(label).fill(text)
    dash.page.get_by_label("Writes").fill("rows(1)")
    dash.page.get_by_label("Shape").press("Enter")
    expect(dash.region("Before the swizzle")).to_contain_text("32 wavefronts where 1 would do")
    expect(dash.region("After the swizzle")).to_contain_text("1 wavefront, no conflict")
    expect(dash.region("Result")).to_contain_text("64 wavefronts, from 1,056")


@pytest.mark.parametrize("make", [squares, conflict])
def test_markup_in_names_locations_and_source_stays_text(dash, make):
    file = f"{MARKUP}.py"
    request = {"module": make(f'"{MARKUP}"', file=file, line=1), "name": f"{MARKUP}.mlir"}
    result = dash.solve(request, {file: f"x = '</code>{MARKUP}'\n" * 6})
    tab = "cost" if result["cost"] else "conflict"
    for address in ("", *(f"solves/{result['id']}/{t}" for t in ("pictures", tab, "kernel"))):
        dash.go(address)
        expect(dash.page.locator("main")).to_contain_text(request["name"])
        if address:
            expect(dash.page.locator(".body")).to_contain_text(file)
        assert dash.page.locator("main img, main b").count() == 0
    expect(dash.region("Source")).to_contain_text(f"x = '</code>{MARKUP}'")


def test_the_policy_allows_no_inline_script_no_markup_from_strings_and_no_other_host(dash):
    for path in ("/", "/dashboard/app.js", "/dashboard/icon.svg"):
        policy = dash.api.get(path).headers["content-security-policy"]
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
        assert set(re.findall(r" ([^ ;]+)(?:;|$)", policy)) == {"'none'", "'self'", "'script'"}
    for path in ("/dashboard/%2e%2e/api.py", "/dashboard/solve", "/dashboard/%00"):
        assert dash.api.get(path).status_code == 404
    dash.go("")
    with dash.page.expect_console_message(), pytest.raises(Exception, match="TrustedHTML"):
        dash.page.evaluate("() => { document.body.innerHTML = '<b>bold</b>'; }")
    dash.errors.clear()


def test_with_tokens_the_dashboard_needs_one_and_shows_only_its_solves(visiting, tmp_path):
    (tokens := tmp_path / "tokens").write_text("alpha-secret\nbeta-secret\n")
    with serving("--workers", "1", "--token-file", str(tokens)) as url, visiting(url) as dash:
        dash.refusals += [401, 404]
        dash.api.headers["authorization"] = "Bearer alpha-secret"
        result, page = dash.solve({"module": squares("private")}), dash.page

        def enter(token):
            page.get_by_label("Token", exact=True).fill(token)
            page.keyboard.press("Enter")

        dash.open(result)
        enter("wrong")
        expect(page.get_by_role("alert")).to_contain_text("does not know that token")
        enter("alpha-secret")
        expect(dash.region("Picture").locator("canvas")).to_be_visible()
        expect(page.get_by_role("heading", level=1)).to_have_text("private")
        assert "secret" not in page.url + page.evaluate("() => JSON.stringify(localStorage)")
        dash.press("Forget token")
        enter("beta-secret")
        expect(page.get_by_role("alert")).to_contain_text("no solve")
        dash.press("Solves", "link")
        expect(page.get_by_text("No solves yet")).to_be_visible()
        path = f"/v1/solves/{result['id']}/picture"
        for token, status in (("beta-secret", 404), ("wrong", 401)):
            headers = {"authorization": f"Bearer {token}"}
            assert dash.api.post(path, json={"value": 0}, headers=headers).status_code == status


def test_the_theme_follows_the_system_until_it_is_chosen(dash):
    dash.go("")
    body = dash.page.locator("body")
    dash.page.emulate_media(color_scheme="dark")
    expect(body).to_have_css("background-color", "rgb(15, 18, 23)")
    dash.press("Light theme")
    expect(body).to_have_css("background-color", "rgb(244, 245, 247)")
