"""Running a benchmark in a process of its own, so that neither its crash nor its heap reaches the next."""

from __future__ import annotations

import multiprocessing
import traceback
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import Connection

from bench.figures import Run, describe_machine
from bench.result import Curves, Result, figure


def run_benchmark(module: str) -> Run:
    """Prints each figure as it comes. Those from before a failure are kept."""
    run, context = Run(machine=describe_machine()), multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_measure, args=(module, sender))
    process.start()
    sender.close()
    with receiver, suppress(EOFError):
        while found := receiver.recv():
            if isinstance(found, Result):
                print(_line(found), flush=True)
                run.results.append(found)
            elif isinstance(found, Curves):
                run.curves.append(found)
            else:
                run.failure = found
    process.join()
    if process.exitcode and not run.failure:
        run.failure = f"its process ended with status {process.exitcode}"
    return run


def _measure(module: str, sender: Connection) -> None:
    try:
        for found in import_module(module).run():
            sender.send(found)
    except (Exception, SystemExit) as error:
        traceback.print_exc()
        sender.send(f"{type(error).__name__}: {error}".splitlines()[0])
    sender.send(None)


def _line(result: Result) -> str:
    notes = (
        result.range and f"rounds {result.range}",
        result.target and f"target {result.target}",
        result.detail,
    )
    return f"{result.verdict:6} {result.measure}: {figure(result.value)} ({'; '.join(filter(None, notes))})"
