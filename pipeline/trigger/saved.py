"""The triggers' two files: what outlives a reboot, and what outlives only this process."""

from __future__ import annotations

import logging
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from pipeline.errors import PipelineError
from pipeline.protocol.triggers import DEFAULT_TRIGGER, TriggerName, TriggerSettings
from pipeline.runtime.files import read_limited, read_run_file, write_atomically, write_durably
from pipeline.runtime.validation import Model, explain
from pipeline.trigger.machine import Machine
from pipeline.trigger.watch import WatchState

log = logging.getLogger(__name__)


class KeptTrigger(Model):
    settings: TriggerSettings
    armed: bool = False
    stopped: bool = False
    locked: bool = False


class KeptTriggers(Model):
    """The data directory's `triggers.json`."""

    format: Literal[1]
    triggers: dict[TriggerName, KeptTrigger]


class RunState(BaseModel):
    """The run directory's file. With it a successor goes on where a killed process was."""

    wall_offset_ns: int
    """Tells this run of the hub from an earlier one."""
    machines: dict[str, Machine]
    watches: dict[str, WatchState] = {}
    """As they were at the same instant as the machines, so that no event is lost or counted twice."""
    last_number: int = 0


class Saved:
    def __init__(self, run_file: Path, data_dir: Path) -> None:
        self._run_file, self._kept_file = run_file, data_dir / "triggers.json"
        self._kept = KeptTriggers(format=1, triggers={})
        self._run_text = ""
        self._is_unreadable = False
        self.warning = ""

    def load(self, wall_offset_ns: int) -> RunState:
        try:
            if (data := read_limited(self._kept_file)) is not None:
                self._kept = KeptTriggers.model_validate_json(data.decode("utf-8-sig", "replace"))
        except (PipelineError, ValidationError) as error:
            reason = explain(error) if isinstance(error, ValidationError) else error
            self._is_unreadable = True
            self._warn(
                f"{self._kept_file} is damaged or from a later version ({reason}), so triggers will not"
                " outlive the hub; mend or delete it, and restart"
            )
        try:
            run = RunState.model_validate_json(read_run_file(self._run_file))
            if run.wall_offset_ns == wall_offset_ns:
                return run
        except FileNotFoundError:
            pass
        except ValidationError:
            log.info("%s is of another release, so the triggers start from what was kept", self._run_file)
        machines = {DEFAULT_TRIGGER: Machine()}
        for name, kept in self._kept.triggers.items():
            machines[name] = Machine(settings=kept.settings, is_stopped=kept.stopped, is_locked=kept.locked)
            if kept.armed:
                machines[name].arm()
        return RunState(wall_offset_ns=wall_offset_ns, machines=machines)

    def save(self, run: RunState) -> None:
        """Writes only what has changed. A failure is a warning, and stops no trigger."""
        triggers = {
            name: KeptTrigger(
                settings=m.settings, armed=m.is_watching, stopped=m.is_stopped, locked=m.is_locked
            )
            for name, m in run.machines.items()
        }
        if triggers[DEFAULT_TRIGGER] == KeptTrigger(settings=TriggerSettings()):
            del triggers[DEFAULT_TRIGGER]
        try:
            text = run.model_dump_json()
            if text != self._run_text or not self._run_file.exists():
                write_atomically(self._run_file, text)
                self._run_text = text
            # The data directory may have been made again.
            is_kept = triggers == self._kept.triggers and (not triggers or self._kept_file.exists())
            if not is_kept and not self._is_unreadable:
                kept = KeptTriggers(format=1, triggers=triggers)
                write_durably(self._kept_file, kept.model_dump_json(indent=2) + "\n")
                self._kept = kept
        except (PipelineError, OSError) as error:
            self._warn(f"the triggers' latest changes are not saved: {error}")
        else:
            self.warning = self.warning if self._is_unreadable else ""

    def _warn(self, warning: str) -> None:
        if warning != self.warning:
            log.warning("%s", warning)
        self.warning = warning
