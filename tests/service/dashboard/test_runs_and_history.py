"""A run's page, the history, and what the address and the tabs keep."""

# ruff: noqa: RUF001

import re
import sys

import pytest
from playwright.sync_api import expect

from testkit.harness.farm import Redis
from testkit.harness.servers import run_tilesat, serving
from testkit.inputs.runs import run_of
from testkit.inputs.small_modules import squares
from tilesat.clients import Client
from tilesat.clients.report_page import as_html
from tilesat.service.reports import KernelReport, RunReport, Timing

pytestmark = pytest.mark.slow

MARKUP = "</script><img src=x onerror=alert(1)>"
DROP = """(texts) => {
  const dataTransfer = new DataTransfer();
  texts.forEach((text, n) => dataTransfer.items.add(new File([text], `file${n}.mlir`)));
  document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}"""


def rows(page, name):
    return page.get_by_role("table", name=name, exact=True).locator("> tbody > tr")


def test_a_run_is_sorted_filtered_and_compared_on_a_cluster(visiting, tmp_path):
    with Redis(tmp_path) as redis, serving("--broker", redis.url) as url, visiting(url) as dash:
        page, earlier = dash.page, run_of(11, "python before.py", cost=200)
        Client(url).send_run(earlier)
        page.goto(Client(url).send_run(run_of(12)))
        kernels = rows(page, "Kernels")
        expect(kernels.first).to_contain_text(re.compile(r"rsqrt_1b.*1\.00×1\.50×"))
        expect(kernels.locator("table")).to_have_count(0)
        kernels.first.get_by_text("2 forms timed").click()
        expect(kernels.first).to_contain_text("8 warps ✓1.20×1.50×20.0 µs")
        for _ in ("fold", "unfold"):
            kernels.first.get_by_text("2 forms timed").click()
        expect(kernels.locator("table")).to_have_count(1)
        kernels.first.get_by_text("1 of 2 configs timed").click()
        fates = "BLOCK=64 ✓chosen25.0 µs30.0 µs", "BLOCK=512does not fit: <b>it needs more</b>"
        expect(rows(page, "Configs")).to_have_text(fates)
        page.get_by_label("Sort by").select_option("waste")
        page.reload()
        expect(kernels.first).to_contain_text("rsqrt_7b")
        page.get_by_label("Outcome").first.select_option("fallen_back")
        expect(kernels).to_have_text([re.compile("rsqrt_2b.*the server did not answer")])
        page.get_by_label("Compare with").select_option(earlier.id)
        expect(rows(page, "Differences").first).to_contain_text(re.compile("rsqrt_11b.*absent"))
        expect(dash.region("Comparison")).to_contain_text("2001002.00×")
        dash.press("Runs", "link")
        expect(rows(page, "Runs")).to_have_count(2)


def test_a_report_is_the_same_page_in_one_file_and_its_text_stays_text(visiting, tmp_path):
    (tmp_path / "run.html").write_text(as_html(run_of(3, MARKUP)))
    run_tilesat("run", "--report", tmp_path / "none.html", "--", sys.executable, "-c", "")
    with visiting(tmp_path.as_uri()) as dash:
        dash.page.goto(f"{dash.url}/run.html")
        expect(dash.page.get_by_role("heading", level=1)).to_have_text(MARKUP)
        expect(rows(dash.page, "Kernels")).to_have_count(3)
        dash.page.goto(f"{dash.url}/none.html")
        expect(dash.region("Run")).to_contain_text("exit status 0")


def test_an_error_has_a_row_and_a_page_and_back_keeps_the_place(dash):
    dash.api.post("/v1/solve", json={"module": "module { oops }", "name": "kept/broken.mlir"})
    for n in range(55):
        dash.solve({"module": squares(), "name": f"kept/{n}.mlir"})
    dash.go("?q=kept/")
    dash.press("Show more")
    dash.press("broken.mlir", "link")
    expect(dash.region("Module")).to_contain_text("oops")
    expect(dash.page.get_by_role("alert")).to_be_visible()
    dash.page.go_back()
    expect(dash.page.get_by_role("link", name="broken.mlir")).to_be_in_viewport()
    dash.page.get_by_label("Sort by").select_option("failure")
    expect(rows(dash.page, "Solves").first).to_contain_text("error")


