"""Which id each label has had, so that a client's saved keys still work after a reboot."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Literal

from pydantic import BaseModel, PositiveInt

REMEMBERED_LABELS = 4096
"""Far more than a hub has at once, yet a bound for one whose labels are all different."""


class SourceIds(BaseModel):
    """Its fields are a file in the data directory."""

    format: Literal[1] = 1
    next_serial: PositiveInt = 1
    by_label: dict[str, str] = {}
    """The least recently used first."""

    def reserve(self, ids_by_label: Mapping[str, str]) -> None:
        """Give these labels these ids, whoever had them before."""
        taken = set(ids_by_label.values())
        self.by_label = {label: i for label, i in self.by_label.items() if i not in taken} | dict(
            ids_by_label
        )

    def assign(self, label: str, labels_in_use: Collection[str]) -> str:
        """The label's id from before, or one that no source has had and that cannot be taken for a label."""
        source_id = self.by_label.pop(label, None)
        while source_id is None:
            candidate = f"s{self.next_serial}"
            self.next_serial += 1
            if candidate not in self.by_label.values() and (
                candidate == label or candidate not in labels_in_use
            ):
                source_id = candidate
        self.by_label[label] = source_id
        if len(self.by_label) > REMEMBERED_LABELS:
            self.by_label.pop(next((old for old in self.by_label if old not in labels_in_use), ""), None)
        return source_id
