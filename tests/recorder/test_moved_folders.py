"""Keeping goes on when a user moves the hub's folders, and when a shot needs the history's room."""

from pathlib import Path

import pytest

from pipeline import PipelineError
from tests.recorder.ramps import assert_ramp, attach, has_value, play, stored
from tests.support.hub import namespace
from tests.support.waiting import wait_until


def keep_shot(client, window_s=0.01):
    client.trigger().set("rig:v", threshold=-1, window_s=window_s, pre_percent=100).force().wait(
        20, signals=[]
    )
    return client.shots().keep()


def test_with_the_data_directory_renamed_all_three_go_on(start_hub, stack, tmp_path):
    data, moved = tmp_path / "data", tmp_path / "moved"
    client, rig = attach(stack, start_hub("--history", "64M", "--data-dir", str(data)))
    play(client, rig, 50)
    keep_shot(client)
    client.recorder().start(data / "run")
    first, end = play(client, rig, 50)
    wait_until(lambda: has_value(data / "history", end - 1) and client.recorder().status().recording.samples)

    data.rename(moved)
    wait_until(lambda: not client.shots().list())
    wait_until((data / "data.lock").exists)
    _, end = play(client, rig, 50)
    status = client.recorder().stop()
    assert (status.path, status.notes) == (str(moved / "run"), ())
    assert_ramp(stored(moved / "run"), first, end)
    assert keep_shot(client).path == str(data / "shots/2")
    wait_until(lambda: has_value(data / "history", end - 1))
    assert len(stored(moved / "shots/1")) == 10_001


def test_the_history_gives_way_to_shots_and_then_keeping_fails_loudly(start_hub, stack, tmp_path):
    (data := tmp_path / "data").mkdir()
    prefix = namespace("mount", f"mount -t tmpfs -o size=12m none {data}")
    hub = start_hub("--history", "1G", "--data-dir", str(data), prefix=prefix)
    inside = Path(f"/proc/{hub.process.pid}/root{data}")
    client, rig = attach(stack, hub)
    _, end = play(client, rig, 2600)
    wait_until(lambda: has_value(inside / "history", end - 1), 60)

    # Each takes a quarter of the disk, which is five times what the history leaves free.
    for name in "123":
        assert (keep_shot(client, 0.75).name, len(stored(inside / "shots" / name))) == (name, 750_001)
    with pytest.raises(PipelineError, match="No space left"):
        keep_shot(client, 1.0)
    assert any("cannot write shot 4" in warning for warning in hub.status()["warnings"])
    assert not list(inside.glob("history/*/*/samples*"))
    assert [len(stored(inside / "shots" / name)) for name in "123"] == [750_001] * 3
