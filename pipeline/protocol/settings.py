"""What can be set on a hub and on its signals, with the defaults and limits."""

from __future__ import annotations

import re
from ipaddress import ip_interface
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from pipeline.protocol.source_settings import SourceSettings
from pipeline.runtime.validation import Model

MIB = 2**20
MAX_WINDOW_S = 600.0

LARGEST = 2**53
"""The bound of a setting that has no natural one. Any JSON client reads this exactly."""
TOKEN_PATTERN = r"[!-~]{0,512}"
"""What can go into an HTTP header unchanged."""

Port = Annotated[int, Field(ge=1, le=65535)]


def capture_reserve_bytes(budget_bytes: int) -> int:
    return budget_bytes // 4


def _listening_address(text: str) -> str:
    # It may go into a supervisord file, where other characters have meanings.
    if not re.fullmatch(r"[A-Za-z0-9_.:-]{1,253}", text):
        raise ValueError(f"{text[:80]!r} is not an address of this machine, such as 127.0.0.1 or 0.0.0.0")
    return text


def _origin(text: str) -> str:
    """As a browser sends it: in lower case, and without the scheme's own port."""
    match = re.fullmatch(
        r"([a-z][a-z0-9+.-]*)://([a-z0-9_.-]+|\[[0-9a-f:.]+\])(?::([0-9]{1,5}))?/?", text.lower()
    )
    if not match or not 1 <= int(match[3] or 1) <= 65535:
        raise ValueError(
            f'{text[:80]!r} is not "scheme://host[:port]", such as "http://localhost:8099" (in quotes)'
        )
    scheme, host, port = match[1], match[2], int(match[3] or 0)
    is_implied = port in (0, {"http": 80, "https": 443}.get(scheme))
    return f"{scheme}://{host}" if is_implied else f"{scheme}://{host}:{port}"


def _network(text: str) -> str:
    try:
        given = ip_interface(text)
    except ValueError:
        raise ValueError(f"{text[:80]!r} is not a network such as 192.168.1.0/24, or one address") from None
    if given.ip != given.network.network_address:
        # Guessing the wider reading would trust hosts that nobody meant to.
        raise ValueError(f"{text} could mean the network {given.network} or the host {given.ip}; write one")
    return str(given.network)


def _token(text: str) -> str:
    if not re.fullmatch(TOKEN_PATTERN, text):
        raise ValueError("use up to 512 ASCII letters, digits and punctuation marks, with no space")
    return text


def _debug_service(text: str) -> str:
    """`[LABEL=]HOST:PORT`, given back with its label."""
    match = re.fullmatch(r"(?:([\w.-]{1,64})=)?([A-Za-z0-9_.-]{1,253}):([0-9]{1,5})", text.strip())
    if not match or not 1 <= int(match[3]) <= 65533:
        raise ValueError(
            f'{text[:80]!r} is not [LABEL=]HOST:PORT with a port up to 65533, as in "motor=127.0.0.1:8080"'
        )
    address = f"{match[2]}:{int(match[3])}"
    return f"{match[1] or address.replace(':', '-')[-64:]}={address}"


def _distinct_services(services: tuple[str, ...]) -> tuple[str, ...]:
    for parts in zip(*(service.split("=") for service in services), strict=True):
        if len(set(parts)) < len(parts):
            raise ValueError("two debug services have one label or one address; name each once")
    return services


def _path(text: str) -> str:
    if re.search("[\0\ud800-\udfff]", text):
        raise ValueError("the path must be UTF-8 text")
    return text


def _invertible(scale: float) -> float:
    if scale == 0:
        raise ValueError("0 would flatten the signal; use 1 for no scaling")
    return scale


ListeningAddress = Annotated[str, AfterValidator(_listening_address)]
FilePath = Annotated[str, AfterValidator(_path)]
Scale = Annotated[float, AfterValidator(_invertible)]


class Calibration(Model):
    """value = raw * scale + offset. The hub shares it, and never applies it."""

    source: Annotated[str, Field(min_length=1, max_length=256)]
    """A label."""
    signal: Annotated[str, Field(min_length=1, max_length=256)]
    scale: Scale = 1.0
    offset: float = 0.0
    unit: Annotated[str, Field(max_length=64)] = ""

    @property
    def is_identity(self) -> bool:
        return (self.scale, self.offset, self.unit) == (1, 0, "")


ArrayLayout = Literal["burst", "vector", "rows", "columns"]
"""What an array's elements are: samples in time, a profile, or channels along a matrix's rows or columns."""


