"""Checking input against pydantic models, and wording a refusal for a user."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from pipeline.errors import FieldError

_BOUND_WORDS = {
    "greater_than": "more than",
    "greater_than_equal": "at least",
    "less_than": "less than",
    "less_than_equal": "at most",
}
_UNITS_BY_ENDING = {"_s": " s", "Sec": " s", "ercent": " %"}
"""A field's name ends in its unit, on the bus and over WebSocket."""


class Model(BaseModel):
    """The base of settings, messages and stored files: immutable, and with no unknown field or NaN."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        hide_input_in_errors=True,
        defer_build=True,  # A process uses few of the models that it imports.
    )


class ConflictError(ValueError):
    """From a check of several fields together. It names the one that is best changed."""

    def __init__(self, field: str, problem: str) -> None:
        super().__init__(problem)
        self.field = field


def explain(error: ValidationError, names: Mapping[str, str] | None = None) -> str:
    """The first fault of a refused model, in one line. `names` has what the user calls each field."""
    return str(field_error(error, names))


def field_error(error: ValidationError, names: Mapping[str, str] | None = None, lead: str = "") -> FieldError:
    """As `explain`, after `lead`, with the field apart. One of a nested model is `qualifier.above`."""
    fault, names = error.errors()[0], names or {}
    path, cause = [str(part) for part in fault["loc"]], fault.get("ctx", {}).get("error")
    field = ".".join([*path, cause.field] if isinstance(cause, ConflictError) else path)
    place = names.get(field) or names.get(field.partition(".")[0]) or ".".join(path)
    problem = _problem(fault, field)
    return FieldError(field, problem, f"{lead}{place}: {problem}" if place else lead + problem)


def _problem(fault: Mapping[str, Any], field: str) -> str:
    """pydantic's own words are for programmers, and have no units."""
    kind, limits = fault["type"], fault.get("ctx", {})
    if kind in _BOUND_WORDS:
        (bound,) = limits.values()
        unit = next((unit for ending, unit in _UNITS_BY_ENDING.items() if field.endswith(ending)), "")
        # The value is repeated in the field's unit, since it may have been typed in another.
        found = f", not {fault['input']:.12g}{unit}" if unit and isinstance(fault["input"], float) else ""
        limit = f"{bound:.12g}" if isinstance(bound, float) else bound
        return f"must be {_BOUND_WORDS[kind]} {limit}{unit}{found}"
    if kind == "string_too_long":
        return f"must have at most {limits['max_length']} characters"
    if kind == "string_too_short" and limits["min_length"] == 1:
        return "must not be empty"
    return str(fault["msg"]).removeprefix("Value error, ")
