"""What can be set on a hub and on a source, with the defaults and limits."""

from __future__ import annotations

import re
from ipaddress import IPv4Address
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from pipeline.wire.udps import DEFAULT_PORT

MIB = 2**20
MAX_WINDOW_S = 600.0

Port = Annotated[int, Field(ge=1, le=65535)]


class Model(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


def explain(error: ValidationError) -> str:
    """The first fault of a refused model, in one line."""
    fault = error.errors()[0]
    message = fault["msg"].removeprefix("Value error, ")
    place = ".".join(map(str, fault["loc"]))
    return f"{place}: {message}" if place else message


def _host_and_port(text: str) -> str:
    match = re.fullmatch(r"([A-Za-z0-9_.-]{1,253})(?::([0-9]{1,5}))?", text.strip())
    if not match or not 1 <= (port := int(match[2] or DEFAULT_PORT)) <= 65535:
        raise ValueError(f"{text[:80]!r} is not HOST:PORT with a port of 1 to 65535, such as 127.0.0.1:44500")
    return f"{match[1]}:{port}"


def _multicast_group(text: str) -> str:
    if text and not IPv4Address(text).is_multicast:
        raise ValueError(f"{text} is not a multicast group; those are 224.0.0.0 to 239.255.255.255")
    return text


class SourceSettings(Model):
    label: Annotated[str, Field(max_length=256)]
    addr: Annotated[str, AfterValidator(_host_and_port)]
    multicast_group: Annotated[str, AfterValidator(_multicast_group)] = ""
    data_port: Annotated[int, Field(ge=0, le=65535)] = 0
    """Where multicast DATA arrives; 0 means the port after that of `addr`."""
    interface: Annotated[str, Field(max_length=64)] = ""
    """The name or address of the interface that joins the group; by default, the one facing `addr`."""
    silence_s: Annotated[float, Field(gt=0)] = 2.0
    clock: Annotated[str, Field(min_length=1, max_length=256)] = "track"
    """`track`, `fixed`, `utc`, or the label of the source whose timing card this one shares."""
    time_modes: Literal["documented", "full-first"] = "documented"

    @property
    def host(self) -> str:
        return self.addr.rpartition(":")[0]

    @property
    def port(self) -> int:
        return int(self.addr.rpartition(":")[2])


class Calibration(Model):
    """value = raw * scale + offset. The hub shares it, and never applies it."""

    source: Annotated[str, Field(min_length=1, max_length=256)]
    """A label."""
    signal: Annotated[str, Field(min_length=1, max_length=256)]
    scale: float = 1.0
    offset: float = 0.0
    unit: str = ""


class HubSettings(Model):
    port: Port = 8090
    bind: str = "127.0.0.1"
    sources: tuple[SourceSettings, ...] = ()
    memory_bytes: Annotated[int, Field(ge=8 * MIB)] = 2048 * MIB
    """The budget asked for. Control lowers it to what shared memory can give."""
    window_s: Annotated[float, Field(gt=0, le=MAX_WINDOW_S)] = 10.0
    """How much raw history the rings keep while nobody asks for more."""
    ring_temporal_samples: Annotated[int, Field(ge=1)] = 1_000_000
    """An array signal keeps this many samples even where the window needs fewer."""
    ring_scalar_samples: Annotated[int, Field(ge=1)] = 100_000
    socket_buffer_bytes: Annotated[int, Field(ge=4096, le=1024 * MIB)] = 16 * MIB
    max_points: Annotated[int, Field(ge=2)] = 20_000
    push_rate_hz: Annotated[float, Field(gt=0, le=1000)] = 30.0
    max_push_points: Annotated[int, Field(ge=2)] = 50
    stats_rate_hz: Annotated[float, Field(gt=0, le=100)] = 1.0
    max_sources: Annotated[int, Field(ge=1)] = 256
    max_signals: Annotated[int, Field(ge=1)] = 4096
    max_update_bytes: Annotated[int, Field(ge=1024, le=256 * MIB)] = 16 * MIB
    max_unfinished_bytes: Annotated[int, Field(ge=MIB, le=1024 * MIB)] = 64 * MIB
    max_clients: Annotated[int, Field(ge=1)] = 256
    max_command_bytes: Annotated[int, Field(ge=1024)] = 64 * 1024
    max_queued_bytes: Annotated[int, Field(ge=64 * 1024)] = 4 * MIB
    max_zoom_points: Annotated[int, Field(ge=2)] = 2_000_000
    ring_max_bytes: Annotated[int, Field(ge=0)] = 0
    """The most that one signal's raw samples may take; 0 leaves it to the budget."""
    allowed_origins: tuple[str, ...] = ()
    """Each `scheme://host[:port]` whose pages may connect, besides the gateway's own."""
    token: Annotated[str, Field(repr=False)] = ""
    """What a client off loopback shows in order to change the hub. Empty admits nobody."""
    trusted_networks: tuple[str, ...] = ()
    """In CIDR form. Clients from these need no token."""
    tls_certificate: str = ""
    tls_key: str = ""
