"""Who can reach a hub: its Group, and the checks of its TLS files."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from pipeline.control.network import check_tls
from pipeline.errors import PipelineError
from pipeline.protocol.settings import HubSettings
from pipeline.runtime.users import group_id
from tests.support.counter import CountingProducer
from tests.support.hub import STREAMHUB, refusal, silent_address, streamhub
from tests.support.waiting import wait_until

NOBODY = 65534


def test_a_group_is_a_name_or_a_number():
    assert [group_id(name) for name in ("", "root", "0")] == [None, 0, 0]
    for name in ("no such group", "9" * 30):
        with pytest.raises(PipelineError, match="is not a group on this machine"):
            group_id(name)


@pytest.mark.parametrize(
    ("certificate", "key", "words"),
    [
        ("", "text", "TlsKey is set without TlsCertificate"),
        ("absent", "text", "cannot read TlsCertificate"),
        ("text", "absent", "cannot read TlsKey"),
        ("text", "text", "not a certificate and its key"),
    ],
)
def test_tls_files_that_cannot_work_are_refused(tmp_path, monkeypatch, certificate, key, words):
    monkeypatch.chdir(tmp_path)
    Path("text").write_text("not PEM")
    with pytest.raises(PipelineError, match=words):
        check_tls(HubSettings(tls_certificate=certificate, tls_key=key))


@pytest.fixture
def public_dir():
    """pytest's own directories are closed to other users."""
    with tempfile.TemporaryDirectory() as path:
        Path(path).chmod(0o755)
        yield Path(path)


def test_a_colleague_in_the_group_can_look_and_command_but_not_stop(public_dir, start_hub):
    colleague = {"user": NOBODY, "group": NOBODY, "extra_groups": [], "cwd": "/"}
    outsider = colleague | {"group": NOBODY - 1}
    try:
        subprocess.run([*STREAMHUB, "--help"], check=True, capture_output=True, **colleague)
    except (PermissionError, subprocess.CalledProcessError):
        pytest.skip("needs root, and an installation that another user can run")
    hub = start_hub(run_dir=public_dir / "run", group=str(NOBODY))
    where = f"--run-dir={hub.run_dir}"

    with CountingProducer() as producer:
        assert streamhub("source", "add", f"theirs={producer.addr}", where, **colleague).stdout == "s1\n"
        wait_until(lambda: hub.status()["sources"][0]["total_received"])
        assert "theirs" in streamhub("status", where, **colleague).stdout
        (segment,) = hub.instance.segments()
        rights = [(colleague, "-r"), (colleague, "-w"), (outsider, "-r")]
        granted = [not subprocess.run(["test", right, segment], **who).returncode for who, right in rights]
        segment.unlink()  # As logind does when the hub's user logs out.
        script = "import sys, pipeline; print(pipeline.connect(sys.argv[1]).signals()[1].name)"
        signals = subprocess.run(
            [sys.executable, "-c", script, hub.run_dir],
            capture_output=True,
            text=True,
            timeout=60,
            **colleague,
        )
    assert signals.stdout == "Count\n", signals.stderr
    assert granted == [True, False, False]
    assert "only they can stop it" in refusal(streamhub("down", where, **colleague))
    assert "ask them to set Group" in refusal(streamhub("status", where, **outsider))
    hub.stop()


def test_without_group_nothing_is_open_to_others(hub):
    with CountingProducer() as producer:
        hub.add_source(producer.addr)
        wait_until(lambda: hub.status()["sources"][0]["total_received"])
    paths = (hub.run_dir, hub.state().settings.data_dir, *hub.instance.segments())
    assert [os.stat(path).st_mode & 0o077 for path in paths] == [0, 0, 0]  # noqa: PTH116


def test_without_group_sockets_and_rings_are_private_even_in_a_directory_that_is_not(public_dir, start_hub):
    (public_dir / "notes.txt").touch()
    hub = start_hub(run_dir=public_dir)
    wait_until(lambda: hub.cli("trigger", "list").returncode == 0)
    hub.add_source(silent_address())
    segments = wait_until(lambda: [path for path in hub.instance.segments() if path.stat().st_size], 60)
    modes = {path.name: path.stat().st_mode & 0o077 for path in (*public_dir.glob("*.sock"), *segments)}
    hub.stop()
    assert modes["trigger.sock"] == 0
    assert not any(modes.values())
