"""A loop's signal: the place of its value, and the reading of values that a command gives for it."""

from __future__ import annotations

import math
import re
from decimal import Decimal
from typing import Any

import numpy as np

from pipeline.errors import PipelineError
from pipeline.producer.signals import Signal, lengths_of

_DECIMAL = re.compile(r"[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]{1,4})?")
_PREFIXED = re.compile(r"[+-]?0([xX][0-9a-fA-F]+|[oO][0-7]+|[bB][01]+)")
_NOT_FINITE = re.compile(r"[+-]?(nan|inf|infinity)", re.IGNORECASE | re.ASCII)
_LONGEST_NUMBER = 100


class Variable:
    """One signal of a loop, which reads and writes its `value` like any attribute."""

    __slots__ = ("aliases", "dtype", "elements", "name", "shape", "unit", "value")

    def __init__(self, signal: Signal) -> None:
        self.name, self.unit = signal.name, signal.unit
        self.dtype: np.dtype[Any] = np.dtype(signal.dtype).newbyteorder("<")
        self.shape = lengths_of(signal)
        self.elements = math.prod(self.shape)
        self.aliases: tuple[str, ...] = ()
        self.value: Any = np.zeros(self.shape, self.dtype) if self.shape else self.dtype.type(0).item()

    def __repr__(self) -> str:
        return f"<signal {self.name} = {self.value!r}>"


def parse_number(variable: Variable, text: str) -> int | float:
    """One element, as the signal's type holds it."""
    is_float = variable.dtype.kind == "f"
    refusal = f"{variable.name} is {variable.dtype.name}, which"
    if _NOT_FINITE.fullmatch(text):
        if is_float:
            return float(text)
        raise PipelineError(f"{refusal} cannot be {text}")
    if len(text) > _LONGEST_NUMBER or not (_DECIMAL.fullmatch(text) or _PREFIXED.fullmatch(text)):
        raise PipelineError(f"{text!r:.60} is not a number, such as 2, -0.5, 1e-3 or 0xFF")
    exact = Decimal(int(text, 0) if _PREFIXED.fullmatch(text) else text)
    if is_float:
        with np.errstate(over="ignore", under="ignore"):
            rounded = float(variable.dtype.type(float(exact)))
        if math.isinf(rounded):
            largest = float(np.finfo(variable.dtype).max)
            raise PipelineError(
                f"{refusal} has the range {-largest:g} to {largest:g}; {text} is out of range"
            )
        return rounded
    limits = np.iinfo(variable.dtype)
    if not limits.min <= exact <= limits.max:
        raise PipelineError(f"{refusal} has the range {limits.min} to {limits.max}; {text} is out of range")
    if exact != int(exact):
        raise PipelineError(f"{refusal} holds whole numbers, and not {text}")
    return int(exact)


def parse_value(variable: Variable, text: str) -> Any:
    """A number, or for an array one for each element or one for all, with any brackets and commas."""
    if not variable.shape:
        return parse_number(variable, text)
    words = re.findall(r"[^\s,{}\[\]]+", text)
    if len(words) not in (1, variable.elements):
        raise PipelineError(
            f"{variable.name} has {variable.elements} elements, but {len(words)} values were given;"
            " give one for each, or one for all"
        )
    return np.resize(
        np.array([parse_number(variable, word) for word in words], variable.dtype), variable.shape
    )


def as_json(value: Any) -> Any:
    """JSON has no NaN or infinity, so they are text. What is no number at all is null."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [as_json(element) for element in value]
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else str(float(value))
    return int(value) if isinstance(value, int) and -(2**63) <= value < 2**64 else None
