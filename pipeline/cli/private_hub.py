"""A hub for one window: in a temporary directory, with no gateway, and ending with whoever asked for it.

A process of its own owns the hub, as `streamhub up` would. It goes on until its socket to the window's
process closes, so it is still there to tidy up after that process has been killed.
"""

from __future__ import annotations

import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pipeline.bus.client import request
from pipeline.cli.foreground import StopRequest, bring_up, keep_up
from pipeline.control.configuration import Configuration
from pipeline.control.data_directory import DataDirectory
from pipeline.control.lifecycle import Launcher, stop_hub
from pipeline.errors import HubUnavailableError, PipelineError
from pipeline.protocol.messages import Done, SetLayout
from pipeline.protocol.settings import Calibration, HubSettings, SignalLayout
from pipeline.protocol.source_settings import SourceSettings
from pipeline.runtime.instance import Instance
from pipeline.runtime.validation import Model
from pipeline.text import printable

WINDOW_OPENING_BYTES = 80 * 2**20
"""What the window's process, which has loaded its modules by then, still takes once the hub is ready."""
_READY = "ready"
"""The owner's one line of answer, unless that is the reason why there is no hub."""


class HubRequest(Model):
    """The hub that the window's process wants. It is sent to the owner as one line of JSON."""

    sources: tuple[SourceSettings, ...]
    is_host_typed: bool
    """If so, an unknown host is refused. One from a file is waited for."""
    ring_max_bytes: int
    calibrations: tuple[Calibration, ...] = ()
    layouts: tuple[SignalLayout, ...] = ()


@contextmanager
def private_hub(wanted: HubRequest) -> Iterator[Path]:
    """Yields the run directory once the hub is ready."""
    ours, theirs = socket.socketpair()
    # The owner makes it, private to this user. One made here would stay if both were killed at the start.
    run_dir = Path(tempfile.gettempdir(), f"streamhub-private-{secrets.token_hex(6)}")
    owner = None
    try:
        with theirs:
            owner = subprocess.Popen(
                [sys.executable, "-P", "-m", __spec__.name, run_dir],
                env={name: value for name, value in os.environ.items() if not name.startswith("STREAMHUB_")},
                stdin=theirs.fileno(),
                start_new_session=True,  # Out of reach of whatever ends this process's whole group.
            )
        answer = ""
        with suppress(ConnectionError), ours.makefile(encoding="utf-8") as answers:
            ours.sendall(wanted.model_dump_json().encode() + b"\n")
            answer = answers.readline().strip()
        if answer != _READY:
            raise PipelineError(answer or "the pipeline was stopped while it was starting")
        yield run_dir
    finally:
        # After an interrupt in `makefile`, closing alone would leave it open, and the owner running.
        ours.shutdown(socket.SHUT_RDWR)
        ours.close()
        if owner and owner.wait():
            with suppress(HubUnavailableError):
                stop_hub(Instance(run_dir))
        shutil.rmtree(run_dir, ignore_errors=True)


def _run_hub(instance: Instance, peer: socket.socket) -> None:
    stop = StopRequest()
    with peer.makefile("rb") as lines:
        line = lines.readline()
    if not line.endswith(b"\n"):
        return
    threading.Thread(target=_stop_at_end, args=(peer, stop), daemon=True).start()
    wanted = HubRequest.model_validate_json(line)
    with Launcher(instance, _configuration(instance, wanted), has_gateway=False) as launcher:
        running = bring_up(launcher, stop)
        if running:
            for entry in wanted.layouts:
                request(instance, SetLayout(entry=entry), Done)
            _answer(peer, _READY)
        while running:
            running = keep_up(launcher, stop)


def _configuration(instance: Instance, wanted: HubRequest) -> Configuration:
    data = DataDirectory(instance.run_dir / "streamhub-data")
    settings = HubSettings(
        sources=wanted.sources,
        ring_max_bytes=wanted.ring_max_bytes,
        data_dir=str(data.path),
        sources_file=str(data.sources_file),
    )
    flag_hosts = frozenset(source.host for source in wanted.sources if wanted.is_host_typed)
    return Configuration(
        settings, calibration=wanted.calibrations, flag_hosts=flag_hosts, reserved_bytes=WINDOW_OPENING_BYTES
    )


def _stop_at_end(peer: socket.socket, stop: StopRequest) -> None:
    with suppress(OSError):
        peer.recv(1)
    stop.set()


def _answer(peer: socket.socket, line: str) -> None:
    with suppress(OSError):
        peer.sendall(f"{printable(line)}\n".encode())


def main() -> None:
    instance, peer = Instance(sys.argv[1]), socket.socket(fileno=os.dup(sys.stdin.fileno()))
    try:
        _run_hub(instance, peer)
    except (PipelineError, OSError) as error:
        _answer(peer, str(error))
    finally:
        shutil.rmtree(instance.run_dir, ignore_errors=True)


if __name__ == "__main__":
    main()
