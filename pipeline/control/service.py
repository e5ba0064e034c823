"""The control process's loop: it answers commands, collects reports, publishes state and runs the programs.

One event loop owns the registry. Whatever can block (supervisord, the resolver, a disk) runs in a thread.
What each command does is in `commands`.
"""

from __future__ import annotations

import asyncio
import logging
import threading
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import ExitStack, closing, suppress
from functools import partial
from typing import Any

from pipeline.bus import endpoints
from pipeline.bus.server import Server
from pipeline.control import programs
from pipeline.control.hosts import HostChecker
from pipeline.control.registry import boot_time_s, load_registry, save_registry
from pipeline.control.run_directory import RunDirectory
from pipeline.control.saving import Saver
from pipeline.errors import PipelineError
from pipeline.protocol.messages import CycleStatistics, HubState, Reports, Source, SourceReport
from pipeline.protocol.schema import Message
from pipeline.protocol.wall_time import host_offset_ns, steady_now_ns
from pipeline.runtime.threads import run_apart, run_until_one_ends

log = logging.getLogger(__name__)

PUBLISH_PERIOD_S = 0.5
CATCH_UP_PERIOD_S = 1.0
PROGRAM_POLL_S = 0.02
"""How often to ask supervisord whether a program has stopped."""
SUPERVISORD_RETRY_S = 0.5
PROGRAM_WAIT_S = 5.0
"""How long a reply waits for its program to come or go. The change is saved, and happens regardless."""
SILENCE_S = 2.0
"""An ingest that has been silent for this long, four missed reports, reads as disconnected."""

Handler = Callable[["ControlService", Any], Awaitable[Message]]


