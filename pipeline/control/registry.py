"""Everything that control knows and must not forget, and the file that carries it across its restarts."""

from __future__ import annotations

import time
import uuid
from collections.abc import Iterable
from contextlib import suppress
from typing import Literal, Self

from pydantic import BaseModel

from pipeline.control import budget
from pipeline.control.admission import (
    check_calibration_count,
    check_is_new,
    check_sources,
    followed_label,
    labelled,
    not_among,
    without_repeats,
)
from pipeline.control.budget import MemoryLimit
from pipeline.control.configuration import Configuration
from pipeline.control.data_directory import Layouts, SourceIds, layout_table
from pipeline.control.run_directory import RunDirectory
from pipeline.errors import HubUnavailableError, PipelineError
from pipeline.protocol.messages import WINDOW_LEASE_S, HubState, Source
from pipeline.protocol.settings import Calibration, HubSettings, SignalLayout
from pipeline.protocol.source_settings import SourceSettings
from pipeline.protocol.wall_time import NO_CORRECTION, Correction
from pipeline.runtime.state_files import DamagedFileError, RunFile

REMEMBERED_REQUESTS = 1024
"""A request is retried for seconds, and far fewer than this many are served in that time."""


class Served(BaseModel):
    """The source that a request added or removed."""

    number: int
    id: str


class Lease(BaseModel):
    """One holder's request for a window of raw samples. It lapses unless it is renewed."""

    seconds: float
    expires_s: float
    armed_s: float = 0.0


