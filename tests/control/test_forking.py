"""The programs are forks of supervisord, and must still be as separate as if each had been run."""

import os
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tests.support.counter import CountingProducer
from tests.support.waiting import wait_until

MIB = 2**20
ROLES = ("control", "ingest", "trigger", "recorder", "gateway")


@pytest.fixture(scope="module")
def busy_hub(module_hub):
    with CountingProducer() as producer:
        module_hub.add_source(producer.addr)
        wait_until(lambda: module_hub.status()["sources"][0]["total_received"], 60)
        yield module_hub


def open_files(process):
    names = set()
    for link in Path(f"/proc/{process.pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            if int(link.name) > 2:
                names.add(str(link.readlink()))
    return {name for name in names if not name.startswith("anon_inode:")}


@pytest.mark.parametrize("role", ROLES)
def test_each_has_its_own_name_and_none_of_supervisords_files(busy_hub, role):
    process = psutil.Process(busy_hub.pid(role))
    assert process.cmdline()[:5] == ["python3", "-m", f"pipeline.{role}", "--run-dir", "."]
    assert open_files(process) & open_files(process.parent()) <= {str(busy_hub.run_dir), os.devnull}
    assert "SigBlk:\t0000000000000000" in Path(f"/proc/{process.pid}/status").read_text()


def test_an_ingest_has_a_session_and_so_a_share_of_the_cpu_to_itself(busy_hub):
    assert os.getsid(pid := busy_hub.pid("ingest")) == pid


def test_supervisord_has_no_thread_for_a_fork_to_lose(busy_hub):
    assert psutil.Process(busy_hub.status()["supervisord_pid"]).num_threads() == 1


def test_the_libraries_and_kernels_are_in_memory_once(busy_hub):
    for role in ("control", "trigger", "recorder", "gateway"):
        assert psutil.Process(busy_hub.pid(role)).memory_full_info().uss < 40 * MIB, role


def test_a_program_that_dies_as_it_starts_is_not_forked_at_full_speed(busy_hub):
    born_s = []
    for _ in range(4):
        born_s.append(psutil.Process(busy_hub.pid("trigger")).create_time())
        busy_hub.kill("trigger")
    assert born_s[-1] - born_s[1] > 0.9
