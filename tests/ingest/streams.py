"""Streams whose true times are known, for tests of where samples are placed."""

import struct

import numpy as np

from pipeline.ingest.raw_format import RawFormat
from pipeline.protocol.source_settings import SourceSettings
from pipeline.store.query.follower import BlockReader
from pipeline.wire.udps import HEADER, MAGIC, PacketType
from tests.ingest.packets import MS, US, scalar
from tests.ingest.rig import START_NS

SCALAR = scalar()
RAW_LAYOUT = "Counter:uint32,Time:uint32,v:int64"


def raw_format(**settings):
    return RawFormat(SourceSettings(label="", addr="127.0.0.1", **{"marte_signals": RAW_LAYOUT} | settings))


def udps_update(counter, stamp_ns, value):
    """Of SCALAR, without its encoder's cost."""
    return [
        HEADER.pack(MAGIC, PacketType.DATA, counter % 2**32, 0, 1, 16) + struct.pack("<Qq", stamp_ns, value)
    ]


def raw_update(counter, stamp_ns, value):
    return [struct.pack("<IIq", counter % 2**32, stamp_ns // US % 2**32, value)]


def updates(taken_ns, counters, stamps_ns, delays_ns=0, encode=udps_update):
    """Each sample's value is the time at which it was taken. None overtakes another."""
    arrivals_ns = np.maximum.accumulate(taken_ns + delays_ns).tolist()
    fields = zip(counters.tolist(), stamps_ns.tolist(), taken_ns.tolist(), strict=True)
    return [(at_ns, encode(*each)) for at_ns, each in zip(arrivals_ns, fields, strict=True)]


def run(start_ns, numbers, period_ns=MS, *, first_counter=0, first_ns=0, **options):
    """Those updates of a run in real time that arrive."""
    numbers = np.array(numbers)
    taken_ns = numbers * period_ns
    return updates(start_ns + taken_ns, first_counter + numbers, first_ns + taken_ns, **options)


def jitter_ns(seed, count):
    """As on a shared machine: about 0.1 ms, and one in twenty held up for some milliseconds."""
    rng = np.random.default_rng(seed)
    held_ns = (rng.random(count) < 0.05) * rng.exponential(3 * MS, count)
    return (rng.exponential(100 * US, count) + held_ns).astype(int)


def errors_ns(trace):
    return trace.time_ns - START_NS - trace.values


def totals(trace):
    return [(gap.cause, gap.lost_updates) for gap in trace.gaps]


class Follower:
    """Reads a rig's samples as they come, so each has the time that it had when it could first be read."""

    def __init__(self, rig):
        self._reader = BlockReader(rig.store, "v")
        self.time_ns, self.values, self.gaps = np.empty(0, np.int64), np.empty(0, np.int64), ()

    def read(self):
        while block := self._reader.next_block():
            self.time_ns, self.values = np.r_[self.time_ns, block.time_ns], np.r_[self.values, block.values]
            self.gaps += block.gaps
        return self


def play_and_follow(rig, arrivals, every=25):
    rig.run_until(rig.now_ns)
    follower = Follower(rig)
    for at in range(0, len(arrivals), every):
        rig.play(arrivals[at : at + every])
        follower.read()
    rig.wait(3500 * MS)
    return follower.read()
