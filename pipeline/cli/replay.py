"""`streamhub replay`."""

from __future__ import annotations

import math
import shlex
import sys
import threading
from collections.abc import Callable
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from pipeline.cli.entry import run_until_stopped
from pipeline.cli.options import DataPort, Interface, Multicast, StreamHost, StreamPort, quantity, time_option
from pipeline.errors import PipelineError
from pipeline.text import printable

if TYPE_CHECKING:
    from pipeline.producer.replay.streams import Contents


def _within(lowest: float, highest: float) -> Callable[[float | None], float | None]:
    def check(value: float | None) -> float | None:
        if value is not None and not lowest <= value <= highest:
            raise typer.BadParameter(f"{value:g} is not from {lowest:g} to {highest:g}")
        return value

    return check


def replay(
    file: Annotated[
        Path, typer.Argument(readable=False, help="A recording, a shot, a FileWriter file, a CSV or an .npy.")
    ],
    speed: Annotated[
        float, typer.Option(callback=_within(1e-9, math.inf), help="Times real time; inf is flat out.")
    ] = 1.0,
    loop: Annotated[bool, typer.Option("--loop", help="Play it again and again.")] = False,
    max_gap: Annotated[float | None, time_option("Shorten any longer gap to this.")] = None,
    signal: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Play only this signal. May be repeated.")
    ] = None,
    source: Annotated[
        str | None, typer.Option(metavar="LABEL", help="Play only this source of a recording.")
    ] = None,
    split: Annotated[
        bool, typer.Option("--split", help="Give each rate of a recording its own port.")
    ] = False,
    time: Annotated[
        str | None, typer.Option(metavar="NAME", help="The signal or column of times.  [default: Time or t]")
    ] = None,
    time_unit: Annotated[
        Literal["ns", "us", "ms", "s", "min", "h", "d"] | None,
        typer.Option(help="Its unit.  [default: as its name or its values show]"),
    ] = None,
    rate: Annotated[
        float | None,
        typer.Option(
            metavar="HZ", parser=quantity("Hz", 1e-6, 1e9), help="Rows a second, in place of any time."
        ),
    ] = None,
    decimal: Annotated[
        Literal["point", "comma"] | None, typer.Option(help="A CSV's decimal mark, if it is in doubt.")
    ] = None,
    date_order: Annotated[
        Literal["dmy", "mdy"] | None, typer.Option(help="How to read 01/02/2026, if it is in doubt.")
    ] = None,
    channels: Annotated[
        Literal["rows", "columns"] | None,
        typer.Option(help="Where an .npy has its channels.  [default: whichever are fewer]"),
    ] = None,
    wait: Annotated[bool, typer.Option(help="Play only once a client has connected.")] = True,
    host: StreamHost = "127.0.0.1",
    port: StreamPort = 44500,
    multicast: Multicast = None,
    data_port: DataPort = None,
    iface: Interface = None,
) -> None:
    """Serve a file as a UDPS source."""
    from pipeline.producer.replay.files import naming, read_file
    from pipeline.producer.replay.player import Player, PlayOptions
    from pipeline.producer.replay.streams import ReadOptions

    if rate and (time or time_unit):
        raise PipelineError("--rate stands in for a time signal; leave out --time and --time-unit, or --rate")
    options = ReadOptions(
        time, time_unit, rate, decimal, channels, source, tuple(signal or ()), split, date_order
    )
    with naming(file):
        contents = read_file(file, options)
    play_options = PlayOptions(speed, loop, None if max_gap is None else round(max_gap * 1e9))
    network = {"multicast_group": multicast, "data_port": data_port, "interface": iface}

    def work(stopping: threading.Event) -> None:
        with (
            naming(file),
            Player(contents.streams, play_options, stopping, host=host, port=port, **network) as player,
        ):
            _announce(file, contents, [f"{host}:{each}" for each in player.ports], wait)
            if not wait or player.wait_for_clients():
                player.play()
                print(f"Played {player.rows_sent:,} row{'s' * (player.rows_sent != 1)}.")

    run_until_stopped("replay", work)


def _plain(number: float) -> str:
    """Six digits, with no exponent."""
    return f"{Decimal(f'{number:.6g}'):,f}"


def _announce(file: Path, contents: Contents, addresses: list[str], waits: bool) -> None:
    from pipeline.producer.replay.streams import listed

    for note in contents.notes:
        print(f"Note: {printable(note)}", file=sys.stderr)
    words = ["streamhub", "up"]
    for number, (stream, address) in enumerate(zip(contents.streams, addresses, strict=True)):
        pace = ""
        if stream.period_ns:
            pace = (
                f", {_plain(1e9 / stream.period_ns)} rows a second for {_plain(stream.duration_ns / 1e9)} s"
            )
        names = listed(signal.name for signal in stream.signals)
        print(printable(f"Replaying {file} on {address} ({names}{pace})."))
        turn = sum(other.label == stream.label for other in contents.streams[: number + 1])
        words += ["--source", f"{stream.label}{f'-{turn}' * (turn > 1)}={address}"]
    if waits:
        each = " on each port" * (len(addresses) > 1)
        print(printable(f"Waiting for a client{each}, such as: {shlex.join(words)}"))
    print("Ctrl-C stops it.", flush=True)
