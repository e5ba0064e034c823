"""What a shot's manifest says of it. These models are a format: a field may be added, but never changed.

They ask little, and pass on fields that they do not know, so that any release can list and label any shot.
"""

from __future__ import annotations

from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from pipeline.protocol.recorder import ShotInfo
from pipeline.protocol.triggers import CaptureInfo, Missing, Qualifier, TriggerSettings


class _Tolerant(BaseModel):
    model_config = ConfigDict(frozen=True, extra="allow")


class StoredMissing(_Tolerant):
    source_id: str
    start_ns: int
    stop_ns: int
    cause: str = ""
    signals: tuple[str, ...] = ()
    samples: int = 0
    lacking_ns: int = 0


class StoredCapture(_Tolerant):
    number: int = 0
    trigger: str = ""
    cause: str = "signal"
    time_ns: int
    pre_ns: int
    post_ns: int
    source_ids: tuple[str, ...] = ()
    summaries_only: tuple[str, ...] = ()
    missing: tuple[StoredMissing, ...] = ()
    positions: tuple[tuple[str, int, int], ...] = ()
    """How far each source had got. They mean something only in the run of the hub that took it."""


class ShotRecord(_Tolerant):
    name: str
    number: int
    label: str = ""
    pinned: bool = False
    capture: StoredCapture
    settings: dict[str, Any] = {}
    """The fields that docs/trigger.md lists."""
    run_id: str = ""
    """The run of the hub in which the capture has its number."""
    size_bytes: int = 0

    def info(self, path: Path, state: Literal["writing", "kept"], notes: tuple[str, ...]) -> ShotInfo:
        capture = _known(self.capture.model_dump(), CaptureInfo)
        capture["missing"] = [_known(span, Missing) for span in capture["missing"]]
        capture["cause"] = self.capture.cause if self.capture.cause in ("forced", "auto") else "signal"
        fields = _known(self.settings, TriggerSettings)
        if isinstance(fields.get("qualifier"), dict):
            fields["qualifier"] = _known(fields["qualifier"], Qualifier)
        try:
            settings = TriggerSettings.model_validate(fields)
        except ValidationError:
            settings, notes = TriggerSettings(), (*notes, "this release cannot show its trigger's settings")
        return ShotInfo(
            name=path.name,
            number=self.number,
            state=state,
            label=self.label,
            pinned=self.pinned,
            capture=CaptureInfo.model_validate(capture),
            settings=settings,
            path=str(path),
            size_bytes=self.size_bytes,
            notes=notes,
        )


def _known(fields: dict[str, Any], kind: type[BaseModel]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if name in kind.model_fields}
