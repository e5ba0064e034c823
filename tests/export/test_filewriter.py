"""Files for MARTe2's FileReader."""

from contextlib import closing

import numpy as np
import pytest

from pipeline.errors import PipelineError
from tests.client.ring_hub import RingHub
from tests.export.files import filewriter_columns
from tests.export.recordings import arrays, exported, record
from tests.producer.replay.files import read
from tests.store.rig import START_NS, group_plan

both_kinds = pytest.mark.parametrize("kind", ["filewriter", "filewriter-csv"])
both_ways = pytest.mark.parametrize("is_live", [False, True], ids=["disk", "live"])


def test_csv_to_the_letter(open_rig, tmp_path):
    rig = open_rig().configure(group_plan({"a b": "f4", "n": "u8"}, elements=2))
    rig.write({"a b": [0.1, -2, 3, 4], "n": np.array([9007199254740993, 1, 2, 3], "u8")})
    result = exported(record(tmp_path / "run", rig.reader), tmp_path / "a", "filewriter-csv", "a b", "n[0]")
    assert result.notes == ("a b is named a_b in the file",)
    assert (tmp_path / "a").read_text().splitlines() == [
        "#a_b (float32)[2],n[0] (uint64)[1],"
        "time_ns (int64)[1],wallclock_ns (int64)[1],producer_ns (int64)[1]",
        "{0.1,-2.0},9007199254740993,0,1800000000000000001,1000000000",
        "{3.0,4.0},2,2000,1800000000000002001,1000002000",
    ]


@pytest.mark.parametrize(
    ("value", "dtype", "found"),
    [
        *((value, "f8", "a NaN or an infinity") for value in (np.nan, np.inf, -np.inf)),
        (np.finfo("f4").max, "f4", "a value at the limit of float32"),
        (np.finfo("f8").min, "f8", "a value at the limit of float64"),
    ],
)
def test_what_filereader_cannot_parse_is_refused_in_csv_and_kept_in_binary(
    open_rig, tmp_path, value, dtype, found
):
    rig = open_rig().configure(group_plan({"v": dtype}))
    rig.write([1.0, value])
    hub = record(tmp_path / "run", rig.reader)
    with pytest.raises(PipelineError, match=f"v has {found}.*binary"):
        exported(hub, tmp_path / "a", "filewriter-csv")
    assert not (tmp_path / "a").exists()
    exported(hub, tmp_path / "a", "filewriter")
    np.testing.assert_array_equal(filewriter_columns(tmp_path / "a", "filewriter")["v"].ravel(), [1.0, value])


@both_kinds
def test_only_a_calibrated_file_has_the_mark(plant, tmp_path, kind):
    exported(plant, tmp_path / "a", kind, "fast", is_calibrated=True)
    assert filewriter_columns(tmp_path / "a", kind)["calibrated"].all()
    exported(plant, tmp_path / "a", kind, "fast")
    assert "calibrated" not in filewriter_columns(tmp_path / "a", kind)


@both_kinds
def test_replay_takes_the_file_and_its_time(plant, tmp_path, kind):
    trace = plant.read("fast")
    exported(plant, tmp_path / "a", kind, "fast", range_ns=(0, trace.time_ns[499]))
    time_ns, values, _ = read(tmp_path / "a")
    assert time_ns == (trace.time_ns[:500:10] - trace.time_ns[0]).tolist()
    assert np.array_equal(values["fast"].ravel(), trace.values[:500])


@both_ways
def test_partial_cycles_at_the_ends_are_dropped_and_reported(plant, tmp_path, is_live):
    trace, path = plant.read("fast"), tmp_path / "a"
    result = exported(
        plant, path, "filewriter", "t", "fast", is_live=is_live, range_ns=trace.time_ns[[13, 55]]
    )
    assert (result.rows, result.notes) == (33, ("14 samples of partial cycles had to be left out",))
    columns = filewriter_columns(path, "filewriter")
    assert np.array_equal(columns["fast"].ravel(), trace.values[20:50])
    assert columns["t"].ravel().tolist() == [2_000_000, 3_000_000, 4_000_000]
    with pytest.raises(PipelineError, match="no whole cycle"):
        exported(plant, path, "filewriter", "fast", is_live=is_live, range_ns=trace.time_ns[[13, 25]])


