"""How one trace is drawn. Each change shows at once."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

from PyQt6.QtGui import QColor, QIcon, QPixmap
from PyQt6.QtWidgets import (
    QCheckBox,
    QColorDialog,
    QDialog,
    QFormLayout,
    QHBoxLayout,
    QLineEdit,
    QPushButton,
    QToolButton,
)

from pipeline.errors import PipelineError
from pipeline.viewer.model.panes import Pane, Plot
from pipeline.viewer.model.state import PALETTE
from pipeline.viewer.render.scene import Shown
from pipeline.viewer.render.theme import trace_colour
from pipeline.viewer.widgets.context import Context
from pipeline.viewer.widgets.fields import Choice, NumberField

SCALINGS = {"auto": "Auto", "range": "Declared range", "manual": "Per division"}
STYLES = {"analogue": "Analogue", "digital": "Digital", "bits": "Bit lanes"}
MARKERS = {"auto": "When samples are far apart", "on": "On every sample", "off": "Off"}
WIDTHS_PT = {width_pt: f"{width_pt:g}" for width_pt in (1.0, 1.5, 2.0, 3.0, 4.0, 6.0)}
MAX_ALIAS_CHARACTERS = 100


class TraceDialog(QDialog):
    def __init__(self, context: Context, pane: Pane, shown: Shown) -> None:
        super().__init__(context.window)
        self._context, self._pane, self._shown = context, pane, shown
        self.setWindowTitle(f"Trace {shown.title}")
        self.alias = QLineEdit(shown.plot.alias)
        self.alias.setMaxLength(MAX_ALIAS_CHARACTERS)
        self.alias.setPlaceholderText(shown.entry.title if shown.entry else "")
        self.alias.textEdited.connect(partial(self._set, "alias"))
        styles = {key: text for key, text in STYLES.items() if key != "bits" or shown.is_integer}
        self.choices = {
            "width_pt": Choice(WIDTHS_PT, partial(self._set, "width_pt")),
            "markers": Choice(MARKERS, partial(self._set, "markers")),
            "style": Choice(styles, partial(self._set, "style")),
            "scaling": Choice(SCALINGS, lambda scaling: self._change(**self._rescaled(scaling))),
        }
        self.choices["style"].setEnabled(pane.kind == "time")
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
        for caption, name in (
            ("Width", "width_pt"),
            ("Markers", "markers"),
            ("Drawn as", "style"),
            ("Scale", "scaling"),
        ):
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
            button, swatch = QToolButton(), QPixmap(16, 16)
            swatch.fill(QColor(*trace_colour(colour, 0, self._context.theme)))
            button.setIcon(QIcon(swatch))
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
