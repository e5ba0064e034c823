"""Matrices of channels, and vectors. properties.py holds their values and times to the reference decoder."""

import numpy as np
import pytest

from pipeline.store.query.feed import Feed
from pipeline.wire.udps import PublishMode, TimeMode
from tests.ingest.packets import MS, US, Format, signal
from tests.ingest.rig import ALL_TIME, BUDGET_BYTES

FULL = TimeMode.FULL_ARRAY


def matrix(name="m", rows=3, columns=4, dtype="i4", mode=TimeMode.PACKET, rate_hz=0.0):
    return signal(name, dtype, rows, mode, rate_hz, num_dimensions=2, num_cols=columns)


def names(rig):
    return [each.name for each in rig.store.signals()]


def play(rig, form, updates, values):
    rig.play(((k + 1) * MS, form.update(k, k * MS, *values(k))) for k in updates)


def test_a_channel_has_its_own_name_shape_and_summaries(make_rig):
    form = Format(signal("a"), matrix(rows=100, columns=2), signal("z"))
    (rig := make_rig(form)).stream.set_layouts({"m": "columns"})
    play(rig, form, range(100), lambda k: (0, [k, -k] * 100, 0))
    rig.wait()
    assert [(each.name, each.shape, each.matrix) for each in rig.store.signals()] == [
        ("a", (), ""),
        ("m[:,0]", (100,), "m"),
        ("m[:,1]", (100,), "m"),
        ("z", (), ""),
    ]
    envelopes = [rig.signal_reader(f"m[:,{k}]").envelope(*ALL_TIME, 2).values.tolist() for k in range(2)]
    assert (envelopes, rig.stream.notes) == ([[0, 99], [0, -99]], [])


@pytest.mark.parametrize("layout", ["rows", "columns"])
@pytest.mark.parametrize("cycles", [1, 3])
def test_a_stamp_for_each_element_gives_every_channel_those_of_the_first(make_rig, layout, cycles):
    shape, axis = ((3, 4), 0) if layout == "rows" else ((4, 3), 1)
    form = Format(signal("t", "u8", 12), matrix("m", *shape, mode=FULL), mode=PublishMode.ACCUMULATE)
    (rig := make_rig(form, clock="fixed")).stream.set_layouts({"m": layout})
    first_ns = MS * np.arange(10 * cycles)[:, None] + US * np.array([0, 100, 350, 800])
    stamps = np.stack([first_ns + skew_ns for skew_ns in (0, 5, 10)], axis=1 + axis).reshape(10, -1)
    for k in range(10):
        rig.send(form.update(k, k, stamps[k], stamps[k], cycles=cycles), (k + 1) * cycles * MS)
    rig.wait()
    assert len(names(rig)) == 6
    for name, skew_ns in zip(names(rig), [0, 5, 10] * 2, strict=True):
        trace = rig.read(name)
        assert np.array_equal(trace.values, first_ns.ravel() + skew_ns)
        assert np.array_equal(trace.time_ns - trace.time_ns[0], first_ns.ravel())
    assert (rig.troubles, rig.stream.notes) == ({}, [])


def test_stamps_that_a_whole_array_needs_stay_whole(make_rig):
    rig = make_rig(Format(signal("t", "u8", 12), matrix(mode=FULL), signal("v", "i4", 12, FULL)))
    rig.stream.set_layouts({"m": "rows"})
    rig.wait()
    assert names(rig) == ["t", "m[0,:]", "m[1,:]", "m[2,:]", "v"]
    assert rig.stream.notes == ["m: read as first-sample, since the time signal's length differs"]


def test_a_change_loses_nothing_even_of_updates_that_are_unfinished_or_overlap(make_rig):
    form = Format(signal("t", "u8"), signal("v", "i8", 10, TimeMode.FIRST_SAMPLE, 1e4), matrix())
    rig, changes = make_rig(form, clock="fixed"), {51: "rows", 151: "columns", 251: "vector", 351: "burst"}
    for k in range(400):
        stamp_ns = k * MS - k % 2 * 300 * US  # Each odd burst begins within the one before.
        values = stamp_ns, 10 * k + np.arange(10), 12 * k + np.arange(12)
        first, *rest = form.update(k, k * MS, *values, datagram_bytes=80)
        rig.send([first], (k + 1) * MS)
        if k in changes:
            rig.wait(0)
            rig.stream.set_layouts({"m": changes[k]})
        rig.send(rest)
    rig.wait()
    assert rig.read("v").values.tolist() == list(range(4000))
    assert (rig.causes("v"), rig.troubles) == (["config"] * 3, {})
    parts = [rig.read(name).values for name in rig.store.element_counts() if name.startswith("m")]
    assert sorted(np.concatenate(parts)) == list(range(4800))
    assert rig.read("m[1,:]").values[[0, -1]].tolist() == [12 * 51 + 4, 12 * 150 + 7]
    assert rig.read("m[:,1]").values[[0, -1]].tolist() == [12 * 151 + 1, 12 * 250 + 9]


