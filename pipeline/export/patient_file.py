"""A file that HDF5 can always close. The library crashes the process once one of its writes has failed."""

from __future__ import annotations

import io
from pathlib import Path
from typing import Any


class PatientFile(io.FileIO):
    """From a failure on, what is written stays in memory. So its owner must `check` often."""

    def __init__(self, path: Path) -> None:
        super().__init__(path, "r+")
        self._failure: OSError | None = None
        self._unwritten: list[tuple[int, bytes]] = []

    def check(self) -> None:
        if self._failure:
            raise self._failure

    def write(self, data: Any, /) -> int:
        offset, rest = self.tell(), memoryview(data)
        try:
            while len(rest) and not self._failure:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self._failure = OSError(*error.args)  # Without a traceback, which would hold on to HDF5's buffer.
        if self._failure:
            self._unwritten.append((offset, bytes(data)))
        return len(data)

    def readinto(self, buffer: Any, /) -> int:
        offset, view = self.tell(), memoryview(buffer).cast("B")
        count = super().readinto(view) or 0
        view[count:] = bytes(len(view) - count)
        for at, data in self._unwritten:
            first, end = max(at, offset), min(at + len(data), offset + len(view))
            if first < end:
                view[first - offset : end - offset] = data[first - at : end - at]
        return len(view)

    def truncate(self, size: int | None = None, /) -> int:
        try:
            super().truncate(size)
        except OSError as error:
            self._failure = self._failure or error
        return size or 0
