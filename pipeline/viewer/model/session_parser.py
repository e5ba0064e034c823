"""Reads a session. The file is a run of words, so its line breaks and indentation mean nothing."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar, cast, get_args

from pydantic import ValidationError

from pipeline.analysis.spectrum import SpectrumSettings
from pipeline.protocol.settings import Calibration, SignalLayout
from pipeline.protocol.source_settings import SourceSettings
from pipeline.protocol.triggers import Qualifier, TriggerSettings
from pipeline.runtime.validation import Model, explain
from pipeline.viewer.model import session_keys as keys
from pipeline.viewer.model.overlays import MAX_OVERLAYS
from pipeline.viewer.model.panes import MAX_PANES, MAX_TRACES, Node, Orientation, Pane, Plot, Split
from pipeline.viewer.model.session import OverlaidShot, Session, StreamerAddress
from pipeline.viewer.model.session_words import (
    SessionError,
    Word,
    choice,
    cited,
    integer,
    suggestion,
    switch,
    words_of,
)

MAX_ENTRIES = 16_384
"""Of calibrations, and of arrays. A hub takes no more."""
_ONCE = ("source", "trigger", "cursors", "view", "tree")
_REPEATED = ("calibration", "array", "overlay")
_IN_TREE = ("split", "leaf", "sig")

T = TypeVar("T")
M = TypeVar("M", bound=Model)


def parse_session(text: str) -> Session:
    """Raises PipelineError, with the line and the cause. A text with no words is a new session."""
    return _Parser(text).parse()


class _Parser:
    def __init__(self, text: str) -> None:
        self._words = words_of(text)
        self._next = next(self._words, None)
        self._line = 1
        self._session = Session()
        self._pane_count = 1

    def parse(self) -> Session:
        if self._next:
            self._header()
        statements = {
            "source": self._source,
            "trigger": self._trigger,
            "cursors": self._cursors,
            "view": self._view,
            "tree": self._tree,
            "calibration": self._calibration,
            "array": self._array,
            "overlay": self._overlay,
        }
        seen = set()
        while self._next:
            keyword = self._keyword("a statement")
            if keyword == "sig":
                raise self._fault("a sig must follow a leaf of the tree")
            if keyword in _IN_TREE:
                raise self._fault(f"this {keyword} is outside the tree, in which each split has two children")
            if keyword in seen and keyword in _ONCE:
                raise self._fault(f"{keyword} is given twice; remove one")
            seen.add(keyword)
            statements[keyword]()
        return self._session

    # Statements

    def _header(self) -> None:
        if self._take("udpscope").written.lower() != "udpscope":
            raise self._fault(f"this is not a session file, which begins with `udpscope {keys.VERSION}`")
        if (version := self._argument("the version", integer)) != keys.VERSION:
            raise self._fault(f"this is version {version} of the format, and only {keys.VERSION} can be read")

    def _source(self) -> None:
        (fields,) = self._fields("source", keys.SOURCE)
        source = self._session.source = StreamerAddress(**fields)
        names = {"addr": "host", "multicast_group": "multicast", "interface": "iface"}
        try:
            source_settings(source, label="")
        except ValidationError as error:
            raise self._fault(explain(error, names)) from None

    def _trigger(self) -> None:
        fields, qualifier, arming = self._fields("trigger", keys.TRIGGER, keys.QUALIFIER, keys.ARMING)
        if qualifier:
            fields["qualifier"] = self._model(Qualifier, qualifier, keys.QUALIFIER)
        if fields:
            self._session.trigger = self._model(TriggerSettings, fields, keys.TRIGGER)
        vars(self._session).update(arming)

    def _cursors(self) -> None:
        self._session.has_cursors = self._argument("the cursors' state", switch)
        self._session.cursors_ns = (
            self._argument("cursor A's time", keys.cursor),
            self._argument("cursor B's time", keys.cursor),
        )

    def _view(self) -> None:
        fields, size = self._fields("view", keys.VIEW, keys.SIZE)
        width_pt, height_pt = self._session.size_pt
        self._session.size_pt = size.get("width", width_pt), size.get("height", height_pt)
        vars(self._session).update(fields)

    def _calibration(self) -> None:
        self._entry("calibration", Calibration, keys.CALIBRATION, self._session.calibrations)

    def _array(self) -> None:
        self._entry("array", SignalLayout, keys.ARRAY, self._session.layouts)

    def _overlay(self) -> None:
        (fields,) = self._fields("overlay", keys.OVERLAY)
        if len(fields) < len(keys.OVERLAY):
            raise self._fault("an overlay needs both shot and time")
        if len(self._session.overlays) == MAX_OVERLAYS:
            raise self._fault(f"a session is limited to {MAX_OVERLAYS} overlays")
        self._session.overlays += (OverlaidShot(**fields),)

    def _entry(self, keyword: str, model: type[M], table: keys.Keys, entries: list[M]) -> None:
        if len(entries) == MAX_ENTRIES:
            raise self._fault(f"a session is limited to {MAX_ENTRIES:,} {keyword} entries")
        entries.append(self._model(model, self._fields(keyword, table)[0], table))

    def _tree(self) -> None:
        self._session.tree = self._node()

    def _node(self) -> Node:
        keyword = self._keyword("a split or a leaf of the tree")
        if keyword == "leaf":
            return self._leaf()
        if keyword != "split":
            raise self._fault(f"found {keyword} where the tree needs a split or a leaf")
        self._pane_count += 1
        if self._pane_count > MAX_PANES:
            raise self._fault(f"a session is limited to {MAX_PANES} panes")
        orientation = self._argument("the split's direction", choice(*get_args(Orientation)))
        ratio = self._argument("the split's ratio", keys.ratio)
        return Split(cast(Orientation, orientation), ratio, self._node(), self._node())

    def _leaf(self) -> Pane:
        fields, spectrum = self._fields("leaf", keys.PANE, keys.SPECTRUM)
        pane = Pane(**fields, spectrum=SpectrumSettings(**spectrum))
        while self._next and self._next.written.lower() == "sig":
            self._take("sig")
            if len(pane.plots) == MAX_TRACES:
                raise self._fault(f"a pane is limited to {MAX_TRACES} signals")
            # The reference does not quote, so a bare name may hold `=`.
            word = self._take("the signal's name")
            if word.key.lower() in keys.PLOT or not (text := word.written if word.key else word.value):
                raise self._fault("a sig needs the signal's name first")
            key = self._read(word._replace(value=text), keys.name)
            pane.plots.append(Plot(key, **self._fields("sig", keys.PLOT)[0]))
        return pane

    # Words

    def _take(self, wanted: str) -> Word:
        if not (word := self._next):
            raise self._fault(f"the file ends before {wanted}")
        self._line, self._next = word.line, next(self._words, None)
        return word

    def _keyword(self, wanted: str) -> str:
        written = self._take(wanted).written
        if written.lower() in (known := (*_ONCE, *_REPEATED, *_IN_TREE)):
            return written.lower()
        if self._next and self._next.written.startswith("="):
            raise self._fault(f"there is a space between {cited(written)} and its `=`; remove it")
        raise self._fault(
            f"found {cited(written)} in place of {wanted} (a name with spaces needs double quotes);"
            f" {suggestion(written, known)}"
        )

    def _argument(self, wanted: str, read: Callable[[str], T]) -> T:
        word = self._take(wanted)
        return self._read(word._replace(value=word.written) if word.key else word, read, f"{wanted} ")

    def _read(self, word: Word, read: Callable[[str], T], what: str = "") -> T:
        try:
            return read(word.value)
        except ValueError as error:
            raise self._fault(f"{what}{cited(word.written)} {error}") from None

    def _fields(self, keyword: str, *tables: keys.Keys) -> list[dict[str, Any]]:
        """The `key=value` words that come next: for each table, the values by field."""
        found: list[dict[str, Any]] = [{} for _ in tables]
        while self._next and self._next.key:
            word = self._take("a key")
            name = word.key.lower()
            for table, fields in zip(tables, found, strict=True):
                if key := table.get(name):
                    if key.field in fields:
                        raise self._fault(f"{name} is given twice for one {keyword}; remove one")
                    fields[key.field] = self._read(word, key.read)
                    break
            else:
                known = [each for table in tables for each in table]
                raise self._fault(f"{keyword} has no key {cited(word.key)}; {suggestion(name, known)}")
        return found

    def _model(self, model: type[M], fields: dict[str, Any], table: keys.Keys) -> M:
        try:
            return model(**fields)
        except ValidationError as error:
            raise self._fault(explain(error, {key.field: name for name, key in table.items()})) from None

    def _fault(self, reason: str) -> SessionError:
        return SessionError(self._line, reason)


def source_settings(streamer: StreamerAddress, label: str) -> SourceSettings:
    """The streamer as a hub's source. Raises ValidationError if no hub would take it."""
    return SourceSettings(
        label=label,
        addr=f"{streamer.host}:{streamer.port}",
        multicast_group=streamer.multicast,
        interface=streamer.interface,
        data_port=streamer.data_port,
        silence_s=streamer.silence_s,
    )
