"""`streamhub debug`: single commands, scripts, and the prompt on a terminal."""

import json
import os
import pty
import select
import signal
import subprocess
from contextlib import contextmanager

from tests.debug.rig import Rig
from tests.support.hub import STREAMHUB, refusal, streamhub
from tests.support.waiting import wait_until


def debug(rig, *arguments, script=""):
    return streamhub("debug", "--port", rig.port, *arguments, input=script)


@contextmanager
def running(rig, *arguments, **options):
    command = [*STREAMHUB, "debug", *arguments, f"--port={rig.port}"]
    with subprocess.Popen(command, text=True, **{"stdout": subprocess.PIPE} | options) as process:
        try:
            yield process
        finally:
            process.kill()


def test_a_force_needs_yes_and_outlasts_its_command(rig):
    assert "add --yes" in refusal(debug(rig, "force", "Gain", "-4", script="y\n"))
    assert "no option --prot" in refusal(debug(rig, "force", "Gain", "-y", "--prot", "1"))
    assert "no option -dr" in refusal(debug(rig, "force", "Gain", "4", "-dry"))  # Its y is not --yes.
    assert rig.debugger().status().forces == ()
    assert debug(rig, "force", "Gain", "-4", "--yes").stdout == "Forced App.Data.Gain to -4.\n"
    rig.run_on()
    assert rig.plant_input == -6.0
    assert json.loads(debug(rig, "status", "--json").stdout)["forces"][0]["value"] == -4


def test_a_pause_lasts_as_long_as_its_command_and_another_can_step_it(rig):
    watcher = rig.debugger()
    with running(rig, "pause", "--yes") as holder:
        assert any("stays paused until Ctrl-C" in line for line in holder.stdout)
        cycle = rig.cycles
        assert debug(rig, "step", "5", "--yes").stdout.startswith(f"PAUSED after cycle {cycle + 5} (step).")
        assert (watcher.status().paused, rig.cycles) == (True, cycle + 5)
        holder.send_signal(signal.SIGINT)
        assert (holder.stdout.read(), holder.wait(20)) == ("The loop runs again.\n", 0)
    rig.run_on()


def test_a_break_waits_shows_the_cycle_and_ends_with_a_resume(rig):
    other = rig.debugger()
    with running(rig, "break", "Output<-1", "--yes") as waiter:
        wait_until(lambda: other.status().breakpoints)
        other.force("Gain", -2)
        assert any("stays paused" in line for line in waiter.stdout)
        other.resume()
        assert waiter.wait(20) == 0
    assert "not met within 0.1 s" in refusal(debug(rig, "break", "Gain > 0", "--timeout=0.1", "-y"))


def test_a_force_that_would_be_released_keeps_its_command():
    with Rig(release_forces=True) as rig, running(rig, "force", "Gain", "4", "--yes") as forcer:
        assert any("until Ctrl-C" in line for line in forcer.stdout)
        wait_until(lambda: rig.plant_input == 6.0)
        forcer.kill()
        wait_until(lambda: rig.plant_input == 3.0)


def test_a_script_runs_on_one_connection_and_stops_at_an_error(rig):
    lines = [
        "\ufeff# As Notepad saves it",
        "force Vector 1 -2 3",
        "force Single nan",
        "trace Counter Output --decimation 2",
        "untrace Output",
        "pause",
        "signals Single --json",
        "tree",
        "monitor Gain Vector --count 2 --every 10ms",
        "log --level warning --grep PAUSE",
        "unforce Vector Typo",
        "resume",
    ]
    result = debug(rig, "--yes", script="\r\n".join(lines))
    assert refusal(result).startswith("Error: line 11: unknown path 'Typo'")
    assert '"value": "nan"' in result.stdout
    assert "Vector = [1, -2, 3] FORCED\n" in result.stdout
    assert result.stdout.count("App.Data.Gain=2  App.Data.Vector=[1, -2, 3] (FORCED)\n") == 2
    assert [line.split()[-1] for line in result.stdout.splitlines() if " Warning " in line] == ["PAUSE"]
    rig.run_on()
    status = rig.debugger().status()
    assert (len(status.forces), [(t.name, t.decimation) for t in status.traces]) == (
        2,
        [("App.Data.Counter", 2)],
    )


def test_the_prompt_completes_asks_and_shows_the_state(rig):
    terminal, far_end = pty.openpty()

    def type_until(keys, wanted):
        os.write(terminal, keys.encode())
        shown = b""
        while wanted.encode() not in shown:
            assert select.select([terminal], [], [], 30)[0], shown
            shown += os.read(terminal, 4096)

    streams = dict.fromkeys(("stdin", "stdout", "stderr"), far_end)
    try:
        with running(rig, **streams, env=os.environ | {"TERM": "dumb", "INPUTRC": os.devnull}) as prompt:
            type_until("", "debug> ")
            type_until("for\tGa\t4\n", "Force App.Data.Gain to 4, on the live plant")
            type_until("\n", "nothing was changed\r\ndebug> ")
            assert rig.debugger().status().forces == ()
            type_until("pause\n", "[y/N/always] ")
            type_until("a\n", "debug [PAUSED]> ")
            cycle = rig.cycles
            type_until("force Gain 4\n", "debug [PAUSED, 1 FORCED]> ")
            type_until("stpe\n", "FORCED]> ")
            type_until("step 3\n", "FORCED]> ")
            assert (rig.cycles, rig.plant_input) == (cycle + 3, 6.0)
            type_until("\x04", "The loop runs again.\r\nStill forced: App.Data.Gain.")
            assert prompt.wait(20) == 0
    finally:
        os.close(terminal)
        os.close(far_end)
    rig.run_on()
