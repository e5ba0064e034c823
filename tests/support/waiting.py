"""Waiting for a condition instead of for a time."""

import inspect
import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def wait_until(condition: Callable[[], T | None], timeout_s: float = 20.0, *, poll_s: float = 0.02) -> T:
    """Return the condition's first true value, or fail the test."""
    deadline_s = time.monotonic() + timeout_s
    while not (value := condition()):
        if time.monotonic() > deadline_s:
            source = inspect.getsource(condition).strip() if inspect.isfunction(condition) else condition
            raise AssertionError(f"still {value!r} after {timeout_s:g} s: {source}")
        time.sleep(poll_s)
    return value
