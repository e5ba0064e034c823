"""Run the benchmarks, and fail if a target is missed. Nothing else should be running."""

import argparse
import sys
from importlib import import_module

BENCHMARKS = (
    "ingest",
    "envelope",
    "memory",
    "recovery",
    "trigger",
    "viewer",
    "recorder",
    "recording",
    "export",
)

parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(BENCHMARKS)}; by default all")
names = parser.parse_args().names or BENCHMARKS
if unknown := [name for name in names if name not in BENCHMARKS]:
    parser.error(f"there is no benchmark {unknown[0]!r}; there are {', '.join(BENCHMARKS)}")
all_hold = True
for name in names:
    for result in import_module(f"bench.{name}").run():
        verdict = "ok  " if result.holds else "MISS"
        print(
            f"{verdict} {result.measure}: {result.value:.3g} (target {result.target}; {result.detail})",
            flush=True,
        )
        all_hold &= result.holds
sys.exit(0 if all_hold else 1)
