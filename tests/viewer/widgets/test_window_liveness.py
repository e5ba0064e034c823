"""The window calls a view live only while its samples arrive, and shows what is done to a plant."""

import logging
import threading
import time
from contextlib import closing

import pytest

from pipeline.client.connect import connect
from pipeline.client.remote.connection import SILENCE_S
from pipeline.viewer.render.theme import DARK
from pipeline.viewer.widgets import window
from tests.client.producer import Producer, burst
from tests.debug.rig import Rig
from tests.support.hub import RunningHub
from tests.support.proxy import Proxy
from tests.support.waiting import wait_until
from tests.viewer.producers import BENCH, attach, stacked, streaming

SMALL = {"size_pt": (1100, 480)}
NOTICE_S = 8
"""It takes 3 s on an idle machine."""


@pytest.fixture(scope="module")
def plant(tmp_path_factory):
    with Rig() as rig:
        hub = RunningHub(tmp_path_factory.mktemp("hub"), f"--debug=motor=127.0.0.1:{rig.port}")
        yield hub, rig
        hub.stop()


@pytest.fixture(autouse=True)
def _quiet_plant(caplog):
    """The plant runs in this process, and logs each force as a warning. That is no fault of the window's."""
    caplog.set_level(logging.ERROR, "pipeline.debug")
    caplog.handler.setLevel(logging.NOTSET)


def alarms(screen):
    return [alarm.text for alarm in screen.window.alarms.shown]


def test_a_forced_or_paused_plant_shows_here_and_afar(plant, open_screen):
    hub, rig = plant
    screens = [open_screen(where, stacked([], **SMALL)) for where in (hub, hub.url)]
    with closing(rig.debugger()) as debugger:
        debugger.force("Gain", 4)
        cycle = debugger.pause().cycle
        wanted = [
            f"PAUSED: the loop of motor stopped after cycle {cycle}",
            "FORCED on motor: App.Data.Gain = 4",
        ]
        screens[0].wait(lambda: [alarms(each) for each in screens] == [wanted, wanted])
        for each in screens:
            assert each.window.alarms.isVisible()
            assert each.window.windowTitle().startswith("PAUSED · FORCED · ")
        debugger.unforce()
    screens[0].wait(lambda: not any(each.window.alarms.isVisible() for each in screens))
    assert [each.window.windowTitle() for each in screens] == ["", ""]


def test_nothing_looks_fresh_once_the_link_or_the_producer_stops(plant, stack, open_screen):
    hub, rig = plant
    streamer, proxy = attach(stack, hub, BENCH), stack.enter_context(Proxy(hub.port))
    screen = open_screen(f"ws://127.0.0.1:{proxy.port}", stacked(["Sine"], **SMALL))

    def shown():
        item, mode = screen.signal_item("Word"), screen.status.mode
        if item and item.text(1):
            return mode.text, mode.colour == DARK.good, item.parent().text(1), item.font(1).italic()
        return None

    with streaming(streamer), closing(rig.debugger()) as debugger:
        debugger.force("Gain", 4)
        screen.wait(lambda: shown() == ("LIVE", True, "●", False) and alarms(screen))
        with proxy.stalled():
            cut_s = time.monotonic()
            screen.wait(lambda: shown() == ("NOT CONNECTED", False, "unknown", True))
            assert time.monotonic() - cut_s < NOTICE_S
            screen.wait(lambda: "when last seen" in alarms(screen)[0])
        debugger.unforce()
        screen.wait(lambda: shown() == ("LIVE", True, "●", False) and not alarms(screen))
    streamer.close()
    screen.wait(lambda: shown() == ("NO DATA", False, "disconnected", True))
    screen.close()


def test_a_picture_that_comes_seconds_late_is_delayed_and_not_live(plant, stack, open_screen, monkeypatch):
    hub = plant[0]
    stack.enter_context(streaming(attach(stack, hub, BENCH, "late")))
    monkeypatch.setattr(window, "DELAY_S", 0.5)
    screen = open_screen(hub, stacked(["late:Sine"], **SMALL))
    screen.settle()
    downloaded, frames = threading.Event(), screen.context.poller.workers["frames"]
    frames.submit(lambda: downloaded.wait(30), bool, pytest.fail)  # Frames wait behind it.
    screen.wait(lambda: screen.status.mode.text == "DELAYED")
    tree = screen.window.signal_tree.tree
    assert {tree.topLevelItem(row).text(1) for row in range(tree.topLevelItemCount())} == {"unknown"}
    downloaded.set()
    screen.wait(lambda: (screen.status.mode.text, screen.status.mode.colour) == ("LIVE", DARK.good))


def test_a_long_reply_on_a_slow_link_is_no_silence(plant, stack):
    hub = plant[0]
    proxy = stack.enter_context(Proxy(hub.port, bytes_per_s=400_000))
    far = stack.enter_context(connect(f"ws://127.0.0.1:{proxy.port}"))
    producer = stack.enter_context(Producer(burst("float64")))
    producer.join(far, "distant")
    producer.play_ramp(100)
    wait_until(lambda: far.measure("distant:v").count == 100_000)
    reader, seen, began_s = threading.Thread(target=far.read, args=["distant:v"]), set(), time.monotonic()
    reader.start()
    wait_until(lambda: seen.add(far.is_answering) or not reader.is_alive())
    assert (seen, time.monotonic() - began_s > SILENCE_S) == ({True}, True)
