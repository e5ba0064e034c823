"""The trigger's settings. Each kind shows only the fields that it uses, with levels in calibrated units."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from PyQt6.QtCore import QTimer
from PyQt6.QtGui import QAction
from PyQt6.QtWidgets import QLabel, QToolBar

from pipeline.errors import FieldError
from pipeline.protocol.triggers import DEFAULT_TRIGGER
from pipeline.text import printable
from pipeline.viewer.feed.commands import Callback
from pipeline.viewer.feed.worker import Reason
from pipeline.viewer.model.catalogue import Entry
from pipeline.viewer.model.levels import TWO_LEVEL_KINDS, edited, is_used, shown_fields
from pipeline.viewer.widgets.context import Context
from pipeline.viewer.widgets.fields import Choice, FieldNote, NumberInput
from pipeline.viewer.widgets.forms import LineDialog, parse_field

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
REFUSAL_MS = 12_000
_UNITS = {"longer_s": "s", "shorter_s": "s", "window_s": "s", "holdoff_s": "s", "pre_percent": "%"}
_QUALIFIER = {"while": "signal", "above": "above", "below": "below"}

SpanOf = Callable[[Entry], tuple[float, float] | None]


class TriggerBar(QToolBar):
    """The trigger's settings. They depend on each other, so all that has been typed is sent together."""

    def __init__(self, context: Context, span_of: SpanOf) -> None:
        """`span_of` gives the range of values in which a signal is on screen."""
        super().__init__("Trigger")
        self._context, self._span_of, self._shown = context, span_of, object()
        self.more_bar = QToolBar("More trigger settings")
        self.editors: dict[str, NumberInput | Choice] = {}
        self._places: dict[str, list[QAction]] = {}
        self._captions: dict[str, QLabel] = {}
        self._shown_name = ""
        self._refusal_timer = QTimer(self)
        self._refusal_timer.setInterval(REFUSAL_MS)
        self._refusal_timer.setSingleShot(True)
        self._refusal_timer.timeout.connect(self._hide_old_refusal)
        context.commands.apply_typed, context.commands.refuse_settings = self.apply, self._refuse

        self._choice(self, "signal", "Signal", {}, 116)
        self._choice(self, "kind", "", KINDS, 80)
        self._choice(self, "edge", "", EDGES, 72)
        self._choice(self, "crossing", "", CROSSINGS, 72)
        self._number(self, "threshold", "Level", NumberInput(LEVEL_PT))
        self._number(self, "upper", "Upper", NumberInput(LEVEL_PT))
        self._number(self, "mask", "Mask", NumberInput(LEVEL_PT, is_bits=True))
        self._number(self, "pattern", "Equals", NumberInput(LEVEL_PT, "all ones", is_bits=True))
        self._number(self, "longer_s", "Over", NumberInput(TIME_PT, "any"))
        self._number(self, "shorter_s", "Under", NumberInput(TIME_PT, "any"))
        self._number(self, "hysteresis", "Hyst.", NumberInput(TIME_PT))
        self._number(self, "window_s", "Window", NumberInput(TIME_PT))
        self._number(self, "pre_percent", "Pre", NumberInput(48))
        self._choice(self, "mode", "", MODES, 76)
        self.more = context.add_action(
            self, "More", lambda: self.more_bar.setVisible(self.more.isChecked()), False
        )
        self.more.setToolTip("Holdoff, a qualifier, the lock, and other triggers")

        more = self.more_bar
        self._choice(more, "while", "Only while", {}, 124)
        self._number(more, "above", "is above", NumberInput(LEVEL_PT, "any"))
        self._number(more, "below", "and below", NumberInput(LEVEL_PT, "any"))
        more.addSeparator()
        self._number(more, "holdoff_s", "Holdoff", NumberInput(TIME_PT))
        more.addSeparator()
        self.lock = context.add_action(more, "Lock", self._toggle_lock, False)
        context.add_action(more, "New trigger…", self._ask_name)
        self._remove = context.add_action(more, "Remove trigger", self._remove_trigger)
        more.hide()
        context.poller.triggered.connect(self.refresh)
        context.poller.catalogue_changed.connect(self._list_signals)
        context.edited.connect(self.refresh)
        self._list_signals()

    def edit(self, name: str, value: Any) -> None:
        """A choice is sent by itself, since it brings the settings that it needs."""
        try:
            self._send({name: value})
        except FieldError as error:
            self._refuse(Reason.of(error), "Not changed")
        else:
            self.refresh()
            self.apply()

    def apply(self, outcome: str = "Not applied") -> bool:
        """Send all that has been typed. If it is refused, it stays, with the reason beside its field."""
        typed = self._typed()
        try:
            if typed:
                self._send({name: parse_field(name, field.value) for name, field in typed.items()})
        except FieldError as error:
            self._refuse(Reason.of(error), outcome)
            return False
        self.refresh()
        for field in typed.values():
            field.revert()
        FieldNote.of(self).hide()
        return True

    def _typed(self) -> dict[str, NumberInput]:
        editors = self.editors.items()
        return {name: each for name, each in editors if isinstance(each, NumberInput) and each.is_edited}

    def _send(self, changes: dict[str, Any]) -> None:
        state = self._context.state
        fields, self._shown = shown_fields(state.trigger.settings, state.catalogue), None
        for name, value in changes.items():
            if name in _QUALIFIER:
                fields["qualifier"] = self._qualifier(fields["qualifier"], _QUALIFIER[name], value)
            else:
                entry = state.catalogue.find(value if name == "signal" else fields["signal"])
                fields = edited(fields, name, value, self._span_of(entry) if entry else None)
        self._context.commands.set_trigger(fields)

    def _refuse(self, reason: str, outcome: str = "Not applied") -> None:
        name = reason.field.removeprefix("qualifier.") if isinstance(reason, Reason) else ""
        editor = self.editors.get(name)
        if not (isinstance(reason, Reason) and editor and editor.isVisible()):
            self._context.complain(f"{outcome}: {reason}")
            return
        caption = self._captions[name].text() or name.capitalize()
        FieldNote.of(self).show_under(editor, f"{caption}: {reason.problem}. {outcome}.", is_refusal=True)
        self._refusal_timer.start()

    def _hide_old_refusal(self) -> None:
        """One that leaves typed text to mend or drop stays as long as that text."""
        if not self._typed():
            FieldNote.of(self).hide()

    def refresh(self) -> None:
        state, status = self._context.state, self._context.state.trigger
        shown = (status.name, status.settings, status.locked, id(state.catalogue))
        if shown == self._shown:
            return
        self._shown, fields = shown, shown_fields(status.settings, state.catalogue)
        qualifier, kind = fields["qualifier"] or {}, fields["kind"]
        fields |= {name: qualifier.get(field) for name, field in _QUALIFIER.items()}
        was_typed, is_another, self._shown_name = self._typed(), status.name != self._shown_name, status.name
        for name, field in was_typed.items():
            # What was typed for one trigger or kind must not reach another.
            is_unused = not is_used(name, kind) or (name in _QUALIFIER and not qualifier)
            if is_another or status.locked or is_unused:
                field.revert()
        for name, editor in self.editors.items():
            for place in self._places[name]:
                place.setVisible(is_used(name, kind))
            editor.setEnabled(not status.locked and (name not in ("above", "below") or bool(qualifier)))
            key = fields["while" if name in _QUALIFIER else "signal"] or ""
            entry = state.catalogue.find(key)
            if isinstance(editor, NumberInput):
                editor.show_value(fields[name], _UNITS.get(name, entry.unit if entry else ""))
            elif name in ("signal", "while"):
                editor.show_value(state.key_of(entry) if entry else key, printable(key) or "choose…")
            else:
                editor.show_value(fields[name])
        self._captions["threshold"].setText("Lower" if kind in TWO_LEVEL_KINDS else "Level")
        self._captions["longer_s"].setText(
            {"start": "After silence", "dropout": "Quiet for"}.get(kind, "Over")
        )
        if was_typed:
            self._hide_old_refusal()
        # A qualifier can keep a trigger from ever firing, so it is on show while there is one.
        if qualifier:
            self.more.setChecked(True)
            self.more_bar.show()
        self.more.setEnabled(not qualifier)
        self.more.setText("More" + " •" * status.locked)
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
            editor = self.editors[name]
            if isinstance(editor, Choice):
                editor.set_options(options)
        self.refresh()

    def _toggle_lock(self) -> None:
        is_locked, self._shown = self._context.state.trigger.locked, None
        self._context.commands.act_on_trigger(lambda trigger: trigger.lock(not is_locked))

    def _ask_name(self) -> None:
        hint = "It starts with this bar's settings, no qualifier and the usual holdoff"
        dialog = LineDialog(self._context.window, "New trigger", "Add", "Name", hint, field="name")
        self._context.ask(dialog, self._create)

    def _create(self, name: str, done: Callback, failed: Callback) -> None:
        state = self._context.state
        if any(status.name == name for status in state.triggers):
            failed(Reason.of(FieldError("name", f"there is a trigger {name} already")))
            return
        fields = state.trigger.settings.model_dump(exclude={"qualifier", "holdoff_s"})

        def choose() -> None:
            state.choose_trigger(name)
            done(None)

        self._context.commands.act_on_trigger(lambda trigger: trigger.set(**fields), choose, name, failed)

    def _remove_trigger(self) -> None:
        done = self._context.state.return_to_default_trigger
        self._context.commands.act_on_trigger(lambda trigger: trigger.remove(), done)

    def _choice(self, bar: QToolBar, name: str, caption: str, options: dict[str, str], width_pt: int) -> None:
        def choose(value: Any) -> None:
            self._context.attempt(partial(self.edit, name, value))

        self._place(bar, name, caption, Choice(options, choose, width_pt))

    def _number(self, bar: QToolBar, name: str, caption: str, field: NumberInput) -> None:
        field.finished.connect(self._context.slot(self.apply))
        self._place(bar, name, caption, field)

    def _place(self, bar: QToolBar, name: str, caption: str, editor: NumberInput | Choice) -> None:
        self.editors[name] = editor
        self._captions[name] = QLabel(caption, bar)
        self._captions[name].setVisible(bool(caption))
        editor.setAccessibleName(caption or name)
        widgets = [self._captions[name], editor] if caption else [editor]
        self._places[name] = list(filter(None, map(bar.addWidget, widgets)))
