"""The order of the default trigger's frames and states, with no socket."""

import asyncio

from pipeline.gateway import trigger_relay
from pipeline.gateway.counters import Count, new_counters
from pipeline.gateway.outbox import Message
from pipeline.protocol.triggers import CaptureInfo


class Audience:
    """A publisher, and its one outbox."""

    def __init__(self):
        self.sent = []

    def outboxes(self, _):
        return [self]

    def put_capture(self, message):
        self.sent.append(message.pieces[0].decode())

    def set_state(self, _, message):
        self.put_capture(message)


def run(numbers):
    audience, counters = Audience(), new_counters()

    async def encode(capture):
        await asyncio.sleep(0)
        return Message([f"frame {6 // capture.number}".encode()], is_text=False)

    async def scenario():
        queue = trigger_relay.CaptureQueue(audience, counters, encode)
        running = asyncio.create_task(queue.run())
        for number in numbers:
            window = {"time_ns": 0, "pre_ns": 0, "post_ns": 1}
            queue.add_capture(CaptureInfo(number=number, trigger="default", cause="signal", **window))
            queue.add_state(Message([b"state"], is_text=True))
        await queue.flush()
        running.cancel()

    asyncio.run(scenario())
    return audience.sent, counters


def test_each_state_follows_its_frame():
    assert run([1, 2])[0] == ["frame 6", "state", "frame 3", "state"]


def test_a_gateway_that_is_behind_skips_to_the_newest_frame_and_keeps_the_states(monkeypatch):
    monkeypatch.setattr(trigger_relay, "MAX_LAG_S", -1)
    sent, counters = run([1, 2, 3])
    assert (sent, counters[Count.SKIPPED_CAPTURES]) == (["state", "state", "frame 2", "state"], 2)


def test_a_capture_that_cannot_be_read_does_not_stop_the_next():
    sent, counters = run([0, 1])
    assert (sent, counters[Count.INTERNAL_ERRORS]) == (["state", "frame 6", "state"], 1)
