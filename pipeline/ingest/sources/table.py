"""The code for each kind of source. `protocol/source_settings.py` says which settings choose a kind."""

from __future__ import annotations

from pipeline.ingest.sources.connection import Connection
from pipeline.ingest.sources.raw_udp import RawUdp
from pipeline.ingest.sources.udps_multicast import UdpsMulticast
from pipeline.ingest.sources.udps_unicast import UdpsUnicast
from pipeline.protocol.source_settings import (
    RawUdpKind,
    SourceKind,
    SourceSettings,
    UdpsMulticastKind,
    UdpsUnicastKind,
)

CONNECTIONS: dict[type[SourceKind], type[Connection]] = {
    UdpsUnicastKind: UdpsUnicast,
    UdpsMulticastKind: UdpsMulticast,
    RawUdpKind: RawUdp,
}


def connection_class(source: SourceSettings) -> type[Connection]:
    return CONNECTIONS[type(source.kind)]
