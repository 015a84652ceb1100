"""How quickly the dashboard answers, as a user sees it in headless Chromium: python benchmarks/dashboard.py"""

import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from playwright.sync_api import Browser, Page, sync_playwright

from stoplab.defender.model_file import load_model
from stoplab.defender.sampling import Sampler
from stoplab.stream.trace import Trace, write_trace

OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
REPEATS = 12

# From the event to the first frame after every answer is drawn.
TIMED = """async ([selector, value]) => {
  const target = document.querySelector(selector);
  const began = performance.now();
  if (value.startsWith("Arrow")) target.dispatchEvent(new KeyboardEvent("keydown", { key: value, bubbles: true }));
  else Object.assign(target, { value }).dispatchEvent(new Event("input", { bubbles: true }));
  do await new Promise(requestAnimationFrame);
  while (document.body.ariaBusy === "true");
  if (!document.querySelector("#problem").hidden) throw new Error(document.querySelector("#problem").textContent);
  return performance.now() - began;
}"""


@contextmanager
def opened(browser: Browser, *arguments: object) -> Iterator[tuple[Page, float, float]]:
    """The page, the seconds until the command printed its address, and those from there to a drawn step."""
    page = browser.new_page(viewport={"width": 1366, "height": 768})
    began = time.perf_counter()
    command = [sys.executable, "-m", "stoplab", "dashboard", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            assert server.stdout
            url = server.stdout.readline().strip()
            listening = time.perf_counter()
            page.goto(url)
            page.wait_for_function("() => document.querySelector('#why table, .badge')")
            drawn = time.perf_counter()
            page.wait_for_selector("#scores table")
            yield page, listening - began, drawn - listening
        finally:
            page.close()
            server.terminate()


def timed(page: Page, selector: str, values: list[object]) -> str:
    times = [page.evaluate(TIMED, [selector, str(value)]) for value in values]
    return f"{statistics.median(times):.0f} / {max(times):.0f}"


def long_trace(path: Path, steps: int) -> Path:
    """One episode, quiet but for its last 50 steps."""
    model, rows = load_model("three-channels"), np.arange(steps)
    counts = Sampler(model, seed=1, start=steps - 50).draw(steps)
    write_trace(Trace(rows * 0, rows, (rows >= steps - 50).astype(int), model.channels, counts), path)
    return path


def show(name: str, *cells: str) -> None:
    print(name.ljust(26), *(cell.rjust(11) for cell in cells), flush=True)


def main() -> None:
    print("Seconds to the address and from it to the drawn page; then milliseconds, median / worst.")
    show("case", "address", "page", "step", "threshold", "p", "reward", "L")
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=[*OFFLINE, "--disable-gpu"])
        short, long = (long_trace(Path(folder) / f"{steps}.csv", steps) for steps in (100_000, 1_000_000))
        cases = {
            "simulator, three-channels": ["--model", "three-channels"],
            "simulator, bursty": ["--model", "bursty"],
            "100,000 steps": [short, "--model", "three-channels"],
            "100,000 steps, no model": [short],
            "1,000,000 steps": [long, "--model", "three-channels"],
        }
        with opened(browser, "--model", "bursty"):  # fills Numba's cache on a fresh install
            pass
        for name, arguments in cases.items():
            repeats = 3 if arguments[0] == long else REPEATS
            with opened(browser, *arguments) as (page, start, opening):
                moves = [
                    timed(page, "body", ["ArrowRight"] * repeats),
                    timed(page, ".handle", ["ArrowDown"] * repeats),
                    timed(page, "[name=p]", [0.003 + 0.0011 * at for at in range(repeats)]),
                    timed(page, "[name=stop]", [60 + at for at in range(repeats)]),
                    timed(page, "[name=stops]", [2, 4, 5, 6, 7][:repeats]),
                ]
            show(name, f"{start:.2f}", f"{opening:.2f}", *moves)


if __name__ == "__main__":
    main()
