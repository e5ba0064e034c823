"""The default limits on what waits, either side of each. No socket's buffer or timing blurs these."""

from contextlib import closing

import pytest

from pipeline.gateway.counters import Count, new_counters
from pipeline.gateway.outbox import Message, Outbox
from pipeline.protocol.settings import HubSettings
from tests.ingest.packets import US, Format, S, signal
from tests.ingest.rig import ALL_TIME, Rig
from tests.limits.caps import MIB


@pytest.mark.parametrize(("updates", "overflows"), [(63, False), (65, True)])
def test_bytes_of_unfinished_updates(updates, overflows):
    form = Format(signal("v", "u1", MIB, rate_hz=1e9))
    hrts_ns = [0, *(S + k * 1049 * US for k in range(updates))]
    first, *others = (form.update(k, hrt_ns, k, datagram_bytes=16_000) for k, hrt_ns in enumerate(hrts_ns))
    with closing(Rig(form)) as rig:
        rig.send(first)
        rig.wait(S)
        for fragments in others:
            rig.send(fragments[:-1])
        rig.send([fragments[-1] for fragments in others])
        rig.wait(2 * S)
        kept_samples = rig.signal_reader().measure(*ALL_TIME).count  # Summaries outlive the rig's short ring.
        assert (rig.counters.unfinished_overflow > 0) == (rig.counters.lost_updates > 0) == overflows
        assert kept_samples == (1 + updates - rig.counters.lost_updates) * MIB


def test_bytes_of_frames_queued_for_a_client():
    counters = new_counters()
    outbox = Outbox(HubSettings().max_queued_bytes, counters)
    for _ in range(4):
        outbox.put_live(Message([bytes(MIB)], is_text=False))
    assert (outbox.skippable_bytes, counters[Count.SKIPPED_FRAMES]) == (4 * MIB, 0)

    outbox.put_live(Message([bytes(1)], is_text=False))
    assert (outbox.skippable_bytes, counters[Count.SKIPPED_FRAMES]) == (1, 4)
