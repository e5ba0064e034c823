"""The handler of the commands for recordings and shots. Each is answered to the asker alone."""

from __future__ import annotations

from pathlib import PurePosixPath
from typing import TypeVar

from pipeline.gateway import events
from pipeline.gateway.access import without_paths
from pipeline.gateway.context import Client, Gateway, handles
from pipeline.gateway.outbox import Message
from pipeline.gateway.queries.subjects import is_open_to_watchers
from pipeline.protocol.recorder import (
    RecorderCommand,
    RecorderState,
    RecordingInfo,
    RecordingStatus,
    ShotInfo,
)
from pipeline.runtime.threads import run_apart

_Kept = TypeVar("_Kept", RecordingStatus, RecordingInfo, ShotInfo)


@handles(RecorderCommand)
async def _pass_on(gateway: Gateway, client: Client, command: RecorderCommand) -> Message:
    def answer() -> Message:
        state = gateway.recorder.ask(command.for_bus())
        if client.permit.watch_only_because:
            state = _for_watchers(state, gateway.settings.data_dir)
        return events.reply(command, state)

    return await run_apart(answer)


def _for_watchers(state: RecorderState, data_dir: str) -> RecorderState:
    """Without the server's paths. Notes and warnings have some too, since they name files."""
    recording = state.recording
    folders = [data_dir, str(PurePosixPath(recording.path).parent)] if recording else [data_dir]

    def told(kept: _Kept, *more_folders: str) -> _Kept:
        notes = tuple(without_paths(note, *folders, *more_folders) for note in kept.notes)
        return kept.model_copy(update={"path": PurePosixPath(kept.path).name, "notes": notes})

    listed = (each for each in state.recordings if is_open_to_watchers(each, data_dir))
    changes = {
        "warnings": tuple(without_paths(warning, *folders) for warning in state.warnings),
        "recording": recording and told(recording),
        "shots": tuple(told(shot) for shot in state.shots),
        "recordings": tuple(told(each, str(PurePosixPath(each.path).parent)) for each in listed),
    }
    return state.model_copy(update=changes)