class ControlService:
    """What the command handlers work with. A handler changes `registry`, and then calls one of two methods.

    `publish_changes` saves and publishes the state. `commit` also waits for programs to start or stop.
    So a change that has been answered survives a kill of this process.
    """

    def __init__(self, directory: RunDirectory) -> None:
        self.directory = directory
        self.registry = load_registry(directory)
        self.registry.renew_leases(boot_time_s())
        self.reports = LatestReports()
        self._is_saved = True
        self._programs: set[str] | None = None
        """Those that supervisord had when it was last asked."""
        self._programs_stale = asyncio.Event()
        self._programs_changed = asyncio.Condition()
        self._resources = ExitStack()
        server = Server(directory.instance, "control", self.registry.settings.group, logs_refusals=True)
        self._server = self._resources.enter_context(closing(server))
        self.hosts = HostChecker()
        self._resources.callback(self.hosts.close)
        self.saver = Saver(self.registry)
        # State is whole, so a backlog for a frozen subscriber is worth nothing.
        self._publish = server.publisher(endpoints.STATE, max_backlog=16)

    async def run(self, handlers: Mapping[type[Message], Handler], stopping: threading.Event) -> None:
        with self._resources:
            self._resources.callback(self.save)  # The run directory may have been made again.
            await run_until_one_ends(
                self._server.answer_forever({kind: partial(each, self) for kind, each in handlers.items()}),
                self._collect_reports(),
                self._publish_regularly(),
                self._keep_programs(),
                self._catch_up_regularly(),
                run_apart(stopping.wait),
            )

    # Programs

    async def commit(self, *names: str) -> None:
        """Save and publish a change, then give supervisord time to start or stop the programs named."""
        self.publish_changes(save=True)
        self._publish_reports()
        self._programs_stale.set()

        def settled() -> bool:
            wanted = programs.wanted_programs(self.registry)
            present = self._programs
            return present is not None and all((name in present) == (name in wanted) for name in names)

        with suppress(TimeoutError):
            async with asyncio.timeout(PROGRAM_WAIT_S), self._programs_changed:
                await self._programs_changed.wait_for(settled)

    async def _keep_programs(self) -> None:
        last_warning = ""
        while True:
            self._programs_stale.clear()
            wanted = programs.wanted_programs(self.registry)
            try:
                self._programs = await asyncio.to_thread(programs.reconcile, self.directory, wanted)
            except (PipelineError, OSError) as error:
                if str(error) != last_warning:
                    log.warning("cannot start or stop programs for now: %s", error)
                last_warning = str(error)
                await asyncio.sleep(SUPERVISORD_RETRY_S)
                continue
            last_warning = ""
            async with self._programs_changed:
                self._programs_changed.notify_all()
            if self._programs == wanted.keys():
                await self._programs_stale.wait()
            else:
                await asyncio.sleep(PROGRAM_POLL_S)

    # Reports and state

    async def _collect_reports(self) -> None:
        async for report in self._server.reports():
            if isinstance(report, SourceReport) and report.number in self.registry.sources:
                self.registry.want_bytes(report.number, report.wanted_bytes)
                heard_ns = steady_now_ns(self.registry.wall_offset_ns)
                if self.reports.add(report.model_copy(update={"heard_ns": heard_ns}), boot_time_s()):
                    self._publish_reports()

    async def _publish_regularly(self) -> None:
        while True:
            self._detach_abandoned_gateways()
            last = self.registry.published
            state = self.publish_changes()
            if state is last:  # Or else it has just been published.
                self._publish(state)
            self._publish_reports()
            self.publish_unsaved()
            await asyncio.sleep(PUBLISH_PERIOD_S)

    async def _catch_up_regularly(self) -> None:
        while True:
            await self.saver.follow_sources_file()
            await asyncio.sleep(CATCH_UP_PERIOD_S)
            state_file = self.directory.state_file
            # A link leads to shared memory, for the disk was full.
            if not self._is_saved or state_file.is_symlink() or not state_file.exists():
                self.save()
            await self.saver.catch_up()

    def save(self) -> str:
        """Write the state file. Returns why that failed, if it did."""
        was_saved, self._is_saved = self._is_saved, False
        try:
            save_registry(self.directory, self.registry)
        except OSError as error:
            if was_saved:
                log.error("a restart of control would lose the latest change: %s", error)
            return error.strerror or str(error)
        self._is_saved = True
        return ""

    def _detach_abandoned_gateways(self) -> None:
        """A port must not stay open once the command that asked for it has been killed."""
        for port in list(self.registry.gateways):
            if self.directory.is_abandoned(programs.gateway_program(port)):
                log.info("closing the gateway on port %d, since its command has gone", port)
                del self.registry.gateways[port]
                self.publish_changes(save=True)
                self._programs_stale.set()

    def publish_changes(self, *, save: bool = False) -> HubState:
        """Publish the state if it has changed. `save` is for a change that the state does not show.

        A new version is saved first, so that a successor never publishes another under the same number.
        """
        last = self.registry.published
        state = self.registry.state(boot_time_s(), host_offset_ns())
        if save or state is not last:
            self.save()
        if state is not last:
            for warning in set(state.warnings).difference(last.warnings if last else ()):
                log.warning("%s", warning)
            step_ns = state.correction.final_ns - last.correction.final_ns if last else 0
            if step_ns:
                log.warning("the host's clock has stepped %+.4f s; the hub's time follows it", step_ns / 1e9)
            self.publish_unsaved()
            self._publish(state)
        return state

    def current_reports(self) -> Reports:
        state = self.registry.published or self.publish_changes()
        return self.reports.reports(state.sources, boot_time_s())

    def publish_unsaved(self) -> None:
        self._publish(self.saver.unsaved)

    def _publish_reports(self) -> None:
        self._publish(self.current_reports())


class LatestReports:
    """The newest report from each ingest. One that has fallen silent reads as disconnected."""

    def __init__(self) -> None:
        self._newest: dict[int, tuple[SourceReport, float]] = {}

    def add(self, report: SourceReport, now_s: float) -> bool:
        """Returns whether the source's state changed, which is published without delay."""
        before = self._read(report.number, now_s)
        self._newest[report.number] = (report, now_s)
        return report.state != before.state

    def has_heard(self, number: int) -> bool:
        return number in self._newest

    def forget(self, number: int) -> None:
        self._newest.pop(number, None)

    def reports(self, sources: Iterable[Source], now_s: float) -> Reports:
        return Reports(sources={source.id: self._read(source.number, now_s) for source in sources})

    def _read(self, number: int, now_s: float) -> SourceReport:
        if number not in self._newest:
            return SourceReport(number=number)
        report, heard_s = self._newest[number]
        if now_s - heard_s < SILENCE_S:
            return report
        return report.model_copy(
            update={
                "state": "disconnected",
                "samples_per_s": 0.0,
                "cycle": CycleStatistics(),
                "notes": (f"its ingest process is not reporting; see ingest-{number}.log",),
            }
        )
