"""A session on disk, in UDPScope's format. A file that could not be read is never replaced."""

from __future__ import annotations

import os
import stat
from contextlib import suppress
from pathlib import Path

from pipeline.errors import PipelineError
from pipeline.runtime.files import absolute, read_limited, write_durably
from pipeline.text import printable
from pipeline.viewer.model.session import Session
from pipeline.viewer.model.session_parser import parse_session
from pipeline.viewer.model.session_words import SessionError
from pipeline.viewer.model.session_writer import session_text
from pipeline.wire.cfg import MAX_FILE_BYTES

__all__ = ["SessionFile", "parse_session", "session_text"]


class SessionFile:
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
        if (data := read_limited(self.path)) is None:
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
