"""The Sources menu: adding and removing sources, calibrating signals, and what is not saved yet."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from PyQt6 import sip
from PyQt6.QtGui import QAction
from PyQt6.QtWidgets import QComboBox, QDialogButtonBox, QMenu, QPushButton, QWidget

from pipeline.errors import PipelineError
from pipeline.protocol.messages import Unsaved
from pipeline.protocol.queries import SourceInfo
from pipeline.protocol.settings import Calibration
from pipeline.protocol.source_settings import OWN_CLOCKS, SourceSettings
from pipeline.quantities import parse_number, parse_scale, parse_whole, with_unit
from pipeline.text import printable
from pipeline.viewer.model.catalogue import Entry, source_title
from pipeline.viewer.model.units import quantity_text, typed_text
from pipeline.viewer.widgets.containers import required
from pipeline.viewer.widgets.context import Context
from pipeline.viewer.widgets.forms import FormDialog, QuantityEdit, parse_field
from pipeline.viewer.widgets.source_statistics import StatisticsDialog
from pipeline.viewer.widgets.text import menu_text, plain_label
from pipeline.wire.udps import DEFAULT_PORT

CLOCK_HELP = """track: follow the producer's drift
fixed: keep one offset from the hub's time
utc: the stamps are Unix time already
Or type the label of a source whose timing card this one shares."""
STILL_TRYING = (
    "It is added, and the hub keeps trying. Correct it above and Add again, or close this to keep it."
)
MAX_NAME_CHARACTERS = 48
MAX_NAMES = 8


class Sources:
    """What the Sources menu does. Whatever would lose something for other users asks first."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._statistics: StatisticsDialog | None = None
        self.removal_menu = QMenu("Remove a source", context.window)
        self.removal_menu.aboutToShow.connect(self._list_for_removal)
        context.poller.listed.connect(self._refresh)

    def show_statistics(self) -> None:
        self._statistics = self._statistics or StatisticsDialog(self._context.window)
        self._statistics.show_sources(self._context.state.sources)
        self._statistics.show()
        self._statistics.activateWindow()

    def ask_source(self) -> None:
        self._context.open(_SourceAdder(self._context).dialog)

    def ask_calibration(self, entry: Entry) -> None:
        present = entry.calibration or Calibration(source=entry.info.source_label, signal=entry.info.name)
        dialog = CalibrationDialog(self._context.window, present, entry.info.unit)
        self._context.ask(dialog, self._context.commands.calibrate)

    def ask_removal(self, source: SourceInfo) -> None:
        text = f"Remove {source_title(source)}? Its samples are lost, for every user of this hub."
        remove = partial(self._context.commands.send, lambda hub: hub.remove_source(source.id))
        self._context.confirm("Remove a source", text, "&Remove", remove)

    def save(self) -> None:
        self._context.commands.send(lambda hub: hub.save_sources(), partial(self._tell_file, "saved"))

    def ask_reload(self) -> None:
        send = self._context.commands.send
        reload = partial(send, lambda hub: hub.reload_sources(), partial(self._tell_file, "reloaded"))

        def ask(unsaved: Unsaved) -> None:
            self._context.confirm("Reload the sources file", _reload_text(unsaved), "&Reload", reload)

        send(lambda hub: hub.unsaved(), ask)

    def _tell_file(self, verb: str, path: str) -> None:
        self._context.tell(f"The hub {verb} {printable(path)}")

    def mark_unsaved_on(self, menu: QMenu) -> None:
        """Its title counts what a restart would undo, and its last lines name those things."""
        title, lines = menu.title(), list[QAction]()

        def mark() -> None:
            unsaved = self._context.state.unsaved
            count = _unsaved_count(unsaved)
            menu.setTitle(f"{title} ({count:,} unsaved)" if count else title)
            while lines:
                sip.delete(lines.pop())
            for text in ["A restart of the hub undoes these:", *_unsaved_lines(unsaved)] if count else ():
                line = QAction(menu_text(text), menu)
                lines.append(line)
                line.setEnabled(False)
                menu.addAction(line)

        menu.addSeparator()
        self._context.poller.recorder.unsaved_changed.connect(mark)

    def _refresh(self) -> None:
        self.removal_menu.setEnabled(bool(self._context.state.sources))
        if self._statistics and self._statistics.isVisible():
            self._statistics.show_sources(self._context.state.sources)

    def _list_for_removal(self) -> None:
        self.removal_menu.clear()
        for source in self._context.state.sources:
            self.removal_menu.addAction(menu_text(source_title(source)), partial(self.ask_removal, source))


