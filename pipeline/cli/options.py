"""Options that several commands share, and the reading of their values."""

from __future__ import annotations

import inspect
import math
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, get_type_hints

import typer

from pipeline import quantities
from pipeline.errors import FieldError, PipelineError

if TYPE_CHECKING:
    from pipeline.client.hub import Hub

Command = Callable[..., None]

_SIZE_UNITS = {"": 1, "k": 2**10, "m": 2**20, "g": 2**30, "t": 2**40}
_MIN_MEMORY_BYTES = 8 * 2**20
_MIN_DISK_BYTES = 2**16
"""So that a number whose unit was forgotten is refused."""
_MAX_SIZE_BYTES = 2**53
_MAX_DURATION_S = 1e9
"""A longer wait would overflow a timer."""


def _size_bytes(text: str) -> int:
    """-1 if it is no size."""
    match = re.fullmatch(r"([0-9]{1,19}(?:\.[0-9]+)?) ?(?:([kmgt])i?)?b?", text.strip().lower())
    return round(float(match[1]) * _SIZE_UNITS[match[2] or ""]) if match else -1


def parse_memory(text: str) -> int:
    size_bytes = _size_bytes(text)
    if not _MIN_MEMORY_BYTES <= size_bytes <= _MAX_SIZE_BYTES:
        raise typer.BadParameter(f"{text!r} is not a size of 8M or more, such as 512M or 2G")
    return size_bytes


def parse_disk_budget(text: str) -> int:
    size_bytes = _size_bytes(text)
    if size_bytes and not _MIN_DISK_BYTES <= size_bytes <= _MAX_SIZE_BYTES:
        raise typer.BadParameter(f"{text!r} is not 0 or a size of 64K or more, such as 512M or 20G")
    return size_bytes


@contextmanager
def _as_usage_error() -> Iterator[None]:
    """typer then names the flag."""
    try:
        yield
    except PipelineError as error:
        raise typer.BadParameter(str(error)) from None


@contextmanager
def naming_flags(flags: Mapping[str, str]) -> Iterator[None]:
    """A refusal of one of these fields is told with its flag, which is the name that the user knows."""
    try:
        yield
    except FieldError as error:
        if error.field not in flags:
            raise
        raise PipelineError(f"{flags[error.field]}: {error.problem}") from None


def quantity(unit: str = "", lowest: float = -math.inf, highest: float = math.inf) -> Callable[[str], float]:
    """A parser for an option, which reads it as the window and the page read a field."""

    def parse(text: str) -> float:
        with _as_usage_error():
            value = quantities.parse_number(str(text), unit)  # typer passes the default through here too.
        if not lowest <= value <= highest:
            words, bound = ("at least", lowest) if value < lowest else ("at most", highest)
            limit, found = (f"{each:.12g} {unit}".rstrip() for each in (bound, value))
            raise typer.BadParameter(f"must be {words} {limit}, not {found}")
        return value

    return parse


def whole(lowest: int, highest: int) -> Callable[[str], int]:
    """As `quantity`, for a count."""

    def parse(text: str) -> int:
        with _as_usage_error():
            return quantities.parse_whole(str(text), lowest, highest)

    return parse


def parse_bits(text: str) -> int:
    with _as_usage_error():
        return quantities.parse_bits(text)


parse_duration = quantity("s", 0, _MAX_DURATION_S)


def time_option(help_text: str, *flags: str) -> Any:
    return typer.Option(*flags, metavar="TIME", parser=parse_duration, help=help_text)


def port_option(help_text: str, *flags: str) -> Any:
    return typer.Option(*flags, metavar="N", min=1, max=65535, help=help_text)


def path_option(metavar: str, help_text: str, *flags: str) -> Any:
    """typer does not check it, so that the command can say in its own words what is wrong with it."""
    return typer.Option(*flags, metavar=metavar, readable=False, help=help_text)


def shared_options(name: str, make: Callable[..., object]) -> Callable[[Command], Command]:
    """A decorator for the commands that all take the same several options.

    typer sees the parameters of `make` in place of the command's parameter `name`. The command is then called
    with what `make` returns for their values.
    """
    shared = _parameters(make)

    def decorate(command: Command) -> Command:
        @wraps(command)
        def run(**values: Any) -> None:
            values[name] = make(**{each.name: values.pop(each.name) for each in shared})
            command(**values)

        parameters = _parameters(command)
        place = [each.name for each in parameters].index(name)
        parameters[place : place + 1] = shared
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        return run

    return decorate


def _parameters(function: Callable[..., object]) -> list[inspect.Parameter]:
    hints = get_type_hints(function, include_extras=True)
    parameters = inspect.signature(function).parameters.values()
    return [each.replace(kind=each.KEYWORD_ONLY, annotation=hints[each.name]) for each in parameters]


def connect_to(url: str | None, token: str | None, run_dir: Path | None) -> Hub:
    from pipeline.client.connect import connect
    from pipeline.control.status import find_hub

    if url is None:
        return connect(find_hub(run_dir).run_dir)
    if run_dir is not None or not url.startswith(("ws://", "wss://")):
        raise PipelineError("name a hub by --hub ws://HOST:PORT or by --run-dir DIR, and only by one")
    return connect(url, token=token)


RunDir = Annotated[
    Path | None,
    path_option("DIR", "The hub's run directory.  [default: $STREAMHUB_RUN_DIR, or /tmp/streamhub-UID]"),
]
DataDir = Annotated[
    Path | None,
    path_option(
        "DIR", "Where the hub keeps what outlives a reboot.  [default: under ~/.local/share/streamhub]"
    ),
]
HubPort = Annotated[int | None, port_option("The WebSocket port.  [default: 8090]", "--port", "-port")]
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
Url = Annotated[
    str | None, typer.Option("--hub", metavar="URL", help="A remote hub, such as ws://HOST:8090.")
]
Token = Annotated[str | None, typer.Option(help="The remote hub's token.  [default: $STREAMHUB_TOKEN]")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]

# For the commands that serve a UDPS stream.
StreamHost = Annotated[str, typer.Option(help="The local address that hubs connect to.")]
StreamPort = Annotated[int, typer.Option(help="Its UDP port; 0 picks a free one.")]
Multicast = Annotated[str | None, typer.Option(metavar="GROUP", help="Send DATA to this group.")]
DataPort = Annotated[int | None, typer.Option(help="The group's port, if not --port + 1.")]
Interface = Annotated[str | None, typer.Option(help="The multicast interface's name or address.")]
