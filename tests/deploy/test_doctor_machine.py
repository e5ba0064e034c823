"""The doctor's checks of the machine, on files and figures that stand for other machines."""

import os
import pwd
import sys

import pytest

from pipeline.bus.settings import MIB, HubSettings
from pipeline.doctor import disk, memory, opengl
from pipeline.doctor.buffers import check_buffers, judge_buffers
from pipeline.doctor.logind import check_remove_ipc
from tests.support.desktop import x_server

GIB = 1024 * MIB
NOBODY = pwd.getpwnam("nobody").pw_uid
OFF, ON = "[Login]\nRemoveIPC=no\n", "[Login]\nRemoveIPC=yes\n"
ETC, RUN, LIB = (f"{top}/systemd/logind.conf" for top in ("etc", "run", "usr/lib"))


@pytest.mark.parametrize(("granted", "level"), [(32_768, "fault"), (212_992, "ok"), (16 * MIB, "ok")])
def test_only_a_cap_that_many_sockets_cannot_make_up_for_needs_root(granted, level):
    finding = judge_buffers(2 * granted, 16 * MIB)
    assert (finding.level, "net.core.rmem_max = 16777216" in finding.remedy) == (level, level != "ok")


def test_the_buffer_is_what_linux_grants():
    assert "in 127 sockets" in check_buffers(100_000).summary
    assert check_buffers(100_000).level == "ok"
    assert check_buffers(4096).remedy.startswith("raise SocketBufferKB")


@pytest.mark.parametrize(
    ("room_mib", "sources", "level"),
    [(2560, 3, "ok"), (2559, 3, "warning"), (64, 9, "warning"), (64, 10, "fault")],
)
def test_shared_memory_is_weighed_against_the_budget(room_mib, sources, level):
    finding = memory.judge_room(2 * GIB, room_mib * MIB, (room_mib + 100) * MIB, sources)
    assert (finding.level, "size=2660M" in finding.remedy) == (level, level != "ok")


@pytest.mark.parametrize(
    ("files", "level", "words"),
    [
        ({}, "warning", "on by default"),
        ({ETC: "[Login]\n#RemoveIPC=no\n;RemoveIPC=no\n"}, "warning", "on by default"),
        ({ETC: "RemoveIPC=no\n[Other]\nRemoveIPC=no"}, "warning", "on by default"),
        ({ETC: "\ufeff[Login]\r\nstray\r\nA=b\r\n  RemoveIPC = Off \r\nRemoveIPC=maybe\r\n"}, "ok", ETC),
        ({LIB: OFF}, "ok", LIB),
        ({LIB: OFF, ETC: ""}, "warning", "on by default"),
        ({ETC: OFF, f"{LIB}.d/a.conf": ON}, "warning", f"{LIB}.d/a.conf"),
        ({f"{ETC}.d/a.conf": ON, f"{LIB}.d/b.conf": OFF}, "ok", "b.conf"),
        ({f"{RUN}.d/a.conf": OFF, f"{LIB}.d/a.conf": ON}, "ok", RUN),
        ({f"{ETC}.d/a.conf": None, f"{LIB}.d/a.conf": OFF}, "warning", "on by default"),
        ({f"{ETC}.d/a.conf.bak": OFF}, "warning", "on by default"),
        ({f"{ETC}/a-folder": OFF}, "warning", "cannot be read"),
        ({ETC: ON, "var/lib/systemd/linger/nobody": ""}, "ok", "lingers"),
    ],
)
def test_remove_ipc_is_read_as_logind_reads_it(tmp_path, files, level, words):
    (tmp_path / "run/systemd/system").mkdir(parents=True)
    for name, text in files.items():
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(os.devnull) if text is None else path.write_text(text)
    finding = check_remove_ipc(NOBODY, tmp_path)
    assert (finding.level, words in finding.summary) == (level, True)
    assert ("loginctl enable-linger nobody" in finding.remedy) == (level != "ok")


def test_remove_ipc_spares_system_users_and_machines_without_systemd(tmp_path):
    assert check_remove_ipc(1000, tmp_path).level == "ok"
    (tmp_path / "run/systemd/system").mkdir(parents=True)
    assert [check_remove_ipc(uid, tmp_path).level for uid in (0, 999, 1000, 54321)] == [
        "ok",
        "ok",
        "warning",
        "warning",
    ]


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
    finding = disk.judge_room(HubSettings(history_bytes=50 * GIB), free_gib * GIB, GIB, kept_gib * GIB)
    assert (finding.level, words in finding.remedy) == (level, True)


def test_a_data_directory_that_cannot_be_made_is_a_fault(tmp_path):
    (tmp_path / "file").touch()
    (finding,) = disk.check_disk(HubSettings(data_dir=str(tmp_path / "file/data")), is_ours=True)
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
    finding = opengl.check_opengl([sys.executable, "-S", "-c", script], timeout_s=3)
    assert (finding.level, words in finding.summary, bool(finding.remedy)) == ("fault", True, True)


def test_opengl_with_a_display_with_none_and_with_no_qt(monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"):
        monkeypatch.delenv(name, raising=False)
    assert opengl.check_opengl().level == "warning"
    with x_server() as display:
        monkeypatch.setenv("DISPLAY", display)
        finding = opengl.check_opengl()
    assert (finding.level, "Mesa" in finding.summary, "drawn by" in finding.summary) == ("ok", True, True)
    monkeypatch.setitem(sys.modules, "PyQt6", None)
    assert opengl.check_opengl() == ("ok", "the `viewer` extra is not installed, and a server needs none", "")
