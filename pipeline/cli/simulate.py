"""`streamhub simulate`."""

import sys
import threading
from typing import Annotated, Literal

import typer

from pipeline.cli.options import parse_duration, quantity
from pipeline.errors import PipelineError
from pipeline.text import printable

_OPTION_BY_SETTING = {"rate_hz": "rate", "drift_ppm": "drift", "duration_s": "duration"}


def simulate(
    host: Annotated[str, typer.Option(help="The local address that hubs connect to.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(help="Its UDP port; 0 picks a free one.")] = 44500,
    stream: Annotated[
        Literal["all", "magnetics", "diagnostics"],
        typer.Option(help="The fast probes (magnetics), the 1 kHz signals (diagnostics), or all."),
    ] = "all",
    rate: Annotated[
        float, typer.Option(metavar="HZ", parser=quantity("Hz"), help="Samples a second, for each probe.")
    ] = 1e6,
    signals: Annotated[int, typer.Option(help="How many probes.")] = 4,
    matrix: Annotated[
        Literal["rows", "columns"] | None,
        typer.Option(help="Send the probes as the rows or the columns of one matrix."),
    ] = None,
    loss: Annotated[float, typer.Option(help="The share of updates that lose a datagram, 0 to 1.")] = 0.0,
    reorder: Annotated[float, typer.Option(help="The chance that an update is overtaken, 0 to 1.")] = 0.0,
    drift: Annotated[float, typer.Option(help="How fast the producer's clock runs, in ppm.")] = 0.0,
    duration: Annotated[
        float | None, typer.Option(metavar="TIME", parser=parse_duration, help="Stop after this long.")
    ] = None,
    seed: Annotated[int, typer.Option(help="Chooses the noise, the glitches and the faults.")] = 0,
    multicast: Annotated[str | None, typer.Option(metavar="GROUP", help="Send DATA to this group.")] = None,
    data_port: Annotated[int | None, typer.Option(help="The group's port, if not --port + 1.")] = None,
    iface: Annotated[str | None, typer.Option(help="The multicast interface's name or address.")] = None,
) -> None:
    """Stream a simulated tokamak that fires every five seconds."""
    from pydantic import ValidationError

    from pipeline.producer import simulator
    from pipeline.runtime.process import run_process
    from pipeline.runtime.validation import field_error

    try:
        settings = simulator.SimulationSettings(
            host=host,
            port=port,
            stream=stream,
            rate_hz=rate,
            signals=signals,
            matrix=matrix,
            loss=loss,
            reorder=reorder,
            drift_ppm=drift,
            duration_s=duration,
            seed=seed,
            multicast_group=multicast,
            data_port=data_port,
            interface=iface,
        )
    except ValidationError as error:
        found = field_error(error)
        option = _OPTION_BY_SETTING.get(found.field, found.field)
        raise PipelineError(f"--{option}: {found.problem}" if option else found.problem) from None

    def announce(chosen_port: int) -> None:
        group = f", with DATA on group {multicast} port {data_port or chosen_port + 1}" if multicast else ""
        print(f"Simulating on {host}:{chosen_port} (stream: {stream}{group}). Ctrl-C stops it.", flush=True)

    def work(stopping: threading.Event) -> None:
        try:
            simulator.simulate(settings, stopping, announce)
        except PipelineError as error:  # A user's mistake, which the runner would make a log record.
            sys.exit(f"Error: {printable(str(error))}")

    run_process("simulate", work)
