"""Find out that a producer has gone, and call it from then on, so that its successor hears of us at once.

A restarted producer has forgotten its clients, and a shot's first milliseconds matter most. Repeating CONNECT
to a producer that is merely silent would have it repeat its CONFIG. So one that falls silent is called once,
and then gets ACKs, which need no answer; Linux refuses them once its port has closed, and only then do the
CONNECTs begin. This runs in the pump, since waking Python so often would make an idle hub dear.
"""

from __future__ import annotations

import socket

import numpy as np

from pipeline.ingest.kernels.constants import NEVER_NS
from pipeline.native.jit import inner
from pipeline.native.libc import sendto
from pipeline.native.memory import address_of, items
from pipeline.native.records import Record, Span

CONNECT_PERIOD_NS = 25_000_000
SHORTEST_ACK_WAIT_NS, LONGEST_ACK_WAIT_NS = 20_000_000, 100_000_000
MIN_SILENCE_NS, SILENT_PERIODS = 30_000_000, 3
CHECK_PERIOD_NS = 500_000_000
"""A stream that keeps falling silent is called no more often, since each answer is a whole CONFIG."""

_DONT_WAIT = int(socket.MSG_DONTWAIT)


class KeepAlive(Record):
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
    answered_ns: int
    """When a CONFIG last came, or 0."""
    checked_ns: int
    """When a producer was last called because it had fallen silent."""
    sent_ns: int


@inner
def _is_gone(keepalive: KeepAlive, heard_ns: int) -> bool:
    is_refused = (
        keepalive.refused_ns > heard_ns
        and keepalive.sent_ns - keepalive.refused_ns <= keepalive.refusal_lasts_ns
    )
    # Another host's one refusal a second may go to another source, so there no answer must be enough.
    is_unanswered = keepalive.refusal_lasts_ns > 0 and keepalive.checked_ns > heard_ns
    return is_refused or is_unanswered or keepalive.is_given_up > 0


@inner
def _check_due_ns(keepalive: KeepAlive, heard_ns: int, period_ns: int) -> int:
    """A restart may be over before any ACK is refused."""
    if not (keepalive.may_ack and keepalive.checked_ns < heard_ns and 0 < keepalive.answered_ns < heard_ns):
        return NEVER_NS
    silent_ns = heard_ns + max(MIN_SILENCE_NS, SILENT_PERIODS * period_ns)
    return max(silent_ns, keepalive.checked_ns + CHECK_PERIOD_NS)


@inner
def keepalive_due_ns(keepalive: KeepAlive, heard_ns: int, period_ns: int) -> int:
    """The producer was last heard at `heard_ns`, or never if that is 0, and sends once in `period_ns`."""
    if keepalive.may_connect and _is_gone(keepalive, heard_ns):
        return max(keepalive.sent_ns, heard_ns) + CONNECT_PERIOD_NS
    if not (keepalive.may_ack and heard_ns):
        return NEVER_NS
    wait_ns = max(SHORTEST_ACK_WAIT_NS, 2 * period_ns, (keepalive.sent_ns - heard_ns) // 4)
    ack_ns = max(keepalive.sent_ns, heard_ns) + min(wait_ns, LONGEST_ACK_WAIT_NS)
    return min(ack_ns, _check_due_ns(keepalive, heard_ns, period_ns))


@inner
def _note_keepalive(keepalive: KeepAlive, heard_ns: int, period_ns: int, now_ns: int) -> bool:
    """Returns whether the one that is due now is a CONNECT."""
    is_check = _check_due_ns(keepalive, heard_ns, period_ns) <= now_ns
    is_connect = is_check or _is_gone(keepalive, heard_ns)
    keepalive.checked_ns, keepalive.sent_ns = now_ns if is_check else keepalive.checked_ns, now_ns
    return is_connect


@inner
def send_keepalive(keepalive: KeepAlive, heard_ns: int, period_ns: int, now_ns: int) -> None:
    packet = items(
        keepalive.connect if _note_keepalive(keepalive, heard_ns, period_ns, now_ns) else keepalive.ack
    )
    producer = items(keepalive.producer)
    sendto(
        np.int32(keepalive.fd),
        address_of(packet),
        len(packet),
        np.int32(_DONT_WAIT),
        address_of(producer),
        np.int32(len(producer)),
    )
