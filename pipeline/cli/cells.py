"""Tables and text for a terminal."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from rich.table import Column, Table
from rich.text import Text

from pipeline.text import printable


def table(words: Sequence[str], figures: Sequence[str], rows: Iterable[Sequence[Text]]) -> Table:
    grid = Table(
        *(Column(heading, overflow="fold") for heading in words),
        *(Column(heading, justify="right", no_wrap=True) for heading in figures),
        box=None,
        pad_edge=False,
        collapse_padding=True,
    )
    for row in rows:
        grid.add_row(*row)
    return grid


def plain(value: object, style: str = "") -> Text:
    """rich reads markup in a str but not in a Text, and labels and notes come from the network."""
    return Text("" if value is None else printable(str(value)), style)
