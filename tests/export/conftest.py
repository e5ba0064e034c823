import sys
from contextlib import closing

import numpy as np
import pytest

import pipeline
from pipeline.archive.layout import Manifest, save_manifest
from pipeline.cli.main import main
from pipeline.protocol.settings import Calibration
from pipeline.wire.udps import TimeMode
from tests.client.conftest import client, produce, where  # noqa: F401
from tests.client.ring_hub import RingHub
from tests.export.recordings import record
from tests.ingest.packets import MS, Format, signal
from tests.ingest.rig import Rig
from tests.store.conftest import open_rig, segment_name  # noqa: F401


@pytest.fixture(scope="session")
def plant_path(tmp_path_factory):
    """A recording of 297 cycles on two clocks, with a loss and a restart."""
    form = Format(
        signal("t", "u8"),
        signal("fast", "i2", 10, TimeMode.FIRST_SAMPLE, 10e3, unit="V"),
        signal("slow", "f4"),
        signal("id", "u8"),
        signal("profile", "f8", 4),
    )
    dice, rig, path = np.random.default_rng(0), Rig(form), tmp_path_factory.mktemp("plant")
    try:
        for start_ms, counters in [(0, np.r_[0:100, 103:200]), (1500, range(100))]:
            for counter in map(int, counters):
                slow = {5: np.nan, 6: np.inf, 7: -np.inf, 8: -0.0}.get(counter, dice.normal())
                values = dice.integers(-999, 999, 10), slow, 2**53 + 1 + 2 * counter, dice.normal(size=4)
                rig.send(
                    form.update(counter, counter * MS + 7, counter * MS, *values), (start_ms + counter) * MS
                )
        rig.wait()
        record(path, rig.store)
    finally:
        rig.close()
    calibration = Calibration(source="rig", signal="fast", scale=0.5, offset=-1, unit="kA")
    save_manifest(path, Manifest(kind="recording", created_ns=0, calibration=(calibration,)))
    return path


@pytest.fixture
def rings():
    with closing(RingHub()) as hub:
        yield hub


@pytest.fixture
def plant(plant_path):
    return pipeline.open(plant_path)


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    """Gives the exit status and the lines printed, the errors first."""
    (tmp_path / "out").mkdir()
    monkeypatch.chdir(tmp_path / "out")

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["streamhub", "export", *map(str, arguments)])
        with pytest.raises(SystemExit) as caught:
            main()
        printed = capsys.readouterr()
        return caught.value.code or 0, (printed.err + printed.out).splitlines()

    return run
