"""The statements of a session file, in UDPScope's format: their keys, their writer and their parser.

The file is a run of words, so its line breaks and indentation mean nothing. A key that UDPScope lacks is
written only where it differs from its default.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple, TypeVar, cast, get_args, get_type_hints

from pydantic import ValidationError

from pipeline.client.keys import MAX_KEY_CHARACTERS
from pipeline.protocol.settings import ArrayLayout, Calibration, SignalLayout
from pipeline.protocol.source_settings import SourceSettings
from pipeline.protocol.triggers import Qualifier, TriggerSettings
from pipeline.runtime.validation import Model, explain
from pipeline.viewer.model.layout import (
    MAX_PANES,
    MAX_TRACES,
    WIDTH_RANGE_PT,
    Node,
    Orientation,
    Pane,
    Plot,
    Split,
)
from pipeline.viewer.model.shots import MAX_OVERLAYS
from pipeline.viewer.model.state import OverlaidShot, Session, StreamerAddress
from pipeline.viewer.model.timeline import MAX_SPAN_NS, MIN_SPAN_NS
from pipeline.viewer.panes.kind import Option
from pipeline.viewer.panes.table import KINDS
from pipeline.viewer.session.words import (
    SessionError,
    Word,
    choice,
    cited,
    integer,
    nanoseconds,
    number,
    spell,
    spell_seconds,
    suggestion,
    switch,
    within,
    words_of,
)

VERSION = 1
MAX_SIZE_PT = 32767
"""The most that X11 gives a window."""
MAX_ENTRIES = 16_384
"""Of calibrations, and of arrays. A hub takes no more."""
_ONCE = ("source", "trigger", "cursors", "view", "tree")
_REPEATED = ("calibration", "array", "overlay")
_IN_TREE = ("split", "leaf", "sig")
_UDPSCOPE_SOURCE = ("host", "port", "multicast", "iface", "dataport")
_UDPSCOPE_TRIGGER = ("signal", "edge", "thr", "hyst", "win", "pre", "mode")
_INDENT = "  "
T = TypeVar("T")
M = TypeVar("M", bound=Model)


# The keys of each statement


class Key(NamedTuple):
    """One `key=value` of a statement: the field that it sets, and how its value is read and written."""

    field: str
    read: Callable[[str], Any]
    write: Callable[[Any], str] = spell


Keys = dict[str, Key]


def _name(text: str) -> str:
    if len(text) > MAX_KEY_CHARACTERS:
        raise ValueError(f"is over the limit of {MAX_KEY_CHARACTERS} characters")
    if re.search("[\ud800-\udfff]", text):
        raise ValueError("holds half of a surrogate pair")
    return text


def _ratio(text: str) -> float:
    value = number(text)
    if not 0 < value < 1:
        raise ValueError("must be above 0 and below 1")
    return value


def _positive(text: str) -> float:
    value = number(text)
    if value <= 0:
        raise ValueError("must be above 0")
    return value


def _colour(text: str) -> str:
    if not re.fullmatch("(#[0-9A-Fa-f]{6})?", text):
        raise ValueError("is not a colour such as #89b4fa")
    return text.lower()


def _trigger_name(text: str) -> str:
    if not 1 <= len(text) <= 64 or not text.isprintable():
        raise ValueError("must have 1 to 64 printable characters")
    return text


def _literal(owner: type, field: str) -> Key:
    return Key(field, choice(*get_args(get_type_hints(owner)[field])))


def _option_key(option: Option[Any]) -> Key:
    if isinstance(option.default, bool):
        return Key(option.word, switch)
    if option.limits:
        return Key(
            option.word, within(integer if isinstance(option.default, int) else number, *option.limits)
        )
    return Key(option.word, choice(*option.choices))


_instant_ns = nanoseconds(-(2**63), 2**63 - 1)

SOURCE = {
    "host": Key("host", _name),
    "port": Key("port", within(integer, 1, 65535)),
    "multicast": Key("multicast", _name),
    "iface": Key("interface", _name),
    "dataport": Key("data_port", within(integer, 0, 65535)),
    "silence": Key("silence_s", _positive),
}
TRIGGER = {
    "signal": Key("signal", _name),
    "edge": _literal(TriggerSettings, "edge"),
    "thr": Key("threshold", number),
    "hyst": Key("hysteresis", number),
    "win": Key("window_s", number),
    "pre": Key("pre_percent", number),
    "mode": _literal(TriggerSettings, "mode"),
    "holdoff": Key("holdoff_s", number),
    "kind": _literal(TriggerSettings, "kind"),
    "upper": Key("upper", number),
    "crossing": _literal(TriggerSettings, "crossing"),
    "longer": Key("longer_s", number),
    "shorter": Key("shorter_s", number),
    "mask": Key("mask", integer, hex),
    "pattern": Key("pattern", integer, hex),
}
QUALIFIER = {"while": Key("signal", _name), "above": Key("above", number), "below": Key("below", number)}
ARMING = {"name": Key("trigger_name", _trigger_name), "armed": Key("is_armed", switch)}
VIEW = {
    "span": Key("span_ns", nanoseconds(MIN_SPAN_NS, MAX_SPAN_NS), spell_seconds),
    "theme": _literal(Session, "theme"),
    "between": Key("measures_between", switch),
    "shotsalone": Key("has_only_shots", switch),
}
OVERLAY = {"shot": Key("name", _name), "time": Key("time_ns", _instant_ns, spell_seconds)}
SIZE = {side: Key(side, within(integer, 1, MAX_SIZE_PT)) for side in ("width", "height")}
CALIBRATION = {
    "source": Key("source", _name),
    "signal": Key("signal", _name),
    "scale": Key("scale", number),
    "offset": Key("offset", number),
    "unit": Key("unit", _name),
}
ARRAY = {
    "source": Key("source", _name),
    "signal": Key("signal", _name),
    "layout": Key("layout", choice(*get_args(ArrayLayout))),
}
PANE = {
    "kind": Key("kind", choice(*KINDS)),
    "mode": _literal(Pane, "mode"),
    "measure": Key("is_measured", switch),
}
_OPTIONS = {option.word: option for kind in KINDS.values() for option in kind.options}
PANE_OPTIONS = {word: _option_key(option) for word, option in _OPTIONS.items()}
PLOT = {
    "color": Key("colour", _colour, str),
    "width": Key("width_pt", within(number, *WIDTH_RANGE_PT)),
    "vs": _literal(Plot, "scaling"),
    "div": Key("per_division", _positive),
    "off": Key("offset", number),
    "log": Key("is_log", switch),
    "own": Key("has_own_scale", switch),
    "style": _literal(Plot, "style"),
    "markers": _literal(Plot, "markers"),
    "alias": Key("alias", _name),
}


# Writing


def session_text(session: Session) -> str:
    return "".join(f"{line}\n" for line in _write_lines(session))


def _write_lines(session: Session) -> Iterator[str]:
    new = Session()
    yield f"udpscope {VERSION}"
    if session.source:
        yield "source" + _write_fields(SOURCE, session.source, StreamerAddress(), _UDPSCOPE_SOURCE)
    trigger = _write_trigger(session.trigger) + _write_fields(ARMING, session, new)
    if trigger:
        yield "trigger" + trigger
    yield " ".join(["cursors", spell(session.has_cursors), *map(spell_seconds, session.cursors_ns)])
    size = " width={} height={}".format(*session.size_pt) if session.size_pt != new.size_pt else ""
    view = _write_fields(VIEW, session, new) + size
    if view:
        yield "view" + view
    for entry in session.calibrations:
        identity = Calibration(source=entry.source, signal=entry.signal)
        yield "calibration" + _write_fields(CALIBRATION, entry, identity, ("source", "signal"))
    for layout in session.layouts:
        yield "array" + _write_fields(ARRAY, layout, None)
    for shot in session.overlays:
        yield "overlay" + _write_fields(OVERLAY, shot, None)
    if session.tree:
        yield "tree"
        yield from _write_node(session.tree, _INDENT)


def _write_trigger(trigger: TriggerSettings | None) -> str:
    if trigger is None:
        return ""
    qualifier = _write_fields(QUALIFIER, trigger.qualifier, None) if trigger.qualifier else ""
    return _write_fields(TRIGGER, trigger, TriggerSettings(), _UDPSCOPE_TRIGGER) + qualifier


def _write_node(node: Node, indent: str) -> Iterator[str]:
    if isinstance(node, Split):
        yield f"{indent}split {node.orientation} {spell(node.ratio)}"
        yield from _write_node(node.first, indent + _INDENT)
        yield from _write_node(node.second, indent + _INDENT)
        return
    options = "".join(f" {word}={spell(node.options[word])}" for word in _OPTIONS if word in node.options)
    yield f"{indent}leaf{_write_fields(PANE, node, Pane())}{options}"
    for plot in node.plots:
        always = ("width", "vs", "div", "off") if plot.scaling == "manual" else ("width", "vs")
        yield f"{indent}{_INDENT}sig {spell(plot.key)}{_write_fields(PLOT, plot, Plot(''), always)}"


def _write_fields(table: Keys, item: object, default: object, always: Collection[str] = ()) -> str:
    """Each with a space before it."""
    return "".join(
        f" {name}={key.write(getattr(item, key.field))}"
        for name, key in table.items()
        if name in always or getattr(item, key.field) != getattr(default, key.field, None)
    )


# Reading


def parse_session(text: str) -> Session:
    """Raises PipelineError, with the line and the cause. A text with no words is a new session."""
    return _Parser(text).parse()


class _Parser:
    """Reads one text, looking one word ahead. Each fault names the line of the last word that was taken."""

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
            raise self._fault(f"this is not a session file, which begins with `udpscope {VERSION}`")
        version = self._argument("the version", integer)
        if version != VERSION:
            raise self._fault(f"this is version {version} of the format, and only {VERSION} can be read")

    def _source(self) -> None:
        (fields,) = self._fields("source", SOURCE)
        source = self._session.source = StreamerAddress(**fields)
        names = {"addr": "host", "multicast_group": "multicast", "interface": "iface"}
        try:
            source_settings(source, label="")
        except ValidationError as error:
            raise self._fault(explain(error, names)) from None

    def _trigger(self) -> None:
        fields, qualifier, arming = self._fields("trigger", TRIGGER, QUALIFIER, ARMING)
        if qualifier:
            fields["qualifier"] = self._model(Qualifier, qualifier, QUALIFIER)
        if fields:
            self._session.trigger = self._model(TriggerSettings, fields, TRIGGER)
        vars(self._session).update(arming)

    def _cursors(self) -> None:
        self._session.has_cursors = self._argument("the cursors' state", switch)
        self._session.cursors_ns = (
            self._argument("cursor A's time", _instant_ns),
            self._argument("cursor B's time", _instant_ns),
        )

    def _view(self) -> None:
        fields, size = self._fields("view", VIEW, SIZE)
        width_pt, height_pt = self._session.size_pt
        self._session.size_pt = size.get("width", width_pt), size.get("height", height_pt)
        vars(self._session).update(fields)

    def _calibration(self) -> None:
        self._entry("calibration", Calibration, CALIBRATION, self._session.calibrations)

    def _array(self) -> None:
        self._entry("array", SignalLayout, ARRAY, self._session.layouts)

    def _overlay(self) -> None:
        (fields,) = self._fields("overlay", OVERLAY)
        if len(fields) < len(OVERLAY):
            raise self._fault("an overlay needs both shot and time")
        if len(self._session.overlays) == MAX_OVERLAYS:
            raise self._fault(f"a session is limited to {MAX_OVERLAYS} overlays")
        self._session.overlays += (OverlaidShot(**fields),)

    def _entry(self, keyword: str, model: type[M], table: Keys, entries: list[M]) -> None:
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
        ratio = self._argument("the split's ratio", _ratio)
        return Split(cast(Orientation, orientation), ratio, self._node(), self._node())

    def _leaf(self) -> Pane:
        fields, options = self._fields("leaf", PANE, PANE_OPTIONS)
        pane = Pane(**fields)
        for name, value in options.items():
            _OPTIONS[name].store(pane, value)
        while self._next and self._next.written.lower() == "sig":
            self._take("sig")
            if len(pane.plots) == MAX_TRACES:
                raise self._fault(f"a pane is limited to {MAX_TRACES} signals")
            # The reference does not quote, so a bare name may hold `=`.
            word = self._take("the signal's name")
            text = word.written if word.key else word.value
            if word.key.lower() in PLOT or not text:
                raise self._fault("a sig needs the signal's name first")
            key = self._read(word._replace(value=text), _name)
            pane.plots.append(Plot(key, **self._fields("sig", PLOT)[0]))
        return pane

    # Words

    def _take(self, wanted: str) -> Word:
        word = self._next
        if not word:
            raise self._fault(f"the file ends before {wanted}")
        self._line, self._next = word.line, next(self._words, None)
        return word

    def _keyword(self, wanted: str) -> str:
        written = self._take(wanted).written
        known = *_ONCE, *_REPEATED, *_IN_TREE
        if written.lower() in known:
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

    def _fields(self, keyword: str, *tables: Keys) -> list[dict[str, Any]]:
        """The `key=value` words that come next: for each table, the values by field."""
        found: list[dict[str, Any]] = [{} for _ in tables]
        while self._next and self._next.key:
            word = self._take("a key")
            name = word.key.lower()
            for table, fields in zip(tables, found, strict=True):
                key = table.get(name)
                if key:
                    if key.field in fields:
                        raise self._fault(f"{name} is given twice for one {keyword}; remove one")
                    fields[key.field] = self._read(word, key.read)
                    break
            else:
                known = [each for table in tables for each in table]
                raise self._fault(f"{keyword} has no key {cited(word.key)}; {suggestion(name, known)}")
        return found

    def _model(self, model: type[M], fields: dict[str, Any], table: Keys) -> M:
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
