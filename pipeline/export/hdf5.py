"""HDF5: a group for each signal. Signals that share their times share those datasets, by hard links."""

from __future__ import annotations

import io
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from pipeline.export.job import ExportedSignal, Job, SignalGroup, block_samples, unique
from pipeline.protocol.results import Gap
from pipeline.text import printable

GAP_DTYPE = np.dtype([("start_ns", "<i8"), ("stop_ns", "<i8"), ("cause", "S8"), ("lost_updates", "<i8")])
GAP_CHUNK_ROWS = 64
_PACKED: dict[str, Any] = {
    "compression": "gzip",
    "compression_opts": 1,
    "shuffle": True,
    "rdcc_nbytes": 2**20,
}
"""How times are stored, which would otherwise be most of the file. The cache holds one chunk."""


def write(path: Path, job: Job) -> None:
    # With no cache of chunks, since each dataset would fill one of its own.
    with _DeferredErrorFile(path) as target, h5py.File(target, "w", track_order=True, rdcc_nbytes=0) as file:
        _describe(file, job.description())
        names = dict(zip(job.signals, unique(_link_name(each.name) for each in job.signals), strict=True))
        for signal, name in names.items():
            _describe(file.create_group(name), job.description_of(signal))
        for group in job.groups:
            _write_signals([file[names[signal]] for signal in group.signals], group, job, target)
        for signal, name in names.items():
            if "values" not in file[name]:
                shared, _ = _create([file[name]], [signal], job, chunk_rows=1, with_producer=False)
                _add_gaps(shared["gaps"], [signal.expired] if signal.expired else [])
        _describe(file, {"notes": "\n".join(job.notes())})
    target.check()


def _write_signals(nodes: list[Any], group: SignalGroup, job: Job, target: _DeferredErrorFile) -> None:
    rows = min(block_samples(len(nodes)), group.signals[0].samples)
    shared, values = _create(
        nodes, group.signals, job, chunk_rows=rows, with_producer=group.has_producer_times
    )
    expired, last_ns = group.signals[0].expired, None
    for each in job.typed_blocks(group, block_samples(len(nodes))):
        target.check()
        if last_ns is None and expired and expired.start_ns < each.time_ns[0]:
            _add_gaps(shared["gaps"], [Gap(expired.start_ns, int(each.time_ns[0]), "expired")])
        last_ns = int(each.time_ns[-1])
        _append(shared["time_s"], (each.time_ns - job.origin_ns) / 1e9)
        _append(shared["wallclock_ns"], each.time_ns)
        if each.producer_ns is not None:
            _append(shared["producer_ns"], each.producer_ns)
        _add_gaps(shared["gaps"], each.gaps)
        for dataset, array in zip(values, each.values, strict=True):
            _append(dataset, array)
    if last_ns is not None and expired and expired.stop_ns > last_ns:
        _add_gaps(shared["gaps"], [Gap(last_ns, expired.stop_ns, "expired")])


def _add_gaps(dataset: Any, gaps: Sequence[Gap]) -> None:
    if gaps:
        rows = [(gap.start_ns, gap.stop_ns, gap.cause, gap.lost_updates) for gap in gaps]
        _append(dataset, np.array(rows, GAP_DTYPE))


def _create(
    nodes: list[Any], signals: list[ExportedSignal], job: Job, *, chunk_rows: int, with_producer: bool
) -> tuple[dict[str, Any], list[Any]]:
    """Make the datasets that the HDF5 groups in `nodes` share, and each one's values."""

    def growing(node: Any, name: str, dtype: Any, rows: int = chunk_rows, **options: Any) -> Any:
        return node.create_dataset(name, (0,), dtype, maxshape=(None,), chunks=(rows,), **options)

    times = {"time_s": "<f8", "wallclock_ns": "<i8"} | ({"producer_ns": "<i8"} if with_producer else {})
    shared = {name: growing(nodes[0], name, dtype, **_PACKED) for name, dtype in times.items()}
    shared["gaps"] = growing(nodes[0], "gaps", GAP_DTYPE, GAP_CHUNK_ROWS)
    for node in nodes[1:]:
        node.update(shared)
    return shared, [
        growing(node, "values", job.dtype(each)) for node, each in zip(nodes, signals, strict=True)
    ]


def _append(dataset: Any, array: NDArray[Any]) -> None:
    rows = len(dataset)
    dataset.resize((rows + len(array),))
    dataset[rows:] = array


def _describe(node: Any, description: Mapping[str, Any]) -> None:
    for name, value in description.items():
        # HDF5's strings end at a NUL.
        node.attrs[name] = "\n".join(map(printable, value.split("\n"))) if isinstance(value, str) else value


def _link_name(name: str) -> str:
    """A signal's name, escaped as in a URL where HDF5 would read it as a path."""
    return re.sub(r"/|%(?=[0-9A-Fa-f]{2})|^\.$", lambda found: f"%{ord(found[0]):02X}", name) or "unnamed"


class _DeferredErrorFile(io.FileIO):
    """A file whose writes never fail, since HDF5 crashes the process once one of them has.

    From a failure on, what is written stays in memory. So its owner must `check` often, which raises the
    error.
    """

    def __init__(self, path: Path) -> None:
        super().__init__(path, "r+")
        self._failure: OSError | None = None
        self._unwritten: list[tuple[int, bytes]] = []

    def check(self) -> None:
        if self._failure:
            raise self._failure

    def write(self, data: Any, /) -> int:
        offset, rest = self.tell(), memoryview(data)
        try:
            while len(rest) and not self._failure:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self._failure = OSError(*error.args)  # Without a traceback, which would hold on to HDF5's buffer.
        if self._failure:
            self._unwritten.append((offset, bytes(data)))
        return len(data)

    def readinto(self, buffer: Any, /) -> int:
        offset, view = self.tell(), memoryview(buffer).cast("B")
        count = super().readinto(view) or 0
        view[count:] = bytes(len(view) - count)
        for at, data in self._unwritten:
            first, end = max(at, offset), min(at + len(data), offset + len(view))
            if first < end:
                view[first - offset : end - offset] = data[first - at : end - at]
        return len(view)

    def truncate(self, size: int | None = None, /) -> int:
        try:
            super().truncate(size)
        except OSError as error:
            self._failure = self._failure or error
        return size or 0