class _SourceAdder:
    """Keeps the dialog open until the producer has answered, with the hub's advice if it has not."""

    def __init__(self, context: Context) -> None:
        dialog = SourceDialog(context.window)
        self._context, self.dialog = context, dialog
        self._added: tuple[str, SourceSettings] | None = None
        """The id and the settings of the source that the dialog has added."""
        dialog.submitted.connect(self._add)
        dialog.remove.clicked.connect(self._take_back)
        # A signal keeps a partial alive, and so this, but not a bound method.
        follow = partial(self._follow)
        context.poller.listed.connect(follow)
        dialog.finished.connect(lambda _: context.poller.listed.disconnect(follow))

    def _add(self, settings: SourceSettings) -> None:
        dialog = self.dialog
        if self._added and self._added[1] == settings:
            dialog.setEnabled(True)
            return

        def done(source_id: str) -> None:
            if not sip.isdeleted(dialog):
                self._added = source_id, settings
                dialog.show_progress(settings.addr, ())

        self._take_back()
        fields, failed = settings.model_dump(exclude_defaults=True), partial(self._context.refuse, dialog)
        self._context.commands.send(lambda hub: hub.add_source(**fields), done, failed)

    def _take_back(self) -> None:
        if self._added:
            source_id = self._added[0]
            # It fails only if a colleague has removed it first.
            self._context.commands.send(lambda hub: hub.remove_source(source_id), failed=lambda _: None)
        self._added = None
        self.dialog.hide_progress()

    def _follow(self) -> None:
        if self._added is None:
            return
        source_id, settings = self._added
        for source in self._context.state.sources:
            if (source.id, source.addr) != (source_id, settings.addr):
                continue
            if source.state == "connected":
                self._added = None
                self._context.tell(f"Receiving {source_title(source)}")
                self.dialog.accept()
            else:
                self.dialog.show_progress(source.addr, source.notes)


class SourceDialog(FormDialog):
    """`submitted` carries a SourceSettings. An empty label leaves the naming to the hub."""

    def __init__(self, parent: QWidget | None) -> None:
        super().__init__(parent, "Add a source", "Add")
        self._address = self.add_text("addr", "Address", f"HOST:PORT, such as 127.0.0.1:{DEFAULT_PORT}")
        self._label = self.add_text("label", "Label", "Same as the address")
        self._group = self.add_text("multicast_group", "Multicast group", "None, for unicast")
        self._data_port = self.add_text("data_port", "Data port", "The address's port + 1")
        self._interface = self.add_text("interface", "Interface", "The one that faces the address")
        self._clock = self.add_field("clock", "Clock", QComboBox())
        self._clock.setEditable(True)
        self._clock.setCompleter(None)  # It would turn the label `t` into `track`.
        self._clock.setInsertPolicy(QComboBox.InsertPolicy.NoInsert)
        self._clock.addItems(OWN_CLOCKS)
        self._clock.setToolTip(CLOCK_HELP)
        self._group.textChanged.connect(self._enable_multicast)
        self._enable_multicast()
        self.progress, self.remove = plain_label(), QPushButton("Remove it")
        self.progress.setWordWrap(True)
        self.form.addRow(self.progress)
        self.remove.setAutoDefault(False)
        self.buttons.addButton(self.remove, QDialogButtonBox.ButtonRole.ResetRole)
        self.hide_progress()

    def show_progress(self, addr: str, notes: Sequence[str]) -> None:
        """The source is added, and its producer has not answered. `notes` are the hub's advice."""
        lines = [f"⚠ {printable(note)}" for note in notes]
        lines.append(STILL_TRYING if notes else f"Added. Waiting for {addr}…")
        self.progress.setText("\n".join(lines))
        self.progress.show()
        self.remove.show()
        for button in self.buttons.buttons():
            if self.buttons.buttonRole(button) == QDialogButtonBox.ButtonRole.RejectRole:
                button.setText("Close")  # It no longer undoes anything.
        if not self.isEnabled():
            self.setEnabled(True)
            self._address.setFocus()
        # The layouts would otherwise go by the last text until the next turn of the event loop.
        self.form.invalidate()
        column = required(self.layout())
        column.invalidate()
        self.resize(self.width(), max(self.height(), column.totalHeightForWidth(self.width())))

    def hide_progress(self) -> None:
        self.progress.hide()
        self.remove.hide()

    def value(self) -> SourceSettings:
        group = self._group.text().strip()
        return SourceSettings(
            addr=parse_field("addr", _address, self._address.text()),
            label=self._label.text().strip(),
            multicast_group=group,
            data_port=parse_field("data_port", _port, self._data_port.text()) if group else 0,
            interface=self._interface.text().strip() if group else "",
            clock=self._clock.currentText().strip() or OWN_CLOCKS[0],
        )

    def _enable_multicast(self) -> None:
        for field in (self._data_port, self._interface):
            for widget in filter(None, (field, self.form.labelForField(field))):
                widget.setEnabled(bool(self._group.text().strip()))