class Registry(BaseModel):
    """The hub's sources and run-time settings, from which the published state is made.

    It touches no socket, file or clock, and a method that raises PipelineError has changed nothing. Its
    fields are the state file. Times are on CLOCK_BOOTTIME, which all processes share.
    """

    format: Literal[1] = 1
    settings: HubSettings
    free_at_start_bytes: int
    memory_limit: MemoryLimit | None = None
    """As it was at the start."""
    wall_offset_ns: int
    correction: Correction = NO_CORRECTION
    run_id: str
    max_points: int
    monotonic: bool = False
    next_number: int = 1
    sources: dict[int, SourceSettings] = {}
    aliases: dict[str, str] = {}
    """As they were when a source was last added."""
    ids: SourceIds
    configured_numbers: set[int] = set()
    """The sources that came from flags or the cfg file."""
    calibration: tuple[Calibration, ...] = ()
    layouts: Layouts = ()
    saves_layouts: bool = True
    """False if their file was unreadable at the start: even once mended, it has entries that these lack."""
    layouts_warning: str = ""
    ids_warning: str = ""
    file_warnings: tuple[str, ...] = ()
    wanted_bytes: dict[int, int] = {}
    gateways: dict[int, str] = {}
    """The address of each attached gateway, by port."""
    leases: dict[str, Lease] = {}
    served: dict[str, Served] = {}
    """By the id of each recent request."""
    published: HubState | None = None

    @classmethod
    def begin(
        cls,
        configuration: Configuration,
        ids: SourceIds,
        *,
        free_bytes: int,
        wall_offset_ns: int,
        memory_limit: MemoryLimit | None = None,
    ) -> Self:
        """The registry of a hub that is starting. `free_bytes` is of shared memory."""
        settings = configuration.settings
        ids.reserve(configuration.ids_by_label)
        registry = cls(
            settings=settings,
            ids=ids,
            free_at_start_bytes=free_bytes,
            memory_limit=memory_limit,
            wall_offset_ns=wall_offset_ns,
            run_id=uuid.uuid4().hex,
            max_points=settings.max_points,
            configured_numbers=set(range(1, len(settings.sources) + 1)),
            calibration=_calibration_table(configuration.calibration),
            file_warnings=tuple(configuration.warnings),
        )
        registry._admit(*configuration.sources)
        return registry

    @property
    def budget_bytes(self) -> int:
        return self._budget_bytes(len(self.sources))

    def source_id(self, number: int) -> str:
        return self.ids.by_label[self.sources[number].label]

    def add(self, source: SourceSettings, request_id: str) -> Served:
        """A request that is sent again changes nothing, and gets the same answer, as in `remove`."""
        if request_id not in self.served:
            check_is_new(source, self.sources.values(), self.aliases)
            self._admit(source)
            self._remember(request_id, self.next_number - 1)
        return self.served[request_id]

    def take_back(self, request_id: str) -> None:
        """Undo an `add` of which nobody has been told."""
        number = self.served.pop(request_id).number
        del self.sources[number], self.wanted_bytes[number]

    def remove(self, name: str, request_id: str) -> Served:
        if request_id not in self.served:
            number = self._find(name)
            label = self.sources[number].label
            followers = [s.label for s in self.sources.values() if followed_label(s) == label]
            if followers:
                raise PipelineError(f"{followers[0]!r} takes its clock from {label!r}; remove it first")
            self._remember(request_id, number)
            del self.sources[number], self.wanted_bytes[number]
        return self.served[request_id]

    def calibrate(self, entry: Calibration) -> None:
        self.calibration = _calibration_table([*self.calibration, entry])

    def set_layout(self, entry: SignalLayout) -> None:
        self.layouts = layout_table([*self.layouts, entry])

    def missing(self, sources: Iterable[SourceSettings]) -> list[SourceSettings]:
        """Those of the sources that the hub does not have."""
        return not_among(sources, list(self.sources.values()), self.aliases)

    def reload(self, sources: Iterable[SourceSettings], calibration: Iterable[Calibration]) -> list[str]:
        """Add the missing sources and replace the calibration, or else change nothing. Returns warnings."""
        table, running = _calibration_table(calibration), list(self.sources.values())
        newcomers, warnings = without_repeats(not_among(sources, running), self.aliases, running)
        self._admit(*newcomers)
        self.calibration = table
        return warnings

    def sources_to_save(self, in_file: Iterable[SourceSettings]) -> list[SourceSettings]:
        """What `SourcesFile` should hold: the sources that came from neither a flag nor the cfg file.

        An entry that it has already stays too, if a flag or the cfg file overrides it for this run.
        """
        added = [s for number, s in self.sources.items() if number not in self.configured_numbers]
        hidden = [
            source for source in in_file if not not_among([source], self.settings.sources, self.aliases)
        ]
        return [*not_among(hidden, added, self.aliases), *added]

    def attach_gateway(self, port: int, bind: str) -> None:
        if port == self.settings.port or self.gateways.setdefault(port, bind) != bind:
            raise PipelineError(f"this hub already has a gateway on port {port}; choose another --port")

    def want_bytes(self, number: int, wanted_bytes: int) -> None:
        # A restarted ingest reports 0 until it has measured again, and its rings must not shrink meanwhile.
        if wanted_bytes > 0 and number in self.sources:
            self.wanted_bytes[number] = wanted_bytes

    def want_window(self, holder: str, seconds: float, now_s: float, armed_s: float = 0.0) -> None:
        if seconds:
            self.leases[holder] = Lease(seconds=seconds, expires_s=now_s + WINDOW_LEASE_S, armed_s=armed_s)
        else:
            self.leases.pop(holder, None)

    def renew_leases(self, now_s: float) -> None:
        """After a restart: renewals are not saved, and none could arrive while control was away."""
        for lease in self.leases.values():
            lease.expires_s = now_s + WINDOW_LEASE_S

    def state(self, now_s: float, host_offset_ns: int) -> HubState:
        """What to publish: the object returned last time if nothing has changed, or else a new version."""
        self.leases = {holder: lease for holder, lease in self.leases.items() if lease.expires_s > now_s}
        steady_ns = round(now_s * 1e9) + self.wall_offset_ns
        self.correction = self.correction.following(host_offset_ns - self.wall_offset_ns, steady_ns)
        last = self.published
        window_s = max([self.settings.window_s, *(lease.seconds for lease in self.leases.values())])
        armed_s = max((lease.armed_s for lease in self.leases.values()), default=0.0)
        # A ring holds about a second more than its window.
        armed_share = min((armed_s + 1) / (window_s + 1), 1.0) if armed_s else 0.0
        allowances = budget.settle(
            {source.number: source.allowance_bytes for source in last.sources} if last else {},
            budget.share(self.budget_bytes, self.wanted_bytes, armed_share),
        )
        warnings = (
            *self.file_warnings,
            self.layouts_warning,
            self.ids_warning,
            budget.shortage_warning(
                self.settings, self.free_at_start_bytes, self.memory_limit, len(self.sources)
            ),
        )
        state = HubState(
            version=last.version if last else 0,
            settings=self.settings,
            sources=tuple(
                Source(
                    id=self.source_id(number), number=number, settings=s, allowance_bytes=allowances[number]
                )
                for number, s in self.sources.items()
            ),
            budget_bytes=self.budget_bytes,
            max_budget_bytes=self._budget_bytes(0),
            window_s=window_s,
            monotonic=self.monotonic,
            max_points=self.max_points,
            wall_offset_ns=self.wall_offset_ns,
            correction=self.correction,
            run_id=self.run_id,
            warnings=tuple(filter(None, warnings)),
            calibration=self.calibration,
            layouts=self.layouts,
        )
        if last is not None and state == last:
            return last
        self.published = state.model_copy(update={"version": state.version + 1})
        return self.published

    def _budget_bytes(self, sources: int) -> int:
        return budget.hub_bytes(self.settings, self.free_at_start_bytes, self.memory_limit, sources)

    def _admit(self, *sources: SourceSettings) -> None:
        newcomers = [labelled(source) for source in sources]
        count = len(self.sources) + len(newcomers)
        budget.check_limit(self.settings, self.memory_limit, count)
        check_sources(
            [*self.sources.values(), *newcomers],
            max_sources=self.settings.max_sources,
            budget_bytes=self._budget_bytes(count),
        )
        labels = {source.label for source in (*self.sources.values(), *newcomers)}
        for source in newcomers:
            self.ids.assign(source.label, labels)
            self.sources[self.next_number] = source
            self.wanted_bytes[self.next_number] = 0
            self.next_number += 1

    def _find(self, name: str) -> int:
        by_label = {source.label: number for number, source in self.sources.items()}
        numbers = by_label | {self.source_id(number): number for number in self.sources}
        if name not in numbers:
            raise PipelineError(f"no source has the id or label {name[:80]!r}; see `streamhub source list`")
        return numbers[name]

    def _remember(self, request_id: str, number: int) -> None:
        self.served[request_id] = Served(number=number, id=self.source_id(number))
        if len(self.served) > REMEMBERED_REQUESTS:
            del self.served[next(iter(self.served))]


def _calibration_table(entries: Iterable[Calibration]) -> tuple[Calibration, ...]:
    """The last entry of each signal, unless that one changes nothing."""
    newest = {(entry.source, entry.signal): entry for entry in entries}
    table = tuple(newest[key] for key in sorted(newest) if not newest[key].is_identity)
    check_calibration_count(len(table))
    return table


def boot_time_s() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME)


def save_registry(directory: RunDirectory, registry: Registry) -> None:
    RunFile(directory.state_file, Registry).write(registry)


def load_registry(directory: RunDirectory) -> Registry:
    registry = None
    try:
        with suppress(OSError):
            registry = RunFile(directory.state_file, Registry).read()
    except DamagedFileError as error:
        raise PipelineError(f"{error}; restart the hub") from None
    if registry is None:
        raise HubUnavailableError(f"no hub at {directory.path}; start one with `streamhub up`")
    return registry