@pytest.mark.parametrize(
    ("name", "layout", "reason"),
    [
        ("absent", "rows", "no such signal"),
        ("m[1,:]", "vector", "it is a scalar"),
        ("flat", "columns", "not a matrix"),
        ("t", "rows", "a time signal"),
        ("m", "rows", "the name of one of its channels"),
        ("m", "columns", "too many signals (MaxSignals)"),
        ("m", "vector", "the name of one of its elements"),
        ("flat", "vector", "1,024 elements in all"),
    ],
)
def test_a_layout_that_does_not_fit_gets_a_note_and_changes_nothing(make_rig, name, layout, reason):
    timed = matrix(mode=TimeMode.LAST_SAMPLE)
    form = Format(
        matrix("t", 2, 2, "u8"), timed, signal("m[1,:]"), signal("m[11]"), signal("flat", "u1", 1025)
    )
    (rig := make_rig(form, max_signals=7)).wait()
    serial = rig.store.newest().serial
    rig.stream.set_layouts({name: layout})
    (note,) = rig.stream.notes
    assert (note.startswith(f"{name}: "), reason in note, rig.store.newest().serial) == (True, True, serial)
    rig.stream.set_layouts({})
    assert rig.stream.notes == []


def test_a_layout_follows_the_config(make_rig):
    (rig := make_rig(max_signals=3)).stream.set_layouts({"m": "rows"})
    for rows, expected in [(2, ["m[0,:]", "m[1,:]"]), (4, ["m"]), (3, ["m[0,:]", "m[1,:]", "m[2,:]"])]:
        rig.send(Format(matrix(rows=rows)).announcement(rows))
        rig.wait()
        assert (names(rig), len(rig.stream.notes)) == (expected, int(rows == 4))


def test_channels_wait_for_memory_while_the_stream_goes_on(make_rig):
    form = Format(matrix(rows=2000, columns=2, dtype="f8"), signal("v", "i8"))
    (rig := make_rig(form)).allow(4 * 2**20)
    rig.stream.set_layouts({"m": "rows"})
    play(rig, form, range(3), lambda k: (k, k))
    rig.wait()
    assert (names(rig), "the layouts are ignored" in rig.stream.notes[-1]) == (["m", "v"], True)
    rig.allow(BUDGET_BYTES)
    rig.stream.set_layouts({"m": "rows"})
    play(rig, form, range(3, 6), lambda k: (k, k))
    rig.wait()
    assert (rig.read("v").values.tolist(), rig.stream.notes) == (list(range(6)), [])
    assert rig.read("m[1999,:]").values.tolist() == [3, 3, 4, 4, 5, 5]


def test_floats_found_to_be_wide_stay_so(make_rig):
    form = Format(matrix(rows=2, columns=2, dtype="f4"))
    form.dtypes = [np.dtype("f8")]
    (rig := make_rig(form)).stream.set_layouts({"m": "rows"})
    play(rig, form, range(3), lambda k: [[k, 0.1, 0.2, 0.3]])
    rig.wait()
    rig.stream.set_layouts({"m": "columns"})
    assert rig.store.signals()[0].stored_type == "f8"
    play(rig, form, range(3, 5), lambda k: [[k, 0.1, 0.2, 0.3]])
    rig.wait()
    assert rig.read("m[0,:]").values.tolist() == [0, 0.1, 1, 0.1, 2, 0.1]
    assert rig.read("m[:,0]").values.tolist() == [3, 0.2, 4, 0.2]


@pytest.mark.parametrize("dtype", ["f4", "i2", "u8"])
def test_a_vectors_push_has_each_elements_own_samples_and_extremes(make_rig, dtype):
    form, rng = Format(signal("p", dtype, 5), signal("v", dtype, 5)), np.random.default_rng(1)
    rig = make_rig(form, clock="fixed")
    feed, done = Feed(rig.store), 0
    for cycles, max_points in [(3, 50), (50, 50), (51, 50), (200, 2), (77, 3), (333, 20)]:
        sent = rng.integers(0, 1000, (cycles, 5)).astype(dtype)
        if dtype == "f4":
            sent[::7, 1], sent[1::7, 1], sent[:, 2] = np.nan, np.inf, np.nan
        for k, row in enumerate(sent, done):
            rig.send(form.update(k, k * 10 * MS, row, 0), (k + 1) * 10 * MS)
        rig.wait()
        pushed = {name: points for name, *points in feed.advance(max_points, ("p", "absent"))}
        assert "v" in pushed.keys() <= {"v", *(f"p[{k}]" for k in range(5))}
        for element, column in enumerate(sent.T):
            all_ns = rig.read("p").time_ns[5 * done + element :: 5]
            times_ns, values = pushed.get(f"p[{element}]", (all_ns[:0], column[:0]))
            assert (len(values) <= max_points, np.all(np.diff(times_ns) > 0)) == (True, True)
            assert np.array_equal(all_ns[places := all_ns.searchsorted(times_ns)], times_ns)
            assert np.array_equal(column[places], values, equal_nan=True)
            if cycles <= max_points:
                assert len(values) == cycles
            elif len(finite := column[np.isfinite(column)]):
                assert (values.min(), values.max()) == (finite.min(), finite.max())
        done += cycles
