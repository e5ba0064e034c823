"""The table of export formats. A new one is a module with a writer, and a line in `FORMATS`.

A writer is imported only when it is used, so the command line can list the formats and still start quickly.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Literal

from pipeline.errors import PipelineError
from pipeline.text import printable

if TYPE_CHECKING:
    from pipeline.export.job import Job


@dataclass(frozen=True)
class Format:
    """One kind of file, and what its writer needs."""

    name: str
    title: str
    suffixes: tuple[str, ...]
    """The usual one first. A suffix that two formats have means the first of them."""
    function: str
    """Its writer in this package, as `module:function`. That takes the path to write to, and the Job."""
    has_cycles: bool = False
    """Whether it has a record for each cycle. Blocks then say where cycles start, and it is never empty."""
    needs_info: bool = True
    """Whether its writer uses each signal's SignalInfo, for which the hub must list all its signals."""
    optional_module: str = ""
    """What its writer imports that only the extra of the format's own name installs."""

    def writer(self) -> Callable[[Path, Job], None]:
        try:
            found: Callable[[Path, Job], None] = resolve_name(f"pipeline.export.{self.function}")
        except ModuleNotFoundError as error:
            if error.name != self.optional_module:
                raise
            remedy = f"run `pip install 'streamhub-pipeline[{self.name}]'`"
            raise PipelineError(f"{self.title} needs {error.name}; {remedy}") from None
        return found


FORMATS = {
    each.name: each
    for each in (
        Format("csv", "CSV", (".csv",), "long_csv:write", needs_info=False),
        Format("parquet", "Parquet", (".parquet", ".pq"), "parquet:write"),
        Format("hdf5", "HDF5", (".h5", ".hdf5"), "hdf5:write", optional_module="h5py"),
        Format(
            "filewriter", "MARTe2 FileWriter binary", (".bin",), "filewriter:write_binary", has_cycles=True
        ),
        Format("filewriter-csv", "MARTe2 FileWriter CSV", (".csv",), "filewriter:write_csv", has_cycles=True),
    )
}

if TYPE_CHECKING:
    FormatName = str
else:
    FormatName = Literal[tuple(FORMATS)]  # The command line makes its choices of this.


def format_of(path: str | os.PathLike[str], name: str | None = None) -> Format:
    """The format that is named, or else the one that the path's extension stands for."""
    if name:
        if name not in FORMATS:
            raise PipelineError(f"there is no format {name!r}; choose one of {', '.join(FORMATS)}")
        return FORMATS[name]
    for each in FORMATS.values():
        if Path(path).suffix.lower() in each.suffixes:
            return each
    suffixes = ", ".join(dict.fromkeys(each.suffixes[0] for each in FORMATS.values()))
    raise PipelineError(printable(f"the name {os.fspath(path)} tells no format; end it in one of {suffixes}"))
