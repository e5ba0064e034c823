"""`streamhub view`, and the checks before a window opens, which `udpscope` shares."""

from __future__ import annotations

import os
import re
from functools import partial
from importlib.util import find_spec
from ipaddress import IPv6Address
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pipeline.cli.options import RunDir, path_option, port_option
from pipeline.errors import PipelineError
from pipeline.text import warn

if TYPE_CHECKING:
    from pipeline.viewer.model.state import Session
    from pipeline.viewer.session.files import SessionFile

DEFAULT_HOST, DEFAULT_PORT = "127.0.0.1", 8090


def view(
    url: Annotated[
        str | None,
        typer.Argument(
            metavar="[PATH | ws://HOST:PORT]",
            help="A recording, a shot or a history; or a hub on another machine.",
            show_default=False,
        ),
    ] = None,
    host: Annotated[
        str | None,
        typer.Option(
            "--host", "-host", "-H", metavar="HOST", help=f"A hub's host.  [with --port: {DEFAULT_HOST}]"
        ),
    ] = None,
    port: Annotated[
        int | None,
        port_option(f"Its WebSocket port.  [with --host: {DEFAULT_PORT}]", "--port", "-port", "-p"),
    ] = None,
    token: Annotated[
        str | None,
        typer.Option(metavar="TEXT", help="Lets the window change that hub.  [default: $STREAMHUB_TOKEN]"),
    ] = None,
    run_dir: RunDir = None,
    config: Annotated[
        Path | None, path_option("PATH", "The session file.  [default: ~/.config/streamhub/session.conf]")
    ] = None,
) -> None:
    """Open the oscilloscope on this machine's hub, on the one at an address, or on a recording."""
    from pipeline.client.connect import connect
    from pipeline.control.status import find_hub

    if url is not None and _is_path(url):
        if host is not None or port is not None or token is not None or run_dir:
            raise PipelineError(
                "a path is opened with no hub, so it takes no --host, --port, --token or --run-dir"
            )
        _view_path(url, config)
        return
    if host is not None or port is not None:
        if url is not None:
            raise PipelineError("give an address, or --host and --port, not both")
        url = f"ws://{_url_host(DEFAULT_HOST if host is None else host)}:{port or DEFAULT_PORT}"
    if url is not None and run_dir:
        raise PipelineError("give an address or --run-dir, not both")
    if url is None and token is not None:
        raise PipelineError("--token is for a hub's address; this machine's own hub needs none")
    title = "StreamHub" if url is None else f"StreamHub: {_checked_address(url, token)}"
    check_window()
    where = url or find_hub(run_dir).run_dir

    from pipeline.viewer.app import run

    run(partial(connect, where, token=token), *load_session(config, "streamhub"), title=title)


def _is_path(text: str) -> bool:
    """`HOST:PORT` is an address that lacks its `ws://`, unless something has that name."""
    is_address = re.match(r"[A-Za-z]+://|(\[.*\]|[\w.-]+):\d+$|$", text)
    return not is_address or os.path.lexists(text)


def _view_path(path: str, config: Path | None) -> None:
    """It has the live session's layout. Only a file that was named can be saved to, and only on request."""
    from pipeline.viewer.feed.archives import open_path

    hub, opened = open_path(path)
    check_window()

    from pipeline.viewer.app import run

    file, session = load_session(config, "streamhub")
    session.has_cursors = False
    run(lambda: hub, file if config else None, session, title=f"StreamHub: {opened.title}", opened=opened)


def _url_host(host: str) -> str:
    if re.fullmatch(r"[\w.-]+", host):
        return host
    try:
        return f"[{IPv6Address(host.removeprefix('[').removesuffix(']'))}]"
    except ValueError:
        raise PipelineError(
            f"{host[:80]!r} is not a host's name or IP address; a port goes after --port"
        ) from None


def _checked_address(url: str, token: str | None) -> str:
    """Without its secrets. The window would wait for ever for an address that can never answer."""
    from pipeline.client.connect import REMOTE_TIMEOUT_S, TOKEN_VARIABLE
    from pipeline.client.remote.connection import Address

    if not re.match(r"[A-Za-z]+://", url):
        raise PipelineError(f"{url!r} is not a hub's address, such as ws://127.0.0.1:8090")
    shown = os.environ.get(TOKEN_VARIABLE, "") if token is None else token
    return str(Address(url, shown.strip(), None, REMOTE_TIMEOUT_S))


def has_viewer() -> bool:
    return bool(find_spec("PyQt6") and find_spec("vispy"))


def has_display() -> bool:
    return bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))


def check_window() -> None:
    """Start Qt, or else say what is missing. After this, `pipeline.viewer.app` can be imported."""
    if not has_viewer():
        raise PipelineError("the viewer is not installed; run: pip install 'streamhub-pipeline[viewer]'")
    if not has_display():
        raise PipelineError("there is no display; run this on a desktop or through `ssh -X`")
    try:
        from pipeline.viewer.app import check_display
    except (ImportError, OSError) as error:
        remedy = "docs/reference/viewer.md lists the system packages that it needs"
        raise PipelineError(f"the viewer cannot load ({error}); {remedy}") from None
    check_display()


def load_session(config: Path | None, program: str) -> tuple[SessionFile, Session]:
    from platformdirs import user_config_path

    from pipeline.viewer.session.files import SessionFile

    file = SessionFile(config or user_config_path(program) / "session.conf")
    session = file.load()
    if file.fault:
        warn(f"{file.fault}. The file is ignored, and left as it is.")
    return file, session
