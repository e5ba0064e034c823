"""The keys of each statement in a session file: the field that each one sets, and what it may hold."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any, NamedTuple, get_args, get_type_hints

from pipeline.analysis.spectrum import MAX_AVERAGES, SpectrumSettings
from pipeline.client.keys import MAX_KEY_CHARACTERS
from pipeline.protocol.settings import ArrayLayout
from pipeline.protocol.triggers import TriggerSettings
from pipeline.viewer.model.panes import WIDTH_RANGE_PT, Pane, Plot
from pipeline.viewer.model.session import SPAN_RANGE_NS, Session
from pipeline.viewer.model.session_words import (
    choice,
    integer,
    nanoseconds,
    number,
    spell,
    spell_seconds,
    switch,
    within,
)

VERSION = 1
MAX_SIZE_PT = 32767
"""The most that X11 gives a window."""


class Key(NamedTuple):
    field: str
    read: Callable[[str], Any]
    write: Callable[[Any], str] = spell


Keys = dict[str, Key]


def name(text: str) -> str:
    if len(text) > MAX_KEY_CHARACTERS:
        raise ValueError(f"is over the limit of {MAX_KEY_CHARACTERS} characters")
    if re.search("[\ud800-\udfff]", text):
        raise ValueError("holds half of a surrogate pair")
    return text


def ratio(text: str) -> float:
    if not 0 < (value := number(text)) < 1:
        raise ValueError("must be above 0 and below 1")
    return value


def _positive(text: str) -> float:
    if (value := number(text)) <= 0:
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


cursor = nanoseconds(-(2**63), 2**63 - 1)

SOURCE = {
    "host": Key("host", name),
    "port": Key("port", within(integer, 1, 65535)),
    "multicast": Key("multicast", name),
    "iface": Key("interface", name),
    "dataport": Key("data_port", within(integer, 0, 65535)),
    "silence": Key("silence_s", _positive),
}
TRIGGER = {
    "signal": Key("signal", name),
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
QUALIFIER = {"while": Key("signal", name), "above": Key("above", number), "below": Key("below", number)}
ARMING = {"name": Key("trigger_name", _trigger_name), "armed": Key("is_armed", switch)}
VIEW = {
    "span": Key("span_ns", nanoseconds(*SPAN_RANGE_NS), spell_seconds),
    "theme": _literal(Session, "theme"),
    "between": Key("measures_between", switch),
    "shotsalone": Key("has_only_shots", switch),
}
OVERLAY = {"shot": Key("name", name), "time": Key("time_ns", cursor, spell_seconds)}
SIZE = {side: Key(side, within(integer, 1, MAX_SIZE_PT)) for side in ("width", "height")}
CALIBRATION = {
    "source": Key("source", name),
    "signal": Key("signal", name),
    "scale": Key("scale", number),
    "offset": Key("offset", number),
    "unit": Key("unit", name),
}
ARRAY = {
    "source": Key("source", name),
    "signal": Key("signal", name),
    "layout": Key("layout", choice(*get_args(ArrayLayout))),
}
PANE = {"kind": _literal(Pane, "kind"), "mode": _literal(Pane, "mode"), "measure": Key("is_measured", switch)}
SPECTRUM = {
    "window": _literal(SpectrumSettings, "window"),
    "db": Key("is_db", switch),
    "logfreq": Key("is_log_frequency", switch),
    "averages": Key("averages", within(integer, 1, MAX_AVERAGES)),
}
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
    "alias": Key("alias", name),
}
