"""The hub's sources and signals, as the window names them."""

from __future__ import annotations

import math
import re
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property

from pipeline.protocol.queries import SignalInfo, SourceInfo
from pipeline.protocol.settings import Calibration
from pipeline.text import printable


@dataclass(frozen=True)
class Entry:
    """A signal, or one element of it."""

    info: SignalInfo
    calibration: Calibration | None
    title: str
    """Its name, with its source's if another has the same. Safe to show."""
    index: str = ""
    """Such as `[3]`."""
    shot: str = ""
    """The name of the overlaid shot that it belongs to, if it is not the hub's."""

    @property
    def hub_key(self) -> str:
        return self.info.key + self.index

    @property
    def answer_key(self) -> str:
        """Tells its figures and spectra from those of the same signal in a shot."""
        return f"{self.shot}\n{self.hub_key}" if self.shot else self.hub_key

    @property
    def key(self) -> str:
        return _labelled(self.info) + self.index

    @cached_property
    def unit(self) -> str:
        return printable((self.calibration and self.calibration.unit) or self.info.unit)

    @property
    def is_vector(self) -> bool:
        return self.info.layout == "vector" and not self.index

    @property
    def range(self) -> tuple[float, float] | None:
        """As declared, in calibrated units."""
        if not (self.info.range and self.calibration):
            return self.info.range
        low, high = sorted(end * self.calibration.scale + self.calibration.offset for end in self.info.range)
        return (low, high) if low < high and math.isfinite(high - low) else None

    def element(self, index: int) -> Entry:
        return replace(self, title=f"{self.title}[{index}]", index=f"[{index}]")


@dataclass(frozen=True)
class Catalogue:
    """The hub's signals and calibrations at one moment. It never changes: a new listing makes another."""

    signals: tuple[SignalInfo, ...] = ()
    calibrations: tuple[Calibration, ...] = ()

    @cached_property
    def entries(self) -> tuple[Entry, ...]:
        by_signal = {(each.source, each.signal): each for each in self.calibrations}
        uses = Counter(signal.name for signal in self.signals)
        return tuple(
            Entry(
                signal,
                by_signal.get((signal.source_label, signal.name)),
                printable(signal.name if uses[signal.name] == 1 else _labelled(signal)),
            )
            for signal in self.signals
        )

    def find(self, key: str) -> Entry | None:
        """By the hub's rules for a key, but with no search for a near miss, since each frame asks."""
        entry = self._by_key.get(key)
        if entry:
            return entry
        indexed = re.fullmatch(r"(.*)\[([0-9]{1,10})\]", key, re.DOTALL)
        entry = self._by_key.get(indexed[1]) if indexed else None
        if indexed and entry and int(indexed[2]) < entry.info.elements:
            return entry.element(int(indexed[2]))
        return None

    @cached_property
    def _by_key(self) -> dict[str, Entry]:
        uses = Counter(signal.name for signal in self.signals)
        bare = {entry.info.name: entry for entry in self.entries if uses[entry.info.name] == 1}
        return (
            bare | {each.key: each for each in self.entries} | {each.hub_key: each for each in self.entries}
        )


def _labelled(signal: SignalInfo) -> str:
    return f"{signal.source_label or signal.source_id}:{signal.name}"


def source_title(source: SourceInfo) -> str:
    return printable(source.label or source.id)
