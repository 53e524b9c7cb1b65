"""One solve in the browser: its panes, costs, pictures, conflict, what-ifs and solver page."""

import json
import re
import shlex
import subprocess

import pytest
from playwright.sync_api import expect

from testkit.harness.servers import TILESAT
from testkit.inputs.dashboard_examples import bundled
from testkit.inputs.small_modules import WGMMA, conflict, squares

pytestmark = pytest.mark.slow

EACH_DIALECT = ["transposed_matmul", "layernorm_backward", "td_error"]
RED = [209, 36, 47]
COUNT_PIXELS = """(canvas, colour) => {
  const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
  copy.drawImage(canvas, 0, 0);
  const { data } = copy.getImageData(0, 0, canvas.width, canvas.height);
  let found = 0;
  for (let at = 0; at < data.length; at += 4) {
    found += colour.every((part, i) => data[at + i] === part);
  }
  return found;
}"""


def ops_named(result, name):
    return [op for op in result["view"]["ops"] if op["name"] == name]


def value_of(result, name):
    return result["view"]["values"][ops_named(result, name)[0]["results"][0]]


def place(location):
    return f"{location['file'].split('/')[-1]}:{location['line']}"


def source_text(example, location):
    return bundled(example)["sources"][location["file"]].split("\n")[location["line"] - 1].strip()


def walk(grid, rows, columns):
    for key in ["Home"] + ["ArrowDown"] * rows + ["ArrowRight"] * columns:
        grid.press(key)


@pytest.mark.parametrize(
    ("example", "name"),
    list(zip(EACH_DIALECT, ["arith.truncf", "tt.store", "arith.subf"], strict=True)),
)
def test_a_line_of_ir_lights_up_its_source_line_and_its_node(dash, example, name):
    result = dash.example(example)
    op = ops_named(result, name)[0]
    dash.open(result)
    dash.region("IR").get_by_role("option").filter(has_text=f'"{name}"').first.click()
    source = dash.selected("Source").filter(has_text=source_text(example, op["location"]))
    expect(source).to_be_in_viewport()
    expect(dash.selected("Dataflow")).to_contain_text(name)
    expect(dash.selected("Dataflow")).to_be_in_viewport()
    value = result["view"]["values"][(op["results"] or op["operands"][1:])[0]]
    expect(dash.region("Selection")).to_contain_text(place(op["location"]))
    expect(dash.region("Selection")).to_contain_text(value["layout"])


def test_a_conversion_is_marked_with_its_cost_and_each_layout_has_a_letter(dash):
    result = dash.example("transposed_matmul")
    (charge,) = [c for c in result["view"]["charges"] if c["conversion"]]
    dash.open(result)
    mark = dash.region("Dataflow").locator(".conversion")
    expect(mark).to_contain_text(f"⇄ {charge['cost']:,}")
    expect(mark).to_contain_text("from WGMMA to WGMMA_TRANSPOSED")
    legend = dash.page.get_by_role("group", name="Layouts")
    letters = legend.locator(".chip").all_inner_texts()
    assert len(set(letters)) == len({v["layout"] for v in result["view"]["values"]} - {None})
    entry = legend.get_by_role("button", name=re.compile("WGMMA$"))
    entry.click()
    expect(dash.selected("Dataflow")).to_contain_text(", WGMMA, ")
    expect(dash.selected("Dataflow").locator(".letter")).to_have_text(entry.inner_text()[0])


def test_the_keyboard_moves_the_selection_and_the_address_brings_it_back(dash):
    dash.open(dash.solve({"module": squares("keys", ops=400)}))
    source, graph = (dash.region(name).get_by_role("listbox") for name in ("Source", "Dataflow"))
    source.press("End")
    expect(dash.selected("IR")).to_contain_text("vector_store")
    graph.press("ArrowUp")
    graph.press("ArrowUp")
    expect(dash.region("Selection")).to_contain_text("arith.mulf model.py:409")
    expect(dash.selected("Source")).to_contain_text("409")
    assert dash.region("Dataflow").get_by_role("option").count() < 40
    dash.page.reload()
    expect(dash.region("Selection")).to_contain_text("arith.mulf model.py:409")
    dash.page.get_by_role("link", name="Kernel", exact=True).focus()
    for key in ("Tab", "Enter"):
        dash.page.keyboard.press(key)
    expect(dash.page.get_by_role("table", name="Cost by line")).to_be_visible()
    expect(dash.page.get_by_role("link", name="Cost", exact=True)).to_be_focused()


