"""Tries a source that no hub here receives, with an ingest's own sockets but no kernels, and leaves again."""

from __future__ import annotations

import select
import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress

import psutil

from pipeline.cli.doctor.finding import Finding, from_message
from pipeline.control.hosts import check_host
from pipeline.errors import PipelineError
from pipeline.ingest.config_parts import ConfigParts
from pipeline.ingest.handshake import UNANSWERED_NS, Handshake, Heard
from pipeline.ingest.routes import find_route
from pipeline.ingest.sockets import Sockets, producer_ports
from pipeline.ingest.tcp_control import TcpControl
from pipeline.protocol.settings import HubSettings
from pipeline.protocol.source_settings import EVERY_ADDRESS, SourceSettings
from pipeline.wire.raw_udp import parse_layout
from pipeline.wire.udps import (
    HEADER,
    HEADER_BYTES,
    MAGIC,
    MAX_DATAGRAM_BYTES,
    Config,
    ConfigError,
    PacketType,
    decode_config,
    header_only,
)

PATIENCE_S = 3.0
_TURN_S = 0.05


def probe(source: SourceSettings, limits: HubSettings) -> Finding:
    try:
        check_host(source.host)
        if _is_received_here(source):
            return Finding(
                "warning",
                f"a program on this machine receives {source.addr} already, so it was left alone",
                "if that is a hub, name its --run-dir; if not, stop it before the hub starts",
            )
        return _listen(source, limits) if source.marte_signals else _connect(source, limits)
    except ConfigError as error:
        return from_message(
            "fault", error, "change the producer's signals, or raise the limit if one is named"
        )
    except (PipelineError, OSError) as error:
        return from_message("fault", error, "check the address and the network")


def _is_received_here(source: SourceSettings) -> bool:
    """A producer may serve only its newest client, so a CONNECT could take the stream from another hub."""
    host, sockets = socket.gethostbyname(source.host), psutil.net_connections("udp4")
    if not source.marte_signals:
        return any(each.raddr == (host, source.port) for each in sockets)
    places = {(source.multicast_group or host, source.port), (EVERY_ADDRESS, source.port)}
    return any(each.laddr in places for each in sockets)


def _open(source: SourceSettings, limits: HubSettings) -> Sockets:
    """The fewest that will do, since many sources are tried at once."""
    ports = producer_ports(source)
    return Sockets(source, find_route(source, ports), limits.socket_buffer_bytes, ports, most=1)


def _datagrams(sockets: Sockets, wait_s: float) -> Iterator[bytes]:
    """At most one from each socket."""
    poller, by_fd = select.poll(), {each.fileno(): each for each in sockets.readable}
    for fd in by_fd:
        poller.register(fd, select.POLLIN)
    for fd, _ in poller.poll(wait_s * 1e3):
        with suppress(BlockingIOError):
            yield by_fd[fd].recv(MAX_DATAGRAM_BYTES)


def _listen(source: SourceSettings, limits: HubSettings) -> Finding:
    with closing(_open(source, limits)) as sockets:
        datagram = next(_datagrams(sockets, PATIENCE_S), None)
    if datagram is None:
        silence = source.kind.unreachable_note or f"nothing arrived on {source.addr} in {PATIENCE_S:g} s"
        return from_message(
            "fault", silence, "check that the application runs, its Address and Port, and the firewall"
        )
    signals = parse_layout(source.marte_signals)
    if len(datagram) != (size_bytes := sum(signal.size_bytes for signal in signals)):
        summary = f"a datagram had {len(datagram)} bytes, but the cfg's signals take {size_bytes}"
        return Finding("fault", summary, "check that the application runs this cfg")
    return Finding("ok", f"{len(signals)} signals arrive on {source.addr}")


def _connect(source: SourceSettings, limits: HubSettings) -> Finding:
    with closing(_open(source, limits)) as sockets:
        config, has_data = _converse(sockets, limits.max_signals, may_use_tcp=bool(source.multicast_group))
        has_strangers = sockets.unicast is not None and sockets.unicast.take_foreign() > 0
    if config is None and has_strangers:
        summary = f"{source.addr} answers from another address or port"
        return Finding("fault", summary, "name the address that the producer sends from")
    if config is None:
        summary = f"{source.addr} sent no CONFIG in {PATIENCE_S:g} s"
        return Finding("fault", summary, "check that the producer runs, its port, and the firewall")
    described = f"{source.addr} describes {len(config.signals)} signals"
    if has_data:
        return Finding("ok", f"{described}, and sends DATA")
    remedy = (
        "MulticastGroup, DataPort and Interface" if source.multicast_group else "that its application runs"
    )
    summary = f"{described}, but no DATA came in {PATIENCE_S:g} s"
    return Finding("warning", summary, f"unless it is between pulses, check {remedy}")


def _converse(sockets: Sockets, max_signals: int, *, may_use_tcp: bool) -> tuple[Config | None, bool]:
    """The CONFIG if one came, and whether any DATA did."""
    handshake, parts = Handshake(silence_ns=0), ConfigParts(max_signals)
    config, has_data, tcp = None, False, None
    deadline_s = time.monotonic() + PATIENCE_S
    with ExitStack() as leaving:
        leaving.callback(sockets.send, header_only(PacketType.DISCONNECT))
        while not (config and has_data) and time.monotonic() < deadline_s:
            now_ns = time.monotonic_ns()
            if config is None and (kind := handshake.step(Heard(), now_ns)):
                sockets.send(header_only(kind))
                if may_use_tcp and tcp is None and handshake.unanswered_ns >= UNANSWERED_NS:
                    assert sockets.route.producer is not None
                    tcp = TcpControl(sockets.route.producer, {sockets.route.producer[1]})
                    tcp.send(kind)
                    leaving.callback(_hang_up, tcp)
            frames = tcp.exchange() if tcp and tcp.is_open else []
            for packet in filter(_is_udps, (*frames, *_datagrams(sockets, _TURN_S))):
                kind = HEADER.unpack_from(packet)[1]
                has_data |= kind == PacketType.DATA
                if kind == PacketType.CONFIG and (payload := parts.add(packet, now_ns)) is not None:
                    config = decode_config(payload, max_signals=max_signals)
    return config, has_data


def _is_udps(packet: bytes) -> bool:
    if len(packet) < HEADER_BYTES:
        return False
    magic, _, _, index, count, size_bytes = HEADER.unpack_from(packet)
    return bool(magic == MAGIC and index < count and HEADER_BYTES + size_bytes <= len(packet))


def _hang_up(tcp: TcpControl) -> None:
    tcp.send(PacketType.DISCONNECT)
    tcp.exchange()
    tcp.close()
