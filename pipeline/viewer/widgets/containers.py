"""What holds the window's widgets: rows, columns, menus and scrolled views."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

from PyQt6.QtCore import Qt
from PyQt6.QtWidgets import QAbstractItemView, QBoxLayout, QLayout, QMenu, QMenuBar, QWidget

Child = TypeVar("Child")
Part = QWidget | QLayout


def required(child: Child | None) -> Child:
    """A header, scroll bar or the like, which Qt always has although PyQt's types say that it may not."""
    assert child is not None
    return child


def lay_out(
    box: QBoxLayout,
    *parts: Part | tuple[Part, int],
    margins: tuple[int, int, int, int] = (0, 0, 0, 0),
    spacing: int = -1,
) -> QBoxLayout:
    """Fill a row or a column, and return it. A part may come with its weight in the sharing of spare room.

    Margins are left, top, right and bottom. A spacing of -1 is the parent's, or else the style's.
    """
    box.setContentsMargins(*margins)
    box.setSpacing(spacing)
    for each in parts:
        part, stretch = each if isinstance(each, tuple) else (each, 0)
        if isinstance(part, QWidget):
            box.addWidget(part, stretch)
        else:
            box.addLayout(part, stretch)
    return box


def pop_up_menu(parent: QWidget) -> QMenu:
    """An empty menu that is deleted once it has been shown."""
    menu = QMenu(parent)
    menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    return menu


def submenu(parent: QMenu | QMenuBar, title: str) -> QMenu:
    return required(parent.addMenu(title))


@contextmanager
def kept_scroll(view: QAbstractItemView, added_rows: int = 0) -> Iterator[None]:
    """Keep the same rows in view while it is filled anew. A view at its top stays there."""
    bar = required(view.verticalScrollBar())
    scrolled = bar.value()
    yield
    view.scrollToBottom()  # This lays the rows out, and so gives the bar its range.
    bar.setValue(scrolled + added_rows if scrolled else 0)
