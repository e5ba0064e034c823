"""`streamhub export`."""

import os
import pty
import signal
import subprocess
import time
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest

from pipeline.export.selection import time_ns_of
from tests.export.files import EVERY_FORMAT, assert_same, read_back
from tests.export.recordings import record
from tests.store.rig import START_NS, group_plan
from tests.support.hub import STREAMHUB
from tests.support.waiting import wait_until


@pytest.mark.parametrize("kind", EVERY_FORMAT)
def test_every_raw_sample_is_exact_whatever_the_range_and_locale(run, open_rig, tmp_path, monkeypatch, kind):
    monkeypatch.setenv("LC_ALL", "de_DE.UTF-8")
    sent = {"v": np.random.default_rng(0).normal(size=1000).astype("f4"), "n": np.full(1000, 2**53 + 1, "u8")}
    rig = open_rig().configure(group_plan({"v": "f4", "n": "u8"}))
    times_ns, path = rig.write(sent, step_ns=100), tmp_path / "run"
    record(path, rig.reader)
    assert run(path, "-o", "near", "--format", kind, "--from", "0", "--to", "99.9us")[0] == 0
    assert run(path, "-o", "far", "--format", kind, "--from", "-5", "--to", "2031-01-01")[0] == 0
    assert (tmp_path / "out/near").read_bytes() == (tmp_path / "out/far").read_bytes()
    found = read_back(tmp_path / "out/near", kind, {"v": "f4", "n": "u8"})
    for name, values in sent.items():
        assert found[name][0].tolist() == times_ns.tolist()
        assert_same(found[name][1], values, kind)


def test_what_it_prints_and_what_it_replaces(run, plant_path, tmp_path):
    arguments = plant_path, "-o", "a.H5", "-s", "fast", "--calibrated"
    lack = "30 samples (0.003 s) between 0.0999 and 0.103 s (loss)"
    lines = [f"Note: fast has 2 gaps, and lacks {lack}", "Wrote 2,970 calibrated samples to a.H5 (HDF5)."]
    assert run(*arguments) == (0, lines)
    refusal = "it exists already; choose another name, or replace it with --force"
    assert run(*arguments) == (1, [f"Error: cannot write {tmp_path}/out/a.H5: {refusal}"])
    assert run(plant_path, "-o", "a.H5", "-s", "t", "--calibrated", "--force")[1][1:] == [
        "Note: none of these signals has a calibration, so the values are raw",
        "Wrote 297 raw samples to a.H5 (HDF5).",
    ]


@pytest.mark.parametrize(
    ("choices", "names"),
    [
        (["*f*"], ["fast", "profile"]),
        (["slow", "rig:?", "s1:slow"], ["slow", "t"]),
        (["profile[1]", "[fs]*"], ["profile[1]", "fast", "slow"]),
    ],
)
def test_signals_are_chosen_by_key_or_pattern(run, plant_path, tmp_path, choices, names):
    assert run(plant_path, "-o", "a.h5", *(f"--signal={each}" for each in choices))[0] == 0
    assert list(read_back(tmp_path / "out/a.h5", "hdf5", {})) == names


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("RUN", "--output"),
        ("-o a.csv", "either a PATH or --shot"),
        ("RUN --shot 1 -o a.csv", "either a PATH or --shot"),
        ("--shot 1 -o a.csv", "start one with `streamhub up`"),
        ("--shot 1 --shot 2 -o a.csv", "a file holds one shot"),
        ("absent -o a.csv", "does not exist"),
        ("RUN -o a.xlsx", "end it in one of .csv, .parquet, .h5, .bin"),
        ("RUN -o a --format mat", "filewriter-csv"),
        ("RUN -o no/a.csv", "No such file or directory"),
        ("RUN -o . --format csv --force", "not a plain file"),
        ("RUN -o a.csv -s fsat", "did you mean 'fast'"),
        ("RUN -o a.csv -s x*", "no signal matches"),
        ("RUN -o a.csv -s fast[10]", "the elements are 0 to 9"),
        ("RUN -o a.csv --from 1,500", "could mean 1500 or 1.5"),
        ("RUN -o a.csv --from nan", "not a finite time"),
        ("RUN -o a.csv --from 1e99", "the recording runs from 0 to 1."),
        ("RUN -o a.csv --from 0.2 --to 0.1", "swap them"),
        ("RUN -o a.csv --from 0.5 --to 0.6", "there is nothing to export"),
    ],
)
def test_a_mistake_is_one_line_and_leaves_nothing(run, plant_path, arguments, words):
    status, (line,) = run(*(plant_path if word == "RUN" else word for word in arguments.split()))
    assert (status > 0, line[:7], list(Path().iterdir())) == (True, "Error: ", [])
    assert words in line


def test_times_are_exact_and_local_unless_zoned(monkeypatch):
    assert time_ns_of("-86400.000000001", START_NS) == START_NS - 86400 * 10**9 - 1
    assert time_ns_of(" 1.5 ms", 0) == 1_500_000
    utc = f"{datetime.fromtimestamp(START_NS // 10**9, UTC):%Y-%m-%dT%H:%M:%S}.000000001"
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "CET-1")
        time.tzset()
        found = [time_ns_of(utc + zone, 0) - START_NS for zone in ("Z", "+02:00", "")]
    time.tzset()
    assert found == [0, -7200 * 10**9, -3600 * 10**9]


def test_a_terminal_shows_a_bar_and_ctrl_c_leaves_nothing(open_rig, tmp_path):
    rig = open_rig().configure(group_plan({f"v{number}": "u1" for number in range(100)}))
    rig.write(np.zeros(100_000))
    record(tmp_path / "run", rig.reader)
    ours, theirs = pty.openpty()
    command = [*STREAMHUB, "export", tmp_path / "run", "-o", tmp_path / "a.csv"]
    with subprocess.Popen(command, stderr=theirs, env=os.environ | {"TERM": "xterm"}) as process:
        os.close(theirs)
        wait_until(lambda: list(tmp_path.glob(".export-*")), 60)
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 1
    shown = os.read(ours, 2**16)
    os.close(ours)
    assert b"Exporting" in shown
    assert shown.endswith(b"Error: the export was cancelled\r\n")
    assert list(tmp_path.iterdir()) == [tmp_path / "run"]
