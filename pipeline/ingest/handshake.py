"""When to send CONNECT and ACK, and what state that leaves a source in. It has no socket and no clock."""

from __future__ import annotations

from typing import NamedTuple

from pipeline.protocol.messages import SourceState
from pipeline.wire.udps import PacketType

CONNECT_PERIOD_NS = 500_000_000
ACK_PERIOD_NS = 5_000_000_000
UNANSWERED_NS = 1_000_000_000
"""Two CONNECTs without a CONFIG, and no DATA either."""


class Heard(NamedTuple):
    """When each last came, or 0."""

    config_ns: int = 0
    update_ns: int = 0
    misfit_ns: int = 0
    """DATA that the CONFIG does not describe."""
    disconnect_ns: int = 0
    """A DISCONNECT, or Linux's word that the producer's port is closed."""


class Handshake:
    def __init__(self, silence_ns: int) -> None:
        self._silence_ns = silence_ns
        self.state: SourceState = "connecting"
        self.unanswered_ns = 0
        """How long CONNECT has been repeated in vain."""
        self._asking_since_ns = self._connect_ns = self._ack_ns = self._moved_ns = 0

    @property
    def is_asking(self) -> bool:
        return self._asking_since_ns > 0

    def ask_anew(self, now_ns: int) -> None:
        """The producer does not know the port that we have from now on."""
        self._moved_ns, self._connect_ns = now_ns, 0

    def step(self, heard: Heard, now_ns: int) -> PacketType | None:
        """What to send now."""
        alive_ns = max(heard.config_ns, heard.update_ns)
        was_dismissed = heard.disconnect_ns > alive_ns
        has_changed = max(heard.misfit_ns, self._moved_ns) > alive_ns
        if alive_ns and not was_dismissed and not has_changed and now_ns - alive_ns < self._silence_ns:
            self.state, self._asking_since_ns, self.unanswered_ns = "connected", 0, 0
            if now_ns - self._ack_ns < ACK_PERIOD_NS:
                return None
            self._ack_ns = now_ns
            return PacketType.ACK
        if alive_ns > self._asking_since_ns or not self._asking_since_ns:
            self._asking_since_ns = now_ns
        self.unanswered_ns = now_ns - self._asking_since_ns
        if alive_ns and (was_dismissed or self.unanswered_ns >= UNANSWERED_NS):
            self.state = "disconnected"
        if now_ns - self._connect_ns < CONNECT_PERIOD_NS:
            return None
        self._connect_ns = self._ack_ns = now_ns
        return PacketType.CONNECT
