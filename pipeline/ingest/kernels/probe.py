"""Find out that a producer has gone, and call it from then on, so that its successor hears of us at once.

A restarted producer has forgotten its clients, and a shot's first milliseconds matter most. Repeating CONNECT
to a producer that is merely silent would have it repeat its CONFIG. So a silent one gets ACKs, which need no
answer; Linux refuses them once its port has closed, and only then do the CONNECTs begin. This runs in the
pump, since waking Python so often would make an idle hub dear.
"""

from __future__ import annotations

import socket

import numpy as np

from pipeline.ingest.kernels.merge import NEVER_NS
from pipeline.native.jit import inner
from pipeline.native.libc import sendto
from pipeline.native.memory import address_of, items
from pipeline.native.records import Record, Span

CONNECT_PERIOD_NS = 25_000_000
SHORTEST_ACK_WAIT_NS, LONGEST_ACK_WAIT_NS = 20_000_000, 100_000_000

_DONT_WAIT = int(socket.MSG_DONTWAIT)


class Probe(Record):
    """When and where to send. It sends nothing unless `may_connect` is set."""

    fd: int
    producer: Span[np.uint8]
    """A struct sockaddr_in."""
    ack: Span[np.uint8]
    connect: Span[np.uint8]
    may_connect: int
    may_ack: int
    is_given_up: int
    """Whether the producer is taken to be gone, though nothing has been refused."""
    refusal_lasts_ns: int
    """Another host refuses only some of what it gets, so CONNECTs go on for this long after a refusal."""
    refused_ns: int
    sent_ns: int


@inner
def _is_gone(probe: Probe, heard_ns: int) -> bool:
    is_refused = probe.refused_ns > heard_ns and probe.sent_ns - probe.refused_ns <= probe.refusal_lasts_ns
    return is_refused or probe.is_given_up > 0


@inner
def probe_due_ns(probe: Probe, heard_ns: int, period_ns: int) -> int:
    """The producer was last heard at `heard_ns`, or never if that is 0, and sends once in `period_ns`."""
    if probe.may_connect and _is_gone(probe, heard_ns):
        return max(probe.sent_ns, heard_ns) + CONNECT_PERIOD_NS
    if not (probe.may_ack and heard_ns):
        return NEVER_NS
    wait_ns = max(SHORTEST_ACK_WAIT_NS, 2 * period_ns, (probe.sent_ns - heard_ns) // 4)
    return max(probe.sent_ns, heard_ns) + min(wait_ns, LONGEST_ACK_WAIT_NS)


@inner
def send_probe(probe: Probe, heard_ns: int, now_ns: int) -> None:
    packet, producer = items(probe.connect if _is_gone(probe, heard_ns) else probe.ack), items(probe.producer)
    sendto(
        np.int32(probe.fd),
        address_of(packet),
        len(packet),
        np.int32(_DONT_WAIT),
        address_of(producer),
        np.int32(len(producer)),
    )
    probe.sent_ns = now_ns
