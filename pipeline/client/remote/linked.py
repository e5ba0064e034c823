"""What the two remote hubs share: a link that is made again when it is lost, and the checks on arguments."""

from __future__ import annotations

import threading
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

from pipeline.client.hub import Hub, SourceInfo
from pipeline.client.remote.dial import Address
from pipeline.client.remote.link import CLOSED, Event, Link
from pipeline.client.remote.query_json import SOURCE_NAMES
from pipeline.client.trigger import CaptureNews
from pipeline.errors import HubUnavailableError, PipelineError
from pipeline.protocol.marte_sources import one_source
from pipeline.protocol.ranges import LATEST_NS
from pipeline.protocol.settings import MAX_WINDOW_S

KEYS_PER_QUERY = 64
"""A gateway takes a query of more for a large one."""


class LinkedHub(Hub):
    """A call fails if the connection is lost during it. The next call connects again."""

    is_remote = True

    def __init__(self, address: Address) -> None:
        self._address = address
        self._current: Link | None = None
        self._linking = threading.Lock()
        self._is_closed = False
        self._kept_s = 0.0
        self._link()

    @abstractmethod
    def _hear(self, event: Event, news: CaptureNews) -> None: ...

    @abstractmethod
    def _open(self) -> Link:
        """A new link, ready for use."""

    @abstractmethod
    def _send_window(self, link: Link) -> None: ...

    @property
    def is_answering(self) -> bool:
        link = self._current
        return link is not None and not link.end and not link.is_silent

    def keep(self, seconds: float) -> None:
        if not 0 <= seconds <= MAX_WINDOW_S:
            raise PipelineError(f"a window of {seconds} s is outside 0 to {MAX_WINDOW_S:g} s")
        self._kept_s = float(seconds)
        self._send_window(self._link())

    def close(self) -> None:
        self._is_closed = True
        with self._linking:
            if self._current:
                self._current.close()

    @property
    def _capture_news(self) -> CaptureNews:  # type: ignore[override]
        return self._link().news

    def _link(self) -> Link:
        with self._linking:
            if self._is_closed:
                raise HubUnavailableError(CLOSED)
            if self._current and self._current.end:
                self._current.close()
                self._current = None
            if self._current is None:
                self._current = self._open()
                if self._kept_s:
                    self._send_window(self._current)
            return self._current


def source_fields(addr: str, label: str, settings: dict[str, Any], others: Sequence[SourceInfo]) -> Event:
    """Those of `addSource`. They are checked here, since a hub ignores a field that is misspelt."""
    source = one_source(addr, label, settings, [other.label for other in others])
    given = source.model_dump(exclude_defaults=True)
    return {SOURCE_NAMES.get(name, name): value for name, value in given.items()}


def batches(keys: Sequence[str], most: int = KEYS_PER_QUERY) -> list[Sequence[str]]:
    return [keys[at : at + most] for at in range(0, len(keys), most)]


def checked_points(points: float) -> int:
    if not points >= 2:
        raise PipelineError(f"an envelope needs at least 2 points, not {points}")
    return int(min(points, LATEST_NS))
