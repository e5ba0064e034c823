"""What a viewer's client makes up for, on a hub that has only StreamHub's protocol."""

import numpy as np
import pytest

from pipeline import PipelineError
from pipeline.client.connect import connect
from pipeline.client.remote import plain_samples
from pipeline.client.remote.connection import Address
from pipeline.client.remote.plain import PlainHub
from pipeline.client.remote.plain_samples import cut_to, looks_cut
from pipeline.export.job import Exported
from pipeline.export.write import export_csv
from pipeline.protocol.ranges import uncovered
from pipeline.protocol.results import Trace
from pipeline.wire.frames import unix_nanoseconds
from tests.client.producer import Producer, burst, held
from tests.client.remote.plain_hub import START_S, STEP_S, FakeStreamHub
from tests.support.waiting import wait_until

EVERYTHING = 0, 2**62


@pytest.fixture
def base():
    with FakeStreamHub(refuses_unknown=False) as hub:
        yield hub


@pytest.fixture
def client(base):
    with connect(base.url) as connection:
        yield connection


def time_of(index):
    return int(unix_nanoseconds(np.array([START_S + index * STEP_S]))[0])


def zooms(base):
    return [command for command in base.commands if command["type"] == "zoom"]


def test_a_frame_costs_one_zoom(base, client, monkeypatch):
    monkeypatch.setattr(plain_samples, "SURVEY_PERIOD_S", 600)
    keys = ["Ramp", "Time"]
    assert client.extents(keys) == {"Ramp": (time_of(0), time_of(999)), "Time": None}
    base.commands.clear()
    base.first, base.count = 500, 2000
    base.push()
    wait_until(lambda: client.extents(keys)["Ramp"] == (time_of(0), time_of(1999)))
    assert client.envelopes(keys, *EVERYTHING, 100)["Ramp"].resolution_ns
    assert [command["signals"] for command in zooms(base)] == ["s1:Ramp,s1:Time"]
    monkeypatch.setattr(plain_samples, "SURVEY_PERIOD_S", 0)
    assert client.extents(keys)["Ramp"] == (time_of(500), time_of(1999))


@pytest.mark.parametrize("points", [100, 2000])
def test_no_line_crosses_an_outage_or_a_null(base, client, points):
    base.lost, base.nulls = range(300, 500), range(700, 800)
    trace = client.envelopes(["Ramp"], *EVERYTHING, points)["Ramp"]
    (gap,) = trace.gaps
    assert (time_of(285) < gap.start_ns <= time_of(299), time_of(500) <= gap.stop_ns < time_of(515)) == (
        True,
        True,
    )
    if trace.resolution_ns:
        ((first_ns, last_ns),) = trace.invalid_ns
        assert time_of(700) <= first_ns < time_of(715) < time_of(785) < last_ns < time_of(800)
    assert np.isnan(trace.values).sum() == (0 if points == 100 else 100)
    assert client.measure("Ramp").invalid == 100


def test_our_own_hub_says_where_its_gaps_are(hub):
    with PlainHub(Address(hub.url, "", None, 30)) as client, connect(hub.run_dir) as local:
        with Producer(burst("int32"), lost=[100]) as producer:
            producer.join(local, "rig")
            producer.play_ramp(300)
            held(local, "v", 299_000)
        wait_until(client.signals)
        trace, exact = (each.envelopes(["v"], *EVERYTHING, 20)["v"] for each in (client, local))
        assert [(gap.cause, gap.lost_updates) for gap in trace.gaps] == [("loss", 1)]
        assert (trace.values.tolist(), trace.resolution_ns) == (exact.values.tolist(), exact.resolution_ns)


def test_a_range_past_the_limit_is_kept_as_an_outline(base, client, monkeypatch):
    monkeypatch.setattr(plain_samples, "MAX_COPIED_SAMPLES", 300)
    small, large = (time_of(0), time_of(199)), (time_of(400), time_of(999))
    (note,) = client.hold([small, large], ["Ramp"])
    assert note.startswith("s1:Ramp: only an outline")
    assert len(client.envelope("Ramp", *large)) == 600
    base.first, asked = 1000, len(zooms(base))
    assert client.hold([small, large], ["Ramp"]) == [note]
    assert (len(client.read("Ramp", *small)), len(client.read("Ramp", *large))) == (200, 0)
    outline = client.envelope("Ramp", *large)
    assert (len(outline) <= 100, outline.resolution_ns > 0, outline.values[[0, -1]].tolist()) == (
        True,
        True,
        [400, 999],
    )
    assert not [command for command in zooms(base)[asked:] if command["n"] == 4]


