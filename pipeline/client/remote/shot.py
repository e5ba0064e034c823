"""A shot or a recording on a remote hub, read over that hub's connection. Closing it leaves that open."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from pipeline.client.read_only import ReadOnlyHub
from pipeline.client.remote import query_json
from pipeline.client.remote.link import Event
from pipeline.client.remote.queries import RemoteQueries
from pipeline.protocol.recorder import RECORDING_PREFIX
from pipeline.protocol.results import Block


class RemoteShot(ReadOnlyHub, RemoteQueries):
    def __init__(self, name: str, ask: Callable[..., Event], max_points: int) -> None:
        self._name, self._ask_hub, self._max_points = name, ask, max_points
        calibration = query_json.parse_calibration(self._ask("describe", signals=False))
        kind = "recording" if name.startswith(RECORDING_PREFIX) else "shot"
        super().__init__(f"{name.removeprefix(RECORDING_PREFIX)} is a {kind}", calibration)

    def notes(self) -> list[str]:
        """A line for each thing that it lacks."""
        return list(self._ask("describe", signals=False)["notes"])

    def blocks(self, key: str, timeout_s: float | None = None) -> Iterator[Block]:
        """None arrive."""
        self.extent(key)
        return iter(())

    def _ask(self, kind: str, /, **fields: Any) -> Event:
        return self._ask_hub(kind, shot=self._name, **fields)
