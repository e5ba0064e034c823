"""What Parquet and HDF5 files say beside their values."""

import json
import sys
from collections import Counter

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pipeline.errors import PipelineError
from pipeline.export.merging import side_by_side, united
from tests.export.files import read_back
from tests.export.recordings import exported, record
from tests.producer.replay.files import read
from tests.store.rig import group_plan


@pytest.mark.parametrize(
    ("is_calibrated", "values", "unit"), [(False, "raw", "V"), (True, "calibrated", "kA")]
)
def test_a_parquet_file_has_its_columns_and_metadata(plant, tmp_path, is_calibrated, values, unit):
    result = exported(
        plant, path := tmp_path / "a", "parquet", "fast", "id", "slow", is_calibrated=is_calibrated
    )
    frame, schema = pd.read_parquet(path), pq.read_schema(path)
    assert list(frame) == [
        "time_s",
        "wallclock_ns",
        "fast",
        "id",
        "slow",
        "fast.producer_ns",
        "id.producer_ns",
    ]
    assert all(pa.types.is_integer(kind) or pa.types.is_floating(kind) for kind in schema.types)
    metadata = pq.read_metadata(path).metadata
    said, of_fast = json.loads(metadata[b"streamhub"]), schema.field("fast").metadata
    assert (said["values"], of_fast[b"values"].decode(), of_fast[b"unit"].decode()) == (values, values, unit)
    assert (of_fast[b"scale"], of_fast[b"offset"]) == (b"0.5", b"-1.0")
    assert tuple(json.loads(metadata[b"streamhub.notes"])) == result.notes
    assert frame.time_s.is_monotonic_increasing
    assert np.array_equal(frame.time_s, (frame.wallclock_ns - said["origin_ns"]) / 1e9)
    assert frame["id"].dropna().iloc[0] == 9007199254740993
    for name in ("fast", "slow"):
        clock = schema.field(name).metadata[b"producer_time"].decode()
        assert frame[clock].dropna().tolist() == plant.producer_times(name).tolist()


@pytest.mark.parametrize("is_live", [False, True])
@pytest.mark.parametrize(
    ("is_calibrated", "values", "unit"), [(False, "raw", "V"), (True, "calibrated", "kA")]
)
def test_an_hdf5_file_has_its_groups_and_attributes(plant, tmp_path, is_live, is_calibrated, values, unit):
    result = exported(plant, tmp_path / "a", "hdf5", is_live=is_live, is_calibrated=is_calibrated)
    with h5py.File(tmp_path / "a") as file:
        assert (file.attrs["values"], file.attrs["notes"]) == (values, "\n".join(result.notes))
        said = file["fast"].attrs
        assert [said[name] for name in ("values", "unit", "scale", "offset")] == [values, unit, 0.5, -1]
        assert said["cycle_shape"].tolist() == [10]
        for name, group in file.items():
            gaps = [(g.start_ns, g.stop_ns, g.cause.encode(), g.lost_updates) for g in plant.read(name).gaps]
            assert (group["gaps"][:].tolist(), [gap[2] for gap in gaps]) == (gaps, [b"loss", b"restart"])
            assert np.array_equal(group["time_s"], (group["wallclock_ns"][:] - file.attrs["origin_ns"]) / 1e9)
            assert is_live or np.array_equal(group["producer_ns"], plant.producer_times(name))
        assert is_live or file["id/time_s"] == file["slow/time_s"]


def test_hdf5_without_h5py(plant, tmp_path, monkeypatch):
    monkeypatch.delitem(sys.modules, "pipeline.export.hdf5", raising=False)
    monkeypatch.delattr("pipeline.export.hdf5", raising=False)
    monkeypatch.setitem(sys.modules, "h5py", None)
    with pytest.raises(PipelineError, match=r"needs h5py; run `pip install"):
        exported(plant, tmp_path / "a", "hdf5")


def test_names_stay_names(open_rig, tmp_path):
    names = ["a/b", "/", "a", "a%2Fb", ".", "..", "duty%", "Ω µ", "time_s", "x.y"]
    rig = open_rig().configure(group_plan(dict.fromkeys(names, "u1")))
    rig.write({name: [number] for number, name in enumerate(names)})
    hub, expected = record(tmp_path / "run", rig.reader), {name: [n] for n, name in enumerate(names)}
    exported(hub, tmp_path / "a", "hdf5")
    assert {
        name: each[1].tolist() for name, each in read_back(tmp_path / "a", "hdf5", {}).items()
    } == expected
    exported(hub, tmp_path / "a", "parquet")
    frame = pd.read_parquet(tmp_path / "a")
    assert (frame.columns[0], frame[names].to_dict("list")) == ("time_s~2", expected)


@pytest.mark.parametrize("kind", ["parquet", "hdf5"])
def test_a_signal_with_no_samples_is_there_and_empty(plant, tmp_path, kind):
    at_ns = int(plant.read("fast").time_ns[13])
    result = exported(plant, tmp_path / "a", kind, "t", "fast", range_ns=(at_ns, at_ns))
    assert (result.rows, result.notes) == (1, ("t has no samples in this range",))
    assert [len(values) for _, values in read_back(tmp_path / "a", kind, {}).values()] == [0, 1]


@pytest.mark.parametrize("seed", range(20))
def test_merged_rows_lose_no_sample_even_at_a_repeated_time(seed):
    dice = np.random.default_rng(seed)
    keys = [np.sort(dice.integers(0, 40, dice.integers(1, 60))) for _ in range(3)]
    pieces = [[(0, [part]) for part in np.array_split(own, dice.integers(1, 9)) if len(part)] for own in keys]
    rows, found = [], [Counter() for _ in keys]
    for _, stretch in side_by_side(list(map(iter, pieces))):
        merged, places = united([own[0] if own else np.empty(0, int) for own in stretch])
        rows += merged.tolist()
        assert set(np.concatenate(places)) == set(range(len(merged)))
        for counter, own in zip(found, places, strict=True):
            counter.update(merged[np.unique(own)].tolist())
    assert (rows, found) == (sorted(rows), [Counter(own.tolist()) for own in keys])


def test_the_calibration_column_troubles_no_reader(plant, tmp_path):
    trace = plant.read("fast")
    exported(plant, path := tmp_path / "a.csv", "csv", "fast", is_calibrated=True)
    frame = pd.read_csv(path)
    assert set(frame.calibration) == {"raw*0.5-1.0"}
    assert frame.value.tolist() == read(path)[1]["fast"].tolist() == (trace.values * 0.5 - 1).tolist()
