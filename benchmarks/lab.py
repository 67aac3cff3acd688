"""Time from an input in the lab's page to the painted result: python -m benchmarks.lab"""

from __future__ import annotations

import shutil
import subprocess
import sys
from collections.abc import Iterator
from statistics import median

from playwright.sync_api import Page, sync_playwright

from hornbeam.lab.presets import PRESETS
from hornbeam.lab.settings import FAMILIES

_REPEATS = 7
_TIMER = """async ([id, value]) => {
  const [lab, control] = ["lab", id].map((name) => document.getElementById(name));
  const start = performance.now();
  await new Promise((resolve) => {
    const watcher = new MutationObserver(() => {
      if (lab.ariaBusy === "false") resolve(watcher.disconnect());
    });
    watcher.observe(lab, { attributeFilter: ["aria-busy"] });
    if (value !== null) control.value = value;
    control.dispatchEvent(new Event(value === null ? "click" : "input"));
  });
  // A timer that is set in an animation frame runs once that frame has been painted.
  await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
  return performance.now() - start;
}"""


def _settle(page: Page) -> None:
    page.wait_for_selector("#lab[aria-busy=false]")


def _row(page: Page, name: str) -> list[str]:
    _settle(page)
    last = int(page.get_attribute("#step", "max"))
    # A new sample is never cached: the learner and any pinned one are fitted again.
    steps = [page.evaluate(_TIMER, ["step", last - 1 - at % 2]) for at in range(_REPEATS)]
    refits = [page.evaluate(_TIMER, ["resample", None]) for _ in range(_REPEATS)]
    return [name, *(f"{median(times):.0f} ({max(times):.0f})" for times in (steps, refits))]


def _rows(page: Page) -> Iterator[list[str]]:
    for preset in PRESETS:
        page.get_by_role("button", name=preset.title).click()
        yield _row(page, preset.title)
    page.click("#unpin")
    page.select_option("#source", "moons")
    page.fill("#noise", "0.1")
    for size in ("usual", "largest"):
        for family, name in FAMILIES.items():
            page.select_option("#family", family)
            for slider, usual in (("#n-points", "150"), ("#n-estimators", "100"), ("#depth", None)):
                value = page.get_attribute(slider, "max") if size == "largest" else usual
                if value and page.is_visible(slider):
                    page.fill(slider, value)
            yield _row(page, f"{name}, {size}")


def main() -> None:
    command = [sys.executable, "-m", "hornbeam", "lab", "--no-browser"]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server,
        sync_playwright() as playwright,
    ):
        try:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            page = browser.new_page(viewport={"width": 1366, "height": 850})
            page.goto(server.stdout.readline().strip())
            print("| Settings | Step, ms | Refit, ms |\n|---|---|---|")
            for row in _rows(page):
                print(f"| {' | '.join(row)} |", flush=True)
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
