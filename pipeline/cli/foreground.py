"""What the commands that stay in the foreground share: `up`, `demo`, `gateway` and a private hub."""

from __future__ import annotations

import signal
import time
from contextlib import suppress

from pipeline.bus.client import request
from pipeline.bus.endpoints import RECORDER_COMMANDS, TRIGGER_COMMANDS
from pipeline.control import network
from pipeline.control.lifecycle import Launcher, last_log_line
from pipeline.control.status import control_is_listening, is_listening
from pipeline.errors import PipelineError
from pipeline.protocol.messages import GetReports, GetState, HubState, Reports, SourceReport
from pipeline.protocol.recorder import GetRecorder, RecorderState
from pipeline.protocol.settings import HubSettings
from pipeline.protocol.source_settings import SourceSettings
from pipeline.protocol.triggers import GetTriggers, TriggerStates
from pipeline.runtime.instance import Instance
from pipeline.store.compiled import uncompiled_roles
from pipeline.text import COMPILING_NOTICE, printable, warn

POLL_S = 0.1
READY_TIMEOUT_S = 120.0
"""Hundreds of ingests starting at once on a few cores keep the gateway waiting this long."""
LISTENING_TIMEOUT_S = 60.0


class StopRequest:
    """True once SIGINT or SIGTERM has come, or the terminal has closed."""

    def __init__(self) -> None:
        self._requested = False
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self.set)
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # As it is under nohup.
            signal.signal(signal.SIGHUP, self.set)

    def set(self, *_: object) -> None:
        self._requested = True

    def __bool__(self) -> bool:
        return self._requested


def say(*lines: str) -> None:
    with suppress(OSError):  # A closed terminal or pipe is no reason to stop acquiring.
        print("".join(f"{printable(line)}\n" for line in lines), end="", flush=True)


def warn_if_deaf(source: SourceSettings) -> None:
    note = source.kind.unreachable_note
    if note:
        warn(f"{source.label}: {note}")


def announce(what: str, settings: HubSettings, bind: str, port: int, instance: Instance) -> None:
    tls = bool(settings.tls_certificate)
    say(
        f"{what} is ready at {network.websocket_url(bind, port, tls=tls)} (run directory {instance.run_dir})",
        f"The oscilloscope is at {network.page_url(bind, port, tls=tls)} in a browser.",
        *network.access_lines(settings, bind),
    )


def bring_up(launcher: Launcher, stop: StopRequest) -> bool:
    """Start the hub and say where it listens. Returns False if it was stopped before it was ready."""
    for warning in launcher.first_state.warnings:
        warn(warning)
    for source in launcher.first_state.sources:
        warn_if_deaf(source.settings)
    _warm_kernels(launcher, stop)
    if stop:
        return False
    launcher.start()
    settings = launcher.first_state.settings
    deadline_s = time.monotonic() + READY_TIMEOUT_S
    instance, awaited = launcher.instance, "gateway" if launcher.has_gateway else "control"
    while not (
        is_listening(instance, awaited, settings.port)
        if launcher.has_gateway
        else control_is_listening(instance)
    ):
        if not keep_up(launcher, stop):
            return False
        if time.monotonic() > deadline_s:
            raise PipelineError(f"the {awaited} process did not start; see {instance.log_path(awaited)}")
    request(instance, GetState(), HubState)
    request(instance, GetTriggers(), TriggerStates, endpoint=TRIGGER_COMMANDS, timeout_s=READY_TIMEOUT_S)
    request(instance, GetRecorder(), RecorderState, endpoint=RECORDER_COMMANDS, timeout_s=READY_TIMEOUT_S)
    # A raw UDP sender does not wait for a listener, so the socket must be open before it is started.
    deadline_s = time.monotonic() + LISTENING_TIMEOUT_S
    while not _are_listening(instance) and time.monotonic() < deadline_s:
        if not keep_up(launcher, stop):
            return False
    if launcher.has_gateway:
        announce("StreamHub Pipeline", settings, settings.bind, settings.port, instance)
    return True


def keep_up(launcher: Launcher, stop: StopRequest) -> bool:
    """Watch the hub for a moment. Returns whether to go on."""
    time.sleep(POLL_S)
    if stop:
        return False
    condition = launcher.poll()
    if condition == "revived":
        warn("supervisord was killed, and has been restarted with the same sources and rings")
    return condition != "stopped"


def wait_for_listeners(instance: Instance) -> None:
    """On a busy machine an ingest takes longer to start than control can keep its reply waiting."""
    deadline_s = time.monotonic() + LISTENING_TIMEOUT_S
    while not _are_listening(instance) and time.monotonic() < deadline_s:
        time.sleep(POLL_S)


def _are_listening(instance: Instance) -> bool:
    """Whether the ingest of each source that only listens has reported."""
    sources = request(instance, GetState(), HubState).sources
    listeners = [source for source in sources if source.settings.kind.listens]
    reports = request(instance, GetReports(), Reports).sources if listeners else {}
    return all(reports.get(source.id) != SourceReport(number=source.number) for source in listeners)


def _warm_kernels(launcher: Launcher, stop: StopRequest) -> None:
    """Compile once here, instead of in every child at the same time."""
    cold = uncompiled_roles()
    if not cold:
        return
    from rich.console import Console

    say(COMPILING_NOTICE)
    compilers = {role: launcher.start_module(f"warmup-{role}", f"pipeline.{role}.warmup") for role in cold}
    with Console().status("Compiling") as progress:
        started_s = time.monotonic()
        while any(compiler.poll() is None for compiler in compilers.values()) and not stop:
            progress.update(f"Compiling, {time.monotonic() - started_s:.0f} s")
            time.sleep(POLL_S)
    failed = [role for role, compiler in compilers.items() if compiler.returncode]
    if failed and not stop:
        reason = last_log_line(launcher.instance.log_path(f"warmup-{failed[0]}"))
        warn(f"the kernels were not compiled ({reason}), so each process will start slowly")
