"""The commands for recordings and shots. Each is answered with `recorder`, to the asker alone."""

from __future__ import annotations

import uuid
from functools import partial
from pathlib import PurePosixPath

from pydantic import ValidationError

from pipeline.client.remote import recorder_json
from pipeline.gateway import events, recorder_requests, requests
from pipeline.gateway.command_table import command
from pipeline.gateway.context import Client, Gateway
from pipeline.gateway.outbox import Message
from pipeline.gateway.requests import Request
from pipeline.gateway.server_paths import without_paths
from pipeline.gateway.subjects import is_open_to_watchers
from pipeline.gateway.threads import run_apart
from pipeline.protocol import recorder as bus
from pipeline.protocol.recorder import RecorderState

_FIELDS: dict[type[bus.RecorderCommand], type[Request]] = {
    bus.GetRecorder: recorder_requests.GetRecorder,
    bus.ListShots: recorder_requests.ListShots,
    bus.ListRecordings: recorder_requests.ListRecordings,
    bus.StartRecording: recorder_requests.StartRecording,
    bus.StopRecording: Request,
    bus.KeepShot: recorder_requests.KeepShot,
    bus.KeepAll: recorder_requests.KeepAllShots,
    bus.NumberShots: recorder_requests.NumberShots,
    bus.ChangeShot: recorder_requests.ChangeShot,
    bus.DeleteShot: recorder_requests.DeleteShot,
}
_WATCHING = (bus.GetRecorder, bus.ListShots, bus.ListRecordings)


async def _pass_on(
    model: type[bus.RecorderCommand], gateway: Gateway, client: Client, request: Request
) -> None:
    kind, names = recorder_json.COMMANDS[model]
    fields = recorder_json.parsed(request.model_dump(by_alias=True), names)
    try:
        question = model(request_id=uuid.uuid4().hex, **fields)
    except ValidationError as error:
        raise requests.bad_fields(kind, error, names) from None

    def answer() -> Message:
        state, is_watcher = gateway.recorder.ask(question), bool(client.permit.watch_only_because)
        shown = _for_watchers(state, gateway.settings.data_dir) if is_watcher else state
        spelt = recorder_json.state_json(shown, with_paths=not is_watcher)
        return events.reply("recorder", request.req_id, **spelt)

    await client.outbox.reply(await run_apart(answer))


def _for_watchers(state: RecorderState, data_dir: str) -> RecorderState:
    """Notes and warnings name the files that they are about."""
    recording = state.recording
    folders = [data_dir, *([str(PurePosixPath(recording.path).parent)] if recording else [])]

    def told(lines: tuple[str, ...], *more_folders: str) -> tuple[str, ...]:
        return tuple(without_paths(line, *folders, *more_folders) for line in lines)

    changes = {
        "warnings": told(state.warnings),
        "recording": recording and recording.model_copy(update={"notes": told(recording.notes)}),
        "shots": tuple(shot.model_copy(update={"notes": told(shot.notes)}) for shot in state.shots),
        "recordings": tuple(
            each.model_copy(update={"notes": told(each.notes, str(PurePosixPath(each.path).parent))})
            for each in state.recordings
            if is_open_to_watchers(each, data_dir)
        ),
    }
    return state.model_copy(update=changes)


for _model, (_kind, _) in recorder_json.COMMANDS.items():
    command(_kind, _FIELDS[_model], changes_hub=_model not in _WATCHING)(partial(_pass_on, _model))