class SignalLayout(Model):
    """How the user wants one array signal to be read."""

    source: Annotated[str, Field(min_length=1, max_length=256)]
    """A label."""
    signal: Annotated[str, Field(min_length=1, max_length=256)]
    layout: ArrayLayout


class HubSettings(Model):
    """All that a hub is started with. `control/config_file.py` has each field's key in the cfg file."""

    port: Port = 8090
    bind: ListeningAddress = "127.0.0.1"
    sources: tuple[SourceSettings, ...] = ()
    """Those of the flags and the cfg file. HubState has the ones that run now."""
    memory_bytes: Annotated[int, Field(ge=8 * MIB, le=LARGEST)] = 2048 * MIB
    """The budget asked for. Control lowers it to what shared memory can give."""
    window_s: Annotated[float, Field(gt=0, le=MAX_WINDOW_S)] = 10.0
    """How much raw history the rings keep while nobody asks for more."""
    ring_temporal_samples: Annotated[int, Field(ge=1, le=LARGEST)] = 1_000_000
    """An array signal keeps this many samples even where the window needs fewer."""
    ring_scalar_samples: Annotated[int, Field(ge=1, le=LARGEST)] = 100_000
    socket_buffer_bytes: Annotated[int, Field(ge=4096, le=1024 * MIB)] = 16 * MIB
    max_points: Annotated[int, Field(ge=2, le=LARGEST)] = 20_000
    push_rate_hz: Annotated[float, Field(gt=0, le=1000)] = 30.0
    max_push_points: Annotated[int, Field(ge=2, le=LARGEST)] = 50
    stats_rate_hz: Annotated[float, Field(gt=0, le=100)] = 1.0
    max_sources: Annotated[int, Field(ge=1, le=LARGEST)] = 256
    max_signals: Annotated[int, Field(ge=1, le=LARGEST)] = 4096
    max_update_bytes: Annotated[int, Field(ge=1024, le=256 * MIB)] = 16 * MIB
    max_unfinished_bytes: Annotated[int, Field(ge=MIB, le=1024 * MIB)] = 64 * MIB
    max_clients: Annotated[int, Field(ge=1, le=LARGEST)] = 256
    max_command_bytes: Annotated[int, Field(ge=1024, le=LARGEST)] = 64 * 1024
    max_queued_bytes: Annotated[int, Field(ge=64 * 1024, le=LARGEST)] = 4 * MIB
    max_zoom_points: Annotated[int, Field(ge=2, le=LARGEST)] = 2_000_000
    ring_max_bytes: Annotated[int, Field(ge=0, le=LARGEST)] = 0
    """The most that one signal's raw samples may take; 0 leaves it to the budget."""
    allowed_origins: tuple[Annotated[str, AfterValidator(_origin)], ...] = ()
    """Each `scheme://host[:port]` whose pages may connect, besides the gateway's own."""
    token: Annotated[str, AfterValidator(_token), Field(repr=False)] = ""
    """What a client off loopback shows in order to change the hub. Empty admits nobody."""
    trusted_networks: tuple[Annotated[str, AfterValidator(_network)], ...] = ()
    """In CIDR form. Clients from these need no token."""
    token_file: FilePath = ""
    """Where the token is kept, if the hub made it."""
    tls_certificate: FilePath = ""
    tls_key: FilePath = ""
    group: Annotated[str, Field(max_length=256)] = ""
    """The Unix group whose members may attach. Empty keeps the hub private."""
    debug_services: Annotated[
        tuple[Annotated[str, AfterValidator(_debug_service)], ...],
        Field(max_length=16),
        AfterValidator(_distinct_services),
    ] = ()
    """The only ones that a gateway connects to."""
    debug_control: bool = False
    """Whether a client with the debugger's token may force, pause, break and step."""
    history_bytes: Annotated[int, Field(ge=0, le=LARGEST)] = 0
    """The disk budget of the rolling history; 0 keeps none."""
    history_age_s: Annotated[float, Field(ge=0, le=1e9)] = 0.0
    """How long it keeps raw samples at most; 0 leaves it to the budget."""
    shots_bytes: Annotated[int, Field(ge=0, le=LARGEST)] = 0
    """The disk budget of shots; 0 is no limit."""
    data_dir: FilePath = ""
    """What outlives a reboot is kept here. In a running hub it exists, and every path here is absolute."""
    sources_file: FilePath = ""

    @property
    def debug_addresses(self) -> dict[str, str]:
        """By label."""
        return dict(service.split("=") for service in self.debug_services)

    @property
    def debug_token_file(self) -> str:
        """The token itself is no setting, since everyone who may attach to the hub can read those."""
        return f"{self.data_dir}/debug-token"
