"""The triggers' two files: what outlives a reboot, and what outlives only this process."""

from __future__ import annotations

import logging
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from pipeline.errors import PipelineError
from pipeline.protocol.triggers import DEFAULT_TRIGGER, TriggerName, TriggerSettings
from pipeline.runtime.state_files import DamagedFileError, RunFile, StateFile
from pipeline.runtime.validation import Model
from pipeline.trigger.events import FinderState
from pipeline.trigger.machine import Machine

log = logging.getLogger(__name__)


class _SavedTrigger(Model):
    settings: TriggerSettings
    armed: bool = False
    stopped: bool = False
    locked: bool = False


class _SavedTriggers(Model):
    """The data directory's `triggers.json`."""

    format: Literal[1]
    triggers: dict[TriggerName, _SavedTrigger]


class RunState(BaseModel):
    """The run directory's file. With it a successor goes on where a killed process was."""

    wall_offset_ns: int
    """Tells this run of the hub from an earlier one."""
    machines: dict[str, Machine]
    finders: dict[str, FinderState] = {}
    """As they were at the same instant as the machines, so that no event is lost or counted twice."""
    last_number: int = 0


class SavedState:
    """A failure to read or write either file is a `warning`, and stops no trigger."""

    def __init__(self, run_file: Path, data_dir: Path) -> None:
        self._run_file = RunFile(run_file, RunState)
        self._lasting_file = StateFile(data_dir / "triggers.json", _SavedTriggers)
        self._triggers: dict[str, _SavedTrigger] = {}
        """As the lasting file has them."""
        self.warning = ""

    def load(self, wall_offset_ns: int) -> RunState:
        """Where a killed process of this run of the hub was, or else the triggers of the last run."""
        lasting = self._lasting_file.load()
        self._triggers = lasting.triggers if lasting else {}
        if self._lasting_file.fault:
            self._warn(
                f"{self._lasting_file.fault}, so triggers will not outlive the hub;"
                " mend or delete it, and restart"
            )
        try:
            run = self._run_file.read()
            if run and run.wall_offset_ns == wall_offset_ns:
                return run
        except DamagedFileError:
            log.info(
                "%s is of another release, so the triggers start from what was kept", self._run_file.path
            )
        machines = {DEFAULT_TRIGGER: Machine()}
        for name, saved in self._triggers.items():
            machines[name] = Machine(
                settings=saved.settings, is_stopped=saved.stopped, is_locked=saved.locked
            )
            if saved.armed:
                machines[name].arm()
        return RunState(wall_offset_ns=wall_offset_ns, machines=machines)

    def save(self, run: RunState) -> None:
        """Writes only what has changed."""
        triggers = {
            name: _SavedTrigger(
                settings=m.settings, armed=m.is_armed, stopped=m.is_stopped, locked=m.is_locked
            )
            for name, m in run.machines.items()
        }
        if triggers[DEFAULT_TRIGGER] == _SavedTrigger(settings=TriggerSettings()):
            del triggers[DEFAULT_TRIGGER]
        try:
            self._run_file.write(run)
            # The data directory may have been made again.
            if triggers != self._triggers or (triggers and not self._lasting_file.path.exists()):
                self._lasting_file.save(_SavedTriggers(format=1, triggers=triggers))
                self._triggers = triggers
        except (PipelineError, OSError) as error:
            self._warn(f"the triggers' latest changes are not saved: {error}")
        else:
            if not self._lasting_file.fault:
                self.warning = ""

    def _warn(self, warning: str) -> None:
        if warning != self.warning:
            log.warning("%s", warning)
        self.warning = warning
