"""Recordings to export, made with no hub."""

from dataclasses import replace

import pipeline
from pipeline.archive.copier import Copier
from pipeline.archive.layout import Manifest, SourceName, save_manifest
from pipeline.export.selection import chosen_columns, extent_of
from pipeline.export.write import export
from tests.store.rig import EVERYTHING, group_plan


def arrays(types, elements):
    """A signal group whose signals declare their shape, as a producer's do."""
    plan = group_plan(types, elements=elements)
    return replace(plan, signals=tuple(replace(each, shape=(elements,)) for each in plan.signals))


def record(path, store, label="rig", **options):
    """Adds a source."""
    path.mkdir(exist_ok=True)
    save_manifest(path, Manifest(kind="recording", created_ns=0))
    name = SourceName(id=f"s{len(list(path.iterdir()))}", label=label, addr="127.0.0.1:1")
    copier = Copier(path, name, store, "live", **options)
    while copier.advance(0.0):
        pass
    copier.close()
    return pipeline.open(path)


class AsIfLive:
    """An archive's queries alone, so that an export takes the way that it takes from a live hub."""

    def __init__(self, hub):
        self.signals, self.runs, self.read, self.read_first = hub.signals, hub.runs, hub.read, hub.read_first
        self.coverage, self.short_samples = hub.coverage, 0


def exported(hub, path, kind, *choices, is_live=False, range_ns=EVERYTHING, is_calibrated=False, **options):
    arguments = chosen_columns(hub, choices), *range_ns, extent_of(hub)[0]
    source = AsIfLive(hub) if is_live else hub
    return export(source, path, *arguments, format=kind, is_calibrated=is_calibrated, **options)
