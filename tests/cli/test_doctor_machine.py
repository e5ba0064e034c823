"""The doctor's checks of the machine, on files and figures that stand for other machines."""

import sys

import pytest

from pipeline.cli.doctor import machine
from pipeline.cli.doctor.sources import check_buffers, judge_buffers
from pipeline.protocol.settings import MIB, HubSettings
from tests.support.desktop import x_server

GIB = 1024 * MIB


@pytest.mark.parametrize(("granted", "level"), [(8192, "fault"), (212_992, "ok"), (16 * MIB, "ok")])
def test_only_a_cap_that_many_sockets_cannot_make_up_for_needs_root(granted, level):
    finding = judge_buffers(2 * granted, 16 * MIB)
    assert (finding.level, "net.core.rmem_max = 16777216" in finding.remedy) == (level, level != "ok")


def test_the_buffer_is_what_linux_grants():
    assert "in 509 sockets" in check_buffers(100_000).summary
    assert check_buffers(100_000).level == "ok"
    assert check_buffers(4096).remedy.startswith("raise SocketBufferKB")


@pytest.mark.parametrize(
    ("room_mib", "sources", "level"),
    [(2560, 3, "ok"), (2559, 3, "warning"), (64, 9, "warning"), (64, 10, "fault")],
)
def test_shared_memory_is_weighed_against_the_budget(room_mib, sources, level):
    finding = machine.judge_memory_room(2 * GIB, room_mib * MIB, (room_mib + 100) * MIB, sources)
    assert (finding.level, "size=2660M" in finding.remedy) == (level, level != "ok")


@pytest.mark.parametrize(
    ("free_gib", "kept_gib", "level", "words"),
    [
        (61, 0, "ok", ""),
        (60, 0, "warning", "free 1,024.0 MiB"),
        (2, 59, "ok", ""),
        (1, 60, "fault", "free some"),
    ],
)
def test_the_disk_needs_room_for_what_the_budgets_have_yet_to_take(free_gib, kept_gib, level, words):
    settings = HubSettings(history_bytes=50 * GIB, shots_bytes=10 * GIB)
    finding = machine.judge_disk_room(settings, free_gib * GIB, GIB, kept_gib * GIB)
    assert (finding.level, words in finding.remedy) == (level, True)


def test_a_data_directory_that_cannot_be_made_is_a_fault(tmp_path):
    (tmp_path / "file").touch()
    (finding,) = machine.check_disk(HubSettings(data_dir=str(tmp_path / "file/data")), is_ours=True)
    assert (finding.level, f"{tmp_path}/file is no folder" in finding.summary) == ("fault", True)


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("import os; os.kill(os.getpid(), 9)", "crashed (Killed)"),
        ("import time; time.sleep(60)", "did not start in 3 s"),
        ("import libGL", "No module named 'libGL'"),
    ],
)
def test_whatever_becomes_of_the_opengl_trial_is_a_finding(monkeypatch, script, words):
    monkeypatch.setenv("DISPLAY", "unused")
    finding = machine.check_opengl([sys.executable, "-S", "-c", script], timeout_s=3)
    assert (finding.level, words in finding.summary, bool(finding.remedy)) == ("fault", True, True)


def test_opengl_with_a_display_with_none_and_with_no_qt(monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"):
        monkeypatch.delenv(name, raising=False)
    assert machine.check_opengl().level == "warning"
    with x_server() as display:
        monkeypatch.setenv("DISPLAY", display)
        finding = machine.check_opengl()
    assert (finding.level, "Mesa" in finding.summary, "drawn by" in finding.summary) == ("ok", True, True)
    monkeypatch.setitem(sys.modules, "PyQt6", None)
    assert machine.check_opengl() == (
        "ok",
        "the `viewer` extra is not installed, and a server needs none",
        "",
    )
