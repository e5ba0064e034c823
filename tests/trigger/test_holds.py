"""Viewers' holds, with the engine on real rings, and an ingest and a clock that the test moves."""

import numpy as np
import pytest

from pipeline.control.configuration import Configuration
from pipeline.control.data_directory import SourceIds
from pipeline.control.registry import Registry
from pipeline.errors import UnknownSignalError
from pipeline.protocol.settings import MIB, HubSettings
from pipeline.protocol.source_settings import SourceSettings
from pipeline.protocol.triggers import HOLD_LEASE_S, Holds, TriggerCommand, WantedRange, WantHolds
from pipeline.store.retention import Retention
from pipeline.trigger import holds
from pipeline.trigger.commands import Commands
from pipeline.trigger.engine import Engine
from pipeline.trigger.saved_state import SavedState
from pipeline.trigger.sources import listed_holds
from tests.store.rig import START_NS, Ramp, assert_ramp, group_plan, time_of
from tests.support.waiting import wait_until

RING = 1_500_000
"""More samples than the ring keeps."""


class FakeHub:
    """An engine with one source, which sends a ramp of four bytes a sample."""

    def __init__(self, rig, directory):
        settings = HubSettings(sources=[SourceSettings(label="a", addr="127.0.0.1:1")])
        registry = Registry.begin(
            Configuration(settings, {"a": "a"}), SourceIds(), free_bytes=2**40, wall_offset_ns=0
        )
        self.state, self.rig, self._directory = registry.state(0, 0), rig, directory
        self.now_ns, self.holds, self.is_ingest_up = START_NS, (), True
        self.start()

    def start(self):
        self.engine = Engine(self, SavedState(self._directory / "run.json", self._directory), self._hear)
        self.commands = Commands(self.engine, lambda: self.now_ns)
        self.tick()

    def reserve(self, size_bytes):
        self.state = self.state.model_copy(update={"budget_bytes": 4 * size_bytes})
        self.tick()

    def store(self, source_id):
        return self.rig.reader

    def disk(self, source_id):
        return None

    def resolve(self, key):
        raise UnknownSignalError(key)

    def _hear(self, message):
        if isinstance(message, Holds) and self.is_ingest_up:
            self.holds, writer = message.holds, self.rig.writer
            for name in writer.holds - {hold.name for hold in self.holds}:
                writer.release(name)
            for hold in self.holds:
                if hold.name not in writer.holds:
                    writer.add_hold(
                        hold.name, hold.start_ns, hold.stop_ns, hold.max_bytes, hold.position, hold.signals
                    )

    def tick(self, seconds=0.1):
        self.now_ns += round(seconds * 1e9)
        self.engine.tick(self.now_ns)

    def run(self, samples):
        for _ in range(samples // 100_000):
            self.rig.run(100_000)
            self.tick()

    def hold(self, *ranges, holder="viewer", **fields):
        """Returns each note once."""
        ranges_ns = ((time_of(first), time_of(end - 1)) for first, end in ranges)
        wanted = tuple(WantedRange(source_id="a", range_ns=each, **fields) for each in ranges_ns)
        notes = self.commands.want_holds(WantHolds(holder=holder, ranges=wanted)).notes
        return tuple(dict.fromkeys(filter(None, notes)))

    def capture(self, samples):
        """The newest ones."""
        changes = {"window_s": (samples - 1) / 1e6, "pre_percent": 100}
        for action, fields in (("set", {"changes": changes}), ("force", {})):
            command = TriggerCommand(request_id=f"{action} {self.now_ns}", action=action, **fields)
            self.commands.change_trigger(command)
        self.tick()
        assert self.engine.states.triggers[0].last_capture.summaries_only == ()
        return self.rig.count - samples, self.rig.count

    def read(self, first, end):
        return self.rig.signal_reader().read(time_of(first), time_of(end - 1))

    def assert_held(self, first, end):
        assert_ramp(self.read(first, end), first, end)

    @property
    def held_bytes(self):
        return sum(each.size_bytes for each in listed_holds(self.rig.reader).values())


@pytest.fixture
def hub(open_rig, tmp_path):
    hub = FakeHub(open_rig(kind=Ramp, window_s=0.1), tmp_path)
    hub.run(1_000_000)
    return hub


def test_a_hold_lapses_unless_it_is_repeated(hub):
    assert hub.hold((0, 500_000)) == ()
    hub.run(RING)
    for _ in range(3):
        hub.tick(HOLD_LEASE_S / 2)
        assert hub.hold((0, 500_000)) == ()
    hub.assert_held(0, 500_000)
    hub.tick(HOLD_LEASE_S)
    assert (hub.holds, len(hub.read(0, 500_000))) == ((), 0)


def test_a_range_that_is_longer_than_the_ring_is_held_as_it_arrives(hub):
    assert hub.hold((900_000, 5_000_000)) == ()
    hub.run(4_000_000 + RING)
    assert hub.hold((900_000, 5_000_000)) == ()
    hub.assert_held(900_000, 5_000_000)
    assert len(hub.holds) <= 10


def test_a_run_that_ran_ahead_is_held_and_so_is_the_next_as_it_gets_there(hub):
    hub.rig.restart(-500_000_000)
    hub.run(100_000)
    assert hub.hold((800_000, 900_000)) == ()
    hub.run(400_000 + RING)
    assert hub.read(800_000, 900_000).values.tolist() == [
        *range(800_000, 900_000),
        *range(1_300_000, 1_400_000),
    ]


def test_a_capture_that_has_left_the_rings_outlasts_its_replacement(hub):
    shot = hub.capture(500_000)
    hub.run(RING)
    assert hub.hold(shot) == ()
    assert len(hub.holds) == 1
    hub.capture(500_000)
    hub.run(RING)
    hub.assert_held(*shot)
    hub.hold()
    assert (len(hub.holds), len(hub.read(*shot))) == (1, 0)


def test_holders_share_a_hold_and_a_successor_finds_it(hub):
    hub.hold((0, 500_000))
    hub.run(RING)
    hub.start()
    hub.tick(HOLD_LEASE_S / 2)
    assert hub.hold((100_000, 200_000), holder="other") == hub.hold((0, 500_000)) == ()
    hub.hold()
    hub.tick(HOLD_LEASE_S * 0.9)
    hub.assert_held(100_000, 200_000)
    assert len(hub.holds) == 1


def test_a_range_that_is_dragged_needs_few_holds(hub):
    for first in range(900_000, 100_000, -5000):
        assert hub.hold((first, 1_000_000)) == ()
    hub.run(RING)
    hub.assert_held(105_000, 1_000_000)
    assert len(hub.holds) <= 8


def test_a_holder_has_half_the_reserve_and_the_rest_is_summaries(hub):
    hub.reserve(12 * MIB)
    (note,) = hub.hold((0, 300_000), (300_000, 1_000_000))
    assert note.startswith("the range needs")
    hub.run(RING)
    hub.assert_held(0, 300_000)
    assert (len(hub.read(300_000, 900_000)), hub.held_bytes <= 6 * MIB) == (0, True)


def test_a_spare_range_gives_way_to_one_on_a_screen(hub):
    hub.reserve(14 * MIB)
    ranges = {}
    for holder, is_spare in (("one", False), ("two", True), ("three", False), ("four", True)):
        ranges[holder] = hub.rig.count - 1_000_000, hub.rig.count
        notes = hub.hold(ranges[holder], holder=holder, is_spare=is_spare)
        assert bool(notes) == (holder == "four")
        hub.run(RING)
        hub.assert_held(*ranges["one" if holder == "four" else holder])
    hub.assert_held(*ranges["three"])
    assert len(hub.read(*ranges["two"])) == 0


def test_signals_are_held_where_their_whole_source_would_not_fit(hub):
    hub.rig.configure(group_plan(dict.fromkeys("tuvw", "i4")))
    hub.reserve(30 * MIB)
    hub.run(1_000_000)
    for signals in (("v",), ("t", "v")):
        assert hub.hold((1_000_000, 2_000_000), signals=signals) == ()
    assert sorted(hold.signals for hold in hub.holds) == [("t",), ("v",)]
    wait_until(lambda: hub.rig.maintain() or len(listed_holds(hub.rig.reader)) == 2, poll_s=0)
    hub.run(RING)
    hub.assert_held(1_000_000, 2_000_000)
    assert hub.hold((1_000_000, 2_000_000), signals=("t", "v")) == ()
    assert hub.hold((1_000_000, 2_000_000), signals=("u", "v")) == (holds.EXPIRED,)


def test_a_capture_takes_the_memory_that_it_needs(hub):
    hub.reserve(14 * MIB)
    ranges = {}
    for holder in ("one", "two"):
        ranges[holder] = hub.rig.count - 1_000_000, hub.rig.count
        assert hub.hold(ranges[holder], holder=holder) == ()
        hub.run(RING)
    hub.rig.writer.retention = Retention(64 * MIB, 2.0)
    hub.run(2_000_000)
    shot = hub.capture(2_000_000)
    assert sorted(hub.hold(each, holder=holder) for holder, each in ranges.items()) == [
        (),
        (holds.TAKEN,),
    ]
    hub.assert_held(*shot)
    assert hub.held_bytes <= 14 * MIB


def test_it_says_what_had_expired_and_what_the_ingest_did_not_hold(hub):
    hub.run(RING)
    assert hub.hold((0, 2_000_000)) == (holds.EXPIRED,)
    assert hub.hold((1_900_000, 2_000_000)) == ()
    hub.is_ingest_up = False
    assert hub.hold((2_400_000, 2_500_000)) == ()
    hub.tick(6)
    assert hub.hold((2_400_000, 2_500_000)) == (holds.NOT_HELD,)


def test_holds_are_bounded_in_number(hub, monkeypatch):
    def ask(number):
        ranges = [(first, first + 10) for first in range(1600 * number, 1600 * (number + 1), 100)]
        hub.hold(*ranges, holder=str(number))
        hub.tick()
        return hub.hold(*ranges, holder=str(number))

    assert [ask(number) for number in range(4)] == [(), (), (), (holds.TOO_MANY,)]
    assert len(hub.holds) == holds.MAX_GENERATIONS
    monkeypatch.setattr(holds, "MAX_REQUESTS", 64)
    assert (ask(4), ask(0)) == ((holds.TOO_MANY,), ())


def test_the_signals_of_an_earlier_config_are_held(hub):
    hub.rig.configure(group_plan({"other": "i4"}))
    hub.run(100_000)
    assert hub.hold((500_000, 900_000)) == ()
    hub.run(RING)
    hub.assert_held(500_000, 900_000)


def test_a_removed_source_takes_its_holds(hub):
    hub.hold((0, 1000))
    hub.state = hub.state.model_copy(update={"sources": ()})
    hub.tick()
    assert (hub.holds, hub.hold((0, 1000))) == ((), ())


@pytest.mark.parametrize("seed", range(3))
def test_whatever_is_asked_for_without_a_note_is_kept(hub, seed):
    random, ranges = np.random.default_rng(seed), []
    for _ in range(12):
        first = hub.rig.count - int(random.integers(0, 900_000))
        ranges = [*ranges[-2:], (first, first + int(random.integers(1, 1_200_000)))]
        assert hub.hold(*ranges) == ()
        hub.run(int(random.integers(0, RING)))
        for first, end in ranges:
            hub.assert_held(first, min(end, hub.rig.count))
