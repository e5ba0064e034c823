"""What hubs of stored samples share: nothing arrives, and nothing can be changed."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NoReturn

from pipeline.client.hub import HeldRange, Hub
from pipeline.client.trigger import CaptureNews
from pipeline.errors import PipelineError
from pipeline.protocol.settings import ArrayLayout, Calibration
from pipeline.protocol.triggers import TriggerCommand, TriggerStates
from pipeline.text import printable


class ReadOnlyHub(Hub):
    def __init__(self, nature: str, calibration: Iterable[Calibration]) -> None:
        """`nature` says what it is, at the start of a refusal."""
        self._nature = nature
        self._calibration = {(each.source, each.signal): each for each in calibration}
        self._capture_news = CaptureNews()

    def calibrations(self) -> list[Calibration]:
        return list(self._calibration.values())

    def calibrate(self, entry: Calibration) -> None:
        """Until it is closed: the files are never changed."""
        entries = {**self._calibration, (entry.source, entry.signal): entry}
        self._calibration = {key: each for key, each in entries.items() if not each.is_identity}

    def keep(self, seconds: float) -> None:
        """All of it is kept."""

    def hold(self, ranges: Sequence[tuple[int, int] | HeldRange], keys: Sequence[str] = ()) -> list[str]:
        return []

    def close(self) -> None:
        """No file stays open between queries."""
        self._capture_news.end("the recording has been closed")

    def add_source(self, addr: str = "", label: str = "", **settings: Any) -> str:
        self._refuse("add a source")

    def remove_source(self, source: str) -> None:
        self._refuse("remove a source")

    def set_layout(self, source_id: str, name: str, layout: ArrayLayout) -> None:
        self._refuse("change a layout")

    def save_sources(self) -> str:
        self._refuse("save sources")

    def _ask_triggers(self, command: TriggerCommand | None) -> TriggerStates:
        if command:
            self._refuse("trigger")
        return TriggerStates(version=0, triggers=())

    def _refuse(self, action: str) -> NoReturn:
        raise PipelineError(printable(f"{self._nature}; only a live hub can {action}"))
