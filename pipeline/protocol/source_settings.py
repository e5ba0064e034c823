"""What can be set on a source, and the kinds of source that the settings choose between.

Each setting is declared once, as a field of `SourceSettings`. Its `Setting` gives its names in the
configuration file, in `SourcesFile`, in `addSource` and on the command line, which all follow
`SOURCE_SETTINGS`.
"""

from __future__ import annotations

import errno
import re
import socket
from contextlib import suppress
from dataclasses import dataclass, replace
from ipaddress import IPv4Address
from typing import Annotated, ClassVar, Literal, NamedTuple, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator
from pydantic.alias_generators import to_camel

from pipeline.errors import PipelineError
from pipeline.runtime.cores import format_cores, parse_cores
from pipeline.runtime.validation import Model
from pipeline.wire.raw_udp import RawSignal, parse_layout
from pipeline.wire.udps import DEFAULT_PORT

LOOPBACK, EVERY_ADDRESS = "127.0.0.1", "0.0.0.0"
OWN_CLOCKS = ("track", "fixed", "utc")
"""Any other `clock` is the label of another source."""


# The kinds of source


class SourceKind:
    """What the hub knows about one source's kind without running it. Get it from `SourceSettings.kind`.

    Code outside a kind's own module in `ingest/sources/` asks this, and never tests which kind it has.
    """

    listens: ClassVar[bool] = False
    """Whether `addr` is where the hub listens for a sender that sends unasked, and not a producer to call."""

    def __init__(self, source: SourceSettings) -> None:
        self.source = source

    @staticmethod
    def matches(source: SourceSettings) -> bool:
        """Whether these settings ask for this kind. The first of `SOURCE_KINDS` that matches is taken."""
        raise NotImplementedError

    @property
    def data_port(self) -> int:
        """The port that a multicast stream is sent to."""
        return self.source.data_port or self.source.port + 1

    @property
    def unreachable_note(self) -> str:
        """Why no data would arrive, as far as the settings alone show. Empty if they show nothing wrong."""
        return ""

    def stream_key(self, addr: str) -> tuple[object, ...]:
        """Equal for two sources that would receive the same data. `addr` is the usual spelling of its own."""
        source = self.source
        if not source.multicast_group:
            return (addr,)
        return addr, source.multicast_group, source.data_port or source.port + 1, source.interface

    def check_settings(self) -> None:
        """Raise ValueError if the settings do not fit together. It touches no network."""

    def check_can_receive(self) -> None:
        """Raise PipelineError if an ingest that was started now could not open its sockets."""


class UdpsUnicastKind(SourceKind):
    """A UDPS producer that sends DATA to each client which has sent it CONNECT."""

    @staticmethod
    def matches(source: SourceSettings) -> bool:
        return True


class UdpsMulticastKind(SourceKind):
    """A UDPS producer that answers CONNECT with its CONFIG, and sends DATA once, to a group."""

    @staticmethod
    def matches(source: SourceSettings) -> bool:
        return bool(source.multicast_group)


class RawUdpKind(SourceKind):
    """MARTe2's stock UDPSender: datagrams of values with no header, whose layout the settings give."""

    listens = True

    @staticmethod
    def matches(source: SourceSettings) -> bool:
        return bool(source.marte_signals)

    @property
    def data_port(self) -> int:
        return self.source.port

    @property
    def signals(self) -> tuple[RawSignal, ...]:
        return parse_layout(self.source.marte_signals)

    @property
    def time_signal(self) -> RawSignal | None:
        return self._find_signal(self.source.time_signal, "Time")

    @property
    def counter_signal(self) -> RawSignal | None:
        signal = self._find_signal(self.source.counter_signal, "Counter")
        return signal if signal and signal.can_count else None

    @property
    def unreachable_note(self) -> str:
        source = self.source
        destination = LOOPBACK if source.destination == "localhost" else source.destination
        address = ipv4(destination)
        if not destination or source.multicast_group:
            return ""
        if address and address.is_multicast:
            remedy = "give --listen the address of the interface that is to join that group"
        elif source.host in (destination, EVERY_ADDRESS):
            return ""
        elif address and address.is_loopback:
            remedy = "leave out --listen, or change the cfg's Address"
        elif not address and not IPv4Address(source.host).is_loopback:
            return ""  # A name, which may well be this address's.
        else:
            listen = address or EVERY_ADDRESS
            remedy = f"if that is this machine, use --listen {listen}; if not, change Address"
        return f"the application sends to {destination}, so nothing will arrive on {source.addr}; {remedy}"

    def check_settings(self) -> None:
        source, names = self.source, [signal.name for signal in self.signals]
        if not ipv4(source.host):
            raise ValueError(
                f"cannot listen on {source.host!r}; give an IPv4 address of this machine, or 0.0.0.0 for all"
            )
        for name in (source.time_signal, source.counter_signal):
            if name and name not in names:
                raise ValueError(f"there is no signal {name!r}; choose from {', '.join(names[:20])}")
        if source.counter_signal and not self.counter_signal:
            raise ValueError(
                f"{source.counter_signal} cannot be the counter; choose an integer of one element"
            )

    def check_can_receive(self) -> None:
        source, group = self.source, self.source.multicast_group
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as trial:
            try:
                trial.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, bool(group))
                trial.bind((group or source.host, source.port))
                if group:
                    request = socket.inet_aton(group) + socket.inet_aton(source.host)
                    trial.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, request)
            except OSError as error:
                raise self.listening_error(error) from None

    def listening_error(self, error: OSError) -> PipelineError:
        remedies: dict[int | None, str] = {
            errno.EADDRINUSE: "the port is in use; stop what holds it, or change the sender's Port",
            errno.EACCES: "the port needs privileges; give the sender a Port of 1024 or above",
        }
        remedy = remedies.get(error.errno, "give --listen an address of this machine, or 0.0.0.0 for all")
        return PipelineError(f"cannot listen on {self.source.addr}: {remedy}")

    def _find_signal(self, name: str | None, default: str) -> RawSignal | None:
        wanted = default if name is None else name
        return next((signal for signal in self.signals if signal.name == wanted), None)


