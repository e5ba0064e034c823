"""The benchmarks' runner and report, on stand-ins that measure nothing."""

import pytest

from bench.figures import Run, load_runs, save_runs
from bench.report import BEGIN, END, write_report
from bench.result import Curves, Result
from bench.running import run_benchmark

RUNS = {
    "fast": Run(
        machine="a box",
        results=[
            Result.of_rounds("Speed / a|b", [3, 1.5, 2], "20 against 10", at_least=1.8),
            Result("Lost", 2, "", at_most=0),
            Result("Delay", 1234.5, "once"),
        ],
        curves=[Curves("Cost", "Clients", "CPU", {"ours": [(1, 1), (50, 4)]})],
    ),
    "broken": Run(machine="a box", failure="no hub"),
}


def test_the_page_gets_rows_and_plots_between_its_markers(tmp_path):
    page = tmp_path / "performance.md"
    page.write_text(f"Before\n\n{BEGIN}\nstale\n{END}\n\nAfter\n")
    write_report(page, RUNS)
    lines = page.read_text().splitlines()
    assert (lines[0], lines[-1], "stale" in lines) == ("Before", "After", False)
    assert {
        "1 of 2 targets are met.",
        "The machine: a box.",
        r"| `fast` | Speed / a\|b | 2 | 1.5 to 3 | ≥ 1.8 | met | 20 against 10 |",
        "|  | Lost | 2 |  | ≤ 0 | **missed** |  |",
        "|  | Delay | 1,234 |  |  |  | once |",
        "| `broken` | Did not finish |  |  |  | **failed** | no hub |",
        "![Cost](images/performance-fast.png)",
    } <= set(lines)
    assert {path.stem for path in tmp_path.glob("images/*")} == {"performance-targets", "performance-fast"}


def test_saved_figures_come_back_alike(tmp_path):
    save_runs(tmp_path / "figures.json", RUNS)
    assert load_runs(tmp_path / "figures.json") == RUNS


@pytest.mark.parametrize(
    ("ending", "failure"),
    [
        ("raise SystemExit('no hub')", "SystemExit: no hub"),
        ("os._exit(3)", "its process ended with status 3"),
    ],
)
def test_a_failing_benchmark_keeps_the_figures_that_it_gave(tmp_path, monkeypatch, ending, failure):
    source = f"import os, bench.result\ndef run():\n yield bench.result.Result('First', 1, '')\n {ending}\n"
    (tmp_path / "stand_in.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    run = run_benchmark("stand_in")
    assert (run.results, run.failure, run.holds) == ([Result("First", 1, "")], failure, False)
