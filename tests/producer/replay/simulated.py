"""Replays into an ingest that runs in simulated time."""

from contextlib import closing

from pipeline.producer.replay.player import UpdateStreamer
from pipeline.producer.replay.updates import Pacer, UpdateCutter
from pipeline.wire import udps
from tests.ingest.rig import START_NS, Rig

LONGEST_LOOKAHEAD_NS = 2_100_000_000


class SimulatedStreamer(UpdateStreamer):
    def __init__(self, rig, *arguments):
        super().__init__(*arguments, port=0, datagram_bytes=udps.MAX_DATAGRAM_BYTES)
        self._publish = self._server.announce = rig.send
        rig.send(udps.fragment(udps.PacketType.CONFIG, 0, udps.encode_config(self._encoder.config)))


def ingested(stream, speed=1, max_gap_ns=None):
    """Each signal as the hub then has it, and how long the play took."""
    cutter, pacer = UpdateCutter(stream, speed, max_gap_ns), Pacer(speed)
    with closing(Rig(clock="fixed")) as rig, SimulatedStreamer(rig, stream, cutter.max_rows) as streamer:

        def wait_until(due_s):
            rig.send([], round(due_s * 1e9))
            return rig.now_ns / 1e9

        pacer.start(START_NS, 0.0)
        shift_ns = START_NS - int(next(stream.blocks()).time_ns[0])
        for update in pacer.paced(cutter.updates(shift_ns), wait_until):
            streamer.send_update(update)
        took_s = rig.now_ns / 1e9
        rig.wait(LONGEST_LOOKAHEAD_NS)
        return {signal.name: rig.read(signal.name) for signal in stream.signals}, took_s
