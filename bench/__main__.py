"""Run the benchmarks, and fail if a target is missed. Nothing else should be running."""

import argparse
import sys
import time
from pathlib import Path

from bench.figures import load_runs, save_runs
from bench.report import write_report
from bench.running import run_benchmark

BENCHMARKS = (
    "ingest",
    "shapes",
    "busy",
    "lossless",
    "link",
    "envelope",
    "memory",
    "recovery",
    "sources",
    "clients",
    "delay",
    "idle",
    "start",
    "trigger",
    "viewer",
    "page",
    "page_memory",
    "recorder",
    "recording",
    "export",
    "debug",
    "faults",
    "soak",
)
ONLY_BY_NAME = ("page_memory", "soak")
"""They take ten minutes and half an hour."""
PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
FIGURES = PAGE.with_suffix(".json")

parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
parser.add_argument(
    "names",
    nargs="*",
    metavar="NAME",
    help=f"of {', '.join(BENCHMARKS)}; by default all but {' and '.join(ONLY_BY_NAME)}",
)
parser.add_argument("--write", action="store_true", help="replace their figures in docs/performance.md")
arguments = parser.parse_args()
if unknown := [name for name in arguments.names if name not in BENCHMARKS]:
    parser.error(f"there is no benchmark {unknown[0]!r}; there are {', '.join(BENCHMARKS)}")
all_hold = True
for name in arguments.names or [each for each in BENCHMARKS if each not in ONLY_BY_NAME]:
    started_s = time.monotonic()
    run = run_benchmark(f"bench.{name}")
    outcome = f"FAILED ({run.failure}) after" if run.failure else "took"
    print(f"       {name} {outcome} {time.monotonic() - started_s:.0f} s", flush=True)
    all_hold &= run.holds
    if arguments.write:  # After each, so that an interrupted run keeps what it has.
        saved = load_runs(FIGURES) | {name: run}
        runs = {each: saved[each] for each in BENCHMARKS if each in saved}
        save_runs(FIGURES, runs)
        write_report(PAGE, runs)
sys.exit(0 if all_hold else 1)
