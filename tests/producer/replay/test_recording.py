"""From an ingest to the disk, and back into another ingest."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from pipeline import PipelineError
from pipeline.archive.copier import Copier
from pipeline.archive.layout import Manifest, SourceName, save_manifest
from pipeline.client.archived import ArchiveHub
from pipeline.producer.replay import recording as recording_reader
from pipeline.producer.replay.files import read_file
from pipeline.producer.replay.player import PlayOptions
from pipeline.producer.replay.streams import ReadOptions
from pipeline.protocol.settings import SignalLayout
from pipeline.wire.udps import TimeMode
from tests.ingest.packets import MS, Format, signal
from tests.ingest.rig import Rig
from tests.producer.replay.files import assert_same_bits
from tests.producer.replay.simulated import ingested
from tests.support.waiting import wait_until

FORM = Format(
    signal("t", "u8"),
    signal("fast", "i2", 10, TimeMode.FIRST_SAMPLE, 10e3, unit="V"),
    signal("slow", "f4"),
    signal("profile", "f8", 4),
)
NAMES = ("t", "fast", "slow", "profile")


@pytest.fixture(scope="module")
def rig():
    """With a loss, a pause and a restart."""
    dice = np.random.default_rng(0)
    with closing(Rig(FORM)) as rig:
        for start_ms, counters in [(0, np.r_[0:300, 303:600]), (1500, range(200))]:
            for counter in counters:
                time_ns = int(counter + 200 * (counter >= 450)) * MS
                values = time_ns, dice.integers(-999, 999, 10), dice.normal(), dice.normal(size=4)
                rig.send(FORM.update(int(counter), time_ns + 7, *values), start_ms * MS + time_ns)
        rig.wait()
        yield rig


def record(path, rig, labels=("rig",), layouts=(), **options):
    save_manifest(path, Manifest(kind="recording", created_ns=0, layouts=layouts))
    for number, label in enumerate(labels):
        copier = Copier(
            path, SourceName(id=f"s{number}", label=label, addr="127.0.0.1:1"), rig.store, "live", **options
        )
        while copier.advance(0.0):
            pass
        copier.close()
    return path


def assert_replayed(stream, rig, speed, start_ns=0):
    traces, _ = ingested(stream, speed)
    for name, trace in traces.items():
        original = rig.signal_reader(name).read(start_ns, 2**62)
        assert_same_bits(trace.values, original.values)
        assert np.array_equal(np.diff(trace.time_ns), np.diff(original.time_ns))
        gap_rows = [
            each.time_ns.searchsorted([gap.stop_ns for gap in each.gaps]) for each in (trace, original)
        ]
        assert np.array_equal(*gap_rows)
        assert len(trace.gaps) == 3
    return traces


def test_runs_with_the_same_stamps_are_played_one_after_another(tmp_path, monkeypatch):
    monkeypatch.setattr(recording_reader, "MIN_PAGE_SAMPLES", 100)
    monkeypatch.setattr(recording_reader, "PAGE_VALUES", 100)
    form = Format(signal("t", "u8"), signal("fast", "i4", 10, TimeMode.FIRST_SAMPLE, 10e3))
    with closing(Rig(form, clock="utc")) as rig:
        for first, count in ((0, 100), (100, 50)):
            for counter in range(count):
                time_ns, values = 10**18 + counter * MS, 10 * (first + counter) + np.arange(10)
                rig.send(
                    form.update(first + counter, counter * MS + 7, time_ns, values),
                    (10 * first + counter) * MS,
                )
        rig.wait()
        assert len(rig.signal_reader("fast").runs()) == 2
        (stream,) = read_file(record(tmp_path, rig), ReadOptions()).streams
    trace = ingested(stream)[0]["fast"]
    assert trace.values.tolist() == list(range(1500))
    assert [gap.stop_ns for gap in trace.gaps] == [trace.time_ns[1000]]


@pytest.mark.parametrize("speed", [1, 300])
def test_a_source_of_several_rates_comes_back_as_one_stream(rig, tmp_path, monkeypatch, speed):
    monkeypatch.setattr(recording_reader, "MIN_PAGE_SAMPLES", 100)
    monkeypatch.setattr(recording_reader, "PAGE_VALUES", 333)
    (stream,) = read_file(record(tmp_path, rig), ReadOptions()).streams
    assert {s.name: (s.shape, s.unit) for s in stream.signals} == {
        "t": ((), ""),
        "fast": ((10,), "V"),
        "slow": ((), ""),
        "profile": ((4,), ""),
    }
    traces = assert_replayed(stream, rig, speed)
    assert [gap.cause for gap in traces["fast"].gaps[:1]] == ["loss"]


def test_a_recording_that_starts_within_a_cycle_loses_nothing_if_split(rig, tmp_path):
    start_ns = int(rig.read("fast").time_ns[55])
    contents = read_file(record(tmp_path, rig, start_ns=start_ns), ReadOptions(split=True))
    assert sorted(s.name for stream in contents.streams for s in stream.signals) == sorted(NAMES)
    for stream in contents.streams:
        assert_replayed(stream, rig, 1, start_ns)


@pytest.mark.parametrize("first", [51, 55, 59, 60])
def test_a_loop_repeats_the_whole_cycles(rig, tmp_path, first):
    start_ns, stop_ns = rig.read("fast").time_ns[[first, -first]].tolist()
    (stream,) = read_file(record(tmp_path, rig, start_ns=start_ns, stop_ns=stop_ns), ReadOptions()).streams
    traces, _ = ingested(replace(stream, blocks=stream.repeated_blocks))
    first_cycle = int(traces["t"].values[0]) // MS
    assert set(traces) == set(NAMES)
    assert first_cycle in (6, 7)
    assert len(traces["t"]) >= 797 - 14
    for name, elements in zip(NAMES, (1, 10, 1, 4), strict=True):
        own = slice(first_cycle * elements, (first_cycle + len(traces["t"])) * elements)
        assert_same_bits(traces[name].values, rig.read(name).values[own])
        assert np.array_equal(np.diff(traces[name].time_ns), np.diff(rig.read(name).time_ns[own]))
        assert len(traces[name].gaps) == 3


@pytest.mark.parametrize(("first", "last"), [(51, -51), (55, -1), (0, -59), (60, -60), (2985, 3025)])
@pytest.mark.parametrize("speed", [1, 300])
def test_part_cycles_at_the_ends_come_in_the_same_stream(rig, tmp_path, first, last, speed):
    start_ns, stop_ns = rig.read("fast").time_ns[[first, last]].tolist()
    contents = read_file(record(tmp_path, rig, start_ns=start_ns, stop_ns=stop_ns), ReadOptions())
    traces, _ = ingested(*contents.streams, speed)
    assert (set(traces), contents.notes) == (set(NAMES), [])
    with ArchiveHub(tmp_path) as recorded:
        for name, trace in traces.items():
            original = recorded.read(name)
            assert_same_bits(trace.values, original.values)
            assert np.array_equal(np.diff(trace.time_ns), np.diff(original.time_ns))


def test_a_part_cycle_across_a_pause_is_left_out_rather_than_mistimed(rig, tmp_path):
    contents = read_file(record(tmp_path, rig, stop_ns=int(rig.read("fast").time_ns[4472])), ReadOptions())
    trace = ingested(*contents.streams)[0]["profile"]
    assert np.array_equal(np.diff(trace.time_ns), np.diff(rig.read("profile").time_ns[: len(trace)]))
    assert "--split plays them too" in contents.notes[0]


def test_a_hub_gets_a_shot_whole_and_is_left_with_its_shapes(rig, tmp_path, client, serve, arrived):
    start_ns, stop_ns = rig.read("fast").time_ns[[55, 1004]].tolist()
    (port,) = serve(record(tmp_path, rig, start_ns=start_ns, stop_ns=stop_ns))
    client.add_source(f"127.0.0.1:{port}", "rig", clock="fixed")
    assert_same_bits(arrived("fast", 950).values, rig.read("fast").values[55:1005])
    wait_until(lambda: {signal.name: signal.shape for signal in client.signals()}["fast"] == (10,))
    assert set(np.diff(client.read("fast").time_ns)) == {100_000}


def test_a_loop_plays_every_sample_before_it_repeats(rig, tmp_path, client, serve, arrived):
    start_ns, stop_ns = rig.read("fast").time_ns[[55, 304]].tolist()
    (port,) = serve(record(tmp_path, rig, start_ns=start_ns, stop_ns=stop_ns), PlayOptions(loop=True))
    client.add_source(f"127.0.0.1:{port}", "rig", clock="fixed")
    values, sent = arrived("fast", 250 + 2 * 240).values, rig.read("fast").values
    assert_same_bits(values[:730], np.concatenate([sent[55:305], sent[60:300], sent[60:300]]))


def test_a_vector_keeps_its_shape(rig, tmp_path):
    layout = SignalLayout(source="rig", signal="profile", layout="vector")
    path = record(tmp_path, rig, layouts=(layout,), start_ns=int(rig.read("profile").time_ns[5]))
    contents = read_file(path, ReadOptions(signals=("rig:profile",)))
    assert_replayed(*contents.streams, rig, 1, int(rig.read("profile").time_ns[8]))
    assert "up to 3 samples of a signal are left out" in contents.notes[0]


def test_each_source_has_a_stream_unless_one_is_chosen(rig, tmp_path):
    path = record(tmp_path, rig, labels=("a", "b"))
    assert [stream.label for stream in read_file(path, ReadOptions()).streams] == ["a", "b"]
    (stream,) = read_file(path, ReadOptions(source="b", signals=("slow",))).streams
    assert (stream.label, [s.name for s in stream.signals]) == ("b", ["slow"])
    for options, cause in [
        (ReadOptions(source="c"), "no source 'c'; give --source one of 'a', 'b'"),
        (ReadOptions(signals=("x",)), "no signal 'x'"),
        (ReadOptions(rate_hz=1), "leave out --rate"),
    ]:
        with pytest.raises(PipelineError, match=cause):
            read_file(path, options)
