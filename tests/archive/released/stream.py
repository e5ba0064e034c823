"""What the released archives hold. `python -m tests.archive.released.stream` makes those of a new version.

Those of an older version are never made again: every later release must open them as they are.
"""

import shutil
import tempfile
from pathlib import Path

import numpy as np

import pipeline
from pipeline import Signal
from pipeline.archive.layout import VERSION
from pipeline.protocol.settings import Calibration
from tests.client.producer import Producer
from tests.support.hub import RunningHub
from tests.support.waiting import wait_until

UPDATES, LOST, BURST = 60, (20, 21), 10
SIGNALS = [
    Signal("Time", "uint64", unit="ns"),
    Signal("Stamps", "uint64", BURST, unit="ns"),
    Signal("Probe", "int16", BURST, unit="V", time_mode="first", rate_hz=1e4, time_signal="Time"),
    Signal("Uneven", "float32", BURST, time_mode="full", time_signal="Stamps"),
    Signal("Big", "uint64"),
    Signal("Tθ", "float32", unit="°C", range=(0, 255), quantise="uint8"),
]


def update(number):
    places = np.arange(BURST)
    return {
        "Time": number * 10**6,
        "Stamps": number * 10**6 + places * 10**5 + places**2,
        "Probe": number * BURST + places - 300,
        "Uneven": np.where(places == 3, [np.nan, np.inf][number % 2], number + places / 16),
        "Big": 2**53 + 1 + number,
        "Tθ": number,
    }


def _make(target, scratch):
    hub = RunningHub(scratch, "--history", "64M")
    try:
        with pipeline.connect(hub.run_dir) as client, Producer(SIGNALS, lost=LOST) as producer:
            producer.join(client, "rig")
            client.calibrate(Calibration(source="rig", signal="Probe", scale=-2, offset=1, unit="mT"))
            trigger = client.trigger().set("Probe", threshold=99.5, window_s=0.01, pre_percent=50).arm()
            client.recorder().start(scratch / "recording")
            producer.play(map(update, range(UPDATES)))
            trigger.wait(60)
            shot = client.shots().keep(number=47238, label="first plasma", pinned=True)
            client.recorder().stop()
            history = client.state.history_dir
            wait_until(lambda: client.recorder().status().history.oldest_ns, 60)
    finally:
        hub.stop()
    for kind, path in (("recording", scratch / "recording"), ("shot", shot.path), ("history", history)):
        shutil.copytree(path, target / kind)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        _make(Path(__file__).with_name(f"version-{VERSION}"), Path(directory))
