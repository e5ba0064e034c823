"""The trigger, the cursors, the measurements and the spectrum, with the real mouse and keys."""

import threading

import numpy as np
import pytest

from pipeline.protocol.settings import Calibration
from pipeline.viewer.model.layout import Plot
from pipeline.viewer.render.theme import DARK
from pipeline.viewer.widgets.fields import FieldNote
from pipeline.viewer.widgets.forms import LineDialog
from pipeline.viewer.widgets.sources import CalibrationDialog
from pipeline.viewer.widgets.trigger_bar import KINDS
from tests.viewer.producers import MS_NS, stacked
from tests.viewer.screen import WHEEL_IN, runs

SHORT = {"span_ns": 100 * MS_NS, "size_pt": (1280, 560)}


@pytest.fixture
def trigger(bench):
    trigger = bench.client.trigger()
    yield trigger
    trigger.lock(False)
    trigger.remove()  # This resets it, and drops its capture.
    bench.client.calibrate(Calibration(source="rig", signal="Sine"))


def note(screen):
    found = FieldNote.of(screen.window)
    return found.text() if found.isVisible() else ""


def capture(screen):
    before = screen.navigation.capture
    screen.press("a")
    screen.wait(lambda: screen.navigation.capture not in (None, before))
    screen.move_away()
    screen.settle()
    return screen.navigation.capture


@pytest.mark.parametrize("way", ["run_dir", "url"])
def test_a_capture_is_set_up_armed_shown_at_zero_and_zoomed(bench, trigger, open_screen, way):
    screen = open_screen(getattr(bench, way), stacked([Plot("Sine", "#54ccfa", scaling="manual")], **SHORT))
    editors, badge = screen.window.trigger_bar.editors, screen.window.view_bar.badge
    screen.settle()
    screen.choose(editors["signal"], "Sine")
    screen.choose(editors["edge"], "Falling")
    screen.choose(editors["mode"], "Single")
    screen.enter(editors["threshold"], "1000 mV")
    screen.enter(editors["window_s"], "10ms")
    screen.enter(editors["pre_percent"], "30")
    screen.enter(editors["window_s"], "700")
    screen.wait(lambda: note(screen) == "Window: must be at most 600 s, not 700 s. Not applied.")
    screen.press("Escape")
    screen.wait(lambda: not note(screen))
    screen.wait(lambda: trigger.status().settings.pre_percent == 30)
    assert (editors["window_s"].text(), editors["threshold"].text(), badge.text) == ("10 ms", "1 V", "IDLE")

    first = capture(screen)
    screen.wait(lambda: badge.text == "TRIGGERED")
    assert {"-2 ms", "0 ms", "6 ms"} <= set(screen.texts())
    zero, ink = 0.3 * screen.pane().plot.width_px, screen.ink()
    assert np.flatnonzero(screen.where(DARK.warning, screen.pane().plot).mean(axis=0) > 0.4) == pytest.approx(
        [zero], abs=1
    )
    before, after = (np.flatnonzero(ink[:, round(zero) + side]).mean() for side in (-20, 20))
    assert before < screen.row_of(1) < after
    assert (before + after) / 2 == pytest.approx(screen.row_of(1), abs=1)

    screen.click(screen.on_plot(zero), WHEEL_IN, 12)
    screen.wait(lambda: screen.timeline.span_ns < 200_000)
    screen.settle()
    assert len(screen.window.drawing().dots[0].x_px) == pytest.approx(screen.timeline.span_ns / 10_000, abs=1)
    scale = screen.pane().shown[0].scale
    assert capture(screen).time_ns > first.time_ns
    assert (screen.timeline.span_ns, screen.pane().shown[0].scale) == (10 * MS_NS, scale)
    screen.press("l")
    screen.wait(lambda: (screen.status.mode.text, screen.timeline.span_ns) == ("LIVE", 100 * MS_NS))


