"""Options that several commands share, and the reading of their values."""

from __future__ import annotations

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from pipeline.errors import PipelineError

if TYPE_CHECKING:
    from pipeline.bus.settings import SourceSettings

_SIZE_UNITS = {"": 1, "k": 2**10, "m": 2**20, "g": 2**30, "t": 2**40}
_LEAST_MEMORY_BYTES = 8 * 2**20
_MOST_MEMORY_BYTES = 2**53


def parse_memory(text: str) -> int:
    match = re.fullmatch(r"([0-9]{1,19}(?:\.[0-9]+)?) ?(?:([kmgt])i?)?b?", text.strip().lower())
    size_bytes = round(float(match[1]) * _SIZE_UNITS[match[2] or ""]) if match else 0
    if not _LEAST_MEMORY_BYTES <= size_bytes <= _MOST_MEMORY_BYTES:
        raise typer.BadParameter(f"{text!r} is not a size of 8M or more, such as 512M or 2G")
    return size_bytes


def parse_source(text: str, **options: Any) -> SourceSettings:
    """`[LABEL=]HOST[:PORT]`, with any other field of SourceSettings that is not None."""
    from pydantic import ValidationError

    from pipeline.bus.settings import SourceSettings, explain
    from pipeline.control.config_keys import SOURCE_KEYS

    label, _, addr = text.rpartition("=")
    given = {name: value for name, value in options.items() if value is not None}
    try:
        return SourceSettings.model_validate({"label": label, "addr": addr} | given)
    except ValidationError as error:
        names = {key.field: name for name, key in SOURCE_KEYS.items()}
        raise PipelineError(f"bad source {explain(error, names)}") from None


RunDir = Annotated[
    Path | None,
    typer.Option(
        metavar="DIR",
        readable=False,
        help="The hub's run directory.  [default: $STREAMHUB_RUN_DIR, or /tmp/streamhub-UID]",
    ),
]
DataDir = Annotated[
    Path | None,
    typer.Option(
        metavar="DIR",
        readable=False,
        help="Where the hub keeps what outlives a reboot.  [default: under ~/.local/share/streamhub]",
    ),
]
HubPort = Annotated[
    int | None,
    typer.Option(
        "--port", "-port", metavar="N", min=1, max=65535, help="The WebSocket port.  [default: 8090]"
    ),
]
Bind = Annotated[
    str | None,
    typer.Option(
        metavar="ADDRESS",
        help="The address to listen on. Off loopback, changes take the token.  [default: 127.0.0.1]",
    ),
]
Memory = Annotated[
    int | None,
    typer.Option(metavar="SIZE", parser=parse_memory, help="The shared-memory budget.  [default: 2G]"),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
