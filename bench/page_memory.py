"""Whether the browser page's memory stays level while it is used."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator

from bench.browser import Page
from bench.crowd import Crowd
from bench.hub import running_hub, wait_for
from bench.result import Result

SOURCES = 3
LAP_S = 15.0
MAX_GROWTH = 1.1


def run(minutes: float = 10) -> Iterator[Result]:
    with running_hub(history_bytes=2**29) as hub, Crowd(hub, SOURCES), Page(hub.state.settings.port) as page:
        wait_for(page.drawn_until_ns)
        hub.trigger().set(f"{hub.sources()[0].id}:Probe", window_s=0.5, mode="single")
        page.tab.keyboard.press("c")
        readings = []
        for _ in range(max(round(minutes * 60 / LAP_S), 4)):
            _use_for_a_lap(page)
            readings.append(_reading(page))
        if errors := page.take_errors():
            raise SystemExit(errors[0])
    settled = readings[len(readings) // 5 :]
    third = len(settled) // 3
    for name, unit in readings[0]:
        first, last = (min(each[name, unit] for each in part) for part in (settled[:third], settled[-third:]))
        title = f"Memory of a page, as its {name}, after {minutes:g} minutes / at first"
        yield Result(title, last / first, f"{first:.4g} to {last:.4g} {unit}".strip(), at_most=MAX_GROWTH)


def _use_for_a_lap(page: Page) -> None:
    end_s, tab = time.monotonic() + LAP_S, page.tab
    tab.get_by_role("button", name="Force", exact=True).click()
    wait_for(lambda: page.read("app.navigation.capture !== null"))
    for key in "+l4p+-l5":
        tab.locator(".pane canvas").first.press("Space" if key == "p" else key)
        time.sleep(0.3)
    seen_ns = page.drawn_until_ns()
    time.sleep(max(end_s - time.monotonic(), 0))
    wait_for(lambda: page.drawn_until_ns() > seen_ns)


def _reading(page: Page) -> dict[tuple[str, str], float]:
    page.collect_garbage()
    heap, dom = page.devtools.send("Runtime.getHeapUsage"), page.devtools.send("Memory.getDOMCounters")
    sizes = [process.memory_info() for process in page.processes()]
    return {
        ("heap and buffers", "MB"): (heap["usedSize"] + heap["backingStorageSize"]) / 1e6,
        ("nodes and listeners", ""): dom["nodes"] + dom["jsEventListeners"],
        ("Chromium processes", "MB"): sum(size.rss - size.shared for size in sizes) / 1e6,
    }


if __name__ == "__main__":
    for result in run(*map(float, sys.argv[1:])):
        print(f"{result.verdict:6} {result.measure}: {result.value:.3f} ({result.detail})")