def test_source_that_the_client_kept_can_be_uploaded(dash):
    result = dash.solve({"module": squares("unsent", line=1, file="src/model.py")})
    dash.open(result)
    source = dash.region("Source")
    expect(source).to_contain_text("model.py (not sent)")
    text = "\ufeffx = load()\r\ny = x * x\r\nz = y * y\r\nstore(z)\r\n"
    file = {"name": "model.py", "mimeType": "text/plain", "buffer": text.encode()}
    source.locator("input[type=file]").set_input_files(file)
    source.get_by_role("option").filter(has_text="z = y * y").click()
    expect(dash.region("Selection")).to_contain_text("arith.mulf model.py:3")
    assert list(dash.api.get(f"/v1/solves/{result['id']}").json()["sources"]) == ["src/model.py"]


@pytest.mark.parametrize("example", EACH_DIALECT)
def test_the_costs_by_line_add_up_to_the_total_and_to_stocks(dash, example):
    result = dash.example(example)
    dash.open(result, "/cost")
    table = dash.page.get_by_role("table", name="Cost by line")
    table.wait_for()

    def column(number):
        cells = table.locator(f"td:nth-child({number})").all_inner_texts()
        return sum(int(cell.replace(",", "")) for cell in cells)

    assert column(4) == result["cost"]
    if result["baseline_cost"] is None:
        expect(dash.region("Against stock")).to_contain_text("nothing to compare with")
        return
    assert column(5) == result["baseline_cost"] > result["cost"]
    changed = next(v for v in result["view"]["values"] if v["layout"] != v["stock_layout"])
    row = dash.region("Against stock").get_by_role("row").nth(1)
    expect(row).to_contain_text(changed["stock_layout"])
    row.get_by_role("link").first.click()
    expect(dash.region("Selection")).to_contain_text(f"id {changed['id']}")


def test_a_wgmma_accumulator_is_drawn_as_the_ptx_manual_has_it(dash):
    result = dash.example("transposed_matmul")
    dash.open(result, f"/pictures?value={value_of(result, 'mosaic_gpu.wgmma')['id']}")
    grid, card = dash.page.get_by_label("Elements"), dash.region("Who holds each element")
    left, top, cell = 26, 16, 21
    grid.hover(position={"x": left + 5.5 * cell, "y": top + 17.5 * cell})
    # Warp row // 16, lane 4 * (row % 8) + column % 8 // 2.
    expect(card.get_by_role("status")).to_have_text("[17, 5] warp 1 · lane 6 · register 1")
    grid.press("End")
    expect(card.get_by_role("status")).to_have_text("[127, 63] warp 3 · lane 31 · register 63")
    dash.page.get_by_label("Layout").select_option("WGMMA_TRANSPOSED")
    expect(card.get_by_role("status")).to_contain_text("Point at a cell")
    walk(grid, 2, 1)
    expect(card.get_by_role("status")).to_have_text("[2, 1] warp 0 · lane 12 · register 0")


def test_a_triton_picture_names_the_lane_of_an_element(dash):
    result = dash.example("staged_transpose")
    dash.open(result, f"/pictures?value={value_of(result, 'tt.load')['id']}")
    walk(dash.page.get_by_label("Elements"), 3, 9)
    # Four columns a thread, 2x16 lanes, and warps down the rows.
    readout = dash.region("Who holds each element").get_by_role("status")
    expect(readout).to_have_text("[3, 9] warp 1 · lane 18 · register 1")


def test_a_tpu_picture_names_the_sublane_and_lane_of_an_element(dash):
    result = dash.example("td_error")
    shifted = next(v for v in result["view"]["values"] if v["layout"] == "32,{1,0},(8,128)")
    dash.open(result, f"/pictures?value={shifted['id']}")
    grid = dash.page.get_by_label("Elements")
    readout = dash.region("Who holds each element").get_by_role("status")
    walk(grid, 6, 3)
    expect(readout).to_have_text("[6, 3] vreg 0 · sublane 7 · lane 3")
    grid.press("ArrowDown")
    expect(readout).to_have_text("[7, 3] vreg 2 · sublane 0 · lane 3")


