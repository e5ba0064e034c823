"""Turns what changes in a hub into messages, each encoded once for all clients.

It blocks, so it runs off the event loop, in one thread at a time.
"""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from pipeline.client.local import LocalHub
from pipeline.errors import UnknownSignalError
from pipeline.gateway import events
from pipeline.gateway.outbox import Message
from pipeline.protocol.messages import HubState, Reports, Source
from pipeline.store.query.feed import Feed
from pipeline.wire.frames import encode_push
from pipeline.wire.udps import Config

log = logging.getLogger(__name__)


class News(NamedTuple):
    topic: str | None
    """None for a live frame."""
    message: Message | None
    """None when the topic has ceased to exist."""


@dataclass
class _Followed:
    number: int
    feed: Feed
    announced: Config | None = None


class Watcher:
    def __init__(self, hub: LocalHub) -> None:
        self._hub = hub
        self._state: HubState | None = None
        self._reports: Reports | None = None
        self._told: dict[str, Message] = {}
        self._followed: dict[str, _Followed] = {}
        self._faulty: set[str] = set()

    @property
    def has_news_of_control(self) -> bool:
        """Does not block."""
        return self._hub.state is not self._state or self._hub.reports is not self._reports

    def poll(self, *, with_samples: bool) -> list[News]:
        """What has happened since the last call, in the order in which clients must learn it."""
        state, reports = self._hub.state, self._hub.reports
        news: list[News] = []
        if state is not self._state or reports is not self._reports:
            news += self._if_changed(events.SOURCES, events.sources(state, reports))
        if state is not self._state:
            news += self._forget_removed(state)
        for source in state.sources:
            with self._guarded(source.id):
                news += self._poll_source(source, state, with_samples)
        if state is not self._state:
            news += self._if_changed(events.CALIBRATION, events.calibration(state.calibration))
            news += self._if_changed(events.MAX_POINTS, events.max_points(state.max_points))
        self._state, self._reports = state, reports
        return news

    def skip_samples(self) -> None:
        """Pass over what arrived while nobody watched."""
        for source_id, followed in self._followed.items():
            with self._guarded(source_id):
                followed.feed.skip()

    def _poll_source(self, source: Source, state: HubState, with_samples: bool) -> list[News]:
        source_id, label = source.id, source.settings.label
        # The feed comes before the CONFIG is read, so whatever is sent after a `config` event is pushed.
        if source_id not in self._followed:
            self._followed[source_id] = _Followed(source.number, self._hub.feed(source_id))
        followed = self._followed[source_id]
        vectors = tuple(e.signal for e in state.layouts if e.layout == "vector" and e.source == label)
        samples = followed.feed.advance(state.settings.max_push_points, vectors) if with_samples else []
        # And the CONFIG is read after the samples, so it is never older than they are.
        config = self._hub.config(source_id)
        news = []
        if config is not None and config is not followed.announced:
            if config != followed.announced:  # A client may clear its plots at each one.
                news.append(News(events.config_topic(source_id), events.config(source_id, config)))
            followed.announced = config
        if samples:
            news.append(News(None, Message([encode_push(source_id, samples)], is_text=False)))
        return news

    def _forget_removed(self, state: HubState) -> list[News]:
        # By number, since a source that is removed and added again has its old id but new rings.
        numbers = {source.number for source in state.sources}
        self._faulty &= {source.id for source in state.sources}
        removed = [source_id for source_id, each in self._followed.items() if each.number not in numbers]
        for source_id in removed:
            del self._followed[source_id]
        return [News(events.config_topic(source_id), None) for source_id in removed]

    def _if_changed(self, topic: str, message: Message) -> list[News]:
        if topic in self._told and self._told[topic].pieces == message.pieces:
            return []
        self._told[topic] = message
        return [News(topic, message)]

    @contextmanager
    def _guarded(self, source_id: str) -> Iterator[None]:
        """One source's trouble must not stop the others' pushes, nor fill the log at the push rate."""
        try:
            yield
        except UnknownSignalError:
            pass  # It has just been removed.
        except Exception:
            if source_id not in self._faulty:
                self._faulty.add(source_id)
                log.exception("cannot read source %s", source_id)
