"""Which of the layouts that users have given a source's arrays fit its CONFIG. Pure."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from pipeline.protocol.settings import ArrayLayout
from pipeline.store.vectors import fit_vectors
from pipeline.wire.udps import Config, Descriptor


class Split(NamedTuple):
    """A matrix whose rows or columns are channels."""

    layout: ArrayLayout
    channels: int
    elements: int
    """Of one channel in each cycle."""

    @classmethod
    def of(cls, matrix: Descriptor, layout: ArrayLayout) -> Split:
        sides = matrix.num_rows, matrix.num_cols
        return cls(layout, *(sides if layout == "rows" else sides[::-1]))

    def names(self, matrix: str) -> list[str]:
        return [
            f"{matrix}[{k},:]" if self.layout == "rows" else f"{matrix}[:,{k}]" for k in range(self.channels)
        ]


@dataclass
class Arrays:
    """Signals are given by their index in the CONFIG."""

    splits: dict[int, Split] = field(default_factory=dict)
    ignored: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    """The names whose layout does not fit, by the reason."""

    def as_channels(self, config: Config) -> Config:
        """With each split matrix in the shape of one channel, which is what decides how it is timed."""
        signals = list(config.signals)
        for index, split in self.splits.items():
            signals[index] = replace(signals[index], num_rows=split.elements, num_cols=1)
        return replace(config, signals=tuple(signals))


def fit_layouts(
    config: Config, layouts: Mapping[str, ArrayLayout], timed: Mapping[int, list[int]], max_signals: int
) -> Arrays:
    """`timed` lists the signals that each time signal times."""
    arrays, signals = Arrays(), config.signals
    indices = {signal.name: index for index, signal in enumerate(signals)}
    room = max_signals - len(signals)
    vectors = fit_vectors(config, (name for name, layout in layouts.items() if layout == "vector"))
    for name, layout in sorted(item for item in layouts.items() if item[1] != "burst"):
        if (index := indices.get(name)) is None:
            arrays.ignored["its layout is ignored, since the CONFIG has no such signal"].append(name)
        elif signals[index].elements == 1:
            arrays.ignored["its layout is ignored, since it is a scalar"].append(name)
        elif layout == "vector":
            if why := vectors.misfits.get(name):
                arrays.ignored[f"pushed as a burst, since {why}"].append(name)
        elif misfit := _matrix_misfit(signals[index], layout, indices, room, is_time=index in timed):
            arrays.ignored[misfit].append(name)
        else:
            arrays.splits[index] = Split.of(signals[index], layout)
            room -= arrays.splits[index].channels - 1
    for index, users in timed.items():
        # With a stamp for each element of its matrices, it is a matrix itself, whatever shape it declares.
        times = signals[index]
        splits = {arrays.splits.get(user) for user in users if signals[user].elements == times.elements}
        split = splits.pop() if len(splits) == 1 else None
        if split and split.channels - 1 <= room and indices.keys().isdisjoint(split.names(times.name)):
            arrays.splits[index] = split
            room -= split.channels - 1
    return arrays


def _matrix_misfit(
    signal: Descriptor, layout: ArrayLayout, names: Mapping[str, int], room: int, *, is_time: bool
) -> str:
    if min(signal.num_rows, signal.num_cols) <= 1:
        return "its layout is ignored, since it is not a matrix"
    if is_time:
        return "its layout is ignored, since a time signal takes that of the matrices that it times"
    split = Split.of(signal, layout)
    if split.channels - 1 > room:
        return "its layout is ignored, since its channels would be too many signals (MaxSignals)"
    if any(name in names for name in split.names(signal.name)):
        return "its layout is ignored, since another signal has the name of one of its channels"
    return ""