def test_a_tensor_larger_than_one_picture_is_seen_a_window_at_a_time(dash):
    dash.open(dash.solve({"module": squares("tall", shape="512x128")}), "/pictures")
    walk(dash.page.get_by_label("Elements"), 1, 0)
    dash.page.get_by_label("From row").fill("300")
    dash.page.keyboard.press("Enter")
    expect(dash.region("Who holds each element").get_by_role("status")).to_contain_text("[301, 0]")


def test_a_gluon_buffer_shows_each_access_and_what_reswizzling_saves(dash):
    result = dash.example("staged_transpose")
    dash.open(result, f"/pictures?value={value_of(result, 'ttg.local_alloc')['id']}")
    before, after = dash.region("Before the swizzle"), dash.region("After the swizzle")
    # Sixteen lanes read down one column of a row-major tile.
    expect(before).to_contain_text("✕ 16 wavefronts where 1 would do")
    expect(after).to_contain_text(re.compile(r"[✓✕] [12] wavefront"))
    dash.page.get_by_label("Access").select_option(index=0)
    expect(before).to_contain_text("no conflict")


def test_bank_conflicts_are_red_before_the_swizzle_and_gone_after(dash):
    result = dash.example("transposed_matmul")
    dash.open(result, f"/pictures?value={value_of(result, 'memref.transpose')['id']}")
    sides = dash.region("Before the swizzle"), dash.region("After the swizzle")
    expect(sides[0]).to_contain_text("✕ 8 wavefronts where 1 would do")
    expect(sides[1]).to_contain_text("✓ 1 wavefront, no conflict")
    for side in sides:
        side.get_by_role("application").press("Home")
        expect(side.get_by_role("status")).to_contain_text("bank 0 · element [0, 0] · lane 0")
    expect(sides[0].get_by_role("status")).to_contain_text("conflicts with")
    expect(sides[1].get_by_role("status")).not_to_contain_text("conflicts")
    red = [side.locator("canvas").evaluate(COUNT_PIXELS, RED) for side in sides]
    assert red[0] > 1000 and red[1] == 0


def test_a_conflict_is_told_step_by_step_and_each_fix_solves(dash):
    result = dash.example("strided_reduction")
    steps, fixes = result["conflict"]["constraints"], result["conflict"]["fixes"]
    assert len(steps) > 1 and fixes
    dash.open(result)
    for number, step in enumerate(steps, 1):
        expect(dash.page.locator("[aria-current=step]")).to_contain_text(step["message"])
        line = dash.region("Source").locator(".current")
        line = line.filter(has_text=source_text("strided_reduction", step["location"]))
        expect(line).to_be_in_viewport()
        node = dash.region("Dataflow").locator(".current").filter(has_text=step["op"])
        expect(node.locator(".step").filter(has_text=str(number))).to_be_in_viewport()
        dash.page.locator("[aria-current=step]").press("ArrowDown")
    for number, fix in enumerate(fixes):
        dash.page.get_by_role("link", name="Try it").nth(number).click()
        expect(dash.page.locator(".heading").first).to_contain_text(f"cost {fix['cost']:,}")
        expect(dash.page.locator(".trial")).to_contain_text("It was unsat")
        expect(dash.region("Picture").locator("canvas")).to_be_visible()
        dash.press("Back to the original", "link")


def test_a_conflict_with_no_locations_is_lit_on_the_module_itself(dash):
    dash.open(dash.solve({"module": conflict(file=None)}))
    expect(dash.region("Source").locator(".current").first).to_contain_text('layout_cast"(%v0')


def test_a_check_shows_the_rules_that_a_module_breaks(dash):
    solved = dash.example("transposed_matmul")["module"]
    assert WGMMA in solved
    strided = "#mosaic_gpu.WGStridedFragLayout<[128, 64], 2>"
    report = dash.solve({"module": solved.replace(WGMMA, strided)}, verb="check")
    assert report["status"] == "invalid"
    dash.open(report)
    message = report["conflict"]["constraints"][0]["message"]
    expect(dash.region("Violations")).to_contain_text(message.replace("`", ""))


