"""The hub deletes only what it wrote, and no shot unless it is told to."""

import os
import shutil
from pathlib import Path

import pytest

from pipeline.archive.deletion import KeptShot, beyond_budget
from pipeline.protocol.settings import HubSettings
from tests.recorder.ramps import assert_ramp, attach, has_value, play, stored
from tests.support.hub import free_port, refusal, streamhub
from tests.support.waiting import wait_until


def keep_shots(client, rig, count):
    """Each takes about 0.4 MB."""
    play(client, rig, 120)
    trigger = client.trigger().set("rig:v", threshold=-1, window_s=0.1, pre_percent=100)
    for _ in range(count):
        trigger.force().wait(20, signals=[])
        client.shots().keep()


def names(client):
    return sorted(shot.name for shot in client.shots().list())


def files_in(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


def add_own_files(archive):
    run = next(archive.glob("source-*/*"))
    for folder in (archive, run.parent, run):
        (folder / "notes.txt").write_text("mine")
    return [name for name in files_in(archive) if name.endswith("notes.txt")]


@pytest.mark.parametrize(
    ("budget_bytes", "deleted", "left_bytes"),
    [(HubSettings().shots_bytes, [], 4 * 2**40), (3 * 2**40, ["1"], 3 * 2**40), (1, ["1", "3"], 2 * 2**40)],
)
def test_the_oldest_go_but_no_pinned_one_no_copy_and_not_the_newest(
    tmp_path, budget_bytes, deleted, left_bytes
):
    folders = ("1", "1.bak", "2", "3", "4")
    shots = [KeptShot(tmp_path / name, name[0], 2**40, is_pinned=name == "2") for name in folders]
    found, size_bytes = beyond_budget(shots, budget_bytes)
    assert ([shot.path.name for shot in found], size_bytes) == (deleted, left_bytes)


def test_a_budget_takes_shots_only_once_confirmed_and_never_a_users_files(start_hub, stack):
    hub = start_hub("--shots-budget", "0")
    client, rig = attach(stack, hub)
    keep_shots(client, rig, 4)
    folder, run_dir = Path(client.shots().path(1)).parent, hub.run_dir
    hub.stop()
    shutil.copytree(folder / "2", folder / "2.bak")
    own, copied, before = add_own_files(folder / "1"), files_in(folder / "2.bak"), files_in(folder)

    places = "--run-dir", run_dir, "--data-dir", folder.parent, "--port", free_port()
    message = refusal(streamhub("up", *places, "--shots-budget", "64K"))
    assert "would delete 3 shots" in message
    assert "--delete-old-shots" in message
    assert files_in(folder) == before

    hub = start_hub("--shots-budget", "64K", "--delete-old-shots", run_dir=run_dir)
    client, rig = attach(stack, hub)
    assert names(client) == ["2.bak", "4"]
    assert (files_in(folder / "1"), files_in(folder / "2.bak")) == (own, copied)
    assert sorted(path.name for path in folder.iterdir()) == ["1", "2.bak", "4"]
    assert all(f"deleted shot {name}, " in hub.logs() for name in "123")
    client.shots().pin(4)
    keep_shots(client, rig, 1)
    client.shots().pin(4, False)
    hub.stop()

    # The same budget needs no second word, or a server would not start after a reboot.
    hub = start_hub("--shots-budget", "64K", run_dir=run_dir)
    client, _ = attach(stack, hub)
    assert names(client) == ["2.bak", "5"]
    assert not any("not a shot" in warning for warning in hub.status()["warnings"])


def test_deleting_a_linked_shot_leaves_what_it_points_to(start_hub, stack, tmp_path):
    client, rig = attach(stack, start_hub())
    keep_shots(client, rig, 1)
    path = Path(client.shots().path(1))
    path.symlink_to(shutil.move(path, tmp_path / "elsewhere"))
    before = files_in(tmp_path / "elsewhere")
    client.shots().delete(1)
    assert (list(path.parent.iterdir()), files_in(tmp_path / "elsewhere")) == ([], before)


def test_the_history_rolls_past_a_users_files_and_copies(start_hub, stack):
    hub = start_hub("--history", "4M")
    client, rig = attach(stack, hub)
    history, run_dir = hub.state().history_dir, hub.run_dir
    _, end = play(client, rig, 300)
    wait_until(lambda: has_value(history, end - 1), 60)
    assert len(stored(history)) == end
    hub.stop()
    (source,) = history.glob("source-*")
    own = add_own_files(history)
    copied = files_in(backup := shutil.copytree(source, history / f"{source.name}.bak"))

    start_hub("--history", "4M", "--history-age", "0.0001", run_dir=run_dir)
    # Unlike `rglob`, `walk` passes over a folder that is deleted meanwhile.
    wait_until(lambda: not any(name.endswith(".json") for *_, names in os.walk(source) for name in names), 60)
    assert files_in(backup) == copied
    assert all((history / name).read_text() == "mine" for name in own)


def test_a_recording_that_is_named_history_is_not_taken_for_one(start_hub, stack, tmp_path):
    client, rig = attach(stack, start_hub())
    (data := tmp_path / "mine").mkdir()
    client.recorder().start(data / "history")
    first, end = play(client, rig, 50)
    client.recorder().stop()
    places = "--run-dir", tmp_path / "second", "--data-dir", data, "--port", free_port()
    assert "history is a recording" in refusal(streamhub("up", *places, "--history", "64K"))
    assert_ramp(stored(data / "history"), first, end)
