"""Writes a session. A key that UDPScope lacks is written only where it differs from its default."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from pipeline.analysis.spectrum import SpectrumSettings
from pipeline.protocol.settings import Calibration
from pipeline.protocol.triggers import TriggerSettings
from pipeline.viewer.model import session_keys as keys
from pipeline.viewer.model.panes import Node, Pane, Plot, Split
from pipeline.viewer.model.session import Session, StreamerAddress
from pipeline.viewer.model.session_words import spell, spell_seconds

_UDPSCOPE_SOURCE = ("host", "port", "multicast", "iface", "dataport")
_UDPSCOPE_TRIGGER = ("signal", "edge", "thr", "hyst", "win", "pre", "mode")
_INDENT = "  "


def session_text(session: Session) -> str:
    return "".join(f"{line}\n" for line in _lines(session))


def _lines(session: Session) -> Iterator[str]:
    new = Session()
    yield f"udpscope {keys.VERSION}"
    if session.source:
        yield "source" + _fields(keys.SOURCE, session.source, StreamerAddress(), _UDPSCOPE_SOURCE)
    if trigger := _trigger(session.trigger) + _fields(keys.ARMING, session, new):
        yield "trigger" + trigger
    yield " ".join(["cursors", spell(session.has_cursors), *map(spell_seconds, session.cursors_ns)])
    size = " width={} height={}".format(*session.size_pt) if session.size_pt != new.size_pt else ""
    if view := _fields(keys.VIEW, session, new) + size:
        yield "view" + view
    for entry in session.calibrations:
        identity = Calibration(source=entry.source, signal=entry.signal)
        yield "calibration" + _fields(keys.CALIBRATION, entry, identity, ("source", "signal"))
    for layout in session.layouts:
        yield "array" + _fields(keys.ARRAY, layout, None)
    for shot in session.overlays:
        yield "overlay" + _fields(keys.OVERLAY, shot, None)
    if session.tree:
        yield "tree"
        yield from _node(session.tree, _INDENT)


def _trigger(trigger: TriggerSettings | None) -> str:
    if trigger is None:
        return ""
    qualifier = _fields(keys.QUALIFIER, trigger.qualifier, None) if trigger.qualifier else ""
    return _fields(keys.TRIGGER, trigger, TriggerSettings(), _UDPSCOPE_TRIGGER) + qualifier


def _node(node: Node, indent: str) -> Iterator[str]:
    if isinstance(node, Split):
        yield f"{indent}split {node.orientation} {spell(node.ratio)}"
        yield from _node(node.first, indent + _INDENT)
        yield from _node(node.second, indent + _INDENT)
        return
    spectrum = _fields(keys.SPECTRUM, node.spectrum, SpectrumSettings())
    yield f"{indent}leaf{_fields(keys.PANE, node, Pane())}{spectrum}"
    for plot in node.plots:
        always = ("width", "vs", "div", "off") if plot.scaling == "manual" else ("width", "vs")
        yield f"{indent}{_INDENT}sig {spell(plot.key)}{_fields(keys.PLOT, plot, Plot(''), always)}"


def _fields(table: keys.Keys, item: object, default: object, always: Collection[str] = ()) -> str:
    """Each with a space before it."""
    return "".join(
        f" {name}={key.write(getattr(item, key.field))}"
        for name, key in table.items()
        if name in always or getattr(item, key.field) != getattr(default, key.field, None)
    )
