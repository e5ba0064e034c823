"""Lets several windows share one session file without losing each other's layouts."""

from __future__ import annotations

from contextlib import suppress
from copy import deepcopy
from pathlib import Path

from PyQt6.QtCore import QLockFile

from pipeline.viewer.model.saved_layouts import SavedLayouts
from pipeline.viewer.model.session import Session
from pipeline.viewer.model.session_file import SessionFile


class SessionKeeper:
    """The file belongs to the first window that opens it, for as long as that is open.

    Another window saves its changes as a backup. What replaces a session that it did not load makes a backup
    of that.
    """

    def __init__(self, file: SessionFile, session: Session, *, claims: bool) -> None:
        """A window that saves only when it is told to makes no claim."""
        self.file = file
        self._known = deepcopy(session)
        """As this window last loaded or saved it."""
        self._lock = QLockFile(str(file.path.with_name(f".{file.path.name}.lock")))
        self._lock.setStaleLockTime(0)  # It lapses with its process, and not with time.
        self._is_first = claims and self._claim()
        self._has_saved = False

    def _claim(self) -> bool:
        """Whether no other window has the file. Where no lock can be made, the save says what is wrong."""
        with suppress(OSError):
            self.file.path.parent.mkdir(parents=True, exist_ok=True)
        is_locked = self._lock.isLocked() or self._lock.tryLock(0)
        return is_locked or self._lock.error() != QLockFile.LockError.LockFailedError

    def save(self, session: Session) -> None:
        """As the user asks, whichever window this is."""
        stored = SessionFile(self.file.path).load()
        is_own = (self._is_first or self._has_saved) and _work(stored) == _work(self._known)
        if not is_own and _work(stored) not in (_work(session), _work(Session())):
            SavedLayouts().back_up(stored)
        self.file.save(session)
        self._known, self._has_saved = deepcopy(session), True

    def close(self, session: Session) -> Path | None:
        """Returns the backup that took the session, if the file is another window's."""
        try:
            if not self._is_first and _work(session) == _work(self._known):
                return None
            if not self._claim():
                return SavedLayouts().back_up(session)
            self.save(session)
            return None
        finally:
            self._lock.unlock()


def _work(session: Session) -> object:
    """What takes long to make again. The rest changes with every use of a window."""
    return session.tree, session.calibrations, session.layouts
