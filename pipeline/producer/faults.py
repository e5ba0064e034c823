"""A Streamer behind a bad network."""

from __future__ import annotations

import random
from collections.abc import Iterable
from typing import Any

from pipeline.producer.signals import Signal
from pipeline.producer.streamer import Streamer


class FaultyStreamer(Streamer):
    """`loss` and `reorder` are shares of the updates, not of datagrams, so they match what a hub counts."""

    def __init__(self, signals: Iterable[Signal], *, loss: float, reorder: float, seed: int, **options: Any):
        super().__init__(signals, **options)
        self._loss = loss
        self._reorder = reorder
        self._dice = random.Random(seed)
        self._late: list[bytes] = []

    def close(self) -> None:
        if late := self._take_late():
            super()._publish(late)
        self._reorder = 0.0  # Nothing follows the last update, so it cannot be held back.
        super().close()

    def _publish(self, datagrams: list[bytes]) -> None:
        if self._dice.random() < self._loss:
            del datagrams[self._dice.randrange(len(datagrams))]
        if not self._late and self._dice.random() < self._reorder:
            self._dice.shuffle(datagrams)
            self._late = datagrams
        else:
            super()._publish(datagrams + self._take_late())

    def _take_late(self) -> list[bytes]:
        late, self._late = self._late, []
        return late
