"""The sources and their signals, with a filter and each one's latest value."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from PyQt6.QtCore import QMimeData, QModelIndex, QPoint, QSize, Qt, pyqtSignal
from PyQt6.QtGui import QColor, QPainter
from PyQt6.QtWidgets import (
    QHeaderView,
    QLineEdit,
    QStyledItemDelegate,
    QStyleOptionViewItem,
    QTreeWidget,
    QTreeWidgetItem,
    QVBoxLayout,
    QWidget,
)

from pipeline.analysis.samples import calibrated
from pipeline.text import printable
from pipeline.viewer.model import edits
from pipeline.viewer.model.catalogue import Entry, source_title
from pipeline.viewer.model.state import condition_of
from pipeline.viewer.model.units import quantity_text
from pipeline.viewer.widgets.containers import kept_scroll, lay_out, required
from pipeline.viewer.widgets.context import Context
from pipeline.viewer.widgets.sources import has_unsaved
from pipeline.viewer.widgets.style import bold
from pipeline.viewer.widgets.text import tool_tip

MIME_TYPE = "application/x-streamhub-signals"
KEY_ROLE = Qt.ItemDataRole.UserRole
MAX_ELEMENTS = 1024
"""Of a vector, to list beneath it."""
VALUE_PT = 96
ROW_PT = 18
CELL_MARGINS_PT = 8


def dragged_keys(data: QMimeData | None) -> list[str]:
    with suppress(ValueError, TypeError):
        return [str(key) for key in json.loads(data.data(MIME_TYPE).data() if data else b"")]
    return []


class _ValueDelegate(QStyledItemDelegate):
    """Lets a value run into the room that its row's name leaves, so that a long unit can be shown."""

    def __init__(self, tree: _Tree) -> None:
        super().__init__(tree)
        self._tree = tree

    def paint(self, painter: QPainter | None, option: QStyleOptionViewItem, index: QModelIndex) -> None:
        wider, item = QStyleOptionViewItem(option), self._tree.itemFromIndex(index)
        if item and item.parent():
            wider.rect = option.rect.adjusted(VALUE_PT - self._tree.value_room_pt(item), 0, 0, 0)
        super().paint(painter, wider, index)


class _Tree(QTreeWidget):
    """The rows. A drag of them carries their signals' keys."""

    def value_room_pt(self, item: QTreeWidgetItem) -> int:
        name_pt = self.fontMetrics().horizontalAdvance(item.text(0)) + CELL_MARGINS_PT
        return VALUE_PT + max(self.visualRect(self.indexFromItem(item, 0)).width() - name_pt, 0)

    def mimeData(self, items: Iterable[QTreeWidgetItem]) -> QMimeData:  # noqa: N802
        data = QMimeData()
        data.setData(
            MIME_TYPE, json.dumps([item.data(0, KEY_ROLE) for item in items if item.parent()]).encode()
        )
        return data