def _address(text: str) -> str:
    if not text.strip():
        raise PipelineError(f"type the producer's HOST:PORT, such as 127.0.0.1:{DEFAULT_PORT}")
    return text


def _port(text: str) -> int:
    return parse_whole(text, 1, 65535) if text.strip() else 0


class CalibrationDialog(FormDialog):
    """`submitted` carries a Calibration of the same signal. Reset only fills in the fields."""

    def __init__(self, parent: QWidget | None, entry: Calibration, raw_unit: str) -> None:
        super().__init__(parent, "Calibrate", "Apply")
        self._entry, self._raw_unit = entry, raw_unit
        raw = f"raw ({_shortened(raw_unit)})" if raw_unit else "raw"
        self.form.addRow("Signal", plain_label(_shortened(f"{entry.source}:{entry.signal}")))
        self.form.addRow("Value", plain_label(f"{raw} \N{MULTIPLICATION SIGN} scale + offset"))
        self._scale = QuantityEdit("scale", _exact(entry.scale), self._parse_scale, self._describe_scale)
        self._offset = QuantityEdit(
            "offset",
            _exact(entry.offset),
            lambda text: parse_number(text, self._shown_unit),
            lambda offset: typed_text(offset, self._shown_unit),
        )
        self.add_edit("scale", "Scale", "1", self._scale)
        self.add_edit("offset", "Offset", "0", self._offset)
        self._unit = self.add_text("unit", "Unit", printable(raw_unit) or "None", entry.unit)
        for edit in (self._scale, self._offset):
            self._unit.textChanged.connect(edit.refresh)
            edit.refresh()
        reset = self.buttons.addButton("Reset", QDialogButtonBox.ButtonRole.ResetRole)
        required(reset).clicked.connect(self._reset)
        self._scale.selectAll()

    def value(self) -> Calibration:
        scale = self._scale.value()
        return Calibration(
            source=self._entry.source,
            signal=self._entry.signal,
            scale=1.0 if scale is None else scale,
            offset=self._offset.value() or 0.0,
            unit=self._unit.text().strip(),
        )

    @property
    def _shown_unit(self) -> str:
        return self._unit.text().strip() or self._raw_unit

    def _parse_scale(self, text: str) -> float:
        return parse_scale(text, self._shown_unit, self._raw_unit)

    def _describe_scale(self, scale: float) -> str:
        units = f"{self._shown_unit} per {self._raw_unit or 'raw unit'}" if self._shown_unit else ""
        return _shortened(with_unit(quantity_text(scale, "", 12), units))

    def _reset(self) -> None:
        self._scale.setText("1")
        self._offset.setText("0")
        self._unit.clear()
        self.fault.clear()


def _exact(number: float) -> str:
    """So that a field left alone keeps its value."""
    return repr(number).removesuffix(".0")


def _shortened(text: str) -> str:
    text = printable(text)
    return text if len(text) <= MAX_NAME_CHARACTERS else f"{text[: MAX_NAME_CHARACTERS - 1]}…"


def _unsaved_count(unsaved: Unsaved) -> int:
    return len(unsaved.added) + len(unsaved.removed) + unsaved.calibration_count


def has_unsaved(unsaved: Unsaved, label: str) -> bool:
    """Whether a source, or the calibration of any of its signals, is not saved."""
    return label in unsaved.added or any(source == label for source, _ in unsaved.calibration)


def _unsaved_lines(unsaved: Unsaved) -> list[str]:
    """One for each kind of change."""
    kinds = {
        "Added": _names_text(unsaved.added, len(unsaved.added)),
        "Removed": _names_text(unsaved.removed, len(unsaved.removed)),
        "Calibration": _calibrated_text(unsaved),
    }
    return [f"{kind}: {names}" for kind, names in kinds.items() if names]


def _reload_text(unsaved: Unsaved) -> str:
    """What a reload would cost."""
    sentences = ["The hub takes the calibration from its sources file, for everyone."]
    if unsaved.calibration_count:
        sentences.append(f"The unsaved calibration of {_calibrated_text(unsaved)} is lost.")
    else:
        sentences.append("No calibration is unsaved.")
    if unsaved.removed:
        sentences.append(f"It adds {_names_text(unsaved.removed, len(unsaved.removed))}.")
    return " ".join(sentences)


def _calibrated_text(unsaved: Unsaved) -> str:
    names = [":".join(each) for each in unsaved.calibration[:MAX_NAMES]]
    return _names_text(names, unsaved.calibration_count)


def _names_text(names: Sequence[str], count: int) -> str:
    more = f" and {count - MAX_NAMES:,} more" if count > MAX_NAMES else ""
    return printable(", ".join(names[:MAX_NAMES])) + more
