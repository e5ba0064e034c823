"""Runs with the same stamps, from a producer to every kind of reader."""

from contextlib import ExitStack
from types import SimpleNamespace

import numpy as np
import pytest

import pipeline
from pipeline import Gap
from pipeline.export.job import Exported
from pipeline.export.write import export
from pipeline.viewer.feed.frames import latest_values
from tests.client.producer import Repeater
from tests.export.files import EVERY_FORMAT, read_back
from tests.store.rig import EVERYTHING
from tests.support.hub import RunningHub
from tests.support.waiting import wait_until
from tests.support.websocket import WebSocketClient

MS, STEP_NS = 10**6, 10_000
RUNS = np.arange(6000), 100_000 + np.arange(6000), 200_000 + np.arange(2000)
"""The first two are 60 ms long, and the last lies from 20 to 40 ms."""
PLACES = np.r_[0:6000, 0:6000, 2000:4000]


@pytest.fixture(scope="module")
def plant(tmp_path_factory):
    """One trigger fired in the middle of the second run, and one so late that the third cut its window."""
    folder = tmp_path_factory.mktemp("hub")
    with ExitStack() as stack:
        hub = RunningHub(folder, max_zoom_points=2500)
        stack.callback(hub.stop)
        client, producer = stack.enter_context(pipeline.connect(hub.run_dir)), stack.enter_context(Repeater())
        producer.join(client, "rig")
        client.recorder().start(folder / "recording")
        producer.run(RUNS[0])
        middle, late = (
            client.trigger(name).set("v", threshold=level, window_s=0.02, pre_percent=50, mode="single").arm()
            for name, level in (("default", 102_999.5), ("late", 105_499.5))
        )
        producer.run(RUNS[1])
        middle.wait(20)
        wait_until(lambda: late.status().state != "armed")
        producer.run(RUNS[2], first_ms=20)
        late.wait(20)
        client.recorder().stop()
        wait_until(lambda: client.recorder().status().recording.state == "finished", 60)
        yield SimpleNamespace(hub=hub, folder=folder, start_ns=producer.start_ns)


@pytest.fixture(params=["local", "remote"])
def client(request, plant):
    with pipeline.connect({"local": plant.hub.run_dir, "remote": plant.hub.url}[request.param]) as connection:
        yield connection


@pytest.fixture(params=["local", "remote", "folder"])
def reader(request, plant):
    if request.param == "folder":
        yield pipeline.open(plant.folder / "recording")
        return
    with pipeline.connect({"local": plant.hub.run_dir, "remote": plant.hub.url}[request.param]) as connection:
        yield connection


@pytest.mark.parametrize("count", [1, 2000, 2500, 2501, 6001, 13_999, 20_000])
def test_the_first_and_last_samples_are_counted_across_runs(plant, reader, count):
    for range_ns in (
        EVERYTHING,
        (plant.start_ns + 25 * MS, plant.start_ns + 55 * MS),
        (0, plant.start_ns - 1),
    ):
        whole = reader.read("v", *range_ns)
        for trace, kept in (
            (reader.read_first("v", *range_ns, count), slice(count)),
            (reader.read_last("v", *range_ns, count), slice(-count, None)),
        ):
            assert np.array_equal(trace.values, whole.values[kept])
            assert np.array_equal(trace.time_ns, whole.time_ns[kept])
            assert len(trace.seams) == len(trace.gaps) == np.count_nonzero(np.diff(trace.time_ns) < 0)


def test_a_count_is_positive(reader):
    with pytest.raises(pipeline.PipelineError, match="1 or more, not 0"):
        reader.read_last("v", *EVERYTHING, 0)


def test_every_sample_is_read_once_run_after_run(plant, reader):
    trace, start_ns = reader.read("v"), plant.start_ns
    last_ns = start_ns + 5999 * STEP_NS
    assert np.array_equal(trace.values, np.concatenate(RUNS))
    assert np.array_equal(trace.time_ns, start_ns + PLACES * STEP_NS)
    assert trace.gaps == (Gap(last_ns, start_ns, "restart"), Gap(last_ns, start_ns + 20 * MS, "restart"))
    assert (reader.measure("v").count, reader.extent("v")) == (14_000, (start_ns, last_ns))
    for run, part, values in zip(reader.runs("v"), trace.by_run(), RUNS, strict=True):
        assert np.array_equal(part.values, values)
        assert np.array_equal(reader.read("v" + run.suffix).values, values)
    # Beyond the newest run's end, and short enough for one reply.
    beyond = reader.read("v", start_ns + 50 * MS, start_ns + 51 * MS - 1)
    assert beyond.values.tolist() == [*range(5000, 5100), *range(105_000, 105_100)]
    assert reader.read("v[3]").values.tolist() == trace.values[3::100].tolist()


def test_an_envelope_has_each_runs_extremes(reader):
    for points, expected in [(100, [[run[0], run[-1]] for run in RUNS]), (2, [[0], [], [201_999]])]:
        outline = reader.envelope("v", points=points)
        assert len(outline) <= points
        assert [
            np.union1d(part.values[:1], part.values[-1:]).tolist() for part in outline.by_run()
        ] == expected


def test_the_latest_samples_are_the_newest_runs(reader):
    assert np.array_equal(reader.latest("v", 0.001).values, RUNS[2][-100:])
    assert np.array_equal(reader.latest("v", 10).values, RUNS[2])
    assert latest_values(reader, ["v"])["v"].tolist() == [RUNS[2][-1]]


@pytest.mark.parametrize("kind", EVERY_FORMAT)
def test_an_export_has_every_sample(plant, reader, tmp_path, kind):
    result = export(reader, tmp_path / "a", [Exported("v", "v", None)], *EVERYTHING, 0, format=kind)
    times_ns, values = read_back(tmp_path / "a", kind, {"v": "i4"})["v"]
    assert np.array_equal(values, np.concatenate(RUNS))
    assert np.array_equal(times_ns, plant.start_ns + PLACES[:: 100 if "filewriter" in kind else 1] * STEP_NS)
    assert (result.rows, result.notes) == (14_000, ("v has 2 gaps",))


@pytest.mark.parametrize(
    ("name", "first", "end", "causes"),
    [("default", 102_000, 104_000, []), ("late", 104_500, 106_000, ["restart"])],
)
def test_a_capture_and_its_shot_have_only_their_own_run(client, name, first, end, causes):
    capture = client.trigger(name).last(["v"])
    assert np.array_equal(capture["v"].values, np.arange(first, end))
    assert [span.cause for span in capture.missing] == causes
    shot = client.shots().keep(name)
    wait_until(lambda: client.shots().info(shot.name).state == "kept", 60)
    assert np.array_equal(client.shots().open(shot.name).read("v").values, np.arange(first, end))


def test_a_zoom_has_rising_times_with_the_newest_run_on_top(plant):
    with WebSocketClient(plant.hub.url) as socket:
        zoomed = socket.trace(
            "v",
            t0=(plant.start_ns + 35 * MS - 5000) / 1e9,
            t1=(plant.start_ns + 45 * MS + 5000) / 1e9,
            n=2400,
        )
    assert np.all(np.diff(zoomed["t"]) > 0)
    assert zoomed["v"] == [*range(201_500, 202_000), *range(104_000, 104_501)]
    assert [gap["cause"] for gap in zoomed["gaps"]] == ["restart"]
