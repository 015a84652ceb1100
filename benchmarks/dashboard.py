"""How quickly the dashboard answers in headless Chromium: python benchmarks/dashboard.py [CASE...]"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from playwright.sync_api import Browser, Page, sync_playwright

from stoplab.defender.problem.model_file import load_model
from stoplab.defender.simulator.sampling import Sampler
from stoplab.traces.files import write_trace
from stoplab.traces.trace import Trace

OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
REPEATS = 5

# From the event to the first frame after every answer is drawn.
TIMED = """async ([selector, value]) => {
  const target = document.querySelector(selector);
  const began = performance.now();
  if (value.startsWith("Arrow")) target.dispatchEvent(new KeyboardEvent("keydown", { key: value, bubbles: true }));
  else Object.assign(target, { value }).dispatchEvent(new Event("input", { bubbles: true }));
  await new Promise((done) => {
    const observer = new MutationObserver(() => document.body.ariaBusy === "false" && done());
    observer.observe(document.body, { attributes: true });
  });
  await new Promise(requestAnimationFrame);
  if (!document.querySelector("#problem").hidden) throw new Error(document.querySelector("#problem").textContent);
  return performance.now() - began;
}"""


class Session:
    """The command and its page. CPU time, theirs together, says more than the clock does on a busy machine."""

    def __init__(self, page: Page, server: subprocess.Popen[str]) -> None:
        self.page, self.server = page, server
        self.tools = page.context.new_cdp_session(page)
        self.tools.send("Performance.enable", {"timeDomain": "threadTicks"})

    def cpu_ms(self) -> float:
        ticks = Path(f"/proc/{self.server.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
        metrics = {each["name"]: each["value"] for each in self.tools.send("Performance.getMetrics")["metrics"]}
        return 1000 * (sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK") + metrics["TaskDuration"])

    def start(self) -> str:
        """From the command's start, with Python's imports and the reading of a trace, to a drawn page."""
        began = time.perf_counter()
        self.page.goto(self.server.stdout.readline().strip())
        self.page.wait_for_selector("#scores table")
        return f"{1000 * (time.perf_counter() - began):.0f} ({self.cpu_ms():.0f})"

    def moves(self, selector: str, values: list[object]) -> str:
        before = self.cpu_ms()
        times = [self.page.evaluate(TIMED, [selector, str(value)]) for value in values]
        return f"{statistics.median(times):.0f} ({(self.cpu_ms() - before) / len(values):.0f})"


@contextmanager
def session(browser: Browser, *arguments: object) -> Iterator[Session]:
    command = [sys.executable, "-m", "stoplab", "dashboard", *map(str, arguments)]
    with (
        browser.new_page(viewport={"width": 1366, "height": 768}) as page,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server,
    ):
        page.set_default_timeout(300_000)
        try:
            yield Session(page, server)
        finally:
            server.terminate()


def long_trace(path: Path, steps: int) -> Path:
    """An episode of ten steps, then one that is quiet but for its last 50."""
    model, rows = load_model("three-channels"), np.arange(steps)
    counts = Sampler(model, seed=1, start=steps - 50).draw(steps)
    write_trace(Trace(1 + (rows >= 10), rows, (rows >= steps - 50).astype(int), model.channels, counts), path)
    return path


def measure(browser: Browser, model: str, traces: list[Path]) -> Iterator[str]:
    """`open` is the trace's long episode, asked for once the page is up."""
    with session(browser, *traces, "--model", model) as running:
        yield running.start()
        yield running.moves("#episode", [2]) if traces else ""
        yield running.moves("body", ["ArrowRight", "ArrowLeft"] * REPEATS)
        yield running.moves(".handle", ["ArrowDown"] * REPEATS)
        yield running.moves("[name=p]", [0.003 + 0.004 * at for at in range(REPEATS)])
        yield running.moves("[name=stop]", [60 + at for at in range(REPEATS)])
        yield running.moves("[name=stops]", [2 + at for at in range(REPEATS)])


def main() -> None:
    cases = {
        "simulator": ("three-channels", 0),
        "regimes": ("bursty", 0),
        "100k": ("three-channels", 100_000),
        "1M": ("three-channels", 1_000_000),
    }
    print("Milliseconds: the median by the clock (and the mean CPU time).")
    show("case", ["start", "open", "step", "threshold", "p", "reward", "L"])
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=[*OFFLINE, "--disable-gpu"])
        for name in sys.argv[1:] or ("simulator", "regimes", "100k"):
            model, steps = cases[name]
            show(name, measure(browser, model, [long_trace(Path(folder) / "long.csv", steps)] if steps else []))


def show(name: str, cells: Iterable[str]) -> None:
    print(name.ljust(10), end="")
    for cell in cells:
        print(cell.rjust(14), end="", flush=True)
    print()


if __name__ == "__main__":
    main()
