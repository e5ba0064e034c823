"""CSV export, from real rings and through a real hub."""

import csv
import math
import os
import resource
import signal
import time
from dataclasses import replace
from decimal import Decimal

import numpy as np
import pytest

import pipeline
from pipeline import Signal
from pipeline.client import reading
from pipeline.client.remote.hub import RemoteHub
from pipeline.errors import PipelineError
from pipeline.export.job import Exported
from pipeline.export.write import ExportCancelledError, ExportResult, export_csv
from pipeline.protocol.settings import Calibration
from pipeline.store.query import span_finder
from pipeline.store.query.signal_range import SignalRange
from tests.client.producer import Producer, burst, held
from tests.client.remote.plain_hub import FakeStreamHub
from tests.store.rig import EVERYTHING, MIB, START_NS

SMALL_RING = {"allowance_bytes": 8 * MIB, "window_s": 0.1}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "out.csv"


def export(hub, path, *keys, range_ns=EVERYTHING, origin_ns=START_NS, progress=None):
    return export_csv(hub, path, [Exported(key, key, None) for key in keys], *range_ns, origin_ns, progress)


def columns_of(path):
    with path.open(newline="", encoding="utf-8") as file:
        header, *rows = csv.reader(file)
    assert header == ["signal", "time_s", "wallclock_s", "value"]
    return [list(column) for column in zip(*rows, strict=True)]


def nanoseconds(texts):
    return [int(Decimal(text).scaleb(9)) for text in texts]


def test_rows_are_exact_to_the_letter(rings, path):
    rings.add("a", np.array([1, 0.1, np.nan, np.inf, -np.inf], "f4"), step_ns=500_000_000)
    rings.add("b", np.array([9007199254740993], "u8"))
    assert export(rings, path, "a", "b", origin_ns=START_NS + 10**9) == ExportResult(6, ())
    assert path.read_text().splitlines() == [
        "signal,time_s,wallclock_s,value",
        "a,-1.000000000,1800000000.000000001,1.0",
        "a,-0.500000000,1800000000.500000001,0.1",
        "a,0.000000000,1800000001.000000001,NaN",
        "a,0.500000000,1800000001.500000001,Inf",
        "a,1.000000000,1800000002.000000001,-Inf",
        "b,-1.000000000,1800000000.000000001,9007199254740993",
    ]


def test_a_real_hub_gives_every_raw_sample_whatever_the_range_and_locale(client, produce, path, monkeypatch):
    monkeypatch.setenv("LC_ALL", "de_DE.UTF-8")
    values = np.random.default_rng(0).normal(size=1000).astype("f4")
    produce(burst("float32", rate_hz=1e7)).play([{"v": values}])
    times_ns = held(client, "v", 1000).time_ns
    assert export(client, path, "v", origin_ns=times_ns[0]) == ExportResult(1000, ())
    _, relative, wall, texts = columns_of(path)
    assert (nanoseconds(relative), nanoseconds(wall)) == (list(range(0, 100_000, 100)), times_ns.tolist())
    assert np.array_equal(np.array(texts, "f4"), values)
    zoomed_out = path.read_bytes()
    export(client, path, "v", range_ns=(times_ns[0], times_ns[-1]), origin_ns=times_ns[0])
    assert path.read_bytes() == zoomed_out


def test_a_hub_with_only_the_base_protocol(path):
    with FakeStreamHub(refuses_unknown=False) as base, pipeline.connect(base.url) as client:
        assert export(client, path, "Ramp") == ExportResult(1000, ())
    assert columns_of(path)[3] == list(map(str, range(1000)))


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f4", "f8"])
def test_any_bits_come_back(rings, path, dtype):
    values = np.frombuffer(np.random.default_rng(1).bytes(5000 * int(dtype[1])), dtype)
    rings.add("v", values)
    export(rings, path, "v")
    read = np.array(list(map(float if dtype[0] == "f" else int, columns_of(path)[3])), dtype)
    assert np.array_equal(read, values, equal_nan=True)


