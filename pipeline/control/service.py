"""The control process: it answers commands, collects reports and publishes state.

One event loop owns the registry. Whatever can block (supervisord, the resolver) runs in a thread.
"""

from __future__ import annotations

import asyncio
import logging
import threading
from contextlib import ExitStack, closing, suppress

from pipeline.bus import endpoints
from pipeline.bus.server import Server
from pipeline.control import programs
from pipeline.control.keeper import Keeper
from pipeline.control.network import HostChecker
from pipeline.control.pins import check_pin
from pipeline.control.reports import ReportBoard
from pipeline.control.run import boot_time_s, load_registry, save_registry
from pipeline.control.run_directory import RunDirectory
from pipeline.errors import PipelineError
from pipeline.protocol import messages
from pipeline.protocol.messages import HubState, Message, Reports
from pipeline.protocol.wall_time import host_offset_ns, steady_now_ns

log = logging.getLogger(__name__)

PUBLISH_PERIOD_S = 0.5
CATCH_UP_PERIOD_S = 1.0
STOPPING_POLL_S = 0.02
"""How often to ask supervisord whether a program has stopped."""
SUPERVISORD_RETRY_S = 0.5
PROGRAM_WAIT_S = 5.0
"""How long a reply waits for its program to come or go. The change is saved, and happens regardless."""
LISTENING_WAIT_S = 8.0
"""From the request, and so within its time-out."""