@pytest.mark.parametrize(
    ("example", "op"), [("layernorm_backward", "arith.mulf"), ("td_error", "arith.addf")]
)
def test_forcing_stocks_layout_shows_the_extra_cost(dash, example, op):
    result = dash.example(example)
    value, request = value_of(result, op), bundled(example)["request"]
    force = [{"value": value["id"], "layout": value["stock_layout"]}]
    forced = dash.solve(request | {"options": {"force": force, "view": True}})
    assert forced["cost"] > result["cost"]
    dash.open(result, f"?value={value['id']}")
    dash.page.get_by_label("Another layout").select_option(value["stock_layout"])
    dash.press("Force it")
    expect(dash.region("What if")).to_contain_text(f"Costs +{forced['cost'] - result['cost']:,}")
    dash.press("Open this solve", "link")
    expect(dash.page.locator(".heading").first).to_contain_text(f"cost {forced['cost']:,}")
    layout = dash.region("Selection").get_by_role("definition").nth(1)
    expect(layout).to_contain_text(value["stock_layout"])


def test_forcing_an_illegal_layout_shows_the_conflict(dash):
    result = dash.example("transposed_matmul")
    dash.open(result, f"?value={value_of(result, 'mosaic_gpu.wgmma')['id']}")
    dash.press("Why this layout?")
    expect(dash.region("What if").get_by_role("listitem").first).to_contain_text("wgmma")
    dash.page.get_by_label("Another layout").select_option("WGMMA_TRANSPOSED")
    dash.press("Force it")
    dash.press("Open the conflict", "link")
    expect(dash.region("Conflict")).to_contain_text("the request asks for WGMMA_TRANSPOSED")


def download(dash, label, folder):
    with dash.page.expect_download() as event:
        dash.press(label)
    event.value.save_as(path := folder / event.value.suggested_filename)
    return path


@pytest.mark.parametrize("example", EACH_DIALECT)
def test_the_solver_page_has_the_figures_and_the_files(dash, example, tmp_path):
    result = dash.example(example)
    dash.open(result, "/solver")
    variables = f"Variables before presolve{result['stats']['variables']}"
    expect(dash.region("Problem size")).to_contain_text(variables)
    expect(dash.region("Bounds")).to_contain_text(f"Lower bound{result['lower_bound']:,}")
    expect(dash.region("Time by phase")).to_contain_text(re.compile(r"parse.*\d m?s.*total"))
    assert download(dash, "Annotated module", tmp_path).read_text() == result["module"]
    assert "(check-sat" in download(dash, "Problem as .smt2", tmp_path).read_text()


def test_z3s_statistics_show_once_it_is_handed_the_problem(dash):
    dash.open(dash.example("transposed_matmul"), "/solver")
    dash.press("Hand Z3 the whole problem", "link")
    expect(dash.region("Z3")).to_contain_text(re.compile(r"calls[1-9].*rlimit count"))
    expect(dash.page.locator(".trial")).to_contain_text("Cost 0 against the original")
    expect(dash.page.get_by_role("group", name="command")).to_contain_text("--no-presolve")


def test_the_command_reproduces_a_solve_with_a_forced_layout(dash, tmp_path):
    result = dash.example("td_error")
    value = value_of(result, "arith.addf")
    options = {"force": [{"value": value["id"], "layout": value["stock_layout"]}]}
    forced = dash.solve(bundled("td_error")["request"] | {"options": options})
    dash.open(forced, "/solver")
    download(dash, "Input module", tmp_path)
    command = dash.page.get_by_role("group", name="command").locator("code").inner_text()
    shell = f'tilesat() {{ {shlex.join(TILESAT)} "$@"; }}; {command} --json --server {dash.url}'
    printed = subprocess.run(["bash", "-c", shell], cwd=tmp_path, capture_output=True, check=True)
    assert json.loads(printed.stdout)["cost"] == forced["cost"] != result["cost"]
