"""The errors that users see. Code tells them apart by their types and fields, never by their words."""

import os


class PipelineError(Exception):
    """Something that a user can mend. The message is one line, naming the cause and the remedy."""


class FieldError(PipelineError):
    """A refusal of one field of a command or a form, so that a form can show it beside that field."""

    def __init__(self, field: str, problem: str, message: str = "") -> None:
        """`problem` leaves it to the form to name the field. `message` stands alone, if that does not."""
        super().__init__(message or problem)
        self.field, self.problem = field, problem

    def __reduce__(self) -> tuple[type["FieldError"], tuple[str, str, str]]:
        return type(self), (self.field, self.problem, str(self))


class HubUnavailableError(PipelineError):
    """No hub runs there, or it did not answer in time."""


class UnknownSignalError(PipelineError, LookupError):
    """A key names no signal, or more than one."""


class DebugUnavailableError(PipelineError):
    """No debug service listens there, or it did not answer in time."""


class BusyError(PipelineError):
    """The gateway has no room for a large reply just now."""


class UnknownShotError(PipelineError):
    """A query names a shot or a recording that was never kept, or has been deleted."""


def reason_of(error: Exception) -> str:
    """An error in a few words. pyarrow's own text for an OSError is several times as long."""
    return os.strerror(error.errno) if isinstance(error, OSError) and error.errno else str(error)
