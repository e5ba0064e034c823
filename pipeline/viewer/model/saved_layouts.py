"""Layouts that are saved under names, and backups of sessions. Each is a session file of its own."""

from __future__ import annotations

import re
from dataclasses import dataclass
from datetime import datetime
from itertools import count
from pathlib import Path
from urllib.parse import quote, unquote

from platformdirs import user_config_path

from pipeline.errors import PipelineError
from pipeline.text import printable
from pipeline.viewer.model.session import Session
from pipeline.viewer.model.session_file import SessionFile

MAX_NAME_CHARACTERS = 60
"""At four bytes each, they still fit a file's name."""
MAX_BACKUPS = 8
_SUFFIX = ".conf"
_BACKUP_STEM = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d( \(\d+\))?")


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