class SignalTree(QWidget):
    """Signals are dragged from it onto the panes. Values are read only for the rows in view."""

    signal_menu_wanted = pyqtSignal(object, QPoint, arguments=("entry", "place"))
    source_menu_wanted = pyqtSignal(object, QPoint, arguments=("source", "place"))

    def __init__(self, context: Context) -> None:
        super().__init__()
        self._context = context
        self._sources: dict[str, QTreeWidgetItem] = {}
        self.filter, self.tree = QLineEdit(), _Tree()
        self.filter.setPlaceholderText("Filter signals")
        self.filter.setClearButtonEnabled(True)
        self.filter.textChanged.connect(self._apply_filter)
        self.filter.returnPressed.connect(self.tree.setFocus)
        tree, header = self.tree, required(self.tree.header())
        tree.setColumnCount(2)
        header.hide()
        header.setStretchLastSection(False)
        header.setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        header.resizeSection(1, VALUE_PT)
        tree.setItemDelegateForColumn(1, _ValueDelegate(tree))
        tree.setIndentation(11)
        tree.setUniformRowHeights(True)
        tree.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        tree.setFrameShape(tree.Shape.NoFrame)
        tree.setSelectionMode(tree.SelectionMode.ExtendedSelection)
        tree.setDragDropMode(tree.DragDropMode.DragOnly)
        tree.setExpandsOnDoubleClick(False)
        tree.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        tree.customContextMenuRequested.connect(self._ask_menu)
        tree.itemActivated.connect(self._activate)
        tree.itemExpanded.connect(self._list_elements)
        lay_out(QVBoxLayout(self), self.filter, tree, margins=(4, 3, 0, 3), spacing=3)
        context.poller.catalogue_changed.connect(self._rebuild)
        context.poller.listed.connect(self._show_sources)
        context.poller.latest_values_read.connect(self._show_values)
        required(tree.verticalScrollBar()).valueChanged.connect(self._mark_stale_values)

    def visible_keys(self) -> list[str]:
        """Only these are asked for their values, however many signals there are."""
        rows = self._visible() if self.isVisible() else ()
        return [entry.hub_key for _, entry in rows if not entry.is_vector]

    def begin_search(self) -> None:
        self.show()
        self.filter.setFocus()
        self.filter.selectAll()

    def restyle(self) -> None:
        self._rebuild()

    def _visible(self) -> Iterator[tuple[QTreeWidgetItem, Entry]]:
        item = self.tree.itemAt(1, 1)
        while item and self.tree.visualItemRect(item).top() < self.tree.height():
            entry = self._entry(item)
            if entry:
                yield item, entry
            item = self.tree.itemBelow(item)

    def _entry(self, item: QTreeWidgetItem | None) -> Entry | None:
        return self._context.state.catalogue.find(item.data(0, KEY_ROLE)) if item and item.parent() else None

    def _rebuild(self) -> None:
        state = self._context.state
        folded = {key for key, item in self._sources.items() if not item.isExpanded()}
        with kept_scroll(self.tree):
            self.tree.clear()
            self._sources = {each.id: _row(self.tree, source_title(each), each.id) for each in state.sources}
            for entry in state.catalogue.entries:
                parent = self._sources.get(entry.info.source_id)
                if parent:
                    self._add_signal(parent, printable(entry.info.name), entry)
            for source_id, item in self._sources.items():
                item.setFont(0, bold(item.font(0)))
                item.setFlags(Qt.ItemFlag.ItemIsEnabled)
                item.setExpanded(source_id not in folded)
            self._apply_filter()
            self._show_sources()

    def _add_signal(self, parent: QTreeWidgetItem, name: str, entry: Entry) -> None:
        item, info = _row(parent, name, entry.hub_key), entry.info
        shape = "".join(f"[{size}]" for size in info.shape)
        rate = f", {quantity_text(info.sampling_rate_hz, 'Hz')}" if info.sampling_rate_hz else ""
        item.setToolTip(0, tool_tip(printable(entry.key), f"{info.dtype.name}{shape}{rate}"))
        item.setForeground(1, QColor(*self._context.theme.dim_text))
        if info.is_time:
            item.setForeground(0, QColor(*self._context.theme.dim_text))
        if entry.is_vector:
            item.setText(1, f"vector {shape}")
            item.setChildIndicatorPolicy(item.ChildIndicatorPolicy.ShowIndicator)

    def _list_elements(self, item: QTreeWidgetItem) -> None:
        entry = self._entry(item)
        if entry and not item.childCount():
            for index in range(min(entry.info.elements, MAX_ELEMENTS)):
                self._add_signal(item, f"[{index}]", entry.element(index))

    def _show_sources(self) -> None:
        state, theme = self._context.state, self._context.theme
        if [source.id for source in state.sources] != list(self._sources):
            self._rebuild()
            return
        for source in state.sources:
            item, condition = self._sources[source.id], condition_of(state, source)
            if not state.opened:
                item.setText(1, "●" if condition == "connected" else printable(condition))
            item.setForeground(1, QColor(*theme.good if condition == "connected" else theme.warning))
            item.setToolTip(0, tool_tip(printable(source.addr)))
            item.setText(0, source_title(source) + " *" * has_unsaved(state.unsaved, source.label))
        self._mark_stale_values()

    def _show_values(self, latest: Mapping[str, Any]) -> None:
        for item, entry in self._visible():
            raw = latest.get(entry.hub_key)
            if not entry.is_vector and raw is not None:
                value = calibrated(raw, entry.calibration).item()
                room_pt = self.tree.value_room_pt(item) - CELL_MARGINS_PT
                width_pt = self.tree.fontMetrics().horizontalAdvance
                item.setText(1, _fitting(width_pt, room_pt, value, entry.unit))
                item.setToolTip(1, tool_tip(quantity_text(value, entry.unit)))
        self._mark_stale_values()

    def _mark_stale_values(self) -> None:
        """The last value of a source that is not sending is amber and slanted. A file's values never age."""
        state, theme = self._context.state, self._context.theme
        fresh = {
            each.id for each in state.sources if state.opened or condition_of(state, each) == "connected"
        }
        for item, entry in self._visible():
            font, is_stale = item.font(1), not entry.is_vector and entry.info.source_id not in fresh
            if font.italic() != is_stale:
                font.setItalic(is_stale)
                item.setFont(1, font)
                item.setForeground(1, QColor(*theme.warning if is_stale else theme.dim_text))
        # Qt would repaint only a value's own cell, which it may have outgrown.
        required(self.tree.viewport()).update()

    def _apply_filter(self, *_: object) -> None:
        """A signal stays if each word is in its name, its unit or its source's label."""
        words = self.filter.text().casefold().split()
        for source in self._sources.values():
            children = list(filter(None, map(source.child, range(source.childCount()))))
            for child in children:
                entry = self._entry(child)
                text = f"{entry.key} {entry.unit}".casefold() if entry else ""
                child.setHidden(not all(word in text for word in words))
            source.setHidden(bool(words) and all(child.isHidden() for child in children))

    def _activate(self, item: QTreeWidgetItem) -> None:
        entry = self._entry(item)
        if entry:
            self._context.attempt(partial(edits.show_signal, self._context.state, entry))
        else:
            item.setExpanded(not item.isExpanded())

    def _ask_menu(self, at: QPoint) -> None:
        item, place = self.tree.itemAt(at), self.tree.mapToGlobal(at)
        entry = self._entry(item)
        if entry:
            self.signal_menu_wanted.emit(entry, place)
        else:
            sources = (
                each for each in self._context.state.sources if item and each.id == item.data(0, KEY_ROLE)
            )
            self.source_menu_wanted.emit(next(sources, None), place)


def _row(parent: Any, text: str, key: str) -> QTreeWidgetItem:
    item = QTreeWidgetItem(parent, [text])
    item.setData(0, KEY_ROLE, key)
    item.setSizeHint(0, QSize(0, ROW_PT))
    item.setTextAlignment(1, Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
    return item


def _fitting(width_pt: Callable[[str], int], room_pt: int, value: float, unit: str) -> str:
    """A number cut in the middle would read as another, so digits go first, and then the unit."""
    bare = quantity_text(float(value), "", 4) + " …" * bool(unit)
    texts = quantity_text(value, unit), quantity_text(float(value), unit, 3)
    return next((text for text in texts if width_pt(text) <= room_pt), bare)
