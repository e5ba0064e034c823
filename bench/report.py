"""The part of docs/performance.md that lies between its two markers."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from bench.figures import Run
from bench.plots import draw_curves, draw_targets
from bench.result import figure

BEGIN, END = "<!-- `make bench` writes from here -->", "<!-- to here -->"
PLOT_PREFIX = "performance-"


def write_report(page: Path, runs: dict[str, Run]) -> None:
    text = page.read_text()
    before, after = text[: text.index(BEGIN)], text[text.index(END) :]
    parts = _summary(runs), "\n".join(_table(runs)), *_plots(page.with_name("images"), runs)
    page.write_text("\n\n".join([before + BEGIN, *parts, after]))


def _summary(runs: dict[str, Run]) -> str:
    judged = [result for run in runs.values() for result in run.results if result.verdict]
    lines = [f"{sum(result.holds for result in judged)} of {len(judged)} targets are met."]
    machines = dict.fromkeys(run.machine for run in runs.values())
    for machine in machines:
        names = ", ".join(f"`{name}`" for name, run in runs.items() if run.machine == machine)
        lines.append(f"The machine{f' for {names}' if len(machines) > 1 else ''}: {machine}.")
    return "\n".join(lines)


def _table(runs: dict[str, Run]) -> Iterator[str]:
    yield _row("`NAME`", "Measure", "Result", "Spread", "Target", "Verdict", "Detail")
    yield "|---|---|--:|--:|--:|---|---|"
    for name, run in runs.items():
        for number, result in enumerate(run.results):
            verdict = result.verdict if result.holds else "**missed**"
            cells = result.measure, figure(result.value), result.range, result.target, verdict, result.detail
            yield _row("" if number else f"`{name}`", *cells)
        if run.failure:
            yield _row(f"`{name}`", "Did not finish", "", "", "", "**failed**", run.failure)


def _row(*cells: str) -> str:
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def _plots(directory: Path, runs: dict[str, Run]) -> Iterator[str]:
    directory.mkdir(exist_ok=True)
    for stale in directory.glob(f"{PLOT_PREFIX}*.png"):
        stale.unlink()
    path = directory / f"{PLOT_PREFIX}targets.png"
    if draw_targets([result for run in runs.values() for result in run.results], path):
        yield f"![Each figure against its target]({directory.name}/{path.name})"
    for name, run in runs.items():
        if run.curves:
            path = directory / f"{PLOT_PREFIX}{name}.png"
            draw_curves(run.curves, path)
            yield f"![{'; '.join(each.title for each in run.curves)}]({directory.name}/{path.name})"
