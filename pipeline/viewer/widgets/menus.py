"""The menus of a pane, a trace, a signal and a source, and the dialog that styles a trace."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from PyQt6.QtCore import QPoint
from PyQt6.QtGui import QActionGroup, QColor
from PyQt6.QtWidgets import (
    QCheckBox,
    QColorDialog,
    QDialog,
    QFormLayout,
    QHBoxLayout,
    QLineEdit,
    QMenu,
    QPushButton,
    QToolButton,
)

from pipeline.errors import PipelineError
from pipeline.protocol.queries import SourceInfo
from pipeline.viewer.model import edits
from pipeline.viewer.model.catalogue import Entry
from pipeline.viewer.model.layout import PALETTE, Pane, Plot
from pipeline.viewer.panes.kind import Option
from pipeline.viewer.render.scene import PaneScene, Target, TraceScene
from pipeline.viewer.render.theme import trace_colour
from pipeline.viewer.widgets.containers import pop_up_menu, submenu
from pipeline.viewer.widgets.context import Context
from pipeline.viewer.widgets.fields import Choice, NumberField
from pipeline.viewer.widgets.files import Files
from pipeline.viewer.widgets.sources import Sources
from pipeline.viewer.widgets.style import swatch
from pipeline.viewer.widgets.text import menu_text
from pipeline.viewer.widgets.trigger_bar import TriggerBar

MODES = {"normal": "Normal (overlaid)", "mixed": "Mixed (a band each)", "digital": "Digital"}
LAYOUTS = {
    "burst": "Samples in time",
    "vector": "A vector",
    "rows": "A channel in each row",
    "columns": "A channel in each column",
}
SCALINGS = {"auto": "Auto", "range": "Declared range", "manual": "Per division"}
STYLES = {"analogue": "Analogue", "digital": "Digital", "bits": "Bit lanes"}
MARKERS = {"auto": "When samples are far apart", "on": "On every sample", "off": "Off"}
WIDTHS_PT = {width_pt: f"{width_pt:g}" for width_pt in (1.0, 1.5, 2.0, 3.0, 4.0, 6.0)}
CAPTIONS = {"width_pt": "Width", "markers": "Markers", "style": "Drawn as", "scaling": "Scale"}
"""Of the choices in a trace's dialog, by the field of Plot that each sets."""
MAX_ALIAS_CHARACTERS = 100


