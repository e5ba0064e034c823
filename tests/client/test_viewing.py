"""What an oscilloscope asks of a hub: one suite for the local, the remote and the plain client."""

import difflib
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest

from pipeline import PipelineError, Signal
from pipeline.client.connect import connect
from pipeline.client.local import LocalHub
from pipeline.protocol.settings import Calibration
from pipeline.trigger.sources import listed_holds
from tests.client.producer import Producer
from tests.client.remote.plain_hub import IMAGE, FakeStreamHub
from tests.support.hub import RunningHub
from tests.support.waiting import wait_until

UPDATE_SAMPLES = 10_000


@pytest.fixture(scope="module")
def module_hub(tmp_path_factory):
    running = RunningHub(tmp_path_factory.mktemp("hub"), window_s=2, ring_temporal_samples=1)
    yield running
    running.stop()


class RealRig:
    """`Ramp` counts up. An update is a second of it, and is sent without waiting for that second."""

    def __init__(self, stack, hub, where):
        self.hub, self.local = hub, stack.enter_context(LocalHub(hub.run_dir))
        self.client = stack.enter_context(connect(where))
        timing = {"time_mode": "first", "rate_hz": UPDATE_SAMPLES, "time_signal": "Time"}
        signals = [
            Signal("Time", "uint64"),
            Signal("Ramp", "int32", UPDATE_SAMPLES, range=(-5, 5), **timing),
            Signal("Image", "float32", (2, 3)),
        ]
        self._producer = stack.enter_context(Producer(signals, period_ns=10**9, datagram_bytes=60_000))
        self._producer.join(self.local, "rig")
        wait_until(self.client.signals)
        self.source_id, self.count = self._producer.source_id, 0
        self.run()

    def run(self):
        self._producer.play([{"Ramp": self.count + np.arange(UPDATE_SAMPLES), "Image": np.zeros((2, 3))}])
        self.count += UPDATE_SAMPLES
        wait_until(lambda: self.count - 1 in self.local.latest("Ramp", 0.001).values, poll_s=0.002)

    def roll(self):
        """Until the rings have none of what has been sent."""
        self.run()
        time_ns = self.local.extent("Ramp")[1]
        for _ in range(15):
            self.run()
        wait_until(lambda: not len(self.local.read("Ramp", time_ns - 10**6, time_ns)))

    def holds(self):
        return listed_holds(self.local.store(self.source_id))

    def wait_until_held(self, start_ns, stop_ns):
        """This rig's time runs faster than an ingest can be told."""
        for time_ns in (start_ns, stop_ns):
            wait_until(
                lambda t=time_ns: any(h.range_ns[0] <= t <= h.range_ns[1] for h in self.holds().values())
            )


class MockRig:
    source_id = "s1"

    def __init__(self, stack):
        self.hub = stack.enter_context(FakeStreamHub(refuses_unknown=False))
        self.hub.signals.append(IMAGE)
        self.client = stack.enter_context(connect(self.hub.url))

    @property
    def count(self):
        return self.hub.count

    def run(self):
        before = self.client.extents(["Ramp"])["Ramp"][1]
        self.hub.count += 1000
        self.hub.push()
        wait_until(lambda: self.client.extents(["Ramp"])["Ramp"][1] > before)

    def roll(self):
        self.run()
        self.hub.first = self.hub.count
        self.run()

    def wait_until_held(self, start_ns, stop_ns):
        pass


@pytest.fixture(params=["local", "remote", "base"])
def rig(request):
    with ExitStack() as stack:
        if request.param == "base":
            yield MockRig(stack)
        else:
            hub = request.getfixturevalue("hub")
            yield RealRig(stack, hub, hub.url if request.param == "remote" else hub.run_dir)


@pytest.fixture
def real_rig(hub, where):
    with ExitStack() as stack:
        yield RealRig(stack, hub, where)


def indices(client, range_ns):
    return client.read("Ramp", *range_ns).values.tolist()


def test_queries_on_many_keys_leave_out_unknown_ones_without_a_search(rig, monkeypatch):
    client, times_ns = rig.client, rig.client.read("Ramp").time_ns
    monkeypatch.delattr(difflib, "get_close_matches")
    unknown = [f"rig:Rump{number}" for number in range(70)]
    keys = ["rig:Ramp", *unknown, "Ramp[99999]", "x" * 500, "\ud800", "Ramp"]
    assert client.extents(keys) == dict.fromkeys(["rig:Ramp", "Ramp"], (times_ns[0], times_ns[-1]))
    assert client.extents(unknown) == client.extents([]) == client.envelopes(unknown, 0, 1, 10) == {}

    few = client.envelopes(keys, times_ns[10], times_ns[19], 100)
    assert list(few) == ["rig:Ramp", "Ramp"]
    assert (few["Ramp"].values.tolist(), few["Ramp"].resolution_ns) == (list(range(10, 20)), 0)
    cut = client.envelopes(keys, times_ns[0], times_ns[-1], 100)["Ramp"]
    assert (len(cut) <= 100, cut.values[0], cut.values[-1], cut.gaps) == (True, 0, rig.count - 1, ())
    assert cut.resolution_ns == pytest.approx((times_ns[-1] - times_ns[0]) / 50, rel=0.1)
    with pytest.raises(PipelineError, match="at least 2 points"):
        client.envelopes(keys, 0, 1, 1)

    rig.run()
    assert client.extents(["Ramp"]) == {"Ramp": client.extent("Ramp")}


