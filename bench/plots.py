"""The plots of docs/performance.md."""

from __future__ import annotations

import math
import textwrap
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from bench.result import Curves, Result, figure

MET_COLOUR, MISSED_COLOUR = "#0072b2", "#d55e00"
WIDTH_INCHES, ROW_INCHES = 10, 0.32
LABEL_CHARACTERS = 72


def margin(result: Result, value: float) -> float:
    """How many times better than the result's target a value is, whichever way better lies."""
    if math.isfinite(result.at_least):
        return value / result.at_least if result.at_least else math.nan
    return result.at_most / value if value else math.nan


def draw_targets(results: list[Result], path: Path) -> bool:
    """Returns whether there was anything to draw. A target of zero has no margin, and is left out."""
    shown = [result for result in results if 0 < margin(result, result.value) < math.inf]
    if not shown:
        return False
    sheet = Figure(figsize=(WIDTH_INCHES, 0.8 + ROW_INCHES * len(shown)), layout="constrained")
    axes = sheet.subplots()
    for row, result in enumerate(shown):
        colour = MET_COLOUR if result.holds else MISSED_COLOUR
        ends = [margin(result, end) for end in result.spread or ()]
        axes.plot(ends, [row] * len(ends), color=colour, alpha=0.4, linewidth=4)
        axes.plot(margin(result, result.value), row, "o" if result.holds else "X", color=colour)
    axes.axvline(1, color="black", linewidth=1)
    axes.set(xscale="log", ylim=(len(shown) - 0.5, -0.5))
    axes.set_xlabel("Times better than the target; a bar spans the rounds")
    axes.xaxis.set(major_locator=LogLocator(base=2), minor_formatter=NullFormatter())
    axes.xaxis.set_major_formatter("{x:g}")
    rows = range(len(shown))
    axes.set_yticks(rows, [textwrap.fill(each.measure, LABEL_CHARACTERS) for each in shown], fontsize=8)
    figures = [f"{figure(each.value)}  ({each.target})" for each in shown]
    axes.secondary_yaxis("right").set_yticks(rows, figures, fontsize=8)
    axes.grid(alpha=0.25)
    sheet.savefig(path)
    return True


def draw_curves(plots: list[Curves], path: Path) -> None:
    sheet = Figure(figsize=(min(6 * len(plots), WIDTH_INCHES), 3.4), layout="constrained")
    for axes, curves in zip(sheet.subplots(1, len(plots), squeeze=False)[0], plots, strict=True):
        for label, points in curves.lines.items():
            axes.plot(*zip(*points, strict=True), marker=".", label=label)
        axes.set(title=curves.title, xlabel=curves.x_label, ylabel=curves.y_label)
        axes.set_ylim(bottom=0)
        axes.legend(fontsize=8, loc="upper left", bbox_to_anchor=(1, 1))
        axes.grid(alpha=0.25)
    sheet.savefig(path)