def test_the_trace_sweeps_in_while_collecting(bench, trigger, open_screen):
    trigger.set("Square", threshold=1, window_s=30, pre_percent=1, mode="single")
    screen = open_screen(bench, stacked([Plot("Square", "#54ccfa")], **SHORT))
    badge = screen.window.view_bar.badge
    screen.wait(lambda: screen.state.trigger.settings.signal)
    screen.click(screen.on_button("arm"))
    screen.wait(lambda: badge.text == "COLLECTING" and screen.timeline.span_ns == 30_000 * MS_NS)
    screen.settle()
    reached, fill = np.flatnonzero(screen.ink().any(axis=0))[-1], badge.fill
    assert reached < screen.pane().plot.width_px / 2
    screen.wait(lambda: np.flatnonzero(screen.ink().any(axis=0))[-1] > reached + 10 and badge.fill > fill)
    screen.click(screen.on_button("disarm"))
    screen.wait(lambda: badge.text == "IDLE")


def test_the_badge_shows_the_fill(bench, trigger, open_screen):
    trigger.set("Square", threshold=1, window_s=500, pre_percent=100).arm()
    badge = (screen := open_screen(bench, stacked([], **SHORT))).window.view_bar.badge
    screen.wait(lambda: badge.text.startswith("ARMED") and badge.text.endswith("%"))
    assert badge.fill == pytest.approx(trigger.status().buffer_fill, abs=0.01)


def test_the_level_is_dragged(bench, trigger, open_screen):
    trigger.set("Sine", threshold=-1)
    screen = open_screen(bench, stacked([Plot("Sine", "#54ccfa", scaling="manual")], **SHORT))
    screen.settle()
    screen.wait(lambda: "T" in screen.texts())
    screen.drag(screen.on_plot(100, screen.row_of(-1)), screen.on_plot(100, screen.row_of(1.5)))
    screen.wait(lambda: trigger.status().settings.threshold == pytest.approx(1.5, abs=0.03))
    line = np.flatnonzero(screen.where(DARK.warning, screen.pane().plot)[:, 7])
    assert line.mean() == pytest.approx(screen.row_of(1.5), abs=1.5)
    assert screen.timeline.is_live


def test_each_kind_shows_its_fields_in_one_row(bench, trigger, open_screen):
    trigger.set("Word", threshold=2)
    screen = open_screen(bench, stacked(["Word"], **SHORT))
    bar = screen.window.trigger_bar
    screen.wait(lambda: screen.state.trigger.settings.signal)
    special = {
        "width": "shorter_s",
        "window": "crossing",
        "runt": "upper",
        "dropout": "longer_s",
        "mask": "pattern",
    }
    for kind, caption in KINDS.items():
        screen.choose(bar.editors["kind"], caption)
        screen.wait(lambda kind=kind: trigger.status().settings.kind == kind)
        screen.wait(bar.editors[special.get(kind, "mode")].isVisible)
        assert bar.sizeHint().width() <= 1280
        if kind == "mask":
            screen.enter(bar.editors["mask"], "0b110")
            screen.wait(lambda: (trigger.status().settings.mask, bar.editors["mask"].text()) == (6, "0x6"))
    assert not bar.editors["threshold"].isVisible()


