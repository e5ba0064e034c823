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
from pipeline.cli.options import path_option, port_option, shared_options, time_option
from pipeline.cli.source_options import MarteFlags
from pipeline.cli.view import check_window, load_session
from pipeline.errors import PipelineError

if TYPE_CHECKING:
    from pipeline.protocol.source_settings import SourceSettings
    from pipeline.viewer.model.state import StreamerAddress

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
@shared_options("marte", MarteFlags)
def udpscope(
    *,
    host: Annotated[
        str | None, typer.Option(metavar="ADDR", help="The streamer's host.  [default: 127.0.0.1]")
    ] = None,
    port: Annotated[int | None, port_option("Its port.  [default: 44500]")] = None,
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
        float | None, time_option("Connect again after this long without data.  [default: 2]")
    ] = None,
    marte: MarteFlags,
    config: Annotated[
        Path | None, path_option("PATH", "The session file.  [default: ~/.config/udpscope/session.conf]")
    ] = None,
    max_mpts: Annotated[
        float, typer.Option(metavar="N", help="A signal's raw samples, in millions at 8 bytes each.")
    ] = 8,
) -> None:
    """Open the oscilloscope on one UDPS streamer or stock MARTe2 application, with no hub.

    A flag wins over the session file.
    """
    from pipeline.cli.foreground import warn_if_deaf
    from pipeline.cli.private_hub import HubRequest, private_hub
    from pipeline.client.connect import connect
    from pipeline.viewer.model.state import StreamerAddress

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
    streamer = session.source or StreamerAddress()
    sources = marte.sources(silence_s=silence)
    if not sources:
        streamer = replace(streamer, **given)
        sources = [_source(streamer)]
    elif given.keys() - {"silence_s"}:
        raise PipelineError("--marte-cfg goes with --listen, and not with a streamer's host, port or group")
    elif len(sources) == 1:
        sources = [sources[0].model_copy(update={"label": LABEL})]
    wanted = HubRequest(
        sources=tuple(sources),
        is_host_typed=host is not None or bool(marte.marte_cfg),
        ring_max_bytes=math.ceil(max_mpts * 1e6 * POINT_BYTES),
        calibrations=tuple(session.calibrations),
        layouts=tuple(session.layouts),
    )
    check_window()
    for source in sources:
        warn_if_deaf(source)

    from pipeline.viewer.app import run

    with private_hub(wanted) as run_dir:
        title = f"UDPScope: {', '.join(source.addr for source in sources)}"
        # With several sources a name is not enough, so the window is as on any hub.
        sole = streamer if len(sources) == 1 else None
        run(partial(connect, run_dir), session_file, session, title=title, streamer=sole)


def _source(streamer: StreamerAddress) -> SourceSettings:
    from pydantic import ValidationError

    from pipeline.runtime.validation import explain
    from pipeline.viewer.session.format import source_settings

    try:
        return source_settings(streamer, LABEL)
    except ValidationError as error:
        raise PipelineError(f"bad {explain(error, _FLAGS)}") from None


def main() -> None:
    run_program(app, "udpscope", sys.argv[1:])


if __name__ == "__main__":
    main()