class ControlService:
    def __init__(self, directory: RunDirectory) -> None:
        self._directory = directory
        self._registry = load_registry(directory)
        self._registry.renew_leases(boot_time_s())
        self._board = ReportBoard()
        self._is_saved = True
        self._programs: set[str] | None = None
        self._programs_stale = asyncio.Event()
        self._programs_changed = asyncio.Condition()
        self._resources = ExitStack()
        server = Server(directory.instance, "control", self._registry.settings.group, logs_refusals=True)
        self._server = self._resources.enter_context(closing(server))
        self._hosts = HostChecker()
        self._resources.callback(self._hosts.close)
        self._keeper = Keeper(self._registry, self._hosts)
        # State is whole, so a backlog for a frozen subscriber is worth nothing.
        self._publish = server.publisher(endpoints.STATE, max_backlog=16)

    async def run(self, stopping: threading.Event) -> None:
        with self._resources:
            jobs = [
                self._server.answer_forever({Message: self._execute}),
                self._collect(),
                self._publish_regularly(),
                self._keep_programs(),
            ]
            jobs.append(self._catch_up_regularly())
            tasks = [asyncio.create_task(job) for job in (*jobs, asyncio.to_thread(stopping.wait))]
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            stopping.set()
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
            self._save()  # The run directory may have been made again.
            for task in done:
                task.result()

    # Commands

    async def _execute(self, command: Message) -> Message:
        registry = self._registry
        match command:
            case messages.GetState():
                return self._refresh()
            case messages.GetReports():
                return self._current_reports()
            case messages.AddSource():
                return await self._add_source(command)
            case messages.RemoveSource():
                removed = registry.remove(command.source, command.request_id)
                log.info("removing %s", removed.id)
                self._board.forget(removed.number)
                await self._commit(programs.ingest_program(removed.number))
            case messages.SetCalibration():
                registry.calibrate(command.entry)
                self._refresh()
            case messages.SetLayout():
                registry.set_layout(command.entry)
                self._refresh()
                await self._keeper.save_layouts()
                self._refresh()  # A failure to save is a warning.
            case messages.SaveSources():
                outcome = await self._keeper.save_sources()
                self._publish_unsaved()
                return outcome
            case messages.ReloadConfig():
                first_new = registry.next_number
                outcome = await self._keeper.reload_sources()
                await self._commit(*map(programs.ingest_program, range(first_new, registry.next_number)))
                await self._keeper.save_ids()
                return outcome
            case messages.AttachGateway():
                registry.attach_gateway(command.port, command.bind)
                await self._commit(programs.gateway_program(command.port))
            case messages.DetachGateway():
                registry.gateways.pop(command.port, None)
                await self._commit(programs.gateway_program(command.port))
            case messages.WantWindow():
                newcomer = command.holder not in registry.leases
                registry.want_window(command.holder, command.seconds, boot_time_s(), command.armed_s)
                self._refresh(save=newcomer)
            case messages.SetMonotonic():
                registry.monotonic = command.enabled
                self._refresh()
            case messages.SetMaxPoints():
                registry.max_points = command.max_points
                self._refresh()
            case _:
                raise PipelineError(f"{type(command).__name__} is not a command for the control process")
        return messages.Done()

    async def _add_source(self, command: messages.AddSource) -> messages.Added:
        source, deadline_s = command.settings, boot_time_s() + LISTENING_WAIT_S
        if command.request_id not in self._registry.served:
            check_pin(source)
            await self._keeper.look_up([source])
            # One that the hub has already is refused below, for that better reason.
            if source.kind.listens and self._registry.missing([source]):
                source.kind.check_can_receive()
        is_new = command.request_id not in self._registry.served
        added = self._registry.add(command.settings, command.request_id)
        if is_new and (failure := self._save()):
            self._registry.take_back(command.request_id)
            raise PipelineError(
                f"the source is not added, since {self._directory.path} and shared memory cannot take the"
                f" hub's state ({failure}); make room in either"
            )
        log.info("adding %s, %r at %s", added.id, command.settings.label, command.settings.addr)
        await self._commit(programs.ingest_program(added.number))
        await self._keeper.save_ids()
        # A stock sender waits for nobody, so whoever starts it next must find the socket open.
        while source.kind.listens and not self._board.has_heard(added.number) and boot_time_s() < deadline_s:
            await asyncio.sleep(STOPPING_POLL_S)
        return messages.Added(id=added.id)

    # Programs

    async def _commit(self, *names: str) -> None:
        """Save and publish a change, then give supervisord time to start or stop the programs named."""
        self._refresh(save=True)
        self._publish_reports()
        self._programs_stale.set()

        def settled() -> bool:
            wanted = programs.wanted_programs(self._registry)
            present = self._programs
            return present is not None and all((name in present) == (name in wanted) for name in names)

        with suppress(TimeoutError):
            async with asyncio.timeout(PROGRAM_WAIT_S), self._programs_changed:
                await self._programs_changed.wait_for(settled)

    async def _keep_programs(self) -> None:
        last_complaint = ""
        while True:
            self._programs_stale.clear()
            wanted = programs.wanted_programs(self._registry)
            try:
                self._programs = await asyncio.to_thread(programs.reconcile, self._directory, wanted)
            except (PipelineError, OSError) as error:
                if str(error) != last_complaint:
                    log.warning("cannot start or stop programs for now: %s", error)
                last_complaint = str(error)
                await asyncio.sleep(SUPERVISORD_RETRY_S)
                continue
            last_complaint = ""
            async with self._programs_changed:
                self._programs_changed.notify_all()
            if self._programs == wanted.keys():
                await self._programs_stale.wait()
            else:
                await asyncio.sleep(STOPPING_POLL_S)

    # Reports and state

    async def _collect(self) -> None:
        async for report in self._server.reports():
            if isinstance(report, messages.SourceReport) and report.number in self._registry.sources:
                self._registry.want_bytes(report.number, report.wanted_bytes)
                heard_ns = steady_now_ns(self._registry.wall_offset_ns)
                if self._board.post(report.model_copy(update={"heard_ns": heard_ns}), boot_time_s()):
                    self._publish_reports()

    async def _publish_regularly(self) -> None:
        while True:
            self._detach_abandoned_gateways()
            last = self._registry.published
            if (state := self._refresh()) is last:
                self._publish(state)
            self._publish_reports()
            self._publish_unsaved()
            await asyncio.sleep(PUBLISH_PERIOD_S)

    async def _catch_up_regularly(self) -> None:
        while True:
            await self._keeper.follow_sources_file()
            await asyncio.sleep(CATCH_UP_PERIOD_S)
            state_file = self._directory.state_file
            # A link leads to shared memory, for the disk was full.
            if not self._is_saved or state_file.is_symlink() or not state_file.exists():
                self._save()
            await self._keeper.catch_up()

    def _save(self) -> str:
        """Returns why it failed, if it did."""
        was_saved, self._is_saved = self._is_saved, False
        try:
            save_registry(self._directory, self._registry)
        except OSError as error:
            if was_saved:
                log.error("a restart of control would lose the latest change: %s", error)
            return error.strerror or str(error)
        self._is_saved = True
        return ""

    def _detach_abandoned_gateways(self) -> None:
        """A port must not stay open once the command that asked for it has been killed."""
        for port in list(self._registry.gateways):
            if self._directory.is_abandoned(programs.gateway_program(port)):
                log.info("closing the gateway on port %d, since its command has gone", port)
                del self._registry.gateways[port]
                self._refresh(save=True)
                self._programs_stale.set()

    def _refresh(self, *, save: bool = False) -> HubState:
        """Bring the state up to date. A new version is saved first, so that none is ever published twice."""
        last = self._registry.published
        state = self._registry.state(boot_time_s(), host_offset_ns())
        if save or state is not last:
            self._save()
        if state is not last:
            for warning in set(state.warnings).difference(last.warnings if last else ()):
                log.warning("%s", warning)
            if last and (step_ns := state.correction.final_ns - last.correction.final_ns):
                log.warning("the host's clock has stepped %+.4f s; the hub's time follows it", step_ns / 1e9)
            self._publish_unsaved()
            self._publish(state)
        return state

    def _current_reports(self) -> Reports:
        state = self._registry.published or self._refresh()
        return self._board.reports(state.sources, boot_time_s())

    def _publish_unsaved(self) -> None:
        self._publish(self._keeper.unsaved)

    def _publish_reports(self) -> None:
        self._publish(self._current_reports())
