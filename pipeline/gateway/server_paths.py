"""Keeps the server's paths from those who may only watch."""

from __future__ import annotations

from pipeline.gateway.access import Permit
from pipeline.text import printable


def without_paths(text: str, *folders: str) -> str:
    """Each path in one of these folders is given from there on."""
    spellings = {spell(folder.rstrip("/")) for folder in folders for spell in (str, printable)}
    for folder in sorted(filter(None, spellings), key=len, reverse=True):
        text = text.replace(f"{folder}/", "").replace(folder, "its folder")
    return text


def as_told(text: str, permit: Permit, data_dir: str) -> str:
    return without_paths(text, data_dir) if permit.watch_only_because else text
