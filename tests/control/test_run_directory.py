"""Claiming and clearing a run directory."""

import os
import signal
import subprocess
from contextlib import ExitStack

import pytest

from pipeline.control.run_directory import RunDirectory
from pipeline.errors import PipelineError
from pipeline.runtime import pids
from pipeline.runtime.instance import Instance


@pytest.fixture
def directory(tmp_path):
    return RunDirectory(Instance(tmp_path))


def test_clearing_ends_recorded_processes_but_not_one_that_only_has_the_pid(directory):
    os.close(directory.claim())
    with subprocess.Popen(["sleep", "60"]) as ours, subprocess.Popen(["sleep", "60"]) as stranger:
        try:
            pids.record(directory.process_record("ours"), ours.pid)
            reused = directory.process_record("reused")
            reused.write_text(f"{stranger.pid} 1 {directory.process_record('ours').read_text().split()[2]}\n")
            directory.clear()
            assert (ours.poll(), stranger.poll()) == (-signal.SIGTERM, None)
        finally:
            ours.kill()
            stranger.kill()


def test_an_ingest_that_is_spared_lasts_until_its_source_or_its_hub_goes(directory):
    os.close(directory.claim())
    with ExitStack() as stack:

        def start(program):
            process = stack.enter_context(subprocess.Popen(["sleep", "60"]))
            stack.callback(process.kill)
            pids.record(directory.process_record(program), process.pid)
            return process

        def lose_supervisord():
            directory.spare_ingests()
            directory.clear_processes()

        kept, removed, trigger = start("ingest-1"), start("ingest-2"), start("trigger")
        lose_supervisord()
        unready_successor = start("ingest-1")
        lose_supervisord()
        assert [each.poll() is None for each in (kept, removed, trigger, unready_successor)] == [1, 1, 0, 0]
        directory.stop_orphans(but=[1])
        assert (kept.poll(), removed.poll()) == (None, -signal.SIGTERM)
        kept.send_signal(signal.SIGSTOP)
        directory.clear()
        assert (kept.poll(), list(directory.path.glob("*.pid"))) == (-signal.SIGTERM, [])


def test_a_directory_with_other_uses_keeps_its_files_and_its_mode(directory):
    directory.path.chmod(0o755)
    (directory.path / "notes.txt").write_text("mine")
    os.close(directory.claim())
    directory.set_access(None)
    directory.clear()
    assert (directory.path / "notes.txt").read_text() == "mine"
    assert directory.path.stat().st_mode & 0o777 == 0o755


def test_group_is_refused_where_it_would_expose_other_files(directory):
    directory.path.chmod(0o700)
    (directory.path / "notes.txt").touch()
    os.close(directory.claim())
    with pytest.raises(PipelineError, match="would expose"):
        directory.set_access(os.getgid())


def test_a_directory_is_private_again_once_group_is_unset(directory):
    os.close(directory.claim())
    modes = []
    for group_id in (os.getgid(), None):
        directory.set_access(group_id)
        modes.append(directory.path.stat().st_mode & 0o777)
    assert modes == [0o750, 0o700]


def test_a_directory_that_others_could_have_written_to_is_refused(directory):
    (directory.path / "planted").touch()
    directory.path.chmod(0o777)
    with pytest.raises(PipelineError, match="others can write"):
        directory.claim()


def test_clearing_removes_a_draft_that_a_full_disk_or_a_kill_cut_short(directory):
    os.close(directory.claim())
    directory.state_file.with_suffix(".draft").touch()
    (directory.path / "notes.draft").touch()
    directory.clear()
    assert [path.name for path in directory.path.glob("*.draft")] == ["notes.draft"]
