"""`streamhub simulate`."""

from typing import Annotated, Literal

import typer

from pipeline.cli.entry import run_until_stopped
from pipeline.cli.options import DataPort, Interface, Multicast, StreamHost, StreamPort, quantity, time_option
from pipeline.errors import PipelineError

_OPTION_BY_SETTING = {"rate_hz": "rate", "drift_ppm": "drift", "duration_s": "duration"}


def simulate(
    host: StreamHost = "127.0.0.1",
    port: StreamPort = 44500,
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
    duration: Annotated[float | None, time_option("Stop after this long.")] = None,
    seed: Annotated[int, typer.Option(help="Chooses the noise, the glitches and the faults.")] = 0,
    multicast: Multicast = None,
    data_port: DataPort = None,
    iface: Interface = None,
) -> None:
    """Stream a simulated tokamak that fires every five seconds."""
    from pydantic import ValidationError

    from pipeline.producer import simulator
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

    run_until_stopped("simulate", lambda stopping: simulator.simulate(settings, stopping, announce))