def test_a_calibration_is_applied_and_named_in_each_row(rings, path):
    rings.add("v", np.array([0, 3], "i2"))
    turned = Calibration(source="rig", signal="v", scale=-2, offset=0.5)
    export_csv(rings, path, [Exported("Ip", "v", turned), Exported("v", "v", None)], *EVERYTHING, START_NS)
    assert path.read_text().splitlines() == [
        "signal,time_s,wallclock_s,value,calibration",
        "Ip,0.000000000,1800000000.000000001,0.5,raw*-2.0+0.5",
        "Ip,0.000001000,1800000000.000001001,-5.5,raw*-2.0+0.5",
        "v,0.000000000,1800000000.000000001,0,raw",
        "v,0.000001000,1800000000.000001001,3,raw",
    ]


def test_names_stay_text(rings, path):
    rings.add("v", [1, 2])
    kept = ["a,b", 'say "x"', "two\nlines", "a;b", "Ω µ", ""]
    changed = {"=1+1": "'=1+1", " @x": "' @x", "-Ip": "'-Ip", "\t+1": r"\t+1", "\x1b[0m\0": r"\x1b[0m\x00"}
    export_csv(rings, path, [Exported(name, "v", None) for name in (*kept, *changed)], *EVERYTHING, 0)
    assert columns_of(path)[0] == [name for name in (*kept, *changed.values()) for _ in range(2)]


@pytest.mark.parametrize("seed", range(5))
def test_blocks_join_without_loss_or_repeat(rings, path, monkeypatch, seed):
    monkeypatch.setattr(reading, "BLOCK_SAMPLES", 100)
    generator, times_ns = np.random.default_rng(seed), []
    for _ in range(12):
        values = len(times_ns) + np.arange(generator.integers(2, 400))
        times_ns += rings.add("v", values, step_ns=10 ** int(generator.integers(1, 8))).tolist()
        rings.rigs["v"].skip(10 ** int(generator.integers(2, 11)))
    shares = []
    range_ns = times_ns[1], times_ns[-2]
    result = export(rings, path, "v", range_ns=range_ns, progress=lambda share: not shares.append(share))
    assert (result.rows, [note.split(",")[0] for note in result.notes]) == (
        len(times_ns) - 2,
        ["v has 11 gaps"],
    )
    _, _, wall, values = columns_of(path)
    assert (nanoseconds(wall), values) == (times_ns[1:-1], list(map(str, range(1, len(times_ns) - 1))))
    assert rings.largest_read <= 101
    assert (shares, shares[-1]) == (sorted(shares), 1)


def test_what_the_file_lacks_is_noted(rings, path):
    times_ns = rings.add("old", np.arange(3_000_000), **SMALL_RING)
    rings.add("late", [1], start_ns=START_NS + 10**10)
    first = int(rings.read("old").values[0])
    result = export(rings, path, "old", "late", "gone", range_ns=(0, times_ns[first + 9]))
    notes = (
        f"old: some of its raw samples have expired, {first:,} samples ({first / 1e6:.6g} s)"
        f" between -0.000000001 and {first / 1e6} s",
        "late has no samples in this range",
        "gone is missing",
    )
    assert result == ExportResult(10, notes)
    result = export(rings, path, "old", range_ns=(times_ns[1000], times_ns[1010]))
    assert result.rows == 0
    assert [note.split(" (")[0] for note in result.notes] == [
        "old: all of its raw samples have expired, 11 samples"
    ]


def test_rings_may_roll_while_the_rows_are_written(rings, path):
    for key in "ab":
        rings.add(key, np.arange(20_000), **SMALL_RING)

    def roll(share):
        if share > 0.1 and "b" in rings.rigs:
            rings.add("a", np.zeros(3_000_000, "i8"))
            rings.remove("b")
        return True

    assert export(rings, path, "a", "b", progress=roll) == ExportResult(40_000, ())
    assert columns_of(path)[3] == 2 * list(map(str, range(20_000)))


def test_a_ring_that_overtakes_the_reader_is_noted(rings, path, monkeypatch):
    monkeypatch.setattr(reading, "BLOCK_SAMPLES", 10_000)
    for key in "ab":
        rings.add(key, np.arange(20_000), **SMALL_RING)

    def roll(share):
        if share >= 0.049 and "b" in rings.rigs:
            rings.add("a", np.zeros(3_000_000, "i8"))
            rings.remove("b")
        return True

    result = export(rings, path, "a", "b", progress=roll)
    notes = ["a: some of its raw samples have expired, 10,000 samples", "b went missing during the export"]
    assert (result.rows, [note.split(" (")[0] for note in result.notes]) == (20_000, notes)


