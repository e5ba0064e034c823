"""Which samples a recording takes, and what it does on a disk that has failed, with no process."""

import numpy as np

from pipeline.archive.layout import SAMPLES, GroupKey
from pipeline.recorder import disk
from pipeline.recorder.recording_plan import progress_of, samples_of_earlier_hub, samples_to_record
from pipeline.store.query.spans import whole_spans
from pipeline.store.reader import RingView
from tests.archive.conftest import disk_of  # noqa: F401
from tests.store.conftest import open_ramp, open_rig, segment_name  # noqa: F401
from tests.store.rig import EVERYTHING, assert_ramp, time_of


def spans_of(rig):
    return list(whole_spans(RingView(rig.reader.newest(), 0)))


def test_a_run_that_came_before_is_not_recorded_though_it_ran_ahead(open_ramp):  # noqa: F811
    ramp = open_ramp().run(9000)
    ramp.restart(-8_000_000)
    ramp.write(np.ones(1000))
    start = progress_of(ramp.reader).position(time_of(1500))
    group, (old, new) = GroupKey("live", start.generation, 0), spans_of(ramp)
    assert samples_to_record(group, old, [new], start, None) is None
    assert samples_to_record(group, new, [], start, None)[:2] == (9500, 10_000)


def test_a_run_that_came_within_a_duration_is_recorded_whole_though_it_ran_ahead(open_ramp):  # noqa: F811
    ramp = open_ramp()
    start = progress_of(ramp.reader).position(time_of(0))
    ramp.run(9000).restart(-8_000_000)
    ramp.write(np.ones(1000))
    stop = progress_of(ramp.reader).position(time_of(1500))
    group, (old, new) = GroupKey("live", start.generation, 0), spans_of(ramp)
    assert samples_to_record(group, old, [new], start, stop)[:2] == (0, 9000)
    assert samples_to_record(group, new, [], start, stop)[:2] == (9000, 9501)


def test_an_earlier_run_gives_only_a_pre_roll(open_ramp):  # noqa: F811
    ramp = open_ramp().run(9000)
    start, (span,) = progress_of(ramp.reader).position(time_of(1500)), spans_of(ramp)
    assert samples_of_earlier_hub(span, [], start, time_of(1500)) is None
    assert samples_of_earlier_hub(span, [], start, time_of(2000))[:2] == (1500, 2000)


def test_a_folder_that_cannot_be_reached_takes_no_room(tmp_path):
    (tmp_path / "file").write_bytes(b"x" * 10_000)
    assert disk.used_bytes(tmp_path / "file" / "run") == 0
    assert disk.used_bytes(tmp_path) >= 10_000


def test_a_pre_roll_has_all_that_the_rings_hold_though_the_history_has_less(open_ramp, disk_of):  # noqa: F811
    ramp = open_ramp()
    history = disk_of(ramp, "history", segment_bytes=1)
    for _ in range(9):
        ramp.run(10_000)
        history.catch_up()
    for path in history.close().segments(SAMPLES)[:6]:
        path.unlink()
    start = progress_of(ramp.reader).position(time_of(777))
    options = {"start_ns": start.time_ns, "locate": lambda *place: samples_to_record(*place, start, None)}
    recording = disk_of(ramp, history=history.reader, **options).close()
    assert_ramp(recording.signal_reader().read(*EVERYTHING), 777, 90_000)