def test_descriptions_and_layouts(rig):
    client, channels = rig.client, ("rows", "columns") * isinstance(rig, RealRig)
    assert [(s.name, s.range, s.layout, s.layouts, s.matrix) for s in client.signals()] == [
        ("Time", None, "burst", (), ""),
        ("Ramp", (-5, 5), "burst", ("burst",), ""),
        ("Image", None, "burst", ("burst", "vector", *channels), ""),
    ]
    for layout in ("vector", "burst"):
        client.set_layout(rig.source_id, "Image", layout)
        assert client.signals()[2].layout == layout
    for source_id, name, layout, message in (
        (rig.source_id, "Ramp", "vector", "can be burst, not 'vector'"),
        (rig.source_id, "Time", "vector", "can be burst, not 'vector'"),
        (rig.source_id, "Image", "heap", "burst"),
        ("s999", "Image", "vector", "no source 's999'"),
    ):
        with pytest.raises(PipelineError, match=message):
            client.set_layout(source_id, name, layout)
    for _ in range(3):
        rig.run()
    (source,) = wait_until(lambda: [each for each in client.sources() if each.cycle.rate_hz])
    assert (source.cycle.bytes_per_cycle > 200, len(source.cycle.histogram)) == (True, 20)


def test_the_channels_of_a_matrix_name_it(real_rig):
    client = real_rig.client
    client.set_layout(real_rig.source_id, "Image", "rows")
    try:
        channels = wait_until(lambda: real_rig.run() or [each for each in client.signals() if each.matrix])
        assert [(s.name, s.matrix, s.layout, len(s.layouts)) for s in channels] == [
            ("Image[0,:]", "Image", "rows", 4),
            ("Image[1,:]", "Image", "rows", 4),
        ]
    finally:
        client.set_layout(real_rig.source_id, "Image", "burst")


def test_calibration_is_shown_at_once_and_saved(rig):
    client, entry = rig.client, Calibration(source="rig", signal="Ramp", scale=-2, offset=1, unit="kA")
    for _ in range(2):
        client.calibrate(entry)
        assert client.calibrations() == [entry]
    path = Path(client.save_sources())
    if isinstance(rig, RealRig):
        assert '"kA"' in path.read_text()
        path.unlink()
        path.mkdir()
    else:
        assert path.name == "sources.json"
        rig.hub.save_error = "sources.json is a directory"
    with pytest.raises(PipelineError, match=path.name):
        client.save_sources()
    if isinstance(rig, RealRig):
        path.rmdir()
    client.calibrate(Calibration(source="rig", signal="Ramp"))
    assert client.calibrations() == []


def test_held_ranges_outlast_the_rings_and_each_other(rig):
    client, times_ns = rig.client, rig.client.read("Ramp").time_ns.tolist()
    first, second = (times_ns[100], times_ns[399]), (times_ns[600], times_ns[799])
    assert client.hold([first, second], ["Ramp", "Gone"]) == []
    rig.wait_until_held(*first)
    rig.wait_until_held(*second)
    rig.roll()
    assert (indices(client, first), indices(client, second)) == ([*range(100, 400)], [*range(600, 800)])
    assert (client.measure("Ramp", *first).mean, client.extents(["Ramp"])["Ramp"][0] <= first[0]) == (
        249.5,
        True,
    )
    zoomed = client.envelopes(["Ramp"], times_ns[200], times_ns[209], 100)["Ramp"]
    assert (zoomed.values.tolist(), zoomed.resolution_ns) == ([*range(200, 210)], 0)
    outline = client.envelope("Ramp", *first, 20)
    assert (len(outline) <= 20, outline.values[0], outline.values[-1]) == (True, 100, 399)
    everything = client.read("Ramp")
    assert (everything.values[-1], (np.diff(everything.values) > 0).all()) == (rig.count - 1, True)
    assert first[1] in [gap.start_ns for gap in everything.gaps]

    narrower = times_ns[150], times_ns[249]
    assert client.hold([narrower], ["Ramp"]) == []
    wait_until(lambda: not indices(client, second))
    assert indices(client, narrower) == [*range(150, 250)]
    assert client.hold([], []) == []
    wait_until(lambda: not indices(client, narrower))


def test_a_range_may_reach_into_the_future(rig):
    client, times_ns, count = rig.client, rig.client.read("Ramp").time_ns.tolist(), rig.count
    wanted = times_ns[-100], times_ns[-1] + times_ns[100] - times_ns[0]
    assert client.hold([wanted], ["Ramp"]) == []
    rig.run()
    assert client.hold([wanted], ["Ramp"]) == []
    rig.wait_until_held(*wanted)
    rig.roll()
    assert indices(client, wanted) == [*range(count - 100, count + 100)]


def test_bad_ranges_are_refused(rig):
    for ranges, message in (
        ([(n, n) for n in range(17)], "16 ranges"),
        ([(2, 1)], "end before it starts"),
        ([(float("nan"), 1)], "two times"),
    ):
        with pytest.raises(PipelineError, match=message):
            rig.client.hold(ranges, ["Ramp"])


def test_a_hold_ends_with_its_connection(real_rig):
    rig, wanted = real_rig, real_rig.client.extent("Ramp")
    rig.client.hold([wanted], ["Ramp"])
    rig.wait_until_held(*wanted)
    rig.client.close()
    wait_until(lambda: not rig.holds(), 10)  # Sooner than the lease would lapse.
