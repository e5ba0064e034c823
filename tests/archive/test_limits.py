"""Long names, more signal groups than a process has descriptors, and files that go while they are wanted."""

import os

import numpy as np
import pytest

import pipeline
from pipeline.archive.copier import Copier
from pipeline.archive.deletion import delete_archive
from pipeline.archive.layout import SAMPLES, Manifest, SourceName, save_manifest, source_directory
from pipeline.archive.verification import verify
from pipeline.store.kernels.breakpoints import EPOCH
from pipeline.store.query.view import GoneError
from tests.store.rig import EVERYTHING, MIB, assert_ramp, group_plan


def test_any_id_and_any_signals_name_is_recorded(open_rig, tmp_path):
    name, ids = "ж/" * 100, ["я" * 41, "я" * 42, "я" * 43, "x" * 256, "🙂" * 256]
    rig, path = open_rig().configure(group_plan({name: "i4"})), tmp_path / "run"
    rig.write(np.arange(10))
    path.mkdir()
    save_manifest(path, Manifest(kind="recording", created_ns=0))
    for number, source_id in enumerate(ids):
        copier = Copier(path, SourceName(id=source_id, label=f"n{number}", addr=""), rig.reader, "live")
        copier.advance(0)
        copier.close()
    hub = pipeline.open(path)
    assert sorted(source.id for source in hub.sources()) == sorted(ids)
    for source_id in ids:
        assert hub.read(f"{source_id}:{name}").values.tolist() == list(range(10))
    assert source_directory(path, ids[0]).name == "source-" + "%D1%8F" * 41  # As in version 1.
    delete_archive(path)
    assert not path.exists()


def test_no_file_stays_open_however_many_signal_groups_there_are(open_rig, disk_of):
    rig, plans = open_rig(200 * MIB), [group_plan({f"v{number}": "i4"}) for number in range(40)]
    rig.plan, rig.rings = plans[0], rig.writer.open_generation(tuple(plans), b"")
    rig.add_breakpoint(EPOCH)
    writers, disk = rig.rings.writers, disk_of(rig)
    for number in range(len(plans)):
        rig.rings.writers = writers[number:]
        rig.append(np.arange(1000))
    rig.rings.writers = writers
    rig.rings.commit()
    disk.signal_reader("v0", with_rings=True).extent()
    before = len(os.listdir("/proc/self/fd"))  # noqa: PTH208
    for turn in range(9):  # Until each level has been written.
        disk.catch_up(100.0 * turn)
    hub = pipeline.open(disk.path)
    assert [len(hub.read(f"v{number}")) for number in range(len(plans))] == [1000] * len(plans)
    assert len(disk.segments(3)) == len(plans)
    assert len(os.listdir("/proc/self/fd")) <= before  # noqa: PTH208


def test_a_segment_that_is_held_outlives_its_file(open_ramp, disk_of):
    disk = disk_of(open_ramp().run(100_000)).close()
    history, (segment,) = disk.signal_reader(), next(disk.reader.loaded()).segments(SAMPLES)
    (span,) = disk.reader.spans("v", None)
    assert_ramp(history.read(*EVERYTHING), 0, 100_000)
    with segment.held():
        segment.path.unlink()
        assert np.array_equal(span.view.samples([0], 0, 100_000)[2][0], np.arange(100_000))
    with pytest.raises(GoneError):
        span.view.samples([0], 0, 100_000)


def test_samples_may_be_evicted_as_soon_as_their_segment_is_sealed(open_ramp, disk_of):
    ramp = open_ramp()
    disk = disk_of(ramp, segment_bytes=50_000)
    for _ in range(5):
        ramp.run(10_000)
        disk.catch_up()
    for path in disk.segments(SAMPLES)[:-1]:
        path.unlink()
    assert disk.signal_reader().measure(*EVERYTHING).count == 50_000


def test_the_widest_signal_group_with_the_longest_names_is_checked_and_read(open_rig, disk_of):
    names = [f"{number:ж>190}" for number in range(256)]
    rig = open_rig().configure(group_plan(dict.fromkeys(names, "f8")))
    rig.write({name: np.arange(3000.0) + number for number, name in enumerate(names)})
    disk = disk_of(rig).close()
    assert np.array_equal(disk.signal_reader(names[200]).read(*EVERYTHING).values, np.arange(3000) + 200)
    assert verify(disk.path).damage == []
