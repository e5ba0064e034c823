"""The engine on real rings, with a hub's state that the test writes and a clock that it moves."""

import numpy as np
import pytest

from pipeline.client.keys import SignalKey
from pipeline.control.configuration import Configuration
from pipeline.control.data_directory import SourceIds
from pipeline.control.registry import Registry
from pipeline.errors import UnknownSignalError
from pipeline.protocol.messages import Reports, SourceReport
from pipeline.protocol.settings import HubSettings
from pipeline.protocol.source_settings import SourceSettings
from pipeline.protocol.triggers import Holds, TriggerCommand
from pipeline.runtime.instance import SHARED_MEMORY_DIR
from pipeline.trigger import scanner
from pipeline.trigger.captures import PARTS_PER_TURN
from pipeline.trigger.commands import Commands
from pipeline.trigger.engine import Engine
from pipeline.trigger.holds import VISITS_PER_TURN
from pipeline.trigger.saved_state import SavedState
from tests.store.rig import MIB, START_NS, Rig, group_plan


class FakeHub:
    """An engine whose sources all share one rig, but for `slow`, which has its own."""

    def __init__(self, rig, slow_rig, directory, labels, **settings):
        sources = [SourceSettings(label=label, addr=f"127.0.0.1:{n + 1}") for n, label in enumerate(labels)]
        configuration = Configuration(HubSettings(sources=sources), {label: label for label in labels})
        self.state = Registry.begin(configuration, SourceIds(), free_bytes=2**40, wall_offset_ns=0).state(
            0, 0
        )
        self.rig, self.slow_rig, self.holds, self.now_ns = rig, slow_rig, (), START_NS
        self.reports = Reports(sources={})
        rig.configure(group_plan({"v": "i2"}))
        self.directory = directory
        self.restart()
        self.command("set", changes={"signal": "v", "threshold": 0.5, "pre_percent": 0} | settings)
        self.command("arm")

    def restart(self):
        self.engine = Engine(self, SavedState(self.directory / "run.json", self.directory), self.hear)
        self.commands = Commands(self.engine, lambda: self.now_ns)

    def report(self, *ids):
        sources = (source for source in self.state.sources if source.id in ids)
        news = {each.id: SourceReport(number=each.number, heard_ns=self.now_ns) for each in sources}
        self.reports = Reports(sources=self.reports.sources | news)
        self.engine.reports = self.reports

    def make_holds(self):
        """As the first source's ingest would."""
        wanted = {hold.name: hold for hold in self.holds if hold.source_number == 1}
        for name in self.rig.writer.holds - wanted.keys():
            self.rig.writer.release(name)
        for hold in (wanted[name] for name in wanted.keys() - self.rig.writer.holds):
            self.rig.writer.add_hold(hold.name, hold.start_ns, hold.stop_ns, hold.max_bytes, hold.position)

    def store(self, source_id):
        return (self.slow_rig if source_id == "slow" else self.rig).reader

    def disk(self, source_id):
        return None

    def resolve(self, key):
        if all(source.id != "a" for source in self.state.sources):
            raise UnknownSignalError(key)
        return SignalKey(*key.split(":")) if ":" in key else SignalKey("a", key)

    def hear(self, message):
        self.holds = message.holds if isinstance(message, Holds) else self.holds

    def command(self, action, **fields):
        self.commands.change_trigger(TriggerCommand(request_id=action, action=action, **fields))

    def keep(self, *ids):
        sources = tuple(source for source in self.state.sources if source.id in ids)
        self.state = self.state.model_copy(update={"sources": sources})

    def tick(self):
        self.now_ns += 100_000_000
        self.engine.tick(self.now_ns)
        return self.engine.states.triggers[0]


@pytest.fixture
def make_hub(open_rig, segment_name, tmp_path):
    slow_rig = Rig(f"{segment_name}-slow").configure(group_plan({"v": "i2"}))
    yield lambda labels, rig=None, **settings: FakeHub(
        rig or open_rig(), slow_rig, tmp_path, labels, **settings
    )
    slow_rig.close()
    (SHARED_MEMORY_DIR / slow_rig.name).unlink(missing_ok=True)


def test_removed_sources_give_back_their_part_of_the_reserve(make_hub):
    hub = make_hub(["a", "b"], window_s=1e-3)
    hub.rig.write(np.arange(2000) > 10)
    assert (hub.tick().last_capture.source_ids, len(hub.holds)) == (("a", "b"), 2)
    hub.keep("b")
    assert (hub.tick().last_capture.number, len(hub.holds)) == (1, 1)
    hub.keep()
    assert (hub.tick().last_capture, hub.holds) == (None, ())


def test_a_capture_survives_the_removal_of_the_sources_that_it_has_collected(make_hub):
    hub = make_hub(["a", "b", "slow"], window_s=1e-3)
    hub.rig.write(np.arange(2000) > 10)
    hub.slow_rig.write(np.zeros(100))
    assert hub.tick().state == "collecting"
    hub.keep("slow")
    hub.state = hub.state.model_copy(update={"budget_bytes": 0})
    hub.slow_rig.write(np.zeros(2000))
    capture = hub.tick().last_capture
    assert (capture.source_ids, capture.summaries_only) == (("slow",), ("slow",))


