"""`streamhub demo`."""

from __future__ import annotations

import os
import shutil
import socket
import time
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.cli import terminal
from pipeline.cli.options import Bind, HubPort, Memory, RunDir
from pipeline.cli.source_options import parse_source
from pipeline.cli.status import sources_page
from pipeline.cli.view import has_display, has_viewer
from pipeline.errors import HubUnavailableError, PipelineError

if TYPE_CHECKING:
    from collections.abc import Callable

    from pipeline.control.lifecycle import Launcher
    from pipeline.runtime.instance import Instance

STREAMS = ("diagnostics", "magnetics")
SESSION = Path(__file__).with_name("demo.conf")
HISTORY_BYTES = 512 * 2**20
"""Several times what the rings hold, and little enough for /tmp."""
SIMULATOR_BYTES = 48 * 2**20
VIEWER_BYTES = 176 * 2**20
"""The memory of the programs that run beside the hub, as measured."""
TERMINAL_REFRESH_S = 0.5
LOG_REFRESH_S = 5.0
"""Where the table cannot be redrawn in place, each one is printed after the last."""


def demo(port: HubPort = None, bind: Bind = None, run_dir: RunDir = None, memory: Memory = None) -> None:
    """Run a hub on a simulated tokamak, and show it in the viewer or, with no display, as a table."""
    from pipeline.cli.foreground import StopRequest, bring_up, keep_up, say
    from pipeline.control.configuration import gather_configuration
    from pipeline.control.lifecycle import Launcher, last_log_line
    from pipeline.runtime.instance import Instance

    udp_ports = dict(zip(STREAMS, _free_udp_ports(len(STREAMS)), strict=True))
    sources = [parse_source(f"{stream}=127.0.0.1:{udp_port}") for stream, udp_port in udp_ports.items()]
    instance = Instance(run_dir)
    # No cfg file and its own data directory, so that a demo touches neither real sources nor a hub's files.
    data_dir = instance.run_dir / "streamhub-demo"
    _clear(instance, data_dir)
    configuration = gather_configuration(
        instance,
        port=port,
        bind=bind,
        sources=sources,
        data_dir=str(data_dir),
        memory_bytes=memory,
        history_bytes=HISTORY_BYTES,
    )
    reserved_bytes = len(STREAMS) * SIMULATOR_BYTES + (0 if _why_no_viewer() else VIEWER_BYTES)
    stop = StopRequest()
    with Launcher(instance, replace(configuration, reserved_bytes=reserved_bytes)) as launcher:
        simulators = {
            stream: launcher.start_module(
                stream, "pipeline.cli", "simulate", f"--stream={stream}", f"--port={udp_port}"
            )
            for stream, udp_port in udp_ports.items()
        }

        def is_running() -> bool:
            for stream, simulator in simulators.items():
                if (simulator.poll() or 0) > 0:
                    reason = last_log_line(launcher.instance.log_path(stream)).removeprefix("Error: ")
                    raise PipelineError(f"the {stream} simulator failed: {reason}")
            return keep_up(launcher, stop)

        if not bring_up(launcher, stop):
            return
        say(f"The demo starts afresh each time: its next start deletes all that it keeps in {data_dir}.")
        _declare_vector(launcher)
        obstacle = _show_viewer(launcher, is_running)
        if obstacle:
            say(f"No window: {obstacle}. Ctrl-C ends the demo.")
            _show_table(launcher, is_running)


def _clear(instance: Instance, data_dir: Path) -> None:
    """Claiming them refuses a directory that a running hub uses, or that is another user's."""
    from pipeline.control.data_directory import DataDirectory
    from pipeline.control.run_directory import RunDirectory

    with ExitStack() as stack:
        stack.callback(os.close, RunDirectory(instance).claim())
        stack.callback(os.close, DataDirectory(data_dir).claim())
        shutil.rmtree(data_dir, ignore_errors=True)


def _free_udp_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        probes = [stack.enter_context(socket.socket(type=socket.SOCK_DGRAM)) for _ in range(count)]
        for probe in probes:
            probe.bind(("127.0.0.1", 0))
        return [probe.getsockname()[1] for probe in probes]


def _declare_vector(launcher: Launcher) -> None:
    """On the wire, a vector looks like a burst of samples."""
    from pipeline.bus.client import request
    from pipeline.protocol.messages import Done, SetLayout
    from pipeline.protocol.settings import SignalLayout

    entry = SignalLayout(source="diagnostics", signal="TeProfile", layout="vector")
    request(launcher.instance, SetLayout(entry=entry), Done)


def _why_no_viewer() -> str | None:
    if not has_display():
        return "there is no display"
    if not has_viewer():
        return "the `viewer` extra is not installed"
    return None


def _show_viewer(launcher: Launcher, is_running: Callable[[], bool]) -> str | None:
    """Returns None when the demo is over, or else why there is no window."""
    from pipeline.cli.foreground import say
    from pipeline.control.lifecycle import last_log_line

    obstacle = _why_no_viewer()
    if obstacle:
        return obstacle
    say("Opening the viewer. Closing its window, or Ctrl-C, ends the demo.")
    # A copy, since the window saves its session at the end.
    session = Path(launcher.first_state.settings.data_dir, "session.conf")
    session.write_bytes(SESSION.read_bytes())
    arguments = f"--run-dir={launcher.instance.run_dir}", f"--config={session}"
    viewer = launcher.start_module("viewer", "pipeline.cli", "view", *arguments)
    while viewer.poll() is None:
        if not is_running():
            return None
    if viewer.returncode == 0:
        return None
    log = launcher.instance.log_path("viewer")
    return f"the viewer failed ({last_log_line(log) or f'exit status {viewer.returncode}'}); see {log}"


def _show_table(launcher: Launcher, is_running: Callable[[], bool]) -> None:
    from rich.live import Live

    from pipeline.control.status import read_status

    console = terminal.console()
    due_s = 0.0
    with Live(console=console, auto_refresh=False) as live:
        while is_running():
            if time.monotonic() < due_s:
                continue
            due_s = time.monotonic() + (TERMINAL_REFRESH_S if console.is_interactive else LOG_REFRESH_S)
            with suppress(HubUnavailableError):  # supervisord is being revived, or is stopping.
                page = sources_page(read_status(launcher.instance))
                if console.is_interactive:
                    live.update(page, refresh=True)
                else:
                    console.print(page)
