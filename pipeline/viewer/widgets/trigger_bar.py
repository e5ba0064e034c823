"""The trigger's settings. Each kind shows only the fields that it uses, with levels in calibrated units."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from PyQt6.QtGui import QAction
from PyQt6.QtWidgets import QInputDialog, QLabel, QToolBar, QWidget

from pipeline.bus.triggers import DEFAULT_TRIGGER
from pipeline.errors import PipelineError
from pipeline.text import printable
from pipeline.viewer.model.catalogue import Entry
from pipeline.viewer.model.levels import TWO_LEVEL_KINDS, shown_fields
from pipeline.viewer.model.trigger_edits import edited, is_used
from pipeline.viewer.widgets.context import Context
from pipeline.viewer.widgets.fields import Choice, NumberField

KINDS = {
    "edge": "Edge",
    "width": "Width",
    "window": "Window",
    "runt": "Runt",
    "slope": "Slope",
    "dropout": "Dropout",
    "mask": "Bits",
    "start": "Start",
}
EDGES = {"rising": "Rising", "falling": "Falling", "both": "Either"}
CROSSINGS = {"enter": "Enters", "leave": "Leaves"}
MODES = {"normal": "Normal", "single": "Single", "auto": "Auto"}
LEVEL_PT, TIME_PT = 70, 60
_UNITS = {"longer_s": "s", "shorter_s": "s", "window_s": "s", "holdoff_s": "s", "pre_percent": "%"}
_QUALIFIER = {"while": "signal", "above": "above", "below": "below"}

SpanOf = Callable[[Entry], tuple[float, float] | None]


class TriggerBar(QToolBar):
    def __init__(self, context: Context, span_of: SpanOf) -> None:
        """`span_of` gives the range of values in which a signal is on screen."""
        super().__init__("Trigger")
        self._context, self._span_of, self._shown = context, span_of, object()
        self.more_bar = QToolBar("More trigger settings")
        self.editors: dict[str, NumberField | Choice] = {}
        self._places: dict[str, list[QAction]] = {}
        self._captions: dict[str, QLabel] = {}

        self._choice(self, "signal", "Signal", {}, 116)
        self._choice(self, "kind", "", KINDS, 80)
        self._choice(self, "edge", "", EDGES, 72)
        self._choice(self, "crossing", "", CROSSINGS, 72)
        self._number(self, "threshold", "Level", NumberField(LEVEL_PT))
        self._number(self, "upper", "Upper", NumberField(LEVEL_PT))
        self._number(self, "mask", "Mask", NumberField(LEVEL_PT, is_bits=True))
        self._number(self, "pattern", "Equals", NumberField(LEVEL_PT, "all ones", is_bits=True))
        self._number(self, "longer_s", "Over", NumberField(TIME_PT, "any"))
        self._number(self, "shorter_s", "Under", NumberField(TIME_PT, "any"))
        self._number(self, "hysteresis", "Hyst.", NumberField(TIME_PT))
        self._number(self, "window_s", "Window", NumberField(TIME_PT))
        self._number(self, "pre_percent", "Pre", NumberField(48))
        self._choice(self, "mode", "", MODES, 76)
        self.more = self._button(self, "More", lambda: self.more_bar.setVisible(self.more.isChecked()))
        self.more.setCheckable(True)
        self.more.setToolTip("Holdoff, a qualifier, the lock, and other triggers")

        more = self.more_bar
        self._choice(more, "while", "Only while", {}, 124)
        self._number(more, "above", "is above", NumberField(LEVEL_PT, "any"))
        self._number(more, "below", "and below", NumberField(LEVEL_PT, "any"))
        more.addSeparator()
        self._number(more, "holdoff_s", "Holdoff", NumberField(TIME_PT))
        more.addSeparator()
        self.lock = self._button(more, "Lock", self._toggle_lock)
        self.lock.setCheckable(True)
        self._button(more, "New trigger…", self._ask_name)
        self._remove = self._button(more, "Remove trigger", self._remove_trigger)
        more.hide()
        context.poller.triggered.connect(self.refresh)
        context.poller.recatalogued.connect(self._list_signals)
        context.edited.connect(self.refresh)
        self._list_signals()

    def edit(self, name: str, value: Any) -> None:
        state = self._context.state
        fields, self._shown = shown_fields(state.trigger.settings, state.catalogue), None
        if name in _QUALIFIER:
            name, value = "qualifier", self._qualifier(fields["qualifier"], _QUALIFIER[name], value)
        entry = state.catalogue.find(value if name == "signal" else fields["signal"])
        self._context.commands.set_trigger(
            edited(fields, name, value, self._span_of(entry) if entry else None)
        )

    def refresh(self) -> None:
        state, status = self._context.state, self._context.state.trigger
        if (shown := (status.name, status.settings, status.locked, id(state.catalogue))) == self._shown:
            return
        self._shown, fields = shown, shown_fields(status.settings, state.catalogue)
        qualifier, kind = fields["qualifier"] or {}, fields["kind"]
        fields |= {name: qualifier.get(field) for name, field in _QUALIFIER.items()}
        for name, editor in self.editors.items():
            for place in self._places[name]:
                place.setVisible(is_used(name, kind))
            editor.setEnabled(not status.locked and (name not in ("above", "below") or bool(qualifier)))
            key = fields["while" if name in _QUALIFIER else "signal"] or ""
            entry = state.catalogue.find(key)
            if isinstance(editor, NumberField):
                editor.show_value(fields[name], _UNITS.get(name, entry.unit if entry else ""))
            elif name in ("signal", "while"):
                editor.show_value(state.key_of(entry) if entry else key, printable(key) or "choose…")
            else:
                editor.show_value(fields[name])
        self._captions["threshold"].setText("Lower" if kind in TWO_LEVEL_KINDS else "Level")
        self._captions["longer_s"].setText(
            {"start": "After silence", "dropout": "Quiet for"}.get(kind, "Over")
        )
        self.more.setText("More" + " •" * (bool(qualifier) or status.locked))
        self.lock.setChecked(status.locked)
        self._remove.setEnabled(status.name != DEFAULT_TRIGGER)

    def _qualifier(self, before: dict[str, Any] | None, field: str, value: Any) -> dict[str, Any] | None:
        if field != "signal":
            return {**(before or {}), field: value}
        if not value:
            return None
        entry = self._context.state.catalogue.find(value)
        span = entry and self._span_of(entry)
        return {"signal": value, "above": float(f"{sum(span) / 2:.4g}") if span else 0.0, "below": None}

    def _list_signals(self) -> None:
        state, self._shown = self._context.state, None
        titles = {state.key_of(each): each.title for each in state.catalogue.entries if not each.is_vector}
        for name, options in (("signal", titles), ("while", {"": "(always)"} | titles)):
            if isinstance(editor := self.editors[name], Choice):
                editor.set_options(options)
        self.refresh()

    def _toggle_lock(self) -> None:
        is_locked, self._shown = self._context.state.trigger.locked, None
        self._context.commands.act_on_trigger(lambda trigger: trigger.lock(not is_locked))

    def _ask_name(self) -> None:
        dialog = QInputDialog(self._context.window)
        dialog.setWindowTitle("New trigger")
        dialog.setLabelText("Its name. It starts with the present settings.")
        dialog.textValueSelected.connect(
            lambda name: self._context.attempt(partial(self._create, name.strip()))
        )
        self._context.open(dialog)

    def _create(self, name: str) -> None:
        state, commands = self._context.state, self._context.commands
        if any(status.name == name for status in state.triggers):
            raise PipelineError(f"there is a trigger {name!r} already")
        fields = state.trigger.settings.model_dump()
        commands.act_on_trigger(
            lambda trigger: trigger.set(**fields), partial(state.choose_trigger, name), name
        )

    def _remove_trigger(self) -> None:
        chosen = partial(self._context.state.choose_trigger, DEFAULT_TRIGGER)
        self._context.commands.act_on_trigger(lambda trigger: trigger.remove(), chosen)

    def _choice(self, bar: QToolBar, name: str, caption: str, options: dict[str, str], width_pt: int) -> None:
        self.editors[name] = choice = Choice(options, partial(self._edit_slot, name), width_pt)
        self._place(bar, name, caption, choice)

    def _number(self, bar: QToolBar, name: str, caption: str, field: NumberField) -> None:
        self.editors[name] = field
        field.entered.connect(partial(self._edit_slot, name))
        field.refused.connect(self._context.complain)
        self._place(bar, name, caption, field)

    def _edit_slot(self, name: str, value: Any) -> None:
        self._context.attempt(partial(self.edit, name, value))

    def _place(self, bar: QToolBar, name: str, caption: str, editor: QWidget) -> None:
        self._captions[name] = QLabel(caption, bar)
        self._captions[name].setVisible(bool(caption))
        editor.setAccessibleName(caption or name)
        widgets = [self._captions[name], editor] if caption else [editor]
        self._places[name] = [place for widget in widgets if (place := bar.addWidget(widget))]

    def _button(self, bar: QToolBar, text: str, act: Callable[[], object]) -> QAction:
        action = QAction(text, bar)
        action.triggered.connect(self._context.slot(act))
        bar.addAction(action)
        return action
