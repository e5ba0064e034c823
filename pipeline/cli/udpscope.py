"""`udpscope`: the oscilloscope straight onto one streamer, with UDPScope's flags."""

from __future__ import annotations

import math
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from pipeline.cli.entry import program, run_program
from pipeline.cli.window import check_window, load_session
from pipeline.errors import PipelineError

if TYPE_CHECKING:
    from pipeline.bus.settings import SourceSettings
    from pipeline.viewer.model.session import StreamerAddress

LABEL = "streamer"
"""The same whatever the address, so that a session's keys fit any streamer."""
POINT_BYTES = 8
"""A hub caps a signal in bytes. This is the widest type, so that any signal may keep the points asked for."""
MPTS_RANGE = 0.001, 1e6
_FLAGS = {
    "addr": "--host",
    "multicast_group": "--multicast",
    "interface": "--iface",
    "silence_s": "--silence",
}

app = program()


@app.command()
def udpscope(
    host: Annotated[
        str | None, typer.Option(metavar="ADDR", help="The streamer's host.  [default: 127.0.0.1]")
    ] = None,
    port: Annotated[
        int | None, typer.Option(metavar="N", min=1, max=65535, help="Its port.  [default: 44500]")
    ] = None,
    multicast: Annotated[
        str | None, typer.Option(metavar="GROUP", help="The multicast group to join; '' for unicast.")
    ] = None,
    iface: Annotated[
        str | None, typer.Option(metavar="ADDR", help="The address or name of the interface that joins it.")
    ] = None,
    data_port: Annotated[
        int | None,
        typer.Option(
            metavar="N", min=0, max=65535, help="The group's port.  [default: the next after --port]"
        ),
    ] = None,
    silence: Annotated[
        float | None,
        typer.Option(metavar="SEC", help="Connect again after this long without data.  [default: 2]"),
    ] = None,
    config: Annotated[
        Path | None,
        typer.Option(
            metavar="PATH",
            readable=False,
            help="The session file.  [default: ~/.config/udpscope/session.conf]",
        ),
    ] = None,
    max_mpts: Annotated[
        float, typer.Option(metavar="N", help="A signal's raw samples, in millions at 8 bytes each.")
    ] = 8,
) -> None:
    """Open the oscilloscope on one UDPS streamer, with no hub. A flag wins over the session file."""
    from pipeline.cli.private_hub import Order, private_hub
    from pipeline.client.connect import connect_viewing
    from pipeline.viewer.model.session import StreamerAddress

    if not MPTS_RANGE[0] <= max_mpts <= MPTS_RANGE[1]:
        raise PipelineError("--max-mpts must be from {:g} to {:,.0f}".format(*MPTS_RANGE))
    session_file, session = load_session(config, "udpscope")
    flags = {
        "host": host,
        "port": port,
        "multicast": multicast,
        "interface": iface,
        "data_port": data_port,
        "silence_s": silence,
    }
    given: dict[str, Any] = {name: value for name, value in flags.items() if value is not None}
    streamer = replace(session.source or StreamerAddress(), **given)
    order = Order(
        source=_source(streamer),
        is_host_typed=host is not None,
        ring_max_bytes=math.ceil(max_mpts * 1e6 * POINT_BYTES),
        calibrations=tuple(session.calibrations),
        layouts=tuple(session.layouts),
    )
    check_window()

    from pipeline.viewer.app import run

    with private_hub(order) as run_dir:
        title = f"UDPScope: {order.source.addr}"
        run(partial(connect_viewing, run_dir), session_file, session, title=title, streamer=streamer)


def _source(streamer: StreamerAddress) -> SourceSettings:
    from pydantic import ValidationError

    from pipeline.bus.settings import explain
    from pipeline.viewer.model.session_parser import source_settings

    try:
        return source_settings(streamer, LABEL)
    except ValidationError as error:
        raise PipelineError(f"bad {explain(error, _FLAGS)}") from None


def main() -> None:
    run_program(app, "udpscope", sys.argv[1:])


if __name__ == "__main__":
    main()