SOURCE_KINDS = (RawUdpKind, UdpsMulticastKind, UdpsUnicastKind)


# The settings


class Scope(NamedTuple):
    """The kinds of source that take a setting, and the error for any other that is given it."""

    kinds: tuple[type[SourceKind], ...]
    refusal: str


@dataclass(frozen=True)
class Setting:
    """How users name a field of `SourceSettings`. In `SOURCE_SETTINGS` the default names are filled in."""

    cfg_key: str = ""
    """In a source's node of the configuration file. With none, it cannot be set there."""
    file_key: str = ""
    """In `SourcesFile`. By default it is the field's name in camel case, as is the next."""
    json_name: str = ""
    """In the WebSocket command `addSource`."""
    flag: str = ""
    """Of `streamhub source add`. By default it is the field's name with hyphens."""
    help: str = ""
    """Of the flag. With none, there is no flag."""
    metavar: str | None = None
    """A flag whose metavar is `TIME` takes a duration, such as 500ms."""
    is_list: bool = False
    """Whether the configuration file may give several values."""
    scope: Scope | None = None
    """None if every kind takes it."""


def _host_and_port(text: str) -> str:
    match = re.fullmatch(r"([A-Za-z0-9_.-]{1,253})(?::([0-9]{1,5}))?", text.strip())
    port = int(match[2] or DEFAULT_PORT) if match else 0
    if not match or not 1 <= port <= 65535:
        raise ValueError(f"{text[:80]!r} is not HOST:PORT with a port of 1 to 65535, such as 127.0.0.1:44500")
    return f"{match[1]}:{port}"


def _multicast_group(text: str) -> str:
    if text and not is_multicast(text):
        raise ValueError(f"{text[:80]!r} is not a multicast group; those are 224.0.0.0 to 239.255.255.255")
    return text


def _layout(text: str) -> str:
    if text:
        parse_layout(text)
    return text


def _cores(given: object) -> str:
    """Text, a number, or a list of either. JSON's numbers may come as floats."""
    items = given if isinstance(given, list | tuple | range) else [given]
    words = (f"{item:g}" if isinstance(item, float) else str(item) for item in items)
    return format_cores(parse_cores(",".join(words)))


def _printable(text: str) -> str:
    if not text.isprintable():
        raise ValueError(f"{text[:80]!r} is not printable text")
    return text


_UDPS = Scope(
    (UdpsUnicastKind, UdpsMulticastKind),
    "a data port, an interface and time modes are not for a stock UDPSender",
)
_RAW_UDP = Scope((RawUdpKind,), "time and counter settings are for a stock UDPSender; give its cfg too")


