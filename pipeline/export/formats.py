"""The formats of an export. Each writer is imported only when it is used."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name

from pipeline.errors import PipelineError
from pipeline.export.job import Job
from pipeline.text import printable

Writer = Callable[[Path, Job], None]


@dataclass(frozen=True)
class Format:
    name: str
    title: str
    suffixes: tuple[str, ...]
    """The usual one first. One that two formats have means the first of them."""
    _writer: str
    has_cycles: bool = False

    def writer(self) -> Writer:
        try:
            found: Writer = resolve_name(f"pipeline.export.{self._writer}")
        except ModuleNotFoundError as error:
            if error.name != "h5py":
                raise
            raise PipelineError("HDF5 needs h5py; run `pip install 'streamhub-pipeline[hdf5]'`") from None
        return found


FORMATS = {
    each.name: each
    for each in (
        Format("csv", "CSV", (".csv",), "long_csv:write"),
        Format("parquet", "Parquet", (".parquet", ".pq"), "parquet:write"),
        Format("hdf5", "HDF5", (".h5", ".hdf5"), "hdf5:write"),
        Format("filewriter", "MARTe2 FileWriter binary", (".bin",), "filewriter:write_binary", True),
        Format("filewriter-csv", "MARTe2 FileWriter CSV", (".csv",), "filewriter:write_csv", True),
    )
}


def format_of(path: str | os.PathLike[str], name: str | None = None) -> Format:
    """The one that is named, or else the one that the path's extension stands for."""
    for each in FORMATS.values():
        if each.name == name if name else Path(path).suffix.lower() in each.suffixes:
            return each
    if name:
        raise PipelineError(f"there is no format {name!r}; choose one of {', '.join(FORMATS)}")
    suffixes = ", ".join(dict.fromkeys(each.suffixes[0] for each in FORMATS.values()))
    raise PipelineError(printable(f"the name {os.fspath(path)} tells no format; end it in one of {suffixes}"))