def test_a_capture_that_has_left_the_ring_is_held_from_its_frame(base, client):
    capture = client.trigger().force().wait(30)
    base.first = 900
    assert client.hold([(capture.start_ns, capture.stop_ns)], ["Ramp"]) == []
    assert client.envelope("Ramp", capture.start_ns, capture.stop_ns).values.tolist() == [500]


@pytest.mark.parametrize(
    ("step", "first", "raw_count"), [(1, 60_000, 12_000), (4, 60_000, 0), (4, 47_000, 1000), (4, 0, 48_000)]
)
def test_a_frame_is_raw_unless_it_was_cut_and_then_the_lack_is_told(base, tmp_path, step, first, raw_count):
    base.signals[1] = {**base.signals[1], "samplingRate": 1 / STEP_S}
    base.captured, base.first, base.count = range(0, 12_000 * step, step), first, 61_000
    range_ns, lacks = (time_of(-9), time_of(12_000 * step - 1)), raw_count < 12_000 * step
    with connect(base.url) as client:
        client.trigger().force().wait(30)
        assert ["only an outline" in note for note in client.hold([range_ns], ["Ramp"])] == [True] * lacks
        trace = client.read("Ramp", *range_ns)
        assert (len(trace), [gap.cause for gap in trace.gaps]) == (raw_count, ["expired"] * lacks)
        assert client.envelope("Ramp", *range_ns).values[0] == 0
        columns = [Exported("Ramp", "Ramp", None)]
        result = export_csv(client, tmp_path / "a.csv", columns, time_of(5), range_ns[1], 0)
        assert ["expired" in note for note in result.notes] == [True] * lacks


def test_an_element_is_picked_from_its_array(base, client):
    base.first, range_ns = 37, (time_of(150), time_of(850))
    assert client.read("Ramp[3]").values.tolist() == list(range(103, 1000, 100))
    assert client.extent("Ramp[99]") == (time_of(99), time_of(999))
    assert client.extents(["Ramp[3]"]) == {"Ramp[3]": (time_of(37), time_of(999))}
    assert client.envelopes(["Ramp[3]"], *range_ns, 2)["Ramp[3]"].values.tolist() == [203, 803]
    assert client.hold([range_ns], ["Ramp[3]"]) == []
    base.first, base.count = 2000, 3000
    assert client.envelope("Ramp[3]", *range_ns).values.tolist() == list(range(203, 850, 100))


def test_a_matrix_cannot_be_split(client):
    with pytest.raises(PipelineError, match="lacks the channels of a matrix"):
        client.set_layout("s1", "Ramp", "rows")


@pytest.mark.parametrize("seed", range(20))
def test_cutting_keeps_each_glitch_and_is_recognised(seed):
    random = np.random.default_rng(seed)
    count, points = int(random.integers(5000, 20_000)), int(random.integers(100, 400))
    values = random.normal(size=count)
    high, low, invalid = random.choice(count, 3, replace=False)
    values[[high, low, invalid]] = 99, -99, np.nan
    raw = Trace(1000 * np.arange(count), values)
    cut = cut_to(raw, points)
    assert len(cut) <= points
    assert {1000 * high, 1000 * low} <= set(cut.time_ns.tolist())
    assert np.array_equal(cut.values, values[cut.time_ns // 1000])
    assert cut.invalid_ns.tolist() == [[1000 * invalid] * 2]
    for rate_hz in (0, 1e6):
        assert looks_cut(cut, points + 1, rate_hz)
        assert not looks_cut(raw, count + 1, rate_hz)


@pytest.mark.parametrize("seed", range(20))
def test_what_is_uncovered(seed):
    whole, *covers = np.sort(np.random.default_rng(seed).integers(0, 40, (4, 2))).tolist()
    left = [n for n in range(whole[0], whole[1] + 1) if not any(a <= n <= b for a, b in covers)]
    assert [n for first, last in uncovered(whole, map(tuple, covers)) for n in range(first, last + 1)] == left
