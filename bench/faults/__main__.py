"""Stream a known sequence into a hub while breaking it, and fail if any sample is unaccounted for."""

import argparse
import sys

from bench.faults import run
from bench.result import Result, figure

parser = argparse.ArgumentParser(prog="python -m bench.faults", description=__doc__)
parser.add_argument("--seed", type=int, default=1, help="chooses the faults' order, targets and lengths")
parser.add_argument(
    "--minutes",
    type=float,
    default=0,
    help="go on this long, with viewer and page; by default one round without",
)
arguments = parser.parse_args()
results = [each for each in run(arguments.seed, arguments.minutes) if isinstance(each, Result)]
for result in results:
    print(f"{result.verdict:6} {result.measure}: {figure(result.value)} ({result.detail})")
sys.exit(0 if all(result.holds for result in results) else 1)
