"""Ingests pinned to cores: the setting in each place that takes it, and the threads of a real ingest."""

import os
import random
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from pydantic import ValidationError

import pipeline
from pipeline.cli import terminal
from pipeline.cli.status import sources_page
from pipeline.control.configuration import gather_configuration, with_pins
from pipeline.control.sources_file import read_sources_file, write_sources_file
from pipeline.control.status import read_status
from pipeline.errors import PipelineError
from pipeline.ingest.service import helper_cores
from pipeline.protocol.source_settings import SourceSettings
from pipeline.runtime.cores import available_cores, format_cores, parse_cores
from pipeline.runtime.instance import Instance
from tests.support.counter import CountingProducer
from tests.support.hub import refusal, silent_address
from tests.support.waiting import wait_until

OURS = sorted(os.sched_getaffinity(0))
ABSENT = 8000


def source(cores, label="a") -> SourceSettings:
    return SourceSettings(label=label, addr="127.0.0.1:1", cores=cores)


@pytest.mark.parametrize(
    ("given", "kept"),
    [("", ""), (0, "0"), (2.0, "2"), (" 2, 3 ,4", "2-4"), ([6, 2, 3], "6,2-3"), (("3", "1-2"), "3,1-2")],
)
def test_cores_are_kept_in_one_spelling(given, kept):
    assert source(given).cores == kept


@pytest.mark.parametrize("given", ["all", "-1", "3-2", "1-", "8192", 1.5, True, None, "1,0-2", "0x3", "٢"])
def test_what_is_no_list_of_cores_is_refused(given):
    with pytest.raises(ValidationError, match=r"not a list of cores|core 1 twice"):
        source(given)


def test_any_list_comes_back_in_its_order():
    chance = random.Random(8)
    for _ in range(500):
        cores = chance.sample(range(9), chance.randrange(10))
        assert parse_cores(format_cores(cores)) == cores


@pytest.mark.parametrize(
    ("own", "hub", "receiving", "helpers"),
    [
        ([2, 3], {0, 1}, {2}, {3}),
        ([2], {0, 1, 2, 3}, {2, 3}, {0, 1}),
        ([2, 3, 4], {0}, {2, 3}, {4}),
        ([0], {0, 1}, {0, 1}, {1}),
        ([0], {0}, {0}, {0}),
    ],
)
def test_helper_threads_avoid_every_receive_thread_if_they_can(own, hub, receiving, helpers):
    assert helper_cores(own, hub, receiving) == helpers


def test_a_core_that_the_hub_was_kept_off_is_still_available():
    script = "from pipeline.runtime.cores import *; print(sorted(available_cores()), os.sched_getaffinity(0))"
    output = subprocess.check_output(["taskset", "-c", str(OURS[0]), sys.executable, "-c", script], text=True)
    assert output == f"{sorted(available_cores())} {{{OURS[0]}}}\n"
    assert available_cores() >= set(OURS)


def test_the_sources_file_has_no_cores_for_an_unpinned_source(tmp_path):
    write_sources_file(tmp_path / "file", [source("")], [])
    assert "cores" not in (tmp_path / "file").read_text()


def test_the_flag_wins_over_the_cfg_file_and_the_sources_file(tmp_path):
    (tmp_path / "saved").write_text('[{"label": "b=c", "addr": "127.0.0.1:2", "cores": 7}]')
    (tmp_path / "cfg").write_text(
        f'Hub = {{ SourcesFile = "{tmp_path}/saved" Sources = {{ a = {{ Addr = 127.0.0.1 Cores = 4-5 }} }} }}'
    )
    found = gather_configuration(Instance(tmp_path), tmp_path / "cfg")

    def cores(*pins):
        return [each.cores for each in with_pins(found, pins).sources]

    assert cores() == ["4-5", "7"]
    assert cores("a=", f"b=c={OURS[0]}") == ["", str(OURS[0])]
    for pin, words in [
        ("0", r"write LABEL=LIST \(labels: a, b=c\)"),
        ("a=x", "--cores: 'x' is not a list"),
        (f"a={ABSENT}", f"a: cannot pin to core {ABSENT}.* from {format_cores(sorted(available_cores()))}$"),
    ]:
        with pytest.raises(PipelineError, match=words):
            cores(pin)


@pytest.mark.skipif(len(OURS) < 2, reason="needs two cores")
def test_a_hub_pins_its_ingests_through_a_restart_and_only_for_the_server(start_hub, tmp_path):
    first, last = OURS[0], OURS[-1]

    def is_pinned(source_id, receiver, helpers):
        pid = hub.pid("ingest", source_id)
        others = {frozenset(os.sched_getaffinity(t.id)) for t in psutil.Process(pid).threads() if t.id != pid}
        return os.sched_getaffinity(pid) == {receiver} and others == {frozenset(helpers)}

    with CountingProducer() as producer:
        (tmp_path / "cfg").write_text(
            f'Hub = {{ Sources = {{ moved = {{ Addr = "{producer.addr}" Cores = {ABSENT} }} }} }}'
        )
        hub = start_hub(f"--config={tmp_path}/cfg", f"--source=a={silent_address()}", f"--cores=a={last}")
        assert f"Warning: moved runs unpinned: cannot pin to core {ABSENT}" in hub.output
        wait_until(lambda: is_pinned("s1", last, OURS[:-1]), 60)
        wait_until(lambda: hub.status()["sources"][1]["total_received"], 60)
        pinned, unpinned = hub.status()["sources"]
        assert (pinned["cores"], f"core {ABSENT}" in unpinned["notes"][-1]) == (str(last), True)
        assert os.sched_getaffinity(hub.pid("ingest", "moved")) == set(OURS)
    with (console := terminal.console()).capture() as page:
        console.print(sources_page(read_status(hub.instance)))
    assert f"s1: cores {last}" in page.get()

    hub.remove_sources()
    assert f"core {ABSENT}" in refusal(hub.cli("source", "add", silent_address(), f"--cores={ABSENT}"))
    with pipeline.connect(hub.url) as remote, pytest.raises(PipelineError, match="on the server"):
        remote.add_source(silent_address(), cores=first)
    with pipeline.connect(hub.run_dir) as local:
        added = local.add_source(silent_address(), cores=[first, last])
        saved = local.save_sources()
    assert [each.cores for each in read_sources_file(Path(saved)).sources] == [format_cores([first, last])]
    hub.kill("ingest", added)
    wait_until(lambda: is_pinned(added, first, [last]), 60)
