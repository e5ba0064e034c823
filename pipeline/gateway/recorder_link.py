"""The gateway's link to the recorder process. Its calls block, so they are made off the event loop."""

from __future__ import annotations

import time

from pipeline.bus.client import COMMAND_TIMEOUT_S, request
from pipeline.bus.endpoints import RECORDER_COMMANDS
from pipeline.errors import HubUnavailableError
from pipeline.protocol.recorder import GetRecorder, RecorderState
from pipeline.protocol.schema import Message
from pipeline.runtime.instance import Instance

PATIENCE_S = 3.0
"""A restart takes about two. A client's other commands wait meanwhile."""
AWAY_PATIENCE_S = 0.25
"""Once it has been missed, so that a viewer that asks each second still gets its frames."""
GLANCE_S = 1.0
"""How long a monitor's question waits, and how long the outcome then serves others."""
AWAY = "the recorder is not answering; see `streamhub status`"


class RecorderLink:
    """Passes commands on without letting an absent recorder hold a client up for long."""

    def __init__(self, instance: Instance) -> None:
        self._instance = instance
        self._is_away = False
        self._glanced: RecorderState | None = None
        self._glance_due_s = 0.0
        self._due_s = time.monotonic() + COMMAND_TIMEOUT_S
        """It starts with the gateway, and has more to load. 0 once it has answered."""

    def ask(self, command: Message) -> RecorderState:
        """Only a recorder that answers is sent it: a stalled one would obey it after the refusal."""
        try:
            patience_s = AWAY_PATIENCE_S if self._is_away else PATIENCE_S
            question = command if isinstance(command, GetRecorder) else GetRecorder()
            state = self._request(question, max(patience_s, self._due_s - time.monotonic()))
            self._is_away, self._due_s = False, 0.0
            return state if question is command else self._request(command, COMMAND_TIMEOUT_S)
        except HubUnavailableError:
            self._is_away = True
            raise HubUnavailableError(AWAY) from None

    def glance(self) -> RecorderState | None:
        """For a monitor, which must not be kept waiting. None if it does not answer."""
        if time.monotonic() >= self._glance_due_s:
            try:
                self._glanced = self._request(GetRecorder(), GLANCE_S)
            except HubUnavailableError:
                self._glanced = None
            self._glance_due_s = time.monotonic() + GLANCE_S
        return self._glanced

    def _request(self, command: Message, timeout_s: float) -> RecorderState:
        return request(
            self._instance, command, RecorderState, endpoint=RECORDER_COMMANDS, timeout_s=timeout_s
        )
