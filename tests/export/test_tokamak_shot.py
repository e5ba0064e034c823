"""A real shot: replayed, triggered on, kept and exported."""

import subprocess

import h5py
import numpy as np
import pytest

import pipeline
from pipeline.export.job import Exported
from pipeline.export.write import export
from tests.export.files import EVERY_FORMAT, assert_same, read_back
from tests.producer.replay.files import SHARED, needs_shared
from tests.support.hub import STREAMHUB
from tests.support.waiting import wait_until

pytestmark = needs_shared
DATA = SHARED / "isttok" / "isttok_47238_signals_data.npy"
NAMES = [f"ch{number}" for number in range(32)]
MS = 10**6
MARGIN_ROWS = 20
"""Within the pause between two plays, so that the capture is one whole play."""


@pytest.fixture(scope="module")
def shot(module_hub):
    """Its name, and the first row after its trigger."""
    data = np.load(DATA)
    channel, row = np.unravel_index(data.argmax(), data.shape)
    threshold, window_rows = float(np.sort(data[channel])[-2:].mean()), data.shape[1] + 2 * MARGIN_ROWS
    command = [*STREAMHUB, "replay", DATA, "--rate", "1000", "--port", "0", "--loop"]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as replay,
        pipeline.connect(module_hub.run_dir) as client,
    ):
        try:
            client.add_source(replay.stdout.readline().split(" on ")[1].split()[0], "isttok", clock="fixed")
            wait_until(client.signals)
            window = {"window_s": window_rows / 1000, "pre_percent": 100 * (row + MARGIN_ROWS) / window_rows}
            client.trigger().set(NAMES[channel], threshold=threshold, mode="single", **window).arm().wait(30)
            return client.shots().keep(number=47238, label="tomography").name, row
        finally:
            replay.kill()


def assert_whole(path, kind):
    found = read_back(path, kind, dict.fromkeys(NAMES, "f4"))
    assert list(found) == NAMES
    for (time_ns, values), expected in zip(found.values(), np.load(DATA), strict=True):
        assert_same(values, expected, kind)
        assert set(np.diff(time_ns)) == {MS}


@pytest.mark.parametrize("kind", EVERY_FORMAT)
def test_it_comes_back_bit_for_bit(module_hub, shot, run, tmp_path, kind):
    arguments = "--shot", shot[0], "--run-dir", module_hub.run_dir, "--format", kind, "-s", "ch*"
    status, (note, line) = run(*arguments, "-o", tmp_path / "shot")
    assert f"lacks {2 * MARGIN_ROWS} samples" in note
    assert note.endswith("(pause)")
    assert (status, line.split(" to ")[0]) == (0, "Wrote 23,456 raw samples")
    assert_whole(tmp_path / "shot", kind)


def test_its_times_count_from_the_trigger(module_hub, shot, run, tmp_path):
    name, row = shot
    arguments = "--shot", name, "--run-dir", module_hub.run_dir, "--from", "-3ms", "--to", "0.002"
    assert run(*arguments, "-o", tmp_path / "shot.h5")[0] == 0
    with h5py.File(tmp_path / "shot.h5") as file:
        assert (file.attrs["shot_name"], file.attrs["shot_label"]) == ("47238", "tomography")
        assert np.array_equal(file["ch5/values"], np.load(DATA)[5, row - 3 : row + 2])
        assert np.floor(file["ch5/time_s"][:] * 1000).tolist() == [-3, -2, -1, 0, 1]
        assert np.array_equal(file["ch5/producer_ns"], file["ReplayTime/values"])


@pytest.mark.parametrize("kind", ["parquet", "filewriter"])
def test_through_a_gateway_too(module_hub, shot, tmp_path, kind):
    with pipeline.connect(module_hub.url) as client, client.shots().open(shot[0]) as opened:
        capture, columns = client.shots().info(shot[0]).capture, [Exported(n, n, None) for n in NAMES]
        times_ns = capture.start_ns, capture.stop_ns, capture.time_ns
        assert export(opened, tmp_path / "shot", columns, *times_ns, format=kind).notes == ()
    assert_whole(tmp_path / "shot", kind)
