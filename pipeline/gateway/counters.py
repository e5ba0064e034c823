"""What a gateway refuses or discards, by name."""

from __future__ import annotations

from enum import StrEnum, auto

from pipeline.errors import FieldError, PipelineError


class Count(StrEnum):
    """The names are those that `stats` and `/metrics` show."""

    BAD_REQUESTS = auto()
    BAD_COMMANDS = auto()
    REFUSED_COMMANDS = auto()
    OVERSIZED_COMMANDS = auto()
    UNAUTHORISED_COMMANDS = auto()
    OVERSIZED_ZOOMS = auto()
    BUSY_ZOOMS = auto()
    EXCESS_CLIENTS = auto()
    STALLED_CLIENTS = auto()
    SKIPPED_FRAMES = auto()
    SKIPPED_CAPTURES = auto()
    SKIPPED_TRIGGER_STATES = auto()
    FOREIGN_ORIGINS = auto()
    FOREIGN_HOSTS = auto()
    WRONG_TOKENS = auto()
    INTERNAL_ERRORS = auto()


Counters = dict[Count, int]
"""Changed only on the event loop. Every key is there from the start, so any thread may read it."""


def new_counters() -> Counters:
    return dict.fromkeys(Count, 0)


class RefusalError(PipelineError):
    """A request that is turned down. Whoever tells the client also counts it."""

    def __init__(self, count: Count, message: str) -> None:
        super().__init__(message)
        self.count = count


class BadFieldError(FieldError):
    """A command that the gateway itself finds malformed."""


def count_of(error: PipelineError) -> Count:
    if isinstance(error, BadFieldError):
        return Count.BAD_COMMANDS
    return error.count if isinstance(error, RefusalError) else Count.REFUSED_COMMANDS
