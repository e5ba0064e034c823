"""Archives that real hubs of each released format wrote."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import pipeline
from pipeline.archive.layout import SAMPLES, VERSION
from pipeline.archive.verification import verify
from pipeline.recorder.shot_folder import ShotRecord
from tests.archive.released.stream import LOST, UPDATES, update
from tests.store.rig import assert_ramp

FOLDERS = [Path(__file__).with_name("released") / f"version-{number + 1}" for number in range(VERSION)]
TYPES = {"Time": "u8", "Stamps": "u8", "Probe": "i2", "Uneven": "f4", "Big": "u8", "Tθ": "f8"}
each_version = pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)


def sent(name):
    return np.hstack([update(n)[name] for n in range(UPDATES) if n not in LOST]).astype(TYPES[name])


@each_version
@pytest.mark.parametrize("kind", ["recording", "history"])
def test_every_sample_comes_back(folder, kind):
    hub = pipeline.open(folder / kind)
    assert (hub.manifest.kind, hub.notes()) == (kind, [])
    assert {signal.name: signal.dtype.str[1:] for signal in hub.signals()} == TYPES
    assert [signal.unit for signal in hub.signals() if signal.name in ("Probe", "Tθ")] == ["V", "°C"]
    assert [(each.signal, each.scale, each.offset, each.unit) for each in hub.calibrations()] == [
        ("Probe", -2, 1, "mT")
    ]
    for name in TYPES:
        trace = hub.read(f"rig:{name}")
        np.testing.assert_array_equal(trace.values, sent(name), strict=True)
        assert [(gap.cause, gap.lost_updates) for gap in trace.gaps] == [("loss", len(LOST))]
    assert np.array_equal(hub.producer_times("Uneven"), sent("Stamps"))
    assert np.array_equal(hub.producer_times("Probe"), (sent("Probe").astype(int) + 300) * 10**5)
    assert len(set(hub.read("Probe").time_ns - hub.producer_times("Probe"))) == 1
    measured = hub.measure("Uneven")
    assert (measured.count, measured.invalid, measured.minimum, measured.maximum) == (580, 58, 0, 59 + 9 / 16)
    assert hub.envelope("Big", points=2).values.tolist() == [2**53 + 1, 2**53 + UPDATES]


@each_version
def test_the_shot_has_its_window_and_its_settings(folder):
    hub = pipeline.open(folder / "shot")
    shot = ShotRecord.model_validate(hub.manifest.shot).info(hub.path, "kept", ())
    assert (shot.number, shot.label, shot.pinned, hub.notes()) == (47238, "first plasma", True, [])
    assert (shot.settings.threshold, shot.settings.window_s) == (99.5, 0.01)
    trace = hub.read("Probe")
    assert trace.values.tolist() == list(range(50, 150))
    assert np.array_equal(trace.time_ns - shot.capture.time_ns, np.arange(-99, 100, 2) * 50_000)


@pytest.mark.parametrize("kind", ["recording", "history"])
def test_a_new_recorder_mends_version_1_and_carries_it_on(open_ramp, disk_of, tmp_path, kind):
    path = shutil.copytree(FOLDERS[0] / kind, tmp_path / "archive")
    for lost in [*path.rglob("end.json"), *path.rglob("summary[123]_*")]:  # As after a crash.
        lost.unlink()
    disk = disk_of(open_ramp().run(1000)).close()
    assert verify(path).damage == []
    hub = pipeline.open(path)
    assert hub.manifest.version == VERSION
    assert_ramp(hub.read("v"), 0, 1000)
    for name in TYPES:
        np.testing.assert_array_equal(hub.read(name).values, sent(name), strict=True)
    for evicted in [*disk.segments(SAMPLES), *disk.segments(0)]:
        evicted.unlink()
    trace = pipeline.open(path).envelope("Big", points=10)
    assert (trace.values[0], trace.values[-1]) == (2**53 + 1, 2**53 + UPDATES)
    assert [(gap.cause, gap.lost_updates) for gap in trace.gaps] == [("loss", len(LOST))]
