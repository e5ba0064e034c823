"""A running hub whose directories are deleted, moved or full."""

import json
import shutil
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

import pipeline
from pipeline import PipelineError
from pipeline.control.data_directory import DataDirectory
from pipeline.control.lifecycle import stop_hub
from pipeline.control.run_directory import RunDirectory
from pipeline.runtime.files import overflow_files
from tests.support.counter import CountingProducer
from tests.support.hub import is_alive, namespace, silent_address
from tests.support.waiting import wait_until


def counted(run_dir, at_least):
    """The first sample held, once the hub has got this far."""
    with suppress(PipelineError), pipeline.connect(run_dir) as client:
        values = client.read("Count").values
        return len(values) and values[-1] >= at_least and [values[0]]
    return None


def test_a_hub_keeps_the_paths_of_its_directories_and_makes_them_again(start_hub, tmp_path):
    data = tmp_path / "data"
    with CountingProducer() as producer:
        hub = start_hub("--data-dir", str(data), window_s=120)
        hub.add_source(producer.addr, "counter")
        wait_until(lambda: counted(hub.run_dir, 1), 60, poll_s=0.1)
        with pipeline.connect(hub.run_dir) as client:
            client.trigger("shot").set("Count", threshold=-1, window_s=0.01).arm()
        assert hub.cli("source", "save").returncode == 0
        names = ["token", "sources.json", "source-ids.json", "triggers.json"]
        before = [(data / name).read_text() for name in names]

        launcher = psutil.Process(hub.process.pid)
        launcher.suspend()  # So that the next hub comes before it has noticed.
        try:
            data.rename(tmp_path / "old")
            with pytest.raises(PipelineError, match="another hub keeps its data"):
                DataDirectory(data).claim()
            shutil.rmtree(hub.run_dir)
            with pytest.raises(PipelineError, match="already running"):
                RunDirectory(hub.instance).claim()
            ingest = next(each for each in launcher.children(True) if "pipeline.ingest" in each.cmdline())
        finally:
            launcher.resume()
        wait_until(lambda: not is_alive(ingest), 60)
        sent_samples = producer.sent_samples
        assert wait_until(lambda: counted(hub.run_dir, sent_samples), 60, poll_s=0.1) == [0]
        wait_until(lambda: all((data / name).exists() for name in names))
        assert [(data / name).read_text() for name in names] == before
        with pipeline.connect(hub.run_dir) as client:
            assert client.trigger("shot").status().state == "armed"

    processes = launcher.children(True)
    hub.run_dir.rename(tmp_path / "gone")
    assert stop_hub(hub.instance)
    assert hub.process.wait(30) == 0
    assert (list(filter(is_alive, processes)), hub.instance.segments()) == ([], [])


def test_a_hub_starts_on_a_full_disk_keeps_a_new_source_and_catches_up(start_hub, tmp_path):
    fill = f"mount -t tmpfs -o size=1m tmpfs {tmp_path} && {{ cat /dev/zero > {tmp_path}/fill 2>&1; true; }}"
    hub = start_hub(run_dir=tmp_path / "run", prefix=namespace("mount", fill))
    assert "No space left" in hub.output
    disk = Path(f"/proc/{hub.process.pid}/root{tmp_path}")

    def programs():
        return {
            word: each for each in psutil.Process(hub.process.pid).children(True) for word in each.cmdline()
        }

    with pipeline.connect(hub.url) as client:
        source_id = client.add_source(silent_address(), "late")
    wait_until(lambda: "pipeline.ingest" in programs())
    programs()["pipeline.control"].kill()
    with pipeline.connect(hub.url) as client:
        client.add_source(silent_address(), "later")
        wait_until(lambda: [source.label for source in client.sources()] == ["late", "later"])

    (disk / "fill").unlink()
    ids, token = (disk / "run/streamhub-data" / name for name in ("source-ids.json", "token"))
    wait_until(
        lambda: ids.exists() and token.exists() and not (disk / "run/streamhub-state.json").is_symlink()
    )
    assert json.loads(ids.read_text())["by_label"]["late"] == source_id
    hub.stop()
    assert overflow_files(hub.run_dir) + overflow_files(hub.run_dir / "streamhub-programs") == []