@pytest.mark.parametrize("at_share", [0, 0.5, 1])
def test_a_cancel_leaves_the_old_file(rings, path, at_share):
    rings.add("v", np.arange(20_000))
    path.write_text("old")
    with pytest.raises(ExportCancelledError):
        export(rings, path, "v", progress=lambda share: share < at_share)
    assert (path.read_text(), list(path.parent.iterdir())) == ("old", [path])


def test_a_full_disk_leaves_the_old_file(rings, path):
    rings.add("v", np.arange(20_000))
    path.write_text("old")
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, limits[1]))
    try:
        with pytest.raises(PipelineError, match=r"cannot write .*out\.csv: File too large"):
            export(rings, path, "v")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert (path.read_text(), list(path.parent.iterdir())) == ("old", [path])


def test_a_bad_target_is_refused_and_a_link_is_followed(rings, path, tmp_path):
    rings.add("v", [1])
    os.mkfifo(tmp_path / "pipe")
    for bad in (tmp_path, tmp_path / "pipe", tmp_path / "no" / "out.csv", tmp_path / ("x" * 300), "a\0b"):
        with pytest.raises(PipelineError, match="cannot write"):
            export(rings, bad, "v")
    path.touch(0o640)
    (link := tmp_path / "link.csv").symlink_to(path)
    export(rings, str(link), "v")
    assert (link.is_symlink(), path.stat().st_mode & 0o777, columns_of(path)[3]) == (True, 0o640, ["1"])


def test_a_wide_capture_and_its_file_take_a_few_queries_and_are_exact(client, request, path, monkeypatch):
    signals = [Signal(f"c{n}", ("int16", "float32", "uint64")[n % 3]) for n in range(300)]
    signals += [Signal("q", "float32", range=(0, 255), quantise="uint8"), Signal("Te", "int32", 4)]
    # Its stamps are absolute. Otherwise a stall just where an update is lost rightly passes for a restart.
    producer = Producer(signals, lost={30}, start_ns=time.time_ns())
    request.addfinalizer(producer.close)
    producer.join(client, "rig", clock="utc")
    cycles = [{s.name: np.full(s.shape, (k + n) % 256) for n, s in enumerate(signals)} for k in range(41)]
    producer.play(cycles[:31])
    time.sleep(0.15)  # Such a stall, which a busy machine may cause.
    producer.play(cycles[31:])
    held(client, "c0", 40)
    trigger = client.trigger().set("c0", window_s=0.02, pre_percent=100, mode="single")
    trigger.arm().force()
    trigger.wait(30, signals=[])
    reads = []
    for owner, name in ((SignalRange, "read_runs"), (RemoteHub, "read")):
        plain = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *given, plain=plain: reads.append(1) or plain(*given))
    capture = trigger.last()
    range_ns = capture.start_ns, capture.stop_ns
    result = export(client, path, *capture, range_ns=range_ns)
    assert len(reads) < 30
    alone = {key: client.read(key, *range_ns) for key in capture}
    for key, trace in alone.items():
        assert (capture[key].values.dtype, capture[key].gaps) == (trace.values.dtype, trace.gaps)
        assert np.array_equal(capture[key].values, trace.values)
        assert np.array_equal(capture[key].time_ns, trace.time_ns)
    _, _, wall, texts = columns_of(path)
    assert nanoseconds(wall) == [each for trace in alone.values() for each in trace.time_ns.tolist()]
    assert list(map(float, texts)) == [each for trace in alone.values() for each in trace.values.tolist()]
    assert "has 1 gap, and lacks 1 sample" in result.notes[0]


@pytest.mark.parametrize("where", ["local"], indirect=True)
def test_long_signals_of_one_group_have_their_spans_found_once(client, produce, path, monkeypatch):
    time_signal, first = burst("int16")
    signals = [replace(first, name=f"c{n}") for n in range(20)]
    keys = [each.name for each in signals]
    produce([time_signal, *signals]).play([dict.fromkeys(keys, np.arange(1000))] * 5)
    assert len(held(client, "c0", 5000)) > client.short_samples
    looks, spans_of = [], span_finder.spans_of
    monkeypatch.setattr(span_finder, "spans_of", lambda views: looks.append(1) or spans_of(views))
    monkeypatch.setattr("pipeline.export.reading.SHARED_SPANS_S", math.inf)
    assert export(client, path, *keys) == ExportResult(100_000, ())
    assert len(looks) == 2  # One finds that they are not short, and one serves all the rest.
