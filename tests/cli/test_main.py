"""The command line as a whole: its version, its speed, and mistakes that need no hub."""

import subprocess
import sys
import tomllib

import pytest

from pipeline.cli.main import main
from pipeline.cli.options import parse_memory
from tests.store.forker import ROOT
from tests.support.hub import refusal, streamhub


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("stats", "No such command 'stats'"),
        ("-maxpoints 5", "streamhub up --help"),
        ("up --port 70000", "--port"),
        ("up --memory 512", "such as 512M or 2G"),
        ("up --source 127.0.0.1:port", "is not HOST:PORT"),
        ("up --trust lab", "'lab' is not a network"),
        ("-maxPoints 1", "MaxPoints"),
        ("-cfg absent.cfg", "there is no configuration file absent.cfg"),
        ("up --run-dir /dev/null/run", "choose another --run-dir"),
        ("status", "start one with `streamhub up`"),
        ("down", "no hub is running"),
        ("gateway", "--port"),
        ("gateway --port 1", "no hub is running"),
        ("source add 127.0.0.1:1 --multicast-group 127.0.0.1", "is not a multicast group"),
        ("source remove a", "no hub is running"),
        ("source", "Missing command"),
    ],
)
def test_a_mistake_is_one_line_and_a_failure(arguments, words, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["streamhub", *arguments.split()])
    monkeypatch.setattr("signal.signal", lambda *_: None)  # `up` would take over pytest's Ctrl-C.
    with pytest.raises(SystemExit) as caught:
        main()
    (line,) = capsys.readouterr().err.splitlines()
    assert caught.value.code > 0
    assert line.startswith("Error: ")
    assert words in line


def test_a_fault_of_the_machine_is_one_line_too(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tmp_path.rmdir()
    assert "working directory" in refusal(streamhub("status", "--run-dir=relative"))


@pytest.mark.parametrize("text", ["1536M", "1.5G", "1.5 GiB", "1536mb", "1610612736"])
def test_sizes(text):
    assert parse_memory(text) == 1536 * 2**20


def test_the_version_is_the_packages_own():
    release = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    result = streamhub("--version")
    assert (result.returncode, result.stdout) == (0, f"StreamHub Pipeline {release}\n")


def test_listing_the_commands_loads_no_heavy_library():
    heavy = {"numpy", "pydantic", "rich", "zmq"}
    script = f"import sys, pipeline.cli.main, pipeline.cli.udpscope; print(*{heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True, timeout=60).split() == []
