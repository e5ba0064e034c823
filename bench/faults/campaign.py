"""Inject every kind of fault in a seeded order, round after round, and audit as it goes.

It runs in a mount namespace of its own: start it through `python -m bench.faults`.
"""

from __future__ import annotations

import random
import re
import shutil
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from bench.faults import host_faults, process_faults, space_faults, stream_faults
from bench.faults.audit import Auditor
from bench.faults.reading import await_history
from bench.faults.report import Report, say
from bench.faults.rig import LABELS, Rig, wait_for
from pipeline.runtime.instance import SHARED_MEMORY_DIR
from pipeline.store.writer import MAX_FROZEN

ACT_S = 40.0
"""Between audits. The history holds several times as long."""
KILLING_SHARE = 1 / 4
"""Of a long campaign. After it only one ingest is killed, so that the other processes can show a leak."""
FULL_DISK_S = 2.0
FILLING_CONFIGS = 160
"""For each source. Each starts two strips, and together they are more than the history holds."""


class Campaign:
    def __init__(self, disk: Path, output: Path, report: Report, stack: ExitStack, *, is_long: bool) -> None:
        self._report, self._output, self._is_long = report, output, is_long
        self._dice, self._began_s = random.Random(report.seed), 0.0
        self._is_settled = False
        """Whether each process has met every fault since its start, and so has loaded all that it will."""
        stack.callback(self._keep_logs, disk / "run")
        self._rig = Rig(disk, report.seed, stack)
        self._until_audit, self._watching = stack.enter_context(ExitStack()), stack.enter_context(ExitStack())
        self._watchers = None
        if is_long:
            from bench.faults.watchers import Watchers

            self._fill_history()
            self._watchers = Watchers(self._rig, output, self._watching)
        self._auditor = Auditor(self._rig, report)

    def run(self, seconds: float) -> None:
        began_s = self._began_s = time.monotonic()
        self._round(kills_all=True, until_s=float("inf"))
        while time.monotonic() < (until_s := began_s + KILLING_SHARE * seconds):
            self._round(kills_all=True, until_s=until_s)
        while time.monotonic() < began_s + seconds:
            self._round(kills_all=False, until_s=began_s + seconds)
            self._is_settled = True
        if self._watchers:
            self._watchers.take_pictures()
        self._watching.close()
        self._inject("step the clock", self._step_clock)
        self._kill_up()

    def _fill_history(self) -> None:
        """Its readers index its strips, so their memory can be level only once it is full of them."""
        for number in range(1, FILLING_CONFIGS + 1):
            for label in LABELS:
                stream_faults.reconfigure(self._rig, label)
            self._rig.await_stream()
            if number % (MAX_FROZEN // 2) == 0:
                await_history(self._rig)

    def _round(self, *, kills_all: bool, until_s: float) -> None:
        faults = list(self._faults(kills_all=kills_all).items())
        self._dice.shuffle(faults)
        while faults and time.monotonic() < until_s:
            self._auditor.begin()
            audit_s = time.monotonic() + ACT_S
            while faults and time.monotonic() < audit_s:
                self._inject(*faults.pop())
                if self._is_settled:
                    self._read_gauges()
            self._calm_down()
            self._auditor.end()
        self._auditor.begin()
        self._inject("fill the disk", self._fill_disk)
        self._auditor.end_after_full_disk()

    def _faults(self, *, kills_all: bool) -> dict[str, Callable[[], None]]:
        """One of each kind. The other source is the witness that a fault goes no further than its own."""
        rig, dice = self._rig, self._dice
        # The ingest that lives on must have met each fault before its memory is read.
        label, seconds = (
            partial(dice.choice, LABELS if kills_all or self._is_settled else LABELS[:1]),
            partial(dice.uniform, 0.5, 2.0 if self._is_long else 1.0),
        )
        faults = {
            "drop datagrams": partial(stream_faults.drop, rig, label(), dice.choice((1, 2, 7, 30))),
            "repeat datagrams": partial(stream_faults.repeat, rig, label()),
            "reorder datagrams": partial(stream_faults.reorder, rig, label()),
            "restart a producer": partial(stream_faults.restart, rig, label()),
            "relaunch a producer": partial(stream_faults.relaunch, rig, label(), 2 * seconds()),
            "forget the hub": partial(stream_faults.forget_client, rig, label(), seconds()),
            "fire short shots": partial(stream_faults.short_shots, rig, label()),
            "lose a restart's start": partial(stream_faults.restart_unseen, rig, label()),
            "stall a producer": partial(stream_faults.stall_producer, rig, label()),
            "overlap two runs": partial(stream_faults.overlap_runs, rig),
            "log out": partial(host_faults.log_out, rig),
            "add busy neighbours": partial(host_faults.crowd_out, 2 * seconds()),
            "freeze ingest briefly": partial(host_faults.freeze_briefly, rig, label(), 3 * seconds()),
            "reconfigure a producer": partial(stream_faults.reconfigure, rig, label()),
            "lose a CONFIG": partial(stream_faults.lose_config, rig, label()),
            "stall clients": partial(stream_faults.stall_clients, rig, self._until_audit),
            "overflow a socket": partial(process_faults.overflow_socket, rig, label(), seconds()),
            "fill shared memory": partial(space_faults.fill_shared_memory, rig, label(), 2 * seconds()),
            "freeze ingest": partial(process_faults.freeze_ingest, rig, label(), seconds()),
            "kill ingest": partial(process_faults.kill_ingest, rig, label() if kills_all else LABELS[-1]),
        }
        for name in ("control", "trigger", "recorder", "gateway", "supervisord", "up"):
            faults[f"freeze {name}"] = partial(process_faults.freeze, rig, name, seconds())
        if kills_all:
            for name in ("control", "trigger", "gateway"):
                faults[f"kill {name}"] = partial(process_faults.kill_reader, rig, name)
            faults["kill recorder"] = partial(process_faults.kill_recorder, rig)
            faults["kill supervisord"] = partial(process_faults.kill_supervisord, rig)
        if self._is_long and kills_all:
            faults["lap recorder"] = partial(process_faults.lap_recorder, rig, label())
        if self._is_long:
            faults["add and remove a source"] = partial(stream_faults.churn_source, rig)
        return faults

    def _inject(self, kind: str, fault: Callable[[], None]) -> None:
        rig, before = self._rig, self._rig.processes()
        say(f"{kind}, at samples {[each.ledger.sent for each in rig.producers.values()]}")
        self._report.faults[kind] = self._report.faults.get(kind, 0) + 1
        fault()
        rig.await_stream()
        self._report.seconds = time.monotonic() - self._began_s
        after = rig.processes()
        dead = [name for name in before if after.get(name) != before[name]]
        for name in dead if kind != "kill supervisord" else ():
            if kind != f"kill {name.split()[0]}":
                self._report.add_breach(f"{name} died by itself, during: {kind}")

    def _fill_disk(self) -> None:
        recorder = self._rig.hub.recorder()
        with space_faults.filled(self._rig.disk):
            time.sleep(FULL_DISK_S)
            wait_for("the recording to fail", lambda: recorder.status().recording.state == "failed")
            wait_for("a warning of the full disk", lambda: recorder.status().warnings)
            self._auditor.check_rings()

    def _step_clock(self) -> None:
        for line in host_faults.step_clock(self._rig):
            self._report.add_breach(line)

    def _calm_down(self) -> None:
        self._until_audit.close()
        for producer in self._rig.producers.values():
            producer.repeats = producer.reorders = False
        for line in self._watchers.check() if self._watchers else ():
            self._report.add_breach(line)

    def _read_gauges(self) -> None:
        families = {name: [process] for name, process in self._rig.processes().items()}
        families |= self._watchers.families() if self._watchers else {}
        self._report.gauges.read(self._report.seconds, families, self._rig.hub.instance.segment_records())

    def _kill_up(self) -> None:
        """The last fault, since it stops the hub."""
        rig = self._rig
        self._report.faults["kill up"] = 1
        rig.up.kill()
        wait_for("the hub's processes to end", lambda: not rig.inhabitants())
        drafts = [path for path in rig.disk.rglob(".*") if "shots" not in path.parts]
        for left in (*SHARED_MEMORY_DIR.iterdir(), *rig.run_dir.glob("*.sock"), *drafts):
            self._report.add_breach(f"left behind: {left}")

    def _keep_logs(self, run_dir: Path) -> None:
        for log in run_dir.glob("*.log*"):
            shutil.copy(log, self._output)
        for log in self._output.glob("*.log*"):
            if found := re.search(r"Traceback.*\n(?: .*\n)*(.*)", log.read_text(errors="replace")):
                self._report.add_breach(f"{log} has a traceback: {found[1]}")


def main(disk: Path, output: Path, seed: int, minutes: float) -> None:
    report = Report(seed=seed)
    with ExitStack() as stack:
        try:
            Campaign(disk, output, report, stack, is_long=minutes > 0).run(60 * minutes)
        except Exception as error:  # What it has found so far is still reported.
            traceback.print_exc()
            report.add_breach(f"the campaign ended early: {error}")
    (output / "report.json").write_text(report.model_dump_json())


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]), float(sys.argv[4]))