def test_a_burst_over_many_sources_is_collected_in_short_turns(make_hub):
    hub = make_hub(["a", *map(str, range(2 * PARTS_PER_TURN - 1))], window_s=1e-4, holdoff_s=0)
    hub.rig.write(np.isin(np.arange(2000), [100, 300, 500]))
    holding = [0] * (2 * PARTS_PER_TURN // VISITS_PER_TURN)
    assert [hub.tick().capture_count for _ in range(len(holding) + 6)] == [*holding, 0, 1, 1, 2, 2, 3]


def test_it_rests_when_a_source_that_it_had_fallen_behind_is_removed(make_hub, monkeypatch):
    monkeypatch.setattr(scanner, "MAX_FED_SAMPLES", 10)
    hub = make_hub(["a"])
    hub.rig.write(np.zeros(1000))
    hub.tick()
    assert hub.engine.wait_s == 0
    hub.keep()
    assert (hub.tick().buffer_fill, hub.engine.wait_s > 0) == (0, True)


@pytest.mark.parametrize(
    ("settings", "levels", "event_ms"),
    [
        ({"kind": "width", "longer_s": 3.5}, [0, 2, 2, 2, 2, 0], 5000),
        ({"kind": "runt", "upper": 5}, [0, 2, 2, 2, 2, 0], 5000),
        ({"kind": "slope", "upper": 5, "longer_s": 3.5}, [0, 2, 2, 2, 2, 9], 5000),
        ({"kind": "dropout", "longer_s": 4.5}, [0, 2, 2, 2, 2, 2], 5500),
        ({"threshold": 5, "hysteresis": 4}, [0, 2, 2, 2, 2, 9], 5000),
    ],
)
def test_a_restarted_process_finishes_an_event_that_began_long_before(make_hub, settings, levels, event_ms):
    hub = make_hub(["a"], window_s=0.01, **settings)
    for second, level in enumerate(levels):
        if second == 5:
            hub.restart()
        hub.rig.write(np.full(1000, level), step_ns=10**6)
        status = [hub.tick() for _ in range(10)][-1]
    assert status.capture_count == 1
    assert (status.last_capture.time_ns - START_NS) / 1e6 == pytest.approx(event_ms, abs=1)


def test_a_restarted_process_still_waits_for_the_qualifier(make_hub):
    hub = make_hub(["a", "slow"], window_s=0.01, qualifier={"signal": "slow:v", "above": 0})
    for second in range(4):
        hub.rig.write(np.arange(1000) + 1000 * second >= 500, step_ns=10**6)
        hub.slow_rig.write(np.ones(100), step_ns=10**6)
        assert [hub.tick() for _ in range(10)][-1].state == "armed"
    hub.restart()
    hub.slow_rig.write(np.ones(1000), step_ns=10**6)
    assert (hub.tick().last_capture.time_ns - START_NS) / 1e6 == pytest.approx(500, abs=1)


def test_an_ingest_that_does_not_report_is_waited_for_and_a_silent_source_is_not(make_hub):
    def run(seconds, *reporting):
        for _ in range(10 * seconds):
            hub.report(*reporting)
            status = hub.tick()
        return status

    def fire():
        hub.rig.write(np.arange(20_000) % 20_000 == 10)

    hub = make_hub(["a", "slow"], window_s=0.01, holdoff_s=0)
    hub.slow_rig.write(np.zeros(100))
    run(1, "a", "slow")
    fire()
    assert run(15, "a").state == "collecting"
    assert run(1, "a", "slow").state == "collecting"
    hub.slow_rig.write(np.zeros(19_900))
    assert run(1, "a", "slow").last_capture.missing == ()
    fire()
    assert {each.source_id for each in run(3, "a", "slow").last_capture.missing} == {"slow"}
    run(2, "a")
    fire()
    assert (run(25, "a").capture_count, run(6, "a").capture_count) == (2, 3)


def test_a_burst_outlasts_the_rings_while_it_is_collected(make_hub, open_rig):
    rig = open_rig(allowance_bytes=4 * MIB, window_s=0.1, array_samples=1, scalar_samples=1)
    hub = make_hub(["a", *map(str, range(PARTS_PER_TURN - 1))], rig, window_s=1e-3, holdoff_s=0)
    events = np.arange(1, 21) * 10_000
    for first in range(0, 250_000, 50_000):
        rig.write(np.isin(np.arange(first, first + 50_000), events))
    captures = {}
    for _ in range(2):  # The first turns only hold the backlog.
        assert hub.tick().capture_count == 0
    for _ in events:
        last = hub.tick().last_capture
        hub.make_holds()
        captures[last.number] = last, len(rig.signal_reader().read(last.start_ns, last.stop_ns))
        rig.write(np.zeros(100_000))
    assert len(captures) == len(events)
    assert {(each.summaries_only, each.missing, count) for each, count in captures.values()} == {
        ((), (), 1000)
    }
    hub.restart()
    for _ in range(200):
        hub.tick()
    hub.make_holds()
    assert len(rig.signal_reader().read(last.start_ns, last.stop_ns)) == 1000
    hub.command("remove")
    hub.tick()
    assert hub.holds == ()
