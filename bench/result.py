"""One measured figure and its target."""

from __future__ import annotations

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Result:
    measure: str
    value: float
    detail: str
    at_least: float = -math.inf
    at_most: float = math.inf

    @property
    def holds(self) -> bool:
        return self.at_least <= self.value <= self.at_most

    @property
    def target(self) -> str:
        if self.at_least > -math.inf:
            return f">= {self.at_least:g}"
        return f"<= {self.at_most:g}" if self.at_most < math.inf else "none"
