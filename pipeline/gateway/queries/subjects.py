"""What a query reads: the live hub, or the shot or recording that it names."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from cachetools import LRUCache
from pydantic import ValidationError

from pipeline.client.local import LocalHub
from pipeline.errors import HubUnavailableError, PipelineError, UnknownShotError
from pipeline.gateway.access import without_paths
from pipeline.gateway.recorder_link import RecorderLink
from pipeline.protocol.recorder import RECORDING_PREFIX, ListRecordings, ListShots, RecordingInfo, ShotInfo
from pipeline.runtime.threads import run_apart, run_in

if TYPE_CHECKING:
    from pipeline.client.archived import ArchiveHub

T = TypeVar("T")

OPEN_SHOTS = 64
"""More than a viewer overlays. An open one has its listing in memory, and no file open."""


@dataclass(frozen=True)
class Subject:
    """The hub that a query reads. This class is for the live one."""

    hub: LocalHub | ArchiveHub

    async def run(self, threads: Executor, work: Callable[[], T]) -> T:
        return await run_in(threads, work)

    def relative(self, text: str) -> str:
        """A note or a refusal, without any path that lies outside the data directory."""
        return text


@dataclass(frozen=True)
class _Shot(Subject):
    """A shot or a recording, which may be deleted at any moment."""

    name: str
    manifest: Path
    stamp: tuple[int, int] | None

    def is_unchanged(self) -> bool:
        """A deleted shot's name, and so its path, may go to another."""
        return self.stamp is not None and _stamp(self.manifest) == self.stamp

    async def run(self, threads: Executor, work: Callable[[], T]) -> T:
        return await run_in(threads, partial(self._checked, work))

    def relative(self, text: str) -> str:
        is_recording = self.name.startswith(RECORDING_PREFIX)
        return without_paths(text, str(self.manifest.parent.parent)) if is_recording else text

    def _checked(self, work: Callable[[], T]) -> T:
        """One that is deleted during a query would read as having fewer samples."""
        try:
            return work()
        except PipelineError as error:
            error.args = (self.relative(str(error)),)
            raise
        finally:
            if _stamp(self.manifest) is None:
                raise UnknownShotError(f"{_title(self.name)} has been deleted")


def is_open_to_watchers(recording: RecordingInfo, data_dir: str) -> bool:
    """One that its maker put in a folder of their own is not the hub's to show to everyone."""
    return Path(recording.path).parent == Path(data_dir, "recordings")


class Subjects:
    """Finds what a query names, and keeps the last few open. Those who may only watch have their own."""

    def __init__(
        self, hub: LocalHub, recorder: RecorderLink, threads: Executor, *, is_for_watchers: bool
    ) -> None:
        self._live, self._recorder, self._threads = Subject(hub), recorder, threads
        self._data_dir, self._is_for_watchers = hub.state.settings.data_dir, is_for_watchers
        self._shots: LRUCache[str, _Shot] = LRUCache(OPEN_SHOTS)

    async def find(self, shot: str | None) -> Subject:
        """A shot that is open needs no word from the recorder."""
        if shot is None:
            return self._live
        known = self._shots.get(shot)
        if known is not None and await run_in(self._threads, known.is_unchanged):
            return known
        self._shots.pop(shot, None)
        self._shots[shot] = opened = await run_apart(partial(self._open, shot))
        return opened

    def _open(self, name: str) -> _Shot:
        # Not before, so that a gateway that reads no shot never loads pyarrow.
        from pipeline.archive.layout import MANIFEST_FILE
        from pipeline.client.archived import ArchiveHub

        try:
            info = self._info(name)
        except HubUnavailableError:
            raise
        except PipelineError as error:
            raise UnknownShotError(str(error)) from None
        if info.state == "writing":
            raise PipelineError(f"shot {name} is still being written; ask again once its state is kept")
        if info.state in ("recording", "finishing"):
            raise PipelineError(f"{_title(name)} is still under way; stop it first")
        manifest = Path(info.path, MANIFEST_FILE)
        stamp = _stamp(manifest)  # Before it is read, so that a change meanwhile shows.
        return _Shot(ArchiveHub(info.path), name, manifest, stamp)

    def _info(self, name: str) -> ShotInfo | RecordingInfo:
        try:
            if name.startswith(RECORDING_PREFIX):
                question = ListRecordings(name=name.removeprefix(RECORDING_PREFIX))
                (recording,) = self._recorder.ask(question).recordings
                if self._is_for_watchers and not is_open_to_watchers(recording, self._data_dir):
                    raise PipelineError(
                        f"{_title(name)} is outside the hub's recordings folder, so reading it needs the"
                        " right to change the hub"
                    )
                return recording
            return self._recorder.ask(ListShots(name=name)).shots[0]
        except ValidationError:
            raise PipelineError(f"there is no {_title(name[:80])}") from None


def _title(name: str) -> str:
    is_recording = name.startswith(RECORDING_PREFIX)
    return f"recording {name.removeprefix(RECORDING_PREFIX)}" if is_recording else f"shot {name}"


def _stamp(path: Path) -> tuple[int, int] | None:
    try:
        found = path.stat()
    except OSError:
        return None
    return found.st_ino, found.st_mtime_ns
