"""Every trace has an axis, and nothing is cut off, on a small laptop and on a tablet."""

import pytest
from playwright.sync_api import expect

import pipeline
from pipeline import Signal
from tests.client.producer import Producer, held
from tests.gateway.web.plots import BLUE, drag, layout, look_at, picture, point
from tests.support.levels import LEVELS

LAPTOP = {"viewport": {"width": 1280, "height": 800}}
TABLET = {"viewport": {"width": 820, "height": 1180}, "has_touch": True, "is_mobile": True}
UPDATES = 20
KEYS = [f"levels:{name}" for name in LEVELS]

_CUT_OFF = """all => all.filter((element) => {
  const box = element.getBoundingClientRect();
  for (let outer = element; outer; outer = outer.parentElement) {
    const room = outer.getBoundingClientRect();
    if (getComputedStyle(outer).overflow === "visible") continue;
    if (outer === element && outer.scrollWidth > outer.clientWidth + 1) return true;
    if (box.right > room.right + 1 || box.bottom > room.bottom + 1) return true;
  }
  return false;
}).map((element) => element.textContent)"""
_AXES = (
    """grid.views[0].scene.bands.map(({ axes }) => axes.map(({ traces }) => traces.map((t) => t.title)))"""
)


@pytest.fixture(scope="module")
def times_ns(shared_hub):
    """Of a source that has stopped. Each signal stays at its level."""
    signals = [Signal("Time", "uint64", unit="ns")]
    signals += [Signal(name, "float64", unit=unit) for name, (_, unit) in LEVELS.items()]
    with pipeline.connect(shared_hub.run_dir) as client:
        with Producer(signals) as producer:
            producer.join(client, "levels")
            producer.play([{name: level for name, (level, _) in LEVELS.items()}] * UPDATES)
            found = held(client, "levels:high", UPDATES).time_ns
        yield found.tolist()
    shared_hub.remove_sources()


def cut_off(tab, selector):
    """The texts that a scrolled or clipped box hides, wholly or in part."""
    expect(tab.page.locator(selector).first).to_be_visible()
    picture(tab)  # The page has been laid out and painted.
    return tab.page.locator(selector).evaluate_all(_CUT_OFF)


def test_traces_share_a_scale_until_parted_and_each_has_an_axis(shared_hub, times_ns, open_tab):
    tab = open_tab(shared_hub, layout=layout(KEYS[:3]), **LAPTOP)
    shown = look_at(tab, times_ns[0], times_ns[-1])
    for colour, level in (("#00ff00", 100), (BLUE, 60)):
        assert shown.mask(colour)[round(shown.row_at(level)) - 1 :][:3].any(axis=0).mean() > 0.9
    current = "PlasmaCurrentFromRogowskiCoil"
    assert tab.read(_AXES) == [[["high", "low"], [current]]]
    expect(tab.page.locator(".legend .dim")).to_have_text(["", "", "A (right)"])

    low = tab.page.locator(".legend").get_by_role("button", name="low")
    low.click()
    tab.choose("Own scale")
    tab.reload()
    look_at(tab, times_ns[0], times_ns[-1])
    assert tab.read(_AXES) == [[["high"], ["low"]], [[current]]]

    low.click()
    tab.choose("Style and scale…")
    expect(tab.field("Per division")).to_have_value("2")
    tab.dialog.get_by_label("Scale").select_option("Per division")
    tab.button("Apply").click()
    expect(low).to_contain_text("2/div")
    assert picture(tab).scales[1] == [52, 68]


@pytest.mark.parametrize("device", [LAPTOP, TABLET], ids=["laptop", "tablet"])
def test_legends_and_measurements_are_whole(shared_hub, times_ns, open_tab, device):
    tab = open_tab(shared_hub, layout=layout(KEYS, KEYS[:1], columns=2), **device)
    look_at(tab, times_ns[0], times_ns[-1])
    for name in ("Shots", "Cursors"):
        tab.button(name).click()
    tab.wait_for_measurements("LoopVoltageAtTheMidplane", {"A": "-12.346 mV", "Rise time": "—"})
    tab.wait_for_measurements("LineAveragedElectronDensity (1e19 m^-3)", {"Max": "2.5"})
    assert cut_off(tab, ".legend span, .pane canvas, #measure th, #measure td") == []
    expect(tab.signal(KEYS[3])).to_contain_text("2.5 \N{MULTIPLICATION SIGN} 1e19 m^-3")
    is_cut = (
        "all => all.filter((each) => each.scrollWidth > each.clientWidth).map((each) => each.textContent)"
    )
    assert tab.page.locator("#signals .signal .value").evaluate_all(is_cut) == []


def test_a_shots_label_and_its_pin_are_whole(shared_hub, times_ns, open_tab):
    label = "baseline after the bake-out, with the snubber out and the new probe"
    with pipeline.connect(shared_hub.run_dir) as client:
        trigger, shots = client.trigger("legibility"), client.shots()
        trigger.set(KEYS[0], window_s=0.01, pre_percent=100, mode="single").force().wait(20)
        name = shots.keep("legibility", label=label, pinned=True).name
        try:
            tab = open_tab(shared_hub, layout=layout(KEYS[:1]), **TABLET)
            tab.page.locator("#panel-buttons").get_by_role("button", name="Shots").click()
            tab.field(f"Overlay {name}").check()
            expect(tab.page.locator("#overlay-bar")).to_contain_text(label)
            expect(tab.page.locator("#shots")).to_contain_text("pinned")
            assert cut_off(tab, ".shot .name, .shot .marks, #overlay-bar .name") == []
        finally:
            shots.pin(name, False)
            shots.delete(name)
            trigger.remove()


def test_a_tap_shows_the_nearest_values_until_a_tap_elsewhere(shared_hub, times_ns, open_tab):
    tab = open_tab(shared_hub, layout=layout([KEYS[0], KEYS[3]]), **TABLET)
    look_at(tab, times_ns[0], times_ns[4])
    values = tab.field("Values at the tap")
    tab.page.touchscreen.tap(*point(tab, 0.775))
    expect(values).to_contain_text("high = 100")
    expect(values).to_contain_text("LineAveragedElectronDensity = 2.5 \N{MULTIPLICATION SIGN} 1e19 m^-3")
    expect(values).to_be_in_viewport(ratio=1)
    tab.page.touchscreen.tap(*point(tab, -0.05))
    expect(values).to_be_hidden()


def test_keys_choose_move_and_fetch_the_cursors(shared_hub, times_ns, open_tab):
    def shares():
        offsets = "app.cursorsNs.map((each) => shared.timeline.originNs + BigInt(each))"
        return tab.read(f"((shared) => {offsets}.map((each) => shared.shareOf(each)))(app.navigation.shared)")

    def press(*keys):
        for key in keys:
            tab.page.keyboard.press(key)

    tab = open_tab(shared_hub, layout=layout(KEYS[:1]), **LAPTOP)
    look_at(tab, times_ns[0], times_ns[-1])
    press("j", "Shift+ArrowRight", ".", "j", "Shift+ArrowLeft", ",", ",")
    assert shares() == pytest.approx([0.321, 0.678], abs=1e-5)
    look_at(tab, times_ns[0], times_ns[2])
    press(",")
    assert shares()[1] == pytest.approx(1, abs=1e-5)
    plot_px = picture(tab).pixels.shape
    drag(tab, point(tab, 1 - 7 / plot_px[1], 1 - 21 / plot_px[0]), point(tab, 0.5))
    tab.field("Cursor B").press("ArrowDown")
    assert shares() == pytest.approx([0.5, 0.999], abs=0.0008)
