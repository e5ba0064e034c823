"""Sessions on disk: a window's own file, the layouts that are saved under names, and backups."""

from __future__ import annotations

import os
import re
import stat
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import count
from pathlib import Path
from urllib.parse import quote, unquote

from platformdirs import user_config_path

from pipeline.errors import PipelineError
from pipeline.runtime.files import absolute, read_limited, write_durably
from pipeline.text import printable
from pipeline.viewer.model.state import Session
from pipeline.viewer.session.format import parse_session, session_text
from pipeline.viewer.session.words import SessionError
from pipeline.wire.cfg import MAX_FILE_BYTES

MAX_NAME_CHARACTERS = 60
"""At four bytes each, they still fit a file's name."""
MAX_BACKUPS = 8
_SUFFIX = ".conf"
_BACKUP_STEM = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d( \(\d+\))?")


class SessionFile:
    """A session on disk.

    A file that could not be read is never replaced, and only what can be read back is written.
    """

    def __init__(self, path: Path) -> None:
        self.path = absolute(path)
        self.fault = ""
        """Why the last `load` gave a new session in place of the file's."""

    def load(self) -> Session:
        self.fault = ""
        try:
            return self._read() or Session()
        except PipelineError as error:
            self.fault = printable(str(error))
            return Session()

    def save(self, session: Session) -> None:
        try:
            self._check_replaceable()
            text = self._loadable_text(session)
            Path(os.path.realpath(self.path)).parent.mkdir(parents=True, exist_ok=True)
            write_durably(self.path, text)
        except (PipelineError, OSError) as error:
            raise PipelineError(printable(f"the session was not saved: {error}")) from None
        self.fault = ""

    def _read(self) -> Session | None:
        with suppress(OSError):  # Reading meets the same error, and explains it.
            # A pipe would block the reader, and a device such as /dev/null must not be replaced.
            if not stat.S_ISREG(self.path.stat().st_mode):
                raise PipelineError(f"{self.path} is not an ordinary file; name another with --config")
        data = read_limited(self.path)
        if data is None:
            return None
        try:
            return parse_session(data.decode())
        except UnicodeDecodeError as error:
            fault = SessionError(data.count(b"\n", 0, error.start) + 1, "this is not UTF-8; save it as UTF-8")
        except SessionError as error:
            fault = error
        raise PipelineError(f"{self.path}, {fault}")

    def _check_replaceable(self) -> None:
        if self._read() is None:
            return
        if self.fault:
            # It has been mended since, and this session holds nothing of it.
            raise PipelineError(f"{self.path} was faulty when the window opened; start again to load it")
        if not os.access(self.path, os.W_OK):
            raise PipelineError(f"{self.path} is read-only")

    def _loadable_text(self, session: Session) -> str:
        """Writing what cannot be read back would lose the last good session, and block every later save."""
        text = session_text(session)
        if len(text.encode()) > MAX_FILE_BYTES:
            raise PipelineError(f"it would be over the limit of {MAX_FILE_BYTES // 2**20} MiB")
        try:
            parse_session(text)
        except SessionError as error:
            raise PipelineError(f"it could not be loaded again ({error})") from None
        return text


@dataclass(frozen=True)
class SavedLayout:
    """One file of `SavedLayouts`."""

    title: str
    """Safe to show."""
    path: Path

    def load(self) -> Session:
        file = SessionFile(self.path)
        session = file.load()
        if file.fault:
            raise PipelineError(file.fault)
        return session

    def delete(self) -> None:
        try:
            self.path.unlink(missing_ok=True)
        except OSError as error:
            raise PipelineError(f"cannot delete {self.title} ({error.strerror})") from None


class SavedLayouts:
    """The user's folder of layouts, which all windows share. It is read anew for each question."""

    def __init__(self) -> None:
        self._folder = user_config_path("streamhub") / "layouts"
        self._backups = self._folder / "backups"

    def named(self) -> list[SavedLayout]:
        found = [SavedLayout(printable(unquote(path.stem)), path) for path in _files_in(self._folder)]
        return sorted(found, key=lambda each: each.title.casefold())

    def backups(self) -> list[SavedLayout]:
        """Newest first."""
        paths = [path for path in _files_in(self._backups) if _BACKUP_STEM.fullmatch(path.stem)]
        paths.sort(key=lambda path: path.stem, reverse=True)
        return [SavedLayout(f"Backup of {path.stem}", path) for path in paths]

    def path_of(self, name: str) -> Path:
        """Any name stays one file of the folder."""
        if not 1 <= len(name) <= MAX_NAME_CHARACTERS or not name.isprintable():
            raise PipelineError(f"a layout's name has 1 to {MAX_NAME_CHARACTERS} printable characters")
        return self._folder / (re.sub("[/%]", lambda found: quote(found[0], safe=""), name) + _SUFFIX)

    def back_up(self, session: Session) -> Path:
        stamp = f"{datetime.now().astimezone():%Y-%m-%d %H:%M:%S}"
        stems = (f"{stamp} ({number})" if number > 1 else stamp for number in count(1))
        paths = (self._backups / (stem + _SUFFIX) for stem in stems)
        path = next(each for each in paths if not each.exists())
        SessionFile(path).save(session)
        others = [each for each in self.backups() if each.path != path]
        for oldest in others[MAX_BACKUPS - 1 :]:
            oldest.delete()
        return path


def _files_in(folder: Path) -> list[Path]:
    return list(folder.glob(f"?*{_SUFFIX}"))
