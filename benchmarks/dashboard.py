"""How long a large solve takes to open in the dashboard, and how smooth a 256x256 picture is.

python -m benchmarks.dashboard
python -m benchmarks.dashboard --screenshot docs/dashboard.png
"""

import argparse
import contextlib
import os
import statistics
import time
from collections import defaultdict
from pathlib import Path

os.environ.setdefault("JAX_PLATFORMS", "cpu")

import httpx

from testkit.harness.browsers import LAPTOP, chromium
from testkit.harness.servers import serving
from testkit.inputs.runs import run_of
from testkit.inputs.small_modules import squares

JSON = {"content-type": "application/json"}
SCREENSHOT = {"width": 1480, "height": 850}

# Resolves in the frame after the source, the IR and the graph are all in the document.
OPENED = """() => new Promise((resolve) => {
  const parts = ["Source", "IR", "Dataflow"].map((name) => `[aria-label=${name}] [role=option]`);
  const look = () => parts.every((part) => document.querySelector(part))
    && requestAnimationFrame(() => resolve(performance.now()));
  new MutationObserver(look).observe(document, { childList: true, subtree: true });
  look();
})"""

# Does one action in each of 120 frames, and returns the milliseconds between the frames.
FRAMES = """async (element, action) => {
  const canvas = element.querySelector("canvas");
  const box = element.getBoundingClientRect();
  const actions = {
    hover: (n) => canvas.dispatchEvent(new PointerEvent("pointermove", {
      clientX: box.left + 40 + (n * 23) % 380, clientY: box.top + 30 + (n * 17) % 380 })),
    scroll: () => element.scrollBy(19, 23),
    zoom: (n) => element.dispatchEvent(new WheelEvent("wheel", {
      ctrlKey: true, deltaY: n % 60 < 30 ? -16 : 16 })),
  };
  const times = [];
  for (let n = 0; n <= 120; n++) {
    await new Promise(requestAnimationFrame);
    times.push(performance.now());
    actions[action](n);
  }
  return times.slice(1).map((time, n) => time - times[n]);
}"""


def attention():
    from testkit.kernels.mosaic_gpu.lowering import module_of

    return module_of("unrolled_attention_120")


def solve(url, module, name):
    result = httpx.post(f"{url}/v1/solve", json={"module": module, "name": name}, timeout=120)
    return result.raise_for_status().json()


def cpu_seconds():
    """Of the browser, the server and its worker. A busy machine changes it less than wall time."""
    children, ticks = defaultdict(list), {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            fields, process = stat.read_text().rpartition(")")[2].split(), int(stat.parent.name)
            children[int(fields[1])].append(process)
            ticks[process] = sum(map(int, fields[11:15]))
    ours = list(children[os.getpid()])
    for process in ours:
        ours += children[process]
    return sum(ticks[process] for process in ours) / os.sysconf("SC_CLK_TCK")


def open_once(page, address):
    """As from a link: in a browser that is running, but has cached none of the page."""
    page.goto("about:blank")
    page.context.new_cdp_session(page).send("Network.clearBrowserCache")
    page.wait_for_timeout(500)
    before = cpu_seconds()
    page.goto(address, wait_until="commit")
    figures = page.evaluate(OPENED) / 1000, cpu_seconds() - before
    page.locator(".thumbnail canvas").wait_for()
    return figures


def opening(page, url, title, module, repeats):
    """Each repeat is a request of another name, so that its first visit finds no view cached."""
    first, again = [], []
    for repeat in range(repeats):
        result = solve(url, module, f"{title} {repeat}")
        for times in (first, again):
            times.append(open_once(page, f"{url}/#/solves/{result['id']}"))
    print(f"{title}, {result['stats']['ops']:,} ops")
    for visit, figures in (("first visit", first), ("later visit", again)):
        seconds, cpu = map(statistics.median, zip(*figures, strict=True))
        print(f"  {visit}: {seconds:.2f} s (worst {max(figures)[0]:.2f} s; CPU {cpu:.2f} s)")


def report(title, element, action):
    before = cpu_seconds()
    gaps = sorted(element.evaluate(FRAMES, action))
    cpu, tail = 1000 * (cpu_seconds() - before) / len(gaps), gaps[int(0.95 * len(gaps))]
    print(f"  {title}: {1000 / statistics.mean(gaps):.0f} frames a second", end="")
    print(f" (95th percentile {tail:.1f} ms; CPU {cpu:.1f} ms a frame)")


def smoothness(page, url):
    result = solve(url, squares(shape="256x256"), "picture")
    start = time.perf_counter()
    page.goto(f"{url}/#/solves/{result['id']}/pictures")
    grid = page.get_by_role("application", name="Elements")
    grid.wait_for()
    print(f"a 256x256 picture opens in {time.perf_counter() - start:.2f} s")
    report("hover, with labels", grid, "hover")
    report("scroll, with labels", grid, "scroll")
    page.get_by_role("button", name="Fit").click()
    report("hover, all 65,536 cells", grid, "hover")
    report("zoom in and out", grid, "zoom")
    page.goto(f"{url}/#/solves/{solve(url, squares(ops=3000), 'graph')['id']}")
    page.evaluate(OPENED)
    print("a graph of 3,000 nodes")
    report("scroll", page.get_by_role("listbox", name="Dataflow nodes"), "scroll")


def large_run(page, url, repeats):
    httpx.put(f"{url}/v1/runs/large", content=run_of(1000).model_dump_json(), headers=JSON)
    for query in ("", "?all=1"):
        seconds = []
        for _ in range(repeats):
            page.goto("about:blank")
            page.context.new_cdp_session(page).send("Network.clearBrowserCache")
            start = time.perf_counter()
            page.goto(f"{url}/#/runs/large{query}")
            page.get_by_role("table", name="Kernels").wait_for()
            seconds.append(time.perf_counter() - start)
        rows = "every row" if query else "its first rows"
        print(f"a run of 1,000 kernels, with {rows}: {statistics.median(seconds):.2f} s")


def screenshot(browser, url, path):
    """Of a bundled example, whose paths are relative, with an op selected and explained."""
    page = browser.new_page(viewport=SCREENSHOT, device_scale_factor=1.25)
    page.goto(url)
    page.get_by_role("button", name="Causal flash attention").click()
    for pane, text in (("Source", "p, decay"), ("IR", "math.exp")):
        page.get_by_role("region", name=pane, exact=True).get_by_text(text).first.click()
    page.reload()  # The clicks scrolled the panes sideways. The address keeps the selection.
    page.get_by_role("button", name="Why this layout?").click()
    page.get_by_text("the next best").wait_for()
    page.locator(".thumbnail canvas").wait_for()
    page.mouse.move(0, 0)
    page.screenshot(path=path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--screenshot", metavar="PNG", help="only take the manual's picture")
    arguments = parser.parse_args()
    if arguments.screenshot:
        with serving("--workers", "1") as url, chromium() as browser:
            screenshot(browser, url, arguments.screenshot)
        return
    repeats = arguments.repeats
    modules = {"unrolled attention": attention(), "a chain of vector ops": squares(ops=3000)}
    with serving("--workers", "1") as url, chromium() as browser:
        page = browser.new_page(viewport=LAPTOP)
        page.set_default_timeout(120_000)
        page.goto(url)
        large_run(page, url, repeats)
        for title, module in modules.items():
            opening(page, url, title, module, repeats)
        smoothness(page, url)


if __name__ == "__main__":
    main()
