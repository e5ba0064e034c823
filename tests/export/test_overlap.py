"""Signals of several rates, whose runs overlap, side by side in one file."""

import h5py
import numpy as np
import pyarrow.parquet as pq
import pytest

from pipeline.client import reading
from tests.export.files import filewriter_columns
from tests.export.recordings import arrays, exported, record
from tests.store.rig import START_NS, group_plan

both_ways = pytest.mark.parametrize("is_live", [False, True], ids=["disk", "live"])


@both_ways
def test_a_parquet_row_is_of_one_run_though_a_signal_lacks_another(open_rig, tmp_path, monkeypatch, is_live):
    monkeypatch.setattr(reading, "BLOCK_SAMPLES", 7)
    rig, expected = open_rig(), []
    for number, names in enumerate(["ab", "b", "abc", "d"]):
        rig.configure(group_plan(dict.fromkeys(names, "i4"))).write(values := 100 * number + np.arange(20))
        rig.restart(-20_000)
        expected += [{name: value if name in names else None for name in "abcd"} for value in values.tolist()]
    exported(record(tmp_path / "run", rig.reader), tmp_path / "a", "parquet", is_live=is_live)
    assert pq.read_table(tmp_path / "a", columns=list("abcd")).to_pylist() == expected


@both_ways
def test_a_range_cuts_each_run_and_leaves_a_restart_between_them(open_rig, tmp_path, is_live):
    rig = open_rig().configure(arrays({"v": "i4", "w": "i4"}, elements=4))
    for first in (0, 100):
        rig.write(first + np.arange(20))
        rig.restart(-20_000)
    hub, asked = record(tmp_path / "run", rig.reader), {"range_ns": (START_NS + 2000, START_NS + 13_000)}
    exported(hub, tmp_path / "a", "hdf5", is_live=is_live, **asked)
    with h5py.File(tmp_path / "a") as file:
        assert file["v/values"][:].tolist() == [*range(2, 14), *range(102, 114)]
        assert file["v/gaps"][:].tolist() == [(START_NS + 13_000, START_NS + 2000, b"restart", 0)]
    exported(hub, tmp_path / "b", "filewriter", is_live=is_live, **asked)
    columns = filewriter_columns(tmp_path / "b", "filewriter")
    assert columns["v"].ravel().tolist() == columns["w"].ravel().tolist() == [*range(4, 12), *range(104, 112)]