class SourceSettings(Model):
    """All that describes one source. It holds no path, so it means the same on any machine."""

    label: Annotated[
        str, Field(max_length=256), Setting("Label", help="Its name in keys.  [default: its address]")
    ]
    addr: Annotated[str, AfterValidator(_host_and_port), Setting("Addr")]
    multicast_group: Annotated[
        str,
        AfterValidator(_multicast_group),
        Setting("MulticastGroup", metavar="GROUP", help="Receive DATA on this group."),
    ] = ""
    data_port: Annotated[
        int,
        Field(ge=0, le=65535),
        Setting("DataPort", metavar="N", help="The group's port.  [default: PORT + 1]", scope=_UDPS),
    ] = 0
    interface: Annotated[
        str,
        Field(max_length=64),
        Setting("Interface", help="The name or address of the interface that joins the group.", scope=_UDPS),
    ] = ""
    """By default, the one that faces `addr`."""
    silence_s: Annotated[
        float,
        Field(gt=0),
        Setting(
            "Silence",
            file_key="silence",
            json_name="silenceSec",
            flag="--silence",
            metavar="TIME",
            help="Reconnect after this silence.  [default: 2]",
        ),
    ] = 2.0
    clock: Annotated[
        str,
        Field(min_length=1, max_length=256),
        Setting("Clock", help="track, fixed, utc, or another source's label.  [default: track]"),
    ] = "track"
    """A label names the source whose timing card this one shares."""
    time_modes: Annotated[
        Literal["documented", "full-first"],
        Setting(
            "TimeModes", help="How the producer numbers its time modes.  [default: documented]", scope=_UDPS
        ),
    ] = "documented"
    cores: Annotated[
        str,
        BeforeValidator(_cores),
        Setting(
            "Cores", is_list=True, metavar="LIST", help="Pin its ingest, as in 2 or 2-3. The first receives."
        ),
    ] = ""
    """The receive thread's core, then any for the ingest's other threads."""

    # A raw UDP source's. They come from the application's cfg, or from the flags that go with `--marte-cfg`.
    marte_signals: Annotated[str, Field(max_length=2**19), AfterValidator(_layout)] = ""
    """The layout of its datagrams. With one, `addr` is where to listen."""
    time_signal: Annotated[
        Annotated[str, Field(max_length=256)] | None, Setting("TimeSignal", scope=_RAW_UDP)
    ] = None
    counter_signal: Annotated[
        Annotated[str, Field(max_length=256)] | None, Setting("CounterSignal", scope=_RAW_UDP)
    ] = None
    """Left out, the two are `Time` and `Counter` if those exist. An empty name means no such signal."""
    time_unit: Annotated[Literal["ns", "us", "ms", "s"], Setting("TimeUnit", scope=_RAW_UDP)] = "us"
    writers: Annotated[int, Field(ge=0, le=4096), Setting(scope=_RAW_UDP)] = 0
    """How many GAMs each send a datagram a cycle, in RealTimeThread mode. 0 if cycles always come whole."""
    timer_hz: Annotated[float, Field(ge=0, le=1e6), Setting(scope=_RAW_UDP)] = 0.0
    """The Frequency of the application's LinuxTimer, which says how slow its Time runs. 0 if unknown."""
    destination: Annotated[
        str, Field(max_length=256), AfterValidator(_printable), Setting(scope=_RAW_UDP)
    ] = ""
    """Where the application sends to. Nothing is ever sent there."""

    @property
    def kind(self) -> SourceKind:
        return next(kind(self) for kind in SOURCE_KINDS if kind.matches(self))

    @property
    def host(self) -> str:
        return self.addr.rpartition(":")[0]

    @property
    def port(self) -> int:
        return int(self.addr.rpartition(":")[2])

    @model_validator(mode="after")
    def _check_kind(self) -> Self:
        kind = self.kind
        for name, default, scope in _SCOPED_FIELDS:
            if getattr(self, name) != default and not isinstance(kind, scope.kinds):
                raise ValueError(scope.refusal)
        kind.check_settings()
        return self


def _declared_setting(name: str) -> Setting:
    metadata = SourceSettings.model_fields[name].metadata
    setting = next((each for each in metadata if isinstance(each, Setting)), Setting())
    return replace(
        setting,
        file_key=setting.file_key or to_camel(name),
        json_name=setting.json_name or to_camel(name),
        flag=setting.flag or "--" + name.replace("_", "-"),
    )


SOURCE_SETTINGS = {name: _declared_setting(name) for name in SourceSettings.model_fields}
"""By the name of the field."""
_SCOPED_FIELDS = [
    (name, SourceSettings.model_fields[name].default, setting.scope)
    for name, setting in SOURCE_SETTINGS.items()
    if setting.scope
]


def ipv4(text: str) -> IPv4Address | None:
    with suppress(ValueError):
        return IPv4Address(text)
    return None


def is_multicast(text: str) -> bool:
    address = ipv4(text)
    return address is not None and address.is_multicast
