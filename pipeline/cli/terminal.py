"""Tables, lines and JSON for a terminal. rich is loaded on first use, so any command may import this."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import TYPE_CHECKING

from pipeline.text import printable

if TYPE_CHECKING:
    from rich.console import Console, RenderableType
    from rich.table import Table
    from rich.text import Text

_UNWRAPPED_COLUMNS = 10_000


def console() -> Console:
    """Lines for a file or a pipe are never wrapped, so that grep finds them."""
    from rich.console import Console

    terminal = Console()
    return terminal if terminal.is_terminal else Console(width=_UNWRAPPED_COLUMNS)


def show(page: RenderableType) -> None:
    console().print(page)


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))  # ASCII only, so no label can hold a terminal escape.


def plain(value: object, style: str = "") -> Text:
    """rich reads markup in a str but not in a Text, and labels and notes come from the network."""
    from rich.text import Text

    return Text("" if value is None else printable(str(value)), style)


def stack(*parts: RenderableType) -> RenderableType:
    """One above the other. A str is shown as `plain` text."""
    from rich.console import Group

    return Group(*(plain(part) if isinstance(part, str) else part for part in parts))


def table(words: Sequence[str], figures: Sequence[str], rows: Iterable[Iterable[object]]) -> Table:
    """`words` head the columns on the left, which may wrap, and `figures` those on the right.

    A cell that is not yet a Text is shown as `plain` text.
    """
    from rich.table import Column, Table
    from rich.text import Text

    grid = Table(
        *(Column(heading, overflow="fold") for heading in words),
        *(Column(heading, justify="right", no_wrap=True) for heading in figures),
        box=None,
        pad_edge=False,
        collapse_padding=True,
    )
    for row in rows:
        grid.add_row(*(cell if isinstance(cell, Text) else plain(cell) for cell in row))
    return grid


def local_time(time_ns: int) -> str:
    """To the second."""
    return datetime.fromtimestamp(time_ns // 10**9).isoformat(" ")
