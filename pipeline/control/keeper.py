"""Control's work on the files that outlive a run. Disks can stall, so it is done off the event loop."""

from __future__ import annotations

import asyncio
import logging
import os
from collections.abc import Sequence
from pathlib import Path

from pipeline.control.admission import check_count, not_among
from pipeline.control.aliases import find_aliases
from pipeline.control.data_directory import DataDirectory
from pipeline.control.layouts import write_layouts
from pipeline.control.network import HostChecker
from pipeline.control.pins import check_pin
from pipeline.control.registry import Registry
from pipeline.control.source_ids import SourceIds
from pipeline.control.sources_file import SourcesFile, read_sources_file, write_sources_file
from pipeline.control.unsaved import find_unsaved
from pipeline.errors import PipelineError
from pipeline.protocol.messages import FileOutcome, Unsaved
from pipeline.protocol.source_settings import SourceSettings

log = logging.getLogger(__name__)


class Keeper:
    """Saves the sources' ids, the layouts and `SourcesFile`, one write at a time."""

    def __init__(self, registry: Registry, hosts: HostChecker) -> None:
        self._registry = registry
        self._hosts = hosts
        self._data = DataDirectory(Path(registry.settings.data_dir))
        self._path = Path(registry.settings.sources_file)
        self._saved_ids: SourceIds | None = None
        self._writing = asyncio.Lock()  # So that an older picture never replaces a newer one.
        self._in_file: SourcesFile | None = None
        self._file_stamp: object = None
        self._unsaved: tuple[object, Unsaved] = None, Unsaved()
        """With what it was found from, since it is published twice a second."""

    @property
    def unsaved(self) -> Unsaved:
        registry = self._registry
        basis = self._file_stamp, dict(registry.sources), registry.calibration
        if self._in_file and basis != self._unsaved[0]:
            self._unsaved = basis, find_unsaved(registry, self._in_file)
        return self._unsaved[1]

    async def follow_sources_file(self) -> None:
        """A user may edit or delete it at any time. One that cannot be read holds nothing for a restart."""
        async with self._writing:
            stamp = await asyncio.to_thread(_stamp, self._path)
            if stamp != self._file_stamp:
                try:
                    self._in_file = await self._read_sources() or SourcesFile()
                except PipelineError:
                    self._in_file = SourcesFile()
                self._file_stamp = stamp

    async def look_up(self, newcomers: Sequence[SourceSettings]) -> None:
        """Refuse an unknown host, and tell the registry which addresses are of one producer."""
        registry, ports = self._registry, {source.port for source in newcomers}
        others = (source.host for source in registry.sources.values() if source.port in ports)
        await self._hosts.check_all((source.host for source in newcomers), others)
        rivals = [source for source in registry.sources.values() if source.port in ports]
        addrs = {source.addr for source in registry.sources.values()}
        registry.aliases = {addr: alias for addr, alias in registry.aliases.items() if addr in addrs}
        registry.aliases |= find_aliases([*rivals, *newcomers], self._hosts.addresses)

    async def catch_up(self) -> None:
        """Write what a full disk refused, and what a data directory that has been made again lacks."""
        if not await asyncio.to_thread(os.path.exists, self._data.ids_file):
            self._saved_ids = None
        if self._saved_ids is None or self._registry.layouts_warning:
            await self.save_layouts()
        await self.save_ids()

    async def save_ids(self) -> None:
        async with self._writing:
            ids = self._registry.ids.model_copy(deep=True)
            if ids == self._saved_ids:
                return
            try:
                await asyncio.to_thread(self._data.save_ids, ids)
                self._saved_ids, self._registry.ids_warning = ids, ""
            except PipelineError as error:
                self._registry.ids_warning = f"sources may have other ids after a restart: {error}"

    async def save_layouts(self) -> None:
        registry = self._registry
        if not registry.keeps_layouts:
            return
        async with self._writing:
            try:
                await asyncio.to_thread(write_layouts, self._data.layouts_file, registry.layouts)
                registry.layouts_warning = ""
            except PipelineError as error:
                registry.layouts_warning = f"the latest layouts are not saved: {error}"

    async def save_sources(self) -> FileOutcome:
        try:
            async with self._writing:
                # Reading first refuses a malformed file, which may hold someone's unfinished edit.
                in_file = await self._read_sources() or SourcesFile()
                sources = self._registry.sources_to_save(in_file.sources)
                await asyncio.to_thread(write_sources_file, self._path, sources, self._registry.calibration)
        except PipelineError as error:
            return self._failure(f"nothing was saved: {error}")
        await self.follow_sources_file()
        log.info("saved %s", self._path)
        return FileOutcome(path=str(self._path))

    async def reload_sources(self) -> FileOutcome:
        try:
            if (in_file := await self._read_sources()) is None:
                raise PipelineError(
                    f"there is no {self._path}; save the sources first, or correct SourcesFile"
                )
            missing = not_among(in_file.sources, list(self._registry.sources.values()))
            check_count(len(self._registry.sources) + len(missing), self._registry.settings.max_sources)
            for source in missing:
                check_pin(source)
            await self.look_up(missing)
            repeats = self._registry.reload(in_file.sources, in_file.calibration)
        except PipelineError as error:
            return self._failure(f"nothing was reloaded: {error}")
        for warning in (*in_file.warnings, *repeats):
            log.warning("%s", warning)
        log.info("reloaded %s", self._path)
        return FileOutcome(path=str(self._path))

    async def _read_sources(self) -> SourcesFile | None:
        return await asyncio.to_thread(read_sources_file, self._path, self._registry.settings.max_sources)

    def _failure(self, reason: str) -> FileOutcome:
        log.warning("%s", reason)
        return FileOutcome(path=str(self._path), error=reason)


def _stamp(path: Path) -> tuple[int, ...]:
    try:
        status = path.stat()
    except OSError:
        return ()
    return status.st_ino, status.st_size, status.st_ctime_ns