class Menus:
    """Makes each menu as it is asked for, from the state as it is then."""

    def __init__(self, context: Context, files: Files, sources: Sources, trigger_bar: TriggerBar) -> None:
        self._context, self._files, self._sources, self._trigger_bar = context, files, sources, trigger_bar
        self._add = context.add_action

    def pop_up(self, target: Target, place: QPoint) -> None:
        if target.pane is None:
            return
        menu = pop_up_menu(self._context.window)
        if target.action in ("legend", "axis"):
            self._fill_for_trace(menu, target.pane.pane, target.subject)
        elif target.action == "more":
            self._list_traces(menu, target.pane)
        else:
            self._fill_for_pane(menu, target.pane)
        menu.popup(place)

    def pop_up_for_signal(self, entry: Entry, place: QPoint) -> None:
        menu, state = pop_up_menu(self._context.window), self._context.state
        self._add(menu, "Show in the selected pane", partial(edits.show_signal, state, entry))
        self._add(menu, "Show in a new pane", partial(edits.show_in_new_pane, state, entry))
        menu.addSeparator()
        self._add_signal_items(menu, entry)
        if len(entry.info.layouts) > 1 and not (entry.index or state.opened):
            menu.addSeparator()
            layouts = {layout: LAYOUTS[layout] for layout in entry.info.layouts}
            self._choose(menu, layouts, entry.info.layout, partial(self._context.commands.set_layout, entry))
        menu.popup(place)

    def pop_up_for_source(self, source: SourceInfo | None, place: QPoint) -> None:
        if self._context.state.opened:
            return
        menu = pop_up_menu(self._context.window)
        self._add(menu, "Statistics…", self._sources.show_statistics)
        if not self._context.state.is_private:
            self._add(menu, "Add a source…", self._sources.ask_source)
            if source:
                self._add(menu, "Remove this source…", partial(self._sources.ask_removal, source))
        menu.popup(place)

    def ask_style(self, pane: Pane, shown: TraceScene) -> None:
        self._context.open(TraceDialog(self._context, pane, shown))

    def _fill_for_pane(self, menu: QMenu, placed: PaneScene) -> None:
        state, pane, kind = self._context.state, placed.pane, placed.kind
        alike = {
            name: each.title for name, each in state.kinds.items() if each.takes_vectors == kind.takes_vectors
        }
        if len(alike) > 1:
            self._choose(menu, alike, pane.kind, partial(state.set_kind, pane))
            menu.addSeparator()
        self._choose(
            menu, {mode: MODES[mode] for mode in kind.modes}, pane.mode, partial(state.set_mode, pane)
        )
        for option in sorted(kind.options, key=lambda each: not each.choices):
            value, change = option.of(pane), partial(self._set_option, pane, option)
            if option.choices:
                self._choose(submenu(menu, option.title), option.choices, value, change)
            else:
                self._add(menu, option.title, partial(change, not value), value)
        menu.addSeparator()
        if pane.plots:
            self._list_traces(submenu(menu, "Traces"), placed)
            self._add(menu, "Auto scale", partial(edits.auto_scale, state, pane))
            is_paused = pane.id in state.navigation.paused
            self._add(
                menu, "Pause this pane", partial(state.navigation.toggle_pane_pause, pane.id), is_paused
            )
            self._add(menu, "Export this pane as CSV…", partial(self._files.ask_csv, pane))
            menu.addSeparator()
        self._add(menu, "Split side by side", partial(state.split, pane, "right"))
        self._add(menu, "Split top and bottom", partial(state.split, pane, "bottom"))
        self._add(menu, "Close", partial(edits.close_pane, state, pane))

    def _set_option(self, pane: Pane, option: Option[Any], value: Any) -> None:
        state = self._context.state
        option.store(pane, value)
        state.mark_chosen()
        if option.resets == "scales":
            edits.auto_scale(state, pane)
        elif option.resets == "zoom":
            state.zooms.pop(pane.id, None)

    def _list_traces(self, menu: QMenu, placed: PaneScene) -> None:
        for shown in placed.shown:
            self._fill_for_trace(submenu(menu, menu_text(shown.title)), placed.pane, shown)

    def _fill_for_trace(self, menu: QMenu, pane: Pane, shown: TraceScene) -> None:
        state, plot = self._context.state, shown.plot
        entry = state.catalogue.find(plot.key)  # The hub's, where the trace is a shot's.
        change = partial(state.change, pane, plot.key)
        self._add(menu, "Style and scale…", partial(self.ask_style, pane, shown))
        menu.addSeparator()
        scalings = {key: text for key, text in SCALINGS.items() if key != "range" or (entry and entry.range)}
        self._choose(menu, scalings, plot.scaling, lambda scaling: change(**shown.rescaled(scaling)))
        self._add(menu, "Log scale", lambda: change(is_log=not plot.is_log, scaling="auto"), plot.is_log)
        self._add(
            menu, "Own scale", partial(change, has_own_scale=not plot.has_own_scale), plot.has_own_scale
        )
        menu.addSeparator()
        if state.kind_of(pane).has_waveforms:
            self._choose(menu, _styles_for(shown), plot.style, lambda style: change(style=style))
            menu.addSeparator()
            for kind in state.kinds.values():
                if kind.shortcut:
                    show = partial(edits.show_beneath, state, pane, [plot], kind.name)
                    self._add(menu, f"Show its {kind.title.lower()}", show)
        if entry:
            self._add_signal_items(menu, entry)
        self._add(menu, "Remove from this pane", partial(state.remove, pane, plot.key))

    def _add_signal_items(self, menu: QMenu, entry: Entry) -> None:
        if not (entry.is_vector or self._context.state.opened):
            key = self._context.state.key_of(entry)
            self._add(menu, "Trigger on this", partial(self._trigger_bar.edit, "signal", key))
        self._add(menu, "Calibration…", partial(self._sources.ask_calibration, entry))

    def _choose(
        self, menu: QMenu, options: Mapping[Any, str], chosen: object, act: Callable[[Any], object]
    ) -> None:
        group = QActionGroup(menu)
        for value, text in options.items():
            group.addAction(self._add(menu, text, partial(act, value), value == chosen))


