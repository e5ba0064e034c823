"""The memory limit of a container or a unit. Files stand for the control groups, which few users may make."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from pipeline.cli.doctor.machine import judge_limit
from pipeline.control import budget
from pipeline.control.budget import MemoryLimit, read_memory_limit
from pipeline.control.configuration import Configuration
from pipeline.control.data_directory import SourceIds
from pipeline.control.registry import Registry
from pipeline.errors import PipelineError
from pipeline.protocol.settings import MIB, HubSettings
from pipeline.protocol.source_settings import SourceSettings
from pipeline.text import mebibytes
from tests.support.counter import CountingProducer
from tests.support.desktop import environment
from tests.support.hub import free_port, namespace, streamhub
from tests.support.waiting import wait_until

V1_NONE = 9223372036854771712
UNIT = "0::/system.slice/a.service"


def v2(limit="max", high="max", anon=0):
    stat = f"anon {anon}\nfile 900\nsock 1\nshmem 2\n"
    return {"memory.max": f"{limit}\n", "memory.high": f"{high}\n", "memory.stat": stat}


def v1(limit=V1_NONE, above=V1_NONE, rss=0):
    stat = f"rss 1\nhierarchical_memory_limit {above}\ntotal_cache 900\ntotal_rss {rss}\ntotal_shmem 3\n"
    return {"memory.limit_in_bytes": f"{limit}\n", "memory.stat": stat}


@pytest.mark.parametrize(
    ("membership", "groups", "expected"),
    [
        ("", {}, None),
        (UNIT, {"system.slice": v2(), "system.slice/a.service": v2(), "other": v2(10)}, None),
        (UNIT, {"system.slice": v2(), "system.slice/a.service": v2(1000, anon=7)}, (1000, 990)),
        (UNIT, {"system.slice/a.service": v2(1000, high=500)}, (500, 497)),
        (UNIT, {"system.slice": v2(2000, anon=1497), "system.slice/a.service": v2(1000)}, (2000, 500)),
        (UNIT, {"system.slice": v2(2000), "system.slice/a.service": {}}, (2000, 1997)),
        ("0::/", {"": v2(1000)}, (1000, 997)),
        ("0::/../elsewhere", {"": v2(1000)}, (1000, 997)),
        ("5:cpu:/x\n4:memory:/a\n0::/", {"memory": v1(), "memory/a": v1(), "memory/x": v1(10)}, None),
        ("4:memory:/a/b:c\n0::/", {"memory/a": v1(1000, rss=7), "memory/a/b:c": v1()}, (1000, 990)),
        ("4:memory:/docker/id", {"memory": v1(above=1000)}, (1000, 997)),
        ("4:memory:/docker/id/unit", {"memory": v1(2000), "memory/unit": v1(1000)}, (1000, 997)),
    ],
)
def test_the_tightest_limit_is_found_anywhere_up_the_tree(tmp_path, membership, groups, expected):
    (tmp_path / "proc/self").mkdir(parents=True)
    (tmp_path / "proc/self/cgroup").write_text(membership)
    for name, files in groups.items():
        (group := tmp_path / "sys/fs/cgroup" / name).mkdir(parents=True, exist_ok=True)
        for file, text in files.items():
            (group / file).write_text(text)
    assert read_memory_limit(tmp_path) == expected
    if expected:
        assert read_memory_limit(tmp_path, reserved_bytes=5).free_bytes == expected[1] - 5


def limit_of(limit_mib):
    return MemoryLimit(limit_mib * MIB, (limit_mib - 35) * MIB)


def advised_mib(text):
    return int(re.search(r"Docker\) to (?:at least )?([\d,]+)", text)[1].replace(",", ""))


@pytest.mark.parametrize("sources", [1, 8, 128])
def test_the_limits_that_are_advised_are_enough(sources):
    settings = HubSettings()
    too_little = judge_limit(settings, limit_of(200), sources)
    least = judge_limit(settings, limit_of(advised_mib(too_little.remedy)), sources)
    enough_mib = advised_mib(least.remedy)
    levels = [judge_limit(settings, limit_of(mib), sources).level for mib in (enough_mib - 16, enough_mib)]
    assert [too_little.level, least.level, *levels] == ["fault", "warning", "warning", "ok"]


def test_full_rings_and_full_sockets_fit_beside_the_processes():
    for buffer_mib, sockets_mib in ((1, 32), (16, 32), (40, 80)):
        settings = HubSettings(socket_buffer_bytes=buffer_mib * MIB)
        budget_mib = budget.limited_bytes(settings, limit_of(2048), 4) / MIB
        assert 900 < budget_mib < 2048 - 240 - 4 * (17 + sockets_mib)


def test_the_warning_names_what_allows_less():
    def cause(shared_mib, limit_mib):
        return budget.shortage_warning(HubSettings(), shared_mib * MIB, limit_of(limit_mib), 1)

    assert cause(64, 1024).startswith("shared memory has 64.0 MiB free")
    assert cause(1024, 1024).startswith("a memory limit of 1,024.0 MiB")
    assert cause(4096, 4096) is None


def test_the_budget_follows_the_number_of_sources_until_one_is_refused():
    registry = Registry.begin(
        Configuration(HubSettings()),
        SourceIds(),
        free_bytes=2**40,
        wall_offset_ns=0,
        memory_limit=limit_of(400),
    )
    states = [registry.state(0, 0)]
    for number in range(4):
        registry.add(SourceSettings(addr=f"127.0.0.1:{5000 + number}", label=""), str(number))
        states.append(registry.state(0, 0))
    with pytest.raises(PipelineError, match=r"400\.0 MiB is too little for a hub with 5 sources"):
        registry.add(SourceSettings(addr="127.0.0.1:6000", label=""), "one more")
    budgets = [state.budget_bytes for state in states]
    assert budgets == sorted(set(budgets), reverse=True)
    assert {state.max_budget_bytes for state in states} == {budgets[0]}

    registry = Registry.model_validate_json(registry.model_dump_json())  # As a restarted control reads it.
    registry.remove("s4", "removal")
    assert registry.state(0, 0).budget_bytes == budgets[3]


def limited_to(limit_mib):
    files = "/sys/fs/cgroup/memory.max /sys/fs/cgroup/memory/memory.limit_in_bytes"
    set_up = f"mount -t tmpfs x /sys/fs/cgroup && mkdir /sys/fs/cgroup/memory && echo {limit_mib * MIB}"
    return namespace("mount", f"{set_up} | tee {files} > /dev/null")


def test_a_hub_under_a_limit_has_shorter_rings_and_doctor_and_dump_agree(start_hub):
    def doctor(*arguments, prefix=()):
        result = streamhub("doctor", "--json", *arguments, prefix=prefix, env=environment())
        return next(each for each in json.loads(result.stdout)["findings"] if each["check"] == "memory_limit")

    limited = limited_to(256)
    with CountingProducer(rate_hz=2e6) as producer, ThreadPoolExecutor() as threads:
        dumping = threads.submit(streamhub, "dump", producer.addr, "--count=1", prefix=limited)
        source = f"--source={producer.addr}"
        before_a_start = threads.submit(doctor, source, f"--port={free_port()}", prefix=limited)
        hub = start_hub(source, prefix=limited)
        findings = doctor(f"--run-dir={hub.run_dir}"), before_a_start.result()
        wait_until(lambda: any("the rings want" in note for note in hub.status()["sources"][0]["notes"]), 60)
        memory, dump = hub.status()["memory"], dumping.result()
    assert memory["used_bytes"] <= memory["budget_bytes"] < 16 * MIB
    assert f"the memory budget is {mebibytes(memory['budget_bytes'])} instead of 2,048.0 MiB" in hub.output
    assert findings[0] == findings[1]
    assert f"Warning: {findings[0]['summary']}; {findings[0]['remedy']}" in hub.output
    assert (dump.returncode, "the rings have 102.4 MiB instead of 256.0 MiB" in dump.stderr) == (0, True)
