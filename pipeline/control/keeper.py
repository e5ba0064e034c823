"""Control's work on the files that outlive a run. Disks can stall, so it is done off the event loop."""

from __future__ import annotations

import asyncio
import logging
import os
from pathlib import Path

from pipeline.bus.messages import FileOutcome
from pipeline.control.admission import check_count
from pipeline.control.data_directory import DataDirectory
from pipeline.control.layouts import write_layouts
from pipeline.control.network import HostChecker
from pipeline.control.pins import check_pin
from pipeline.control.registry import Registry
from pipeline.control.source_ids import SourceIds
from pipeline.control.sources_file import SourcesFile, read_sources_file, write_sources_file
from pipeline.errors import PipelineError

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
        log.info("saved %s", self._path)
        return FileOutcome(path=str(self._path))

    async def reload_sources(self) -> FileOutcome:
        try:
            if (in_file := await self._read_sources()) is None:
                raise PipelineError(
                    f"there is no {self._path}; save the sources first, or correct SourcesFile"
                )
            missing = self._registry.missing(in_file.sources)
            check_count(len(self._registry.sources) + len(missing), self._registry.settings.max_sources)
            for source in missing:
                check_pin(source)
            await asyncio.gather(*map(self._hosts.check, {source.host for source in missing}))
            self._registry.reload(in_file.sources, in_file.calibration)
        except PipelineError as error:
            return self._failure(f"nothing was reloaded: {error}")
        for warning in in_file.warnings:
            log.warning("%s", warning)
        log.info("reloaded %s", self._path)
        return FileOutcome(path=str(self._path))

    async def _read_sources(self) -> SourcesFile | None:
        return await asyncio.to_thread(read_sources_file, self._path, self._registry.settings.max_sources)

    def _failure(self, reason: str) -> FileOutcome:
        log.warning("%s", reason)
        return FileOutcome(path=str(self._path), error=reason)