class TraceDialog(QDialog):
    """How one trace is drawn. Each change shows at once."""

    def __init__(self, context: Context, pane: Pane, shown: TraceScene) -> None:
        super().__init__(context.window)
        self._context, self._pane, self._shown = context, pane, shown
        self.setWindowTitle(f"Trace {shown.title}")
        self.alias = QLineEdit(shown.plot.alias)
        self.alias.setMaxLength(MAX_ALIAS_CHARACTERS)
        self.alias.setPlaceholderText(shown.entry.title if shown.entry else "")
        self.alias.textEdited.connect(partial(self._set, "alias"))
        self.choices = {
            "width_pt": Choice(WIDTHS_PT, partial(self._set, "width_pt")),
            "markers": Choice(MARKERS, partial(self._set, "markers")),
            "style": Choice(_styles_for(shown), partial(self._set, "style")),
            "scaling": Choice(SCALINGS, lambda scaling: self._change(**self._rescaled(scaling))),
        }
        self.choices["style"].setEnabled(context.state.kind_of(pane).has_waveforms)
        self.per_division = NumberField("Per division", partial(self._set_manual, "per_division"))
        self.offset = NumberField("At the middle", partial(self._set_manual, "offset"))
        self.log = QCheckBox("Log scale")
        self.log.clicked.connect(lambda is_log: self._change(is_log=is_log, scaling="auto"))
        self.own_scale = QCheckBox("Own scale")
        self.own_scale.setToolTip("Apart from the other traces of its unit")
        self.own_scale.clicked.connect(partial(self._set, "has_own_scale"))
        done = QPushButton("Close")
        done.setAutoDefault(False)
        done.clicked.connect(self.accept)

        form = QFormLayout(self)
        form.setContentsMargins(18, 18, 18, 14)
        form.addRow("Alias", self.alias)
        form.addRow("Colour", self._swatches())
        for name, caption in CAPTIONS.items():
            form.addRow(caption, self.choices[name])
        for field in (self.per_division, self.offset):
            form.addRow(field.caption, field)
        form.addRow("", self.log)
        form.addRow("", self.own_scale)
        form.addRow("", done)
        self._refresh()

    @property
    def _plot(self) -> Plot:
        return next((each for each in self._pane.plots if each.key == self._shown.plot.key), self._shown.plot)

    def _rescaled(self, scaling: str) -> dict[str, Any]:
        return replace(self._shown, plot=self._plot).rescaled(scaling)

    def _swatches(self) -> QHBoxLayout:
        row = QHBoxLayout()
        row.setSpacing(2)
        for colour in PALETTE:
            button = QToolButton()
            button.setIcon(swatch(trace_colour(colour, 0, self._context.theme), 16, 16))
            button.setAutoRaise(True)
            button.setAccessibleName(colour)
            button.clicked.connect(lambda _, colour=colour: self._set("colour", colour))
            row.addWidget(button)
        other = QToolButton()
        other.setText("Other…")
        other.clicked.connect(self._ask_colour)
        row.addWidget(other)
        return row

    def _ask_colour(self) -> None:
        picker = QColorDialog(QColor(self._plot.colour or PALETTE[0]), self)
        picker.colorSelected.connect(lambda colour: self._set("colour", colour.name()))
        self._context.open(picker)

    def _set(self, name: str, value: Any) -> None:
        self._change(**{name: value})

    def _set_manual(self, name: str, value: float) -> None:
        if name == "per_division" and value <= 0:
            raise PipelineError("must be more than 0")
        self._change(**self._rescaled("manual") | {name: float(value)})

    def _change(self, **changes: Any) -> None:
        self._context.attempt(
            partial(self._context.state.change, self._pane, self._shown.plot.key, **changes)
        )
        self._refresh()

    def _refresh(self) -> None:
        plot = self._plot
        for name, choice in self.choices.items():
            choice.show_value(getattr(plot, name), str(getattr(plot, name)))
        start = self._rescaled("manual")
        unit = "decades" if plot.is_log else self._shown.unit
        self.per_division.show_value(start.get("per_division", plot.per_division), unit)
        self.offset.show_value(start.get("offset", plot.offset), unit)
        self.log.setChecked(plot.is_log)
        self.own_scale.setChecked(plot.has_own_scale)


def _styles_for(shown: TraceScene) -> dict[str, str]:
    return {style: text for style, text in STYLES.items() if style != "bits" or shown.is_integer}
