"""The manual's tables of commands and events, which are made from the schema."""

import runpy
from pathlib import Path

from pipeline.protocol.schema import EVENTS

GENERATE = runpy.run_path(str(Path(__file__).parents[2] / "docs/generate.py"))
PAGE = GENERATE["PAGE"].read_text("utf-8")


def test_the_page_is_up_to_date():
    assert GENERATE["regenerated"](PAGE) == PAGE, "run `make docs`"


def test_every_event_has_a_row():
    first_cells = [
        line.split("|")[1] for line in GENERATE["regenerated"](PAGE).splitlines() if line[:2] == "| "
    ]
    assert [name for name in EVENTS if not any(f"`{name}`" in cell for cell in first_cells)] == []
