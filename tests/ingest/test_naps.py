"""How long the pump sleeps once the socket is empty. A kernel's parts also run as plain Python."""

import time

import numpy as np
import pytest

from pipeline.ingest.kernels.receive import MIN_NAP_NS, _fit_nap
from pipeline.ingest.pump_memory import PumpMemory
from pipeline.protocol.settings import HubSettings
from tests.ingest.packets import MS

SMALL_BYTES, LARGE_BYTES = 2 * 212_992, 64 * 2**20
CHARGE_BYTES = 2304
"""Of a datagram of 1,400 bytes."""


def memory_with(buffer_bytes):
    memory = PumpMemory(HubSettings(), np.zeros(64, np.int64), 0)
    memory.reader.fit_naps(buffer_bytes)
    return memory


def naps_ns(memory, datagrams_per_s):
    """For 20 ms, with a microsecond's work at least between two waits."""
    inbox, naps = memory.inbox, []
    end_ns = inbox.drained_ns + 20 * MS
    while inbox.drained_ns < end_ns:
        passed_ns = 1000 + (inbox.nap_ns if inbox.nap_ns >= MIN_NAP_NS else 0)
        inbox.drained_ns += passed_ns
        inbox.traffic.charged_bytes += round(passed_ns * datagrams_per_s / 1e9 * CHARGE_BYTES)
        _fit_nap(inbox)
        naps.append(int(inbox.nap_ns))
    return naps


@pytest.mark.parametrize("buffer_bytes", [SMALL_BYTES, LARGE_BYTES])
@pytest.mark.parametrize("datagrams_per_s", [1e3, 73e3, 300e3, 1e6])
def test_no_nap_fills_over_an_eighth_of_the_buffer(buffer_bytes, datagrams_per_s):
    longest_ns = max(naps_ns(memory_with(buffer_bytes), datagrams_per_s))
    assert 0 < longest_ns * datagrams_per_s / 1e9 * CHARGE_BYTES <= 1.01 * buffer_bytes / 8


@pytest.mark.parametrize(
    ("lag_ns", "speed", "is_behind"), [(5 * MS, 1, False), (500 * MS, 1.2, True), (500 * MS, 5, False)]
)
def test_only_a_backlog_that_goes_slowly_holds_up_the_rings(monkeypatch, lag_ns, speed, is_behind):
    memory = memory_with(LARGE_BYTES)
    memory.inbox.traffic.peak_bytes, memory.inbox.lag_ns = 7300 * CHARGE_BYTES, lag_ns
    for now_ns in range(time.monotonic_ns(), time.monotonic_ns() + 200 * MS, 10 * MS):
        monkeypatch.setattr(time, "monotonic_ns", lambda now_ns=now_ns: now_ns)
        memory.inbox.drained_ns += round(speed * 10 * MS)
        found = memory.reader.is_behind()
    assert found == is_behind


def test_naps_lengthen_again_when_the_stream_slows():
    memory = memory_with(SMALL_BYTES)
    assert naps_ns(memory, 1e6)[-1] < MIN_NAP_NS
    assert naps_ns(memory, 1e3)[-1] == MS