def test_a_qualifier_a_lock_and_a_second_trigger(bench, trigger, open_screen):
    trigger.set("Sine")
    screen = open_screen(bench, stacked(["Sine"], **SHORT))
    bar = screen.window.trigger_bar
    screen.wait(lambda: screen.state.trigger.settings.signal)
    screen.click(screen.on_button(bar.more))
    screen.choose(bar.editors["while"], "Word")
    screen.wait(bar.editors["above"].isEnabled)
    screen.enter(bar.editors["above"], "5")
    screen.wait(lambda: (found := trigger.status().settings.qualifier) and found.above == 5)
    screen.click(screen.on_button(bar.lock))
    screen.wait(lambda: trigger.status().locked and not bar.editors["threshold"].isEnabled())

    screen.click(
        screen.on_button(next(each for each in bar.more_bar.actions() if each.text() == "New trigger…"))
    )
    screen.dialog(LineDialog)
    screen.submit("hunt")
    screen.wait(lambda: screen.window.view_bar.trigger_name.currentText() == "hunt")
    screen.focus()
    screen.enter(bar.editors["window_s"], "20 ms")
    screen.press("t")
    screen.wait(lambda: screen.navigation.capture)
    assert (screen.navigation.capture.trigger, screen.timeline.span_ns) == ("hunt", 20 * MS_NS)
    assert (trigger.status().state, trigger.status().settings.window_s) == ("idle", 1)
    assert bench.client.trigger("hunt").status().settings.qualifier is None
    screen.choose(screen.window.view_bar.trigger_name, "default")
    screen.wait(lambda: bar.editors["window_s"].text() == "1 s" and screen.timeline.is_live)

    screen.choose(screen.window.view_bar.trigger_name, "hunt")
    screen.wait(lambda: screen.navigation.capture)
    bench.client.trigger("hunt").remove()
    screen.wait(lambda: "no longer has the trigger hunt" in screen.status.notice.text)
    screen.wait(lambda: screen.window.view_bar.trigger_name.currentText() == "default")
    assert (bar.editors["window_s"].text(), screen.timeline.is_live) == ("1 s", True)


def test_settings_are_sent_together_and_arm_arms_only_what_is_on_screen(bench, trigger, open_screen):
    trigger.set("Sine", kind="width", threshold=9, longer_s=1e-3, qualifier={"signal": "Word", "above": 5})
    trigger.stop()
    screen = open_screen(bench, stacked(["Sine"], **SHORT))
    editors = screen.window.trigger_bar.editors
    screen.wait(lambda: editors["above"].isVisible() and editors["shorter_s"].isVisible())
    screen.enter(editors["shorter_s"], "200 us")
    screen.click(screen.on_button("arm"))
    screen.wait(lambda: note(screen).startswith("Under: nothing is both") and "Not armed" in note(screen))
    assert (trigger.status().state, editors["shorter_s"].text()) == ("idle", "200 us")

    screen.click(screen.on_widget(editors["longer_s"]))
    screen.press("ctrl+a", "BackSpace")
    screen.click(screen.on_button("arm"))  # It takes no focus, so the field has not been left.
    screen.wait(lambda: trigger.status().state == "armed")
    status = trigger.status()
    assert (status.settings.longer_s, status.settings.shorter_s, status.stopped) == (None, 2e-4, False)
    assert (editors["shorter_s"].text(), note(screen)) == ("200 µs", "")

    screen.enter(editors["hysteresis"], "-1")
    screen.wait(lambda: note(screen) == "Hyst.: must be at least 0. Not applied.")
    screen.press("Escape")
    screen.wait(lambda: (editors["hysteresis"].text(), note(screen)) == ("0 V", ""))


def test_calibration_turns_over_the_trace_its_trigger_and_its_figures(bench, trigger, open_screen):
    trigger.set("Sine", window_s=0.04, pre_percent=50, mode="single")
    screen = open_screen(bench, stacked([Plot("Sine", "#54ccfa")], **SHORT))
    editors = screen.window.trigger_bar.editors
    screen.settle()
    screen.menu(screen.on_target("legend"), "Calibration…")
    dialog = screen.dialog(CalibrationDialog)
    for name, text in (("scale", "-2"), ("offset", "1"), ("unit", "A")):
        dialog.fields[name].setText(text)
    screen.press("Return")
    screen.wait(lambda: editors["edge"].currentText() == "Falling")
    screen.focus()
    screen.choose(editors["edge"], "Rising")
    screen.enter(editors["threshold"], "0.5")
    screen.enter(editors["hysteresis"], "0.2")
    screen.wait(lambda: trigger.status().settings.hysteresis == 0.1)

    time_ns = capture(screen).time_ns
    raw = bench.client.read("Sine", time_ns - 10_000, time_ns + 10_000)
    assert np.interp(0, raw.time_ns - time_ns, 1 - 2 * raw.values) == pytest.approx(0.5, abs=1e-3)
    zero, ink = round(screen.column_of(time_ns)), screen.ink()
    assert (
        np.flatnonzero(ink[:, zero - 10]).mean()
        > screen.row_of(0.5)
        > np.flatnonzero(ink[:, zero + 10]).mean()
    )
    screen.press("m")
    screen.wait(lambda: {"Min": "-3 A", "Max": "5 A", "RMS": "3 A"}.items() <= screen.readout().items())


