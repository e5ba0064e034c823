"""A process's state as a JSON file of one pydantic model.

A `StateFile` is in the data directory and outlives a reboot. A `RunFile` is in the run directory, and lets
a process that was killed be continued by its successor.
"""

from __future__ import annotations

from pathlib import Path
from typing import Generic, TypeVar

from pydantic import BaseModel, ValidationError

from pipeline.errors import PipelineError
from pipeline.runtime.files import read_limited, read_run_file, write_atomically, write_durably
from pipeline.runtime.validation import explain

State = TypeVar("State", bound=BaseModel)


class DamagedFileError(PipelineError):
    """A file does not fit its model. The message names the file and the fault; the caller adds a remedy."""


class StateFile(Generic[State]):
    """A file that is replaced whole, even across a power cut, and that a user may edit.

    The model has a field such as `format: Literal[1]`, so a later version's file is refused as a damaged
    one is. `read` and `write` raise. `load` and `save` are for a process that must run whatever is in the
    file, and they never replace one that they could not read: it may hold someone's unfinished edit.
    """

    def __init__(self, path: Path, model: type[State]) -> None:
        self.path, self._model = path, model
        self.fault = ""
        """Why `load` could not use the file, if it could not."""

    def read(self) -> State | None:
        """None if there is no file. Raises DamagedFileError, or PipelineError if it cannot be read."""
        data = read_limited(self.path)
        try:
            return None if data is None else self._model.model_validate_json(data.decode("utf-8-sig"))
        except (ValidationError, UnicodeDecodeError) as error:
            raise DamagedFileError(_damage(self.path, error)) from None

    def write(self, state: State) -> None:
        """Raises PipelineError, which is a NoRoomOnDiskError if the disk is full."""
        write_durably(self.path, state.model_dump_json(indent=2) + "\n")

    def load(self) -> State | None:
        """None if there is no file, or if it cannot be used, and then `fault` says why."""
        try:
            data = read_limited(self.path)
            if data is not None:
                return self._model.model_validate_json(data.decode("utf-8-sig", "replace"))
        except (PipelineError, ValidationError) as error:
            self.fault = _damage(self.path, error)
        return None

    def save(self, state: State | None) -> None:
        """As `write`, but None deletes the file (which may raise OSError). It does nothing after a fault."""
        if self.fault:
            return
        if state is None:
            self.path.unlink(missing_ok=True)
        else:
            self.write(state)


class RunFile(Generic[State]):
    """A private file that is whole however its writer ends, and that can be written even on a full disk."""

    def __init__(self, path: Path, model: type[State]) -> None:
        self.path, self._model = path, model
        self._written = ""

    def read(self) -> State | None:
        """None if there is no file. Raises DamagedFileError, as for another release's."""
        try:
            return self._model.model_validate_json(read_run_file(self.path))
        except FileNotFoundError:
            return None
        except ValidationError as error:
            raise DamagedFileError(
                f"{self.path} is damaged or from another version ({explain(error)})"
            ) from None

    def write(self, state: State) -> None:
        """Raises OSError. It writes nothing if the file is there, and this object wrote the same last."""
        text = state.model_dump_json()
        if text != self._written or not self.path.exists():
            write_atomically(self.path, text)
            self._written = text


def _damage(path: Path, error: Exception) -> str:
    reason = explain(error) if isinstance(error, ValidationError) else str(error)
    return f"{path} is damaged or from a later version ({reason[:200]})"
