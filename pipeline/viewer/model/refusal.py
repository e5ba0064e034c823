"""Why the hub refused something, on its way from a worker's thread to the screen."""

from __future__ import annotations

from pipeline.errors import FieldError
from pipeline.text import printable


class Reason(str):
    """The message, which any widget can show. A form also finds in it the field that is at fault."""

    field = problem = ""

    @classmethod
    def of(cls, error: Exception) -> Reason:
        reason = cls(printable(str(error) or type(error).__name__))
        if isinstance(error, FieldError):
            reason.field, reason.problem = error.field, printable(error.problem)
        return reason
