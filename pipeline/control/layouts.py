"""The table of arrays that are not bursts, and its file."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from pipeline.errors import PipelineError
from pipeline.protocol.settings import SignalLayout
from pipeline.runtime.state_files import StateFile
from pipeline.runtime.validation import Model

MAX_LAYOUTS = 4096
"""The table is published with every state."""

Layouts = tuple[SignalLayout, ...]


class _File(Model):
    format: Literal[1]
    layouts: Annotated[Layouts, Field(max_length=MAX_LAYOUTS, fail_fast=True)]
    """The limit stops the validation, which for all that fit in a file would take many seconds."""


def layout_table(entries: Iterable[SignalLayout]) -> Layouts:
    """The last entry of each signal, unless that one is the default."""
    newest = {(entry.source, entry.signal): entry for entry in entries}
    table = tuple(newest[key] for key in sorted(newest) if newest[key].layout != "burst")
    if len(table) > MAX_LAYOUTS:
        raise PipelineError(
            f"the hub is limited to {MAX_LAYOUTS:,} layouts; delete one by setting it to burst"
        )
    return table


def read_layouts(path: Path) -> Layouts:
    found = StateFile(path, _File).read()
    return layout_table(found.layouts) if found else ()


def write_layouts(path: Path, table: Layouts) -> None:
    # Reading first refuses a damaged file, which may hold someone's unfinished edit.
    if read_layouts(path) != table:
        StateFile(path, _File).write(_File(format=1, layouts=table))
