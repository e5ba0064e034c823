"""`streamhub dump`."""

import math
import os
import signal
import sys
import time
from contextlib import closing
from typing import TYPE_CHECKING, Annotated

import typer

from pipeline.cli.options import time_option
from pipeline.cli.source_options import SettingsCommand, parse_source
from pipeline.errors import PipelineError
from pipeline.text import COMPILING_NOTICE, mebibytes, printable

if TYPE_CHECKING:
    from pipeline.cli.dump_text import DumpText
    from pipeline.ingest.receiver import PrivateSource

POLL_S = 0.02
MEMORY_BYTES = 256 * 2**20


class DumpCommand(SettingsCommand):
    """It takes the settings that say where a UDPS stream is and how to read it."""

    fields = ("multicast_group", "data_port", "interface", "time_modes")
    flags_come_last = True


def dump(
    context: typer.Context,
    address: Annotated[str, typer.Argument(metavar="HOST:PORT", help="The UDPS producer.")],
    names: Annotated[
        list[str] | None,
        typer.Option("--signal", "-s", metavar="NAME", help="Show only this signal. May be repeated."),
    ] = None,
    count: Annotated[
        int | None,
        typer.Option("--count", "-n", metavar="N", min=0, help="Stop after N cycles; 0 prints the CONFIG."),
    ] = None,
    duration: Annotated[float | None, time_option("Stop after this long.")] = None,
    every: Annotated[float | None, time_option("Show one cycle in this time.")] = None,
    full: Annotated[bool, typer.Option("--full", help="Show every element of an array.")] = False,
) -> None:
    """Print a stream's CONFIG, then a line for each cycle. It needs no hub."""
    from pipeline.ingest.warmup import is_warm

    settings = parse_source(address, **context.obj)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    if not is_warm():
        _tell(COMPILING_NOTICE)

    from pipeline.cli.dump_text import DumpText
    from pipeline.ingest.receiver import PrivateSource
    from pipeline.protocol.source_health import counted, listed
    from pipeline.store.retention import Retention

    with closing(PrivateSource(settings, Retention(_ring_bytes()))) as source:
        text = DumpText(source.store, names or (), count=count, every_s=every or 0, full=full)
        try:
            _follow(source, text, time.monotonic() + (math.inf if duration is None else duration))
        except KeyboardInterrupt:
            pass
        except BrokenPipeError:  # As under `| head`. Python would complain of it again as it exits.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        else:
            if not text.has_config:
                raise PipelineError(
                    f"no usable CONFIG came from {settings.addr}; check that the producer runs"
                )
    report = source.report()
    details = listed(counted(report.counters))
    totals = f"{report.total_received} updates received, {report.total_lost} lost"
    _tell(f"{totals} ({details})" if details else totals)


def _ring_bytes() -> int:
    from pipeline.control import budget
    from pipeline.ingest.warmup import load_all_kernels

    load_all_kernels()  # First, so that what they take is counted.
    limit = budget.read_memory_limit()
    if limit is None:
        return MEMORY_BYTES
    free_bytes = budget.free_for_rings_bytes(limit.free_bytes, budget.WORKING_BYTES + budget.SOCKETS_BYTES)
    ring_bytes = max(budget.affordable_bytes(MEMORY_BYTES, free_bytes), budget.FLOOR_BYTES)
    if ring_bytes < MEMORY_BYTES:
        _tell(
            f"Note: under a memory limit of {mebibytes(limit.limit_bytes)}, the rings have"
            f" {mebibytes(ring_bytes)} instead of {mebibytes(MEMORY_BYTES)}"
        )
    return ring_bytes


def _follow(source: "PrivateSource", text: "DumpText", deadline_s: float) -> None:
    from pipeline.protocol.source_health import new_notes

    told: tuple[str, ...] = ()
    while not text.is_finished:
        is_over = time.monotonic() >= deadline_s
        if is_over:
            source.close()
        notes = source.report().notes
        for note in new_notes(notes, told):
            _tell(f"Note: {note}")
        told = notes
        lines = text.next_lines()
        if lines is not None:
            print("".join(f"{line}\n" for line in lines), end="", flush=True)
        elif is_over:
            return
        else:
            time.sleep(POLL_S)


def _tell(line: str) -> None:
    print(printable(line), file=sys.stderr, flush=True)
