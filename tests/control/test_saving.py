"""Saving, reloading and calibration, on a running hub."""

import json
from pathlib import Path

import pytest

from pipeline.bus.client import request
from pipeline.protocol.messages import Done, FileOutcome, ReloadConfig, SaveSources, SetCalibration
from pipeline.protocol.settings import Calibration
from tests.support.hub import silent_address


def calibrate(hub, **entry) -> Calibration:
    request(hub.instance, SetCalibration(entry=Calibration(**entry)), Done)
    return Calibration(**entry)


def ids(hub) -> dict[str, str]:
    return {source.settings.label: source.id for source in hub.state().sources}


@pytest.fixture
def file(hub):
    path = Path(hub.state().settings.sources_file)
    yield path
    path.write_text("[]")
    assert request(hub.instance, ReloadConfig(), FileOutcome).error == ""
    path.unlink()


def test_calibration_survives_control_and_an_identity_deletes_it(hub):
    calibrate(hub, source="a", signal="x", scale=2)
    replaced = calibrate(hub, source="a", signal="x", scale=3)
    only_a_unit = calibrate(hub, source="a", signal="y", unit="V")
    hub.kill("control")
    assert hub.state().calibration == (replaced, only_a_unit)
    for signal in "xy":
        calibrate(hub, source="a", signal=signal)
    assert hub.state().calibration == ()


def test_reloading_adds_what_is_missing_and_touches_no_live_source(hub, file):
    live_addr = silent_address()
    live, unlisted = hub.add_source(live_addr, "live"), hub.add_source(silent_address(), "unlisted")
    pid = hub.pid("ingest", live)
    calibrate(hub, source="live", signal="old", scale=2)
    entry = {"source": "live", "signal": "new", "offset": 1}
    file.write_text(
        json.dumps(
            [{"label": "live", "addr": silent_address()}, {"label": "new", "addr": silent_address()}, entry]
        )
    )

    for _ in range(2):
        assert request(hub.instance, ReloadConfig(), FileOutcome) == FileOutcome(path=str(file))

    state = hub.state()
    assert ids(hub) == {"live": live, "unlisted": unlisted, "new": state.sources[2].id}
    assert (state.sources[0].settings.addr, hub.pid("ingest", live)) == (live_addr, pid)
    assert hub.pid("ingest", state.sources[2].id) != pid
    assert state.calibration == (Calibration(**entry),)


def test_a_malformed_file_is_neither_applied_nor_overwritten(hub, file):
    kept = calibrate(hub, source="a", signal="x", scale=2)
    text = f'[{{"label": "good", "addr": "{silent_address()}"}},\n{{"addr": "bad address"}}]'
    file.write_text(text)
    for command in (ReloadConfig(), SaveSources()):
        assert "sources.json, line 2: addr" in request(hub.instance, command, FileOutcome).error
    assert (hub.state().sources, hub.state().calibration) == ((), (kept,))
    assert file.read_text() == text


def test_reloading_a_missing_file_keeps_the_calibration(hub, file):
    kept = calibrate(hub, source="a", signal="x", scale=2)
    assert f"there is no {file}" in request(hub.instance, ReloadConfig(), FileOutcome).error
    assert hub.state().calibration == (kept,)


def test_only_what_was_saved_outlives_the_hub_but_every_id_does(start_hub, tmp_path):
    first = start_hub("--data-dir", tmp_path, "--source", f"flag={silent_address()}")
    first.add_source(silent_address(), "saved")
    saved = calibrate(first, source="saved", signal="x", scale=2)
    assert request(first.instance, SaveSources(), FileOutcome) == FileOutcome(
        path=str(tmp_path / "sources.json")
    )
    first.add_source(silent_address(), "unsaved")
    calibrate(first, source="saved", signal="y", scale=2)
    assert ids(first) == {"flag": "s1", "saved": "s2", "unsaved": "s3"}
    token = first.state().settings.token
    first.stop()

    second = start_hub("--data-dir", tmp_path)  # In a new run directory, as after a reboot.
    assert ids(second) == {"saved": "s2"}
    assert (second.state().calibration, second.state().settings.token) == ((saved,), token)
    assert [second.add_source(silent_address(), label) for label in ("new", "unsaved")] == ["s4", "s3"]
