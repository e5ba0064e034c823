"""Control's writes to the files that outlive the hub: source ids, layouts and `SourcesFile`."""

from __future__ import annotations

import asyncio
import os
from pathlib import Path

from pipeline.control.data_directory import DataDirectory, SourceIds, write_layouts
from pipeline.control.registry import Registry
from pipeline.control.sources_file import SourcesFile, read_sources_file, write_sources_file
from pipeline.errors import PipelineError
from pipeline.protocol.messages import MAX_UNSAVED_CALIBRATIONS, Unsaved


class Saver:
    """Writes one file at a time, off the event loop, since a disk can stall.

    A failure to save ids or layouts is a warning in the registry, and `catch_up` tries again.
    """

    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._data = DataDirectory(Path(registry.settings.data_dir))
        self.sources_path = Path(registry.settings.sources_file)
        self._saved_ids: SourceIds | None = None
        self._writing = asyncio.Lock()  # So that an older state never replaces a newer one.
        self._in_file: SourcesFile | None = None
        self._read_stamp: object = None
        self._unsaved: tuple[object, Unsaved] = None, Unsaved()
        """A cache of `unsaved` and of its inputs, since it is published twice a second."""

    @property
    def unsaved(self) -> Unsaved:
        """How the hub differs from what its next start would bring back."""
        registry = self._registry
        basis = self._read_stamp, dict(registry.sources), registry.calibration
        if self._in_file and basis != self._unsaved[0]:
            self._unsaved = basis, _find_unsaved(registry, self._in_file)
        return self._unsaved[1]

    async def follow_sources_file(self) -> None:
        """Read it again if it has changed: a user may edit it. One that cannot be read counts as empty."""
        async with self._writing:
            stamp = await asyncio.to_thread(_file_stamp, self.sources_path)
            if stamp != self._read_stamp:
                try:
                    self._in_file = await self.read_sources() or SourcesFile()
                except PipelineError:
                    self._in_file = SourcesFile()
                self._read_stamp = stamp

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
        if not registry.saves_layouts:
            return
        async with self._writing:
            try:
                await asyncio.to_thread(write_layouts, self._data.layouts_file, registry.layouts)
                registry.layouts_warning = ""
            except PipelineError as error:
                registry.layouts_warning = f"the latest layouts are not saved: {error}"

    async def save_sources(self) -> None:
        """Unlike the other writes, it is one that a user asks for, so a failure raises PipelineError."""
        async with self._writing:
            # Reading first refuses a malformed file, which may hold someone's unfinished edit.
            in_file = await self.read_sources() or SourcesFile()
            sources = self._registry.sources_to_save(in_file.sources)
            await asyncio.to_thread(
                write_sources_file, self.sources_path, sources, self._registry.calibration
            )
        await self.follow_sources_file()

    async def read_sources(self) -> SourcesFile | None:
        return await asyncio.to_thread(
            read_sources_file, self.sources_path, self._registry.settings.max_sources
        )


def _file_stamp(path: Path) -> tuple[int, ...]:
    """It changes whenever the file does."""
    try:
        status = path.stat()
    except OSError:
        return ()
    return status.st_ino, status.st_size, status.st_ctime_ns


def _find_unsaved(registry: Registry, in_file: SourcesFile) -> Unsaved:
    running = {(entry.source, entry.signal): entry for entry in registry.calibration}
    saved = {(entry.source, entry.signal): entry for entry in in_file.calibration}
    saved = {key: entry for key, entry in saved.items() if not entry.is_identity}
    changed = sorted(key for key in running.keys() | saved.keys() if running.get(key) != saved.get(key))
    to_save = registry.sources_to_save(in_file.sources)
    return Unsaved(
        added=tuple(source.label for source in to_save if source not in in_file.sources),
        removed=tuple(source.label for source in registry.missing(in_file.sources) if source not in to_save),
        calibration=tuple(changed[:MAX_UNSAVED_CALIBRATIONS]),
        calibration_count=len(changed),
    )
