"""Layouts, from the command to the file, the rings and the push."""

import json

import numpy as np
import pytest

from pipeline import PipelineError, Signal
from pipeline.bus.client import request
from pipeline.control.data_directory import MAX_LAYOUTS, layout_table, read_layouts, write_layouts
from pipeline.protocol.messages import Done, SetLayout
from pipeline.protocol.settings import SignalLayout
from tests.gateway.producers import play, stream
from tests.support.waiting import wait_until
from tests.support.websocket import WebSocketClient

ENTRY = {"source": "rack é", "signal": "m", "layout": "rows"}
FORMAT_1 = json.dumps({"format": 1, "layouts": [ENTRY]}, indent=2, ensure_ascii=False)


def set_layout(hub, source, signal, layout):
    entry = SignalLayout(source=source, signal=signal, layout=layout)
    request(hub.instance, SetLayout(entry=entry), Done)
    return entry


def test_the_table_is_bounded_and_a_full_one_can_still_be_changed():
    full = [SignalLayout(source="a", signal=str(k), layout="vector") for k in range(MAX_LAYOUTS)]
    with pytest.raises(PipelineError, match="limited to 4,096 layouts"):
        layout_table([*full, SignalLayout(**ENTRY)])
    for layout, count in (("rows", MAX_LAYOUTS), ("burst", MAX_LAYOUTS - 1)):
        assert len(layout_table([*full, SignalLayout(source="a", signal="7", layout=layout)])) == count


def test_a_file_past_the_limit_is_refused_before_the_rest_is_validated(tmp_path):
    entries = [{**ENTRY, "signal": str(k)} for k in range(MAX_LAYOUTS + 1)]
    (file := tmp_path / "layouts.json").write_text(json.dumps({"format": 1, "layouts": [*entries, "fault"]}))
    with pytest.raises(PipelineError, match="at most 4096"):
        read_layouts(file)
    file.write_text(json.dumps({"format": 1, "layouts": entries[1:]}))
    assert len(read_layouts(file)) == MAX_LAYOUTS


def test_the_file_may_come_from_a_windows_editor(tmp_path):
    (file := tmp_path / "layouts.json").write_text(FORMAT_1, encoding="utf-8-sig", newline="\r\n")
    assert read_layouts(file) == (SignalLayout(**ENTRY),)


@pytest.mark.parametrize(
    "data",
    [
        b"",
        FORMAT_1[:-5].encode(),
        FORMAT_1.encode("cp1252"),
        FORMAT_1.replace("1", "2").encode(),
        FORMAT_1.replace("rows", "diagonals").encode(),
    ],
)
def test_a_damaged_file_is_not_overwritten(tmp_path, data):
    (file := tmp_path / "layouts.json").write_bytes(data)
    with pytest.raises(PipelineError, match=r"layouts\.json is damaged or from a later version"):
        write_layouts(file, ())
    assert file.read_bytes() == data


def test_layouts_outlive_control_and_the_hub_and_a_damaged_file_is_reported(start_hub, tmp_path):
    file, first = tmp_path / "layouts.json", start_hub("--data-dir", tmp_path)
    set_layout(first, "a", "gone", "vector")
    set_layout(first, "a", "m", "rows")
    kept = set_layout(first, "a", "m", "columns")
    first.kill("control")
    set_layout(first, "a", "gone", "burst")
    assert first.state().layouts == (kept,)
    first.stop()

    second = start_hub("--data-dir", tmp_path)
    assert second.state().layouts == (kept,)
    file.write_text("{")
    assert set_layout(second, "b", "p", "vector") in second.state().layouts
    assert any("the latest layouts are not saved" in warning for warning in second.state().warnings)
    second.stop()

    third = start_hub("--data-dir", tmp_path)
    assert any("layouts.json is damaged" in warning for warning in third.status()["warnings"])
    assert file.read_text() == "{"
    file.write_text(FORMAT_1)  # Mended, but not yet read.
    added = set_layout(third, "b", "p", "vector")
    assert (third.state().layouts, file.read_text()) == ((added,), FORMAT_1)


def test_channels_and_elements_reach_a_client(hub):
    def values(k):
        return {"M": 100 * k + np.arange(6).reshape(2, 3), "P": [k, -k]}

    signals = [Signal("M", "int16", (2, 3)), Signal("P", "float32", 2)]
    set_layout(hub, "rack", "M", "rows")
    set_layout(hub, "elsewhere", "M", "columns")
    with WebSocketClient(hub.url) as client, stream(client, signals, label="rack") as (source, streamer):
        set_layout(hub, "rack", "P", "vector")
        set_layout(hub, "rack", "Q", "vector")
        wait_until(lambda: any(note.startswith("Q: ") for note in hub.status()["sources"][0]["notes"]))
        play(streamer, range(5), 10**7, values)
        second_row = [100 * k + j for k in range(5) for j in (3, 4, 5)]
        wait_until(lambda: client.pushed(source, "M[1,:]") == second_row)
        wait_until(lambda: client.pushed(source, "P[1]") == [0, -1, -2, -3, -4])
        assert client.pushed(source, "M") == client.pushed(source, "P") == []
        traces = client.zoom("rack:M[0,:],rack:M[1,:]")["signals"]
        assert (len(traces), traces["rack:M[1,:]"]["v"]) == (2, second_row)
