"""The engine on real rings, with a hub's state that the test writes and a clock that it moves."""

import numpy as np
import pytest

from pipeline.bus.instance import SHARED_MEMORY_DIR
from pipeline.bus.settings import HubSettings, SourceSettings
from pipeline.bus.triggers import Holds, TriggerCommand
from pipeline.client.keys import SignalKey
from pipeline.control.configuration import Configuration
from pipeline.control.registry import Registry
from pipeline.control.source_ids import SourceIds
from pipeline.errors import UnknownSignalError
from pipeline.trigger import scanner
from pipeline.trigger.engine import Engine
from pipeline.trigger.harvest import PARTS_PER_TURN
from pipeline.trigger.saved import Saved
from tests.store.rig import START_NS, Rig, track


class Stage:
    """All of its sources share one rig, but for `slow`, which has its own."""

    def __init__(self, rig, slow_rig, directory, labels, **settings):
        sources = [SourceSettings(label=label, addr=f"127.0.0.1:{n + 1}") for n, label in enumerate(labels)]
        configuration = Configuration(HubSettings(sources=sources), {label: label for label in labels})
        self.state = Registry.begin(configuration, SourceIds(), free_bytes=2**40, wall_offset_ns=0).state(
            0, 0
        )
        self.rig, self.slow_rig, self.holds, self.now_ns = rig, slow_rig, (), START_NS
        rig.configure(track({"v": "i2"}))
        self.engine = Engine(self, Saved(directory / "run.json", directory), self.hear)
        self.command("set", changes={"signal": "v", "threshold": 0.5, "pre_percent": 0} | settings)
        self.command("arm")

    def store(self, source_id):
        return (self.slow_rig if source_id == "slow" else self.rig).reader

    def disk(self, source_id):
        return None

    def resolve(self, key):
        if all(source.id != "a" for source in self.state.sources):
            raise UnknownSignalError(key)
        return SignalKey("a", key)

    def hear(self, message):
        self.holds = message.holds if isinstance(message, Holds) else self.holds

    def command(self, action, **fields):
        self.engine.command(TriggerCommand(request_id=action, action=action, **fields), self.now_ns)

    def keep(self, *ids):
        sources = tuple(source for source in self.state.sources if source.id in ids)
        self.state = self.state.model_copy(update={"sources": sources})

    def tick(self):
        self.now_ns += 100_000_000
        self.engine.tick(self.now_ns)
        return self.engine.states.triggers[0]


@pytest.fixture
def stage(open_rig, segment_name, tmp_path):
    slow_rig = Rig(f"{segment_name}-slow").configure(track({"v": "i2"}))
    yield lambda labels, **settings: Stage(open_rig(), slow_rig, tmp_path, labels, **settings)
    slow_rig.close()
    (SHARED_MEMORY_DIR / slow_rig.name).unlink(missing_ok=True)


def test_removed_sources_give_back_their_part_of_the_reserve(stage):
    hub = stage(["a", "b"], window_s=1e-3)
    hub.rig.write(np.arange(2000) > 10)
    assert (hub.tick().last_capture.source_ids, len(hub.holds)) == (("a", "b"), 2)
    hub.keep("b")
    assert (hub.tick().last_capture.number, len(hub.holds)) == (1, 1)
    hub.keep()
    assert (hub.tick().last_capture, hub.holds) == (None, ())


def test_a_capture_survives_the_removal_of_the_sources_that_it_has_collected(stage):
    hub = stage(["a", "b", "slow"], window_s=1e-3)
    hub.rig.write(np.arange(2000) > 10)
    hub.slow_rig.write(np.zeros(100))
    assert hub.tick().state == "collecting"
    hub.keep("slow")
    hub.state = hub.state.model_copy(update={"budget_bytes": 0})
    hub.slow_rig.write(np.zeros(2000))
    capture = hub.tick().last_capture
    assert (capture.source_ids, capture.summaries_only) == (("slow",), ("slow",))


def test_a_burst_over_many_sources_is_collected_in_short_turns(stage):
    hub = stage(["a", *map(str, range(2 * PARTS_PER_TURN - 1))], window_s=1e-4, holdoff_s=0)
    hub.rig.write(np.isin(np.arange(2000), [100, 300, 500]))
    assert [hub.tick().capture_count for _ in range(6)] == [0, 1, 1, 2, 2, 3]


def test_it_rests_when_a_source_that_it_had_fallen_behind_is_removed(stage, monkeypatch):
    monkeypatch.setattr(scanner, "MAX_FED_SAMPLES", 10)
    hub = stage(["a"])
    hub.rig.write(np.zeros(1000))
    hub.tick()
    assert hub.engine.wait_s == 0
    hub.keep()
    assert (hub.tick().buffer_fill, hub.engine.wait_s > 0) == (0, True)
