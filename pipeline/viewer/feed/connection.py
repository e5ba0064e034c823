"""Reaching the hub, and what it says of its sources and signals."""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from pipeline.client.hub import Hub, SourceInfo
from pipeline.client.remote.full import BaseProtocolError
from pipeline.errors import HubUnavailableError
from pipeline.viewer.model.catalogue import Catalogue

LATEST_REACH_NS = 1000
"""A base-protocol hub's times are rounded by up to a quarter of this."""
LATEST_POINTS = 256


class Connection:
    """A remote hub mends its own link. This makes the first one, and another if the hub changes kind."""

    def __init__(self, connect: Callable[[], Hub]) -> None:
        self._connect = connect
        self._lock = threading.Lock()
        self._is_closed = False
        self.hub: Hub | None = None

    def list_all(self) -> tuple[tuple[SourceInfo, ...], Catalogue]:
        hub = self.hub or self._open()
        try:
            return tuple(hub.sources()), Catalogue(tuple(hub.signals()), tuple(hub.calibrations()))
        except BaseProtocolError:
            self.hub = None
            hub.close()
            raise

    def close(self) -> None:
        with self._lock:
            self._is_closed, hub, self.hub = True, self.hub, None
        if hub:
            hub.close()

    def _open(self) -> Hub:
        hub = self._connect()
        with self._lock:
            if not self._is_closed:
                self.hub = hub
                return hub
        hub.close()
        raise HubUnavailableError("the window has been closed")


def latest_values(hub: Hub, keys: Sequence[str]) -> dict[str, Any]:
    """Each as an array of one raw value. The signals of one update are read together."""
    by_time = defaultdict[int, dict[str, str]](dict)
    for key, runs in hub.runs_of(keys).items():
        if runs:
            by_time[runs[-1].stop_ns][key + runs[-1].suffix] = key
    return {
        alike[run_key]: trace.values[-1:]
        for newest_ns, alike in by_time.items()
        for run_key, trace in hub.envelopes(
            list(alike), newest_ns - LATEST_REACH_NS, newest_ns + LATEST_REACH_NS, LATEST_POINTS
        ).items()
        if len(trace)
    }
