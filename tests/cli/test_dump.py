import re
import signal as signals
import subprocess
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from pipeline.cli.dump_text import DumpText
from pipeline.errors import PipelineError
from pipeline.wire.udps import PacketType, PublishMode, TimeMode
from tests.ingest.packets import MS, Format, scalar, signal
from tests.ingest.peer import Peer
from tests.ingest.rig import Rig
from tests.support.hub import STREAMHUB, offline, refusal, silent_address, streamhub
from tests.support.netns import run_in_namespace
from tests.support.waiting import wait_until

FORM = Format(
    signal("Time", "u8", unit="ns"),
    signal("Probe", "i2", 10, TimeMode.FIRST_SAMPLE, 1e4),
    signal("Ip", "f4", unit="kA"),
    signal("Level\x1b[2J", "f4", quant_type=1, range_max=510.0, unit="\n"),
)


def updates(numbers):
    return [
        d for k in numbers for d in FORM.update(k, k * MS, 2**53 + 1 + k * MS, range(k, k + 10), 0.1, k % 256)
    ]


@contextmanager
def dumping(*arguments):
    pipe = subprocess.PIPE
    with subprocess.Popen([*STREAMHUB, "dump", *arguments], stdout=pipe, stderr=pipe, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def without_times(lines):
    return [re.sub(r"^\d\d:\d\d:\d\d\.\d{6}  ", "", line) for line in lines]


def test_it_prints_the_config_and_each_cycle_until_ctrl_c():
    with Peer(FORM) as peer, dumping(peer.addr) as process:
        peer.await_client()
        peer.send(updates([0, 2]))
        lines = [process.stdout.readline().rstrip("\n") for _ in range(9)]
        segments = re.findall("/dev/shm/.*", Path(f"/proc/{process.pid}/maps").read_text())
        process.send_signal(signals.SIGINT)
        rest, errors = process.communicate(timeout=30)
        wait_until(lambda: peer.heard[-1] == PacketType.DISCONNECT)
    assert without_times(lines) == [
        "CONFIG: 4 signals, strict mode, hrt frequency 1000000000 Hz",
        "  Signal        Type                            Shape  Unit  Rate Hz  Time",
        "  Time          uint64                          1      ns             packet",
        "  Probe         int16                           10           10000    first sample, by Time",
        "  Ip            float32                         1      kA             packet",
        r"  Level\x1b[2J  float32 as uint8 over 0 to 510  1      \n             packet",
        r"Time=9007199254740993  Probe=[0 1 2 3 ... 9]  Ip=0.1  Level\x1b[2J=0.0",
        "-- loss: a gap of 2.000 ms, 1 lost",
        r"Time=9007199256740993  Probe=[2 3 4 5 ... 11]  Ip=0.1  Level\x1b[2J=4.0",
    ]
    assert (process.returncode, rest, errors.splitlines()[-1]) == (0, "", "2 updates received, 1 lost")
    # A segment without a name cannot outlive the process, even after `kill -9`.
    assert {segment.endswith("(deleted)") for segment in segments} == {True}


def test_a_closed_pipe_ends_it_quietly():
    with Peer(FORM) as peer, dumping(peer.addr) as process:
        assert process.stdout.readline().startswith("CONFIG")
        process.stdout.close()
        peer.send(updates(range(5)))
        assert process.wait(30) == 0
        assert "Error" not in process.stderr.read()


def _dump_a_group():
    options = "--multicast-group=239.1.2.3", "--data-port=5000", "--interface=lo", "-n2", "-sProbe", "--full"
    with Peer(FORM) as peer, dumping(peer.addr, *options) as process:
        peer.await_client()
        peer.send(updates(range(5)), ("239.1.2.3", 5000))
        return process.communicate(timeout=30)[0], process.returncode


def test_a_group_a_count_and_a_choice_of_signals():
    output, status = run_in_namespace(_dump_a_group)
    assert without_times(output.splitlines()[6:]) == [
        "Probe=[0 1 2 3 4 5 6 7 8 9]",
        "Probe=[1 2 3 4 5 6 7 8 9 10]",
    ]
    assert status == 0


def test_a_duration_without_an_answer_is_a_failure():
    result = streamhub("dump", addr := silent_address(), "--duration=0.2")
    assert result.returncode == 1
    assert result.stderr.splitlines()[-1].startswith(f"Error: no usable CONFIG came from {addr}")


def test_an_unknown_host_is_one_line():
    assert "'no-such-host.invalid' is unknown" in refusal(
        streamhub("dump", "no-such-host.invalid", prefix=offline())
    )


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("127.0.0.1:port", "is not HOST:PORT"),
        ("127.0.0.1:1 --duration nan", "'--duration': \"nan\" is not a finite time"),
        (
            "127.0.0.1:1 --multicast-group 127.0.0.1",
            "--multicast-group: '127.0.0.1' is not a multicast group",
        ),
    ],
)
def test_a_mistake_is_one_line(arguments, words):
    assert words in refusal(streamhub("dump", *arguments.split()))


@pytest.fixture
def rig():
    with closing(Rig()) as simulated:
        yield simulated


def transcribe(rig, *names, count=None, every_s=0.0):
    """The lines that are not a CONFIG's table."""
    rig.wait()
    transcript, lines = DumpText(rig.store, names, count=count, every_s=every_s, full=False), []
    while not transcript.is_finished and (more := transcript.next_lines()) is not None:
        lines += more
    return [
        line.partition(":")[0] if line.startswith("CONFIG") else line
        for line in without_times(lines)
        if line[0] != " "
    ]


def test_accumulated_cycles_have_a_line_each_and_a_new_config_is_shown(rig):
    first, second = scalar(mode=PublishMode.ACCUMULATE), Format(signal("w", "u1", 2), signal("v"))
    rig.send(first.announcement() + first.update(0, 0, [1, 2], cycles=2))
    rig.send(
        Format().announcement(1) + second.announcement(2) + second.update(1, 10 * MS, [3, 4], 5), 10 * MS
    )
    lines = transcribe(rig)
    assert (lines[:4], lines[-2:]) == (["CONFIG", "v=1", "v=2", "CONFIG"], ["CONFIG", "w=[3 4]  v=5.0"])


def test_every_thins_the_cycles_and_a_count_of_0_leaves_the_config(rig):
    rig.send((form := scalar()).announcement())
    rig.play((k * MS, form.update(k, k * MS, k)) for k in range(250))
    assert transcribe(rig, every_s=0.1) == ["CONFIG", "v=0", "v=100", "v=200"]
    assert transcribe(rig, count=0) == ["CONFIG"]


def test_an_unknown_signal_gets_the_nearest_name(rig):
    rig.send(FORM.announcement())
    with pytest.raises(PipelineError, match="no signal 'probe'; did you mean 'Probe'"):
        transcribe(rig, "probe")


def test_cycles_that_left_the_rings_unread_are_counted(rig):
    rig.allow(4 * 2**20)
    rig.send((form := Format(signal("v", "i8", 3000), signal("k", "i8"))).announcement())
    rig.play((k * MS, form.update(k, k * MS, k, k, datagram_bytes=65507)) for k in range(1000))
    _, notice, *lines = transcribe(rig)
    skipped = int(re.match(r"-- (\d+) cycles not shown", notice)[1])
    assert lines == [f"v=[{k} {k} {k} {k} ... {k}]  k={k}" for k in range(skipped, 1000)]
    assert lines
