"""`streamhub doctor`, as a person and a script use it."""

import json

from pipeline.cli.doctor.command import TITLES, examine
from pipeline.cli.doctor.hub import find_checked_hub
from pipeline.cli.doctor.sources import judge_report
from pipeline.control.status import read_status
from pipeline.runtime.instance import Instance
from pipeline.wire.udps import PacketType
from tests.ingest.packets import scalar
from tests.ingest.peer import Peer
from tests.support.counter import CountingProducer
from tests.support.desktop import environment
from tests.support.hub import free_port, namespace, silent_address, streamhub
from tests.support.waiting import wait_until


def doctor(*arguments, prefix=(), **variables):
    """The exit status, and the findings by check or by source."""
    result = streamhub("doctor", "--json", *arguments, prefix=prefix, env=environment(**variables))
    report = json.loads(result.stdout)
    assert (result.stderr, {finding["check"] for finding in report["findings"]}) == ("", TITLES.keys())
    assert all(bool(finding["remedy"]) == (finding["level"] != "ok") for finding in report["findings"])
    assert report["faults"] == sum(finding["level"] == "fault" for finding in report["findings"])
    return result.returncode, {each["source"] or each["check"]: each for each in report["findings"]}


def write_cfg(tmp_path, sources=""):
    text = f"Hub = {{ WSPort = {free_port()} SocketBufferKB = 64 MemoryMB = 32 Sources = {{ {sources} }} }}"
    (tmp_path / "hub.cfg").write_text(text)
    return f"--config={tmp_path}/hub.cfg"


def test_warnings_fail_only_a_strict_doctor_and_a_label_stays_text(tmp_path):
    with CountingProducer() as producer:
        config = write_cfg(tmp_path, f'a = {{ Addr = "{producer.addr}" Label = "[red]\x1b" Cores = 8000 }}')
        status, found = doctor(config, f"--data-dir={tmp_path}/data")
        strict = streamhub("doctor", "--strict", config, env=environment())
    assert (status, found["kernel_cache"]["level"], found["[red]\x1b"]["level"]) == (0, "ok", "warning")
    assert not (tmp_path / "data").exists()
    assert (strict.returncode, "Source [red]\\x1b" in strict.stdout) == (1, True)
    assert "Remedy: choose Cores (--cores) from" in strict.stdout


def test_a_cramped_machine(tmp_path):
    (tmp_path / "file").touch()
    (tmp_path / "small").mkdir()
    status, found = doctor(
        f"--port={free_port()}",
        f"--data-dir={tmp_path}/small/data",
        prefix=namespace(
            "mount",
            f"mount -t tmpfs -o size=4m x /dev/shm && mount -t tmpfs x {tmp_path}/small",
        ),
        XDG_CACHE_HOME=f"{tmp_path}/file",
    )
    assert (status, found["shared_memory"]["level"], found["kernel_cache"]["level"]) == (1, "fault", "fault")
    assert "has 4.0 MiB for a budget of 2,048.0 MiB" in found["shared_memory"]["summary"]
    assert "emptied by a reboot" in found["disk"]["summary"]


def test_what_would_stop_a_start_is_a_fault(tmp_path):
    def faults(cfg):
        (tmp_path / "hub.cfg").write_text(cfg)
        checked = find_checked_hub(Instance(tmp_path), tmp_path / "hub.cfg", port=free_port())
        return " ".join(finding.summary for finding in checked.findings if finding.level == "fault")

    assert faults("Hub = { Window = 5 }") == ""
    assert "line 2: Window takes a number" in faults("Hub = {\nWindow = long }")
    both = faults('Hub = { Group = "no such" TlsCertificate = absent.pem }')
    assert ("is not a group" in both, "cannot read TlsCertificate" in both) == (True, True)
    (tmp_path / "streamhub-state.json").touch()
    assert "has crashed" in faults("Hub = { Window = 5 }")


def test_a_running_hubs_sources_are_judged_by_its_reports_and_sent_nothing(hub, tmp_path, monkeypatch):
    with Peer(scalar()) as peer, CountingProducer() as other:
        hub.add_source(peer.addr, "held", silence_s=1000)
        hub.add_source(silent_address(), "off")
        wait_until(lambda: hub.status()["sources"][0]["state"] == "connected", 60)
        peer.heard.clear()
        sources = f"--source=again={peer.addr}", f"--source=other={other.addr}"
        status, found = doctor(f"--run-dir={hub.run_dir}", *sources)
        assert (status, found["other"]["level"], "again" in found) == (1, "ok", False)
        assert hub.url in found["hub"]["summary"]

        # As from a shell that does not know the hub's run directory.
        _, found = doctor(write_cfg(tmp_path, f'a = {{ Addr = "{peer.addr}" }}'))
        assert "left alone" in found["a"]["summary"]
        assert set(peer.heard) <= {PacketType.ACK}

        def first_levels():
            results = list(examine(find_checked_hub(hub.instance, None)))
            return {r.source: r.finding.level for r in reversed(results) if r.source}

        for name in ("DISPLAY", "WAYLAND_DISPLAY"):
            monkeypatch.delenv(name, raising=False)
        assert first_levels() == {"held": "ok", "off": "fault"}
        report = read_status(hub.instance).sources[0].model_copy(update={"total_lost": 3, "notes": ()})
        for segment in hub.instance.segments():
            segment.unlink()
        assert first_levels()["held"] == "ok"
    assert "network" in list(judge_report(report))[-1].remedy
    dropping = report.model_copy(update={"counters": {"kernel_drops": 2}})
    assert "free a core" in list(judge_report(dropping))[-1].remedy