def test_forgetting_a_token_empties_every_tab(visiting, tmp_path):
    (tokens := tmp_path / "tokens").write_text("alpha-secret\nbeta-secret\n")
    with serving("--workers", "1", "--token-file", str(tokens)) as url, visiting(url) as dash:
        dash.refusals += [401, 404]
        dash.api.headers["authorization"] = "Bearer alpha-secret"
        result, other = dash.solve({"module": squares("private")}), dash.page.context.new_page()
        for page in (dash.page, other):
            page.goto(f"{url}/#/solves/{result['id']}")
            page.get_by_label("Token", exact=True).fill("alpha-secret")
            page.keyboard.press("Enter")
            expect(page.get_by_role("heading", level=1)).to_have_text("private")
        dash.press("Forget token")
        other.get_by_label("Token", exact=True).fill("beta-secret")
        other.keyboard.press("Enter")
        expect(other.get_by_role("alert")).to_contain_text("no solve")


def test_a_fix_has_its_python_and_an_unsolved_buffer_claims_nothing(dash):
    result = dash.example("strided_reduction")
    dash.open(result)
    code = next(line for fix in result["conflict"]["fixes"] for line in fix["code"])
    expect(dash.region("Conflict").get_by_role("group").filter(has_text=code)).to_be_visible()
    expect(dash.region("Conflict")).to_contain_text("install(repair=True)")
    staged = dash.example("staged_transpose")
    buffer = next(v for v in staged["view"]["values"] if "memdesc" in v["type"])
    dash.open(staged, f"/pictures?value={buffer['id']}")
    expect(dash.page.get_by_text("These conflicts are in the cost")).to_be_visible()
    matmul = dash.example("transposed_matmul")
    buffer = next(v for v in matmul["view"]["values"] if "memref" in v["type"] and v["layout"])
    dash.open(matmul, f"/pictures?value={buffer['id']}")
    dash.page.get_by_label("Layout").select_option(index=1)
    expect(dash.page.get_by_text("only over the layout that a solve has chosen")).to_be_visible()


def test_a_force_is_in_the_address_and_replaces_the_one_before(dash):
    result = dash.solve({"module": squares("forced"), "options": {"view": True}})
    value = next(v["id"] for v in result["view"]["values"] if v["type"].startswith("vector"))
    dash.open(dash.solve({"module": squares("forced")}), f"?value={value}")
    menu, panel = dash.page.get_by_label("Another layout"), dash.region("What if")
    menu.select_option("WGMMA")
    dash.press("Force it")
    expect(panel).to_contain_text("Costs")
    dash.page.reload()
    dash.press("Open this solve", "link")
    expect(dash.page.get_by_text("Back to the original")).to_be_visible()
    dash.press("Force it")
    expect(panel).to_contain_text("Costs")
    menu.select_option(index=1)
    expect(panel).not_to_contain_text("Costs")


def test_a_picture_keeps_its_layout_and_window(dash):
    dash.open(dash.solve({"module": squares("paged", shape="320x128")}), "/pictures")
    dash.page.get_by_role("option").filter(has_text="mulf").first.click()
    dash.page.get_by_label("Layout").select_option("WGMMA")
    dash.page.get_by_role("spinbutton").wait_for()
    expect(dash.page.locator("[aria-busy]")).to_have_count(0)
    dash.page.get_by_label("From row").fill("300")
    dash.page.keyboard.press("Tab")
    for _ in range(2):
        expect(dash.page.get_by_text("Shown: 20×128 of 320×128")).to_be_visible()
        expect(dash.page.get_by_label("Layout")).to_have_value("WGMMA")
        dash.page.reload()


def test_the_playground_keeps_its_input_and_its_large_numbers(dash):
    dash.go("playground")
    dash.page.get_by_label("Expression", exact=True).last.fill(f"{2**53 + 1}:1")
    dash.press("Swizzles", "link")
    dash.page.get_by_label("Shape").fill("32x96")
    dash.press("Layouts", "link")
    expect(dash.region("Result")).to_contain_text(f"size {2**53 + 1:,}")
    dash.press("Swizzles", "link")
    expect(dash.page.get_by_label("Shape")).to_have_value("32x96")