def test_cursors_and_measurements_give_known_answers(bench, trigger, open_screen):
    trigger.set("Square", threshold=1.5, window_s=0.1, pre_percent=5, mode="single")
    screen = open_screen(bench, stacked(["Square", "Sine"], **SHORT))
    screen.wait(lambda: screen.state.trigger.settings.signal)
    time_ns = capture(screen).time_ns
    screen.click(screen.on_button("cursors"))
    screen.click(screen.on_target("measure"))
    square = {
        "Pk-pk": "3 V",
        "Mean": "750 mV",
        "RMS": "1.5 V",
        "Frequency": "100 Hz",
        "Duty": "25 %",
        "Rise": "8 µs",
    }
    screen.wait(lambda: square.items() <= screen.readout(0).items())
    assert {"Std dev": "1.414 V", "Frequency": "50 Hz"}.items() <= screen.readout(1).items()
    for number, after_ms in enumerate((1, 56)):
        flag = screen.on_target("cursor", 0, lambda subject, number=number: subject == number)
        screen.drag(flag, screen.on_plot(screen.column_of(time_ns + after_ms * MS_NS)))
    screen.wait(lambda: {"At A": "3 V", "At B": "0 V", "ΔV": "-3 V"}.items() <= screen.readout().items())
    words = screen.window.readout.cursor_label.text().split()
    assert float(words[words.index("Δt") + 1]) == pytest.approx(55, abs=0.2)
    assert float(words[words.index("1/Δt") + 1]) == pytest.approx(1 / 0.055, abs=0.1)

    answering = threading.Event()
    screen.context.poller.workers["statistics"].submit(lambda: answering.wait(30), bool, pytest.fail)
    screen.look_at(time_ns + 4 * MS_NS, time_ns + 8 * MS_NS)
    screen.wait(lambda: screen.readout()["Mean"] == "…")  # And not the whole capture's.
    answering.set()
    screen.wait(lambda: screen.readout()["Mean"] == "0 V")


def test_a_spectrum_has_its_peak_where_the_sine_is(bench, open_screen):
    screen = open_screen(bench, stacked(["Sine"], span_ns=1000 * MS_NS))
    screen.settle()
    screen.press("space", "x")
    screen.wait(lambda: len(screen.plotted()) == 2 and len(screen.pane(1).shown[0].values))
    screen.menu(screen.on_plot(100, pane=1), "Window", "Flat top")
    screen.menu(screen.on_plot(100, pane=1), "Log frequency")
    screen.wait(lambda: screen.pane(1).shown[0].values.max() == pytest.approx(20 * np.log10(2), abs=0.02))
    screen.move_away()
    labels = {
        label.text: label.x_px - screen.pane(1).plot.left_px for label in screen.window.drawing().labels
    }
    column = labels["10 Hz"] + np.log10(5) * (labels["100 Hz"] - labels["10 Hz"])
    assert runs(screen.ink(1)[screen.row_of(3, 1)]).mean() == pytest.approx(column, abs=3)
    screen.point(screen.on_plot(column, pane=1))
    screen.wait(lambda: screen.status.pointer.text.startswith("Sine = 6.02"))