def test_signals_of_two_clocks_stay_with_their_cycle(plant, tmp_path):
    exported(plant, tmp_path / "a", "filewriter", range_ns=plant.read("fast").time_ns[[13, 1555]])
    columns = filewriter_columns(tmp_path / "a", "filewriter")
    assert len(columns["t"]) > 140
    assert np.array_equal(columns["t"] // 10**6, (columns["id"] - 2**53) // 2)


@both_ways
def test_a_restart_that_steps_back_cuts_no_cycle(open_rig, tmp_path, is_live):
    rig = open_rig().configure(arrays({"v": "i4"}, elements=4))
    rig.write(np.arange(12))
    rig.restart(-2000)
    rig.write(100 + np.arange(8))
    result = exported(record(tmp_path / "run", rig.reader), tmp_path / "a", "filewriter", is_live=is_live)
    assert filewriter_columns(tmp_path / "a", "filewriter")["v"][:, 0].tolist() == [0, 4, 8, 100, 104]
    assert result.notes == ("v has 1 gap",)


@both_ways
@pytest.mark.parametrize("lengths", [(2, 4), (4, 2), (4, 1)])
def test_an_array_that_changes_its_length_is_refused(open_rig, tmp_path, is_live, lengths):
    rig = open_rig()
    for elements in lengths:
        rig.configure(arrays({"v": "i4"}, elements=elements)).write(np.arange(12))
    with pytest.raises(PipelineError, match="v changes its number of elements"):
        exported(record(tmp_path / "run", rig.reader), tmp_path / "a", "filewriter", is_live=is_live)


def test_a_signal_that_a_config_adds_costs_the_others_nothing(open_rig, tmp_path):
    rig = open_rig()
    for names in ("a", "ab"):
        rig.configure(group_plan(dict.fromkeys(names, "i4"))).write(np.arange(12))
    with pytest.raises(PipelineError, match=r"a and b do not share their cycles .*only part of the range"):
        exported(record(tmp_path / "run", rig.reader), tmp_path / "a", "filewriter")


@pytest.mark.parametrize(("step_ns", "late_ns", "records"), [(1000, 2000, 8), (2000, 0, 0), (1000, 1, 0)])
def test_two_sources_must_have_the_same_times(tmp_path, step_ns, late_ns, records):
    with closing(RingHub()) as rings:
        rings.add("a", np.arange(10))
        rings.add("b", np.arange(10), step_ns, start_ns=START_NS + late_ns)
        hub = [record(tmp_path / "run", rig.reader, label) for label, rig in rings.rigs.items()][-1]
    if records:
        assert exported(hub, tmp_path / "a", "filewriter").rows == 2 * records
        columns = filewriter_columns(tmp_path / "a", "filewriter")
        assert np.array_equal(columns["a:v"], columns["b:v"] + 2)
    else:
        with pytest.raises(PipelineError, match=r"a:v and b:v do not share their cycles.*Parquet or HDF5"):
            exported(hub, tmp_path / "a", "filewriter")


@both_kinds
def test_names_fit_and_stay_apart(open_rig, tmp_path, kind):
    names = ["x" * 32, "x" * 40, "x" * 41, "a" + "é" * 20, "time_ns", "=M[0,:]", "a.b"]
    rig = open_rig().configure(group_plan(dict.fromkeys(names, "u1")))
    rig.write([1])
    result = exported(record(tmp_path / "run", rig.reader), tmp_path / "a", kind)
    last = "=M[0,:]" if kind == "filewriter" else "_M[0_:]"
    expected = [
        "x" * 32,
        "x" * 30 + "~2",
        "x" * 30 + "~3",
        "a" + "é" * 15,
        "time_ns",
        last,
        "a_b",
        "time_ns~2",
    ]
    assert list(filewriter_columns(tmp_path / "a", kind))[:8] == expected
    assert f"{names[1]} is named {expected[1]} in the file" in result.notes