def test_every_dropped_file_is_solved_and_every_source_can_be_sent(dash):
    dash.refusals.append(422)
    two_files = squares("two").replace('"model.py":12', '"other.py":12')
    dash.go("")
    dash.page.evaluate(DROP, [two_files, "module { oops }"])
    expect(dash.region("Your own module")).to_contain_text("file1.mlir")
    dash.region("Your own module").get_by_role("link", name="file0.mlir").click()
    for name in ("model.py", "other.py"):
        upload = {"name": name, "mimeType": "text/plain", "buffer": b"x = 1\n" * 20}
        dash.region("Source").locator("input[type=file]").set_input_files(upload)
        expect(dash.region("Source")).not_to_contain_text(f"{name} (not sent)")
    expect(dash.page.get_by_role("button", name="Upload source…")).to_have_count(0)


def test_nothing_is_cut_off_on_a_small_screen(dash):
    dash.solve({"module": squares(), "name": "wide/" + "long_name_" * 30})
    size = dash.page.viewport_size
    dash.page.set_viewport_size({"width": 1280, "height": 720})
    fits = "element => element.scrollWidth <= element.clientWidth"
    dash.go("?q=wide/")
    expect(rows(dash.page, "Solves")).to_have_count(1)
    assert dash.page.locator(".list").evaluate(fits)
    dash.go("playground/swizzle")
    grid = dash.page.get_by_role("application", name="After the swizzle")
    grid.hover(position={"x": 100, "y": 30})
    expect(dash.region("After the swizzle").locator(".readout")).to_be_in_viewport()
    assert grid.evaluate(fits)
    dash.page.set_viewport_size(size)


def test_a_line_selects_what_it_assigns_and_a_triton_download_compiles_by_its_name(dash):
    result = dash.example("layernorm_backward")
    dash.open(result)
    dash.region("Source").get_by_role("option").filter(has_text="tl.load(").first.click()
    expect(dash.region("Selection").get_by_role("heading")).not_to_contain_text("addptr")
    dash.open(result, "/solver")
    with dash.page.expect_download() as event:
        dash.press("Annotated module")
    assert event.value.suggested_filename.endswith(".ttgir")


def test_the_gutter_prices_the_conversion_and_a_time_out_denies_nothing(dash):
    result = dash.example("layernorm_backward")
    dash.open(result)
    costs = {f"⇄{c['cost']:,}" for c in result["view"]["charges"] if c["conversion"]}
    mark = dash.region("Source").locator(".price.converts").first
    assert mark.inner_text() in costs

    def out_of_time(route):
        answer = route.fetch().json() | {"status": "unknown", "cost": None, "choice": None}
        route.fulfill(json=answer)

    dash.page.route("**/v1/solve", out_of_time, times=1)
    dash.open(result, "/cost")
    expect(dash.page.get_by_text("Time ran out before legal layouts were found")).to_be_visible()


def test_the_winner_of_many_forms_comes_first_with_its_time_in_view(visiting, tmp_path):
    labels = [f"answer {n}, 16 warps, R0_BLOCK 2048, XBLOCK 128" for n in range(30)]
    timings = [
        Timing(label=label, milliseconds=0.05 - n / 1000, stock=n == 0, chosen=n == 28)
        for n, label in enumerate(labels)
    ]
    name = "triton_red_fused" + "_native_layer_norm_backward" * 3
    kernel = KernelReport(name=name, compiler="triton", outcome="changed", timings=timings)
    (tmp_path / "run.html").write_text(as_html(RunReport(kernels=[kernel])))
    with visiting(tmp_path.as_uri()) as dash:
        dash.page.goto(f"{dash.url}/run.html")
        dash.page.get_by_text("30 forms timed").click()
        expect(rows(dash.page, "Timings").first).to_contain_text("answer 28,")
        expect(dash.page.get_by_text("22.0 µs")).to_be_in_viewport(ratio=0.99)
