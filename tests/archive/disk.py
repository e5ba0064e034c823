"""An archive of a Rig's rings, written as the recorder writes it."""

from pipeline.archive.copier import Copier
from pipeline.archive.layout import (
    Manifest,
    SourceName,
    run_directories,
    save_manifest,
    segment_names,
    source_directory,
)
from pipeline.archive.source_reader import SourceReader
from pipeline.store.query.signal_reader import SignalReader

SOURCE = SourceName(id="s1", label="rig", addr="127.0.0.1:44500")


class Disk:
    def __init__(self, path, rig, store_id="live", **options):
        self.path, self._rig, self._store_id, self._options = path, rig, store_id, options
        path.mkdir(exist_ok=True)
        save_manifest(path, Manifest(kind="recording", created_ns=0))
        self.reader = SourceReader(source_directory(path, SOURCE.id), store_id)
        self.copier = self.new_copier()

    def new_copier(self):
        return Copier(self.path, SOURCE, self._rig.reader, self._store_id, **self._options)

    def catch_up(self, now_s=0.0):
        for _ in range(10_000):
            if not self.copier.advance(now_s):
                self.reader.forget()
                return self
        raise AssertionError("the copy never ends")

    def close(self):
        self.catch_up().copier.close()
        self.reader.forget()
        return self

    def crash(self):
        """The recorder is killed, and a successor takes over."""
        self.copier.abandon()
        self.copier = self.new_copier()

    def signal_reader(self, name="v", element=None, *, with_rings=False):
        self.reader.forget()
        return SignalReader(self._rig.reader if with_rings else None, name, element, disk=self.reader)

    def segments(self, level):
        runs = run_directories(self.reader.directory)
        return [run / str(name) for run in runs for name in segment_names(run) if name.level == level]
