"""The page's modules by themselves: on the tables that it shares with the desktop, and on seeded inputs."""

import copy
import json
import random
from pathlib import Path

import numpy as np
import pytest

from pipeline.errors import PipelineError
from pipeline.protocol.triggers import TriggerSettings
from pipeline.quantities import parse_number
from pipeline.viewer.model.units import quantity_text
from tests.client.producer import burst, held
from tests.gateway.web.browser import Tab
from tests.gateway.web.plots import drawn, layout
from tests.quantities import cases as table
from tests.quantities import view_cases

UNITS = ["", "V", "kA", "s", "ms", "Hz", "keV", "degC", "m/s", "%", "cm", "hPa", "1e19 m^-3"]


@pytest.fixture(scope="module")
def blank_tab(browser, shared_hub):
    with browser.new_context() as context:
        opened = Tab(context.new_page(), f"http://127.0.0.1:{shared_hub.port}/").visit()
        yield opened
    assert opened.errors == []


@pytest.fixture
def call(blank_tab):
    """`call(module, name, cases)` applies a function to each case's arguments. A Refusal gives None,
    or with `reasons` its message."""
    apply = """import(argument[0]).then((module) => argument[2].map((each) => {
      try { return module[argument[1]](...each); }
      catch (error) { if (error.constructor.name === "Refusal") return argument[3] ? error.message : null;
        throw error; }
    }))"""
    return lambda module, name, cases, reasons=False: blank_tab.read(
        apply, [f"./{module}.js", name, cases, reasons]
    )


@pytest.fixture
def apply(blank_tab):
    """`apply(function, cases)` is as `call`, for JavaScript that has the model's exports in `model`."""
    script = """Promise.all(["catalogue", "layout", "levels", "navigation", "times"].map(
      (name) => import(`./model/${name}.js`))).then((modules) => {
      const model = Object.assign({}, ...modules);
      const zeroNs = %dn;
      const range = (start, stop) => ({ startNs: zeroNs + BigInt(start), stopNs: zeroNs + BigInt(stop) });
      const signal = (name, unit = "V", dtype = "float32") =>
        ({ sourceId: "s1", sourceLabel: "rig", name, unit, dtype, shape: [], isTime: name === "Time" });
      const calibrated = (scale, offset) =>
        new model.Catalogue([signal("x")], [{ source: "rig", signal: "x", scale, offset }]);
      return argument.map((each) => (%s)(...each));
    })"""
    return lambda function, cases: blank_tab.read(script % (view_cases.ZERO_NS, function), cases)


def as_on_the_wire(fields):
    return {name.replace("er_s", "erSec"): value for name, value in fields.items()}


def trigger_settings(fields):
    return as_on_the_wire(TriggerSettings(signal="x", **fields).model_dump())


@pytest.mark.parametrize(
    ("module", "name", "rows"),
    [
        ("typed", "parseNumber", table.READ),
        ("typed", "parseScale", table.SCALES),
        ("typed", "parseWhole", table.WHOLE),
        ("typed", "parseBits", table.BITS),
        ("units", "typedText", table.SHOWN),
        ("units", "quantityText", view_cases.QUANTITIES),
        ("times", "durationText", view_cases.DURATIONS),
        ("times", "elapsedText", view_cases.STOPWATCH),
        ("scale", "roundStep", view_cases.ROUND_STEPS),
    ],
)
def test_quantities_are_read_and_shown_as_the_tables_say(call, module, name, rows):
    found = call(f"model/{module}", name, [row[:-1] for row in rows])
    assert [(*row[:-1], got) for row, got in zip(rows, found, strict=True)] == rows


def test_quantities_are_refused_for_the_tables_reasons(call):
    reasons = call("model/typed", "parseNumber", [row[:2] for row in table.REFUSED], reasons=True)
    assert [
        (row, got) for row, got in zip(table.REFUSED, reasons, strict=True) if row[2] not in str(got)
    ] == []


def test_typed_numbers_are_read_as_on_the_desktop(call):
    def expected(text, unit):
        try:
            return parse_number(text, unit)
        except PipelineError:
            return None

    numbers = [
        "1",
        "-2.5",
        "2,5",
        "1,500",
        "1.500",
        "1 500",
        "1,234.5",
        "1.234,5",
        ".5",
        "1e-3",
        "1e999",
        "",
        "nan",
    ]
    suffixes = ["", "k", " m", " u", " µs", " MA", " mV", " V", " parsec", " sec", "h", " T", " cm"]
    cases = [(number + suffix, unit) for number in numbers for suffix in suffixes for unit in UNITS]
    found = call("model/typed", "parseNumber", cases)
    assert [(case, got) for case, got in zip(cases, found, strict=True) if got != expected(*case)] == []


def test_quantities_are_written_as_on_the_desktop(call):
    rng = random.Random(1)
    cases = [(rng.uniform(-1, 1) * 10.0 ** rng.randint(-20, 20), rng.choice(UNITS)) for _ in range(500)]
    found = call("model/units", "quantityText", cases)
    assert [(case, got) for case, got in zip(cases, found, strict=True) if got != quantity_text(*case)] == []


def test_the_time_axis_is_marked_as_the_table_says(apply):
    labels = "(start, stop, width) => model.timeTicks(range(start, stop), zeroNs, width).map((t) => t.label)"
    assert apply(labels, view_cases.TIME_TICKS) == [row[-1] for row in view_cases.TIME_TICKS]


def test_time_is_zoomed_panned_fitted_and_followed_as_the_table_says(apply):
    step = """(name, [first, second]) => {
      const axis = new model.TimeAxis();
      axis.jump({ spanNs: 1e9, stopNs: zeroNs, originNs: zeroNs, isLive: name !== "zoom" });
      if (name === "fit") axis.fit(range(first, second));
      else axis[name](name === "follow" ? zeroNs + BigInt(first) : first, second);
      return [axis.range.startNs - zeroNs, axis.range.stopNs - zeroNs];
    }"""
    assert apply(step, view_cases.TIME_STEPS) == [list(row[-1]) for row in view_cases.TIME_STEPS]


def test_levels_are_shown_and_sent_as_the_table_says(apply):
    there_and_back = """(raw, scale, offset) => {
      const catalogue = calibrated(scale, offset);
      const shown = model.shownSettings(raw, catalogue);
      return [shown, model.shownSettings(model.rawSettings(shown, catalogue), catalogue)];
    }"""
    found = apply(there_and_back, [(trigger_settings(raw), *rest) for raw, *rest in view_cases.LEVELS])
    for (*_, expected), (shown, shown_again) in zip(view_cases.LEVELS, found, strict=True):
        assert {name: shown[name] for name in expected} == expected
        assert shown_again == shown


def test_two_levels_stay_apart_in_raw_units(apply):
    shown, scale, offset, levels = view_cases.CLOSE_LEVELS
    to_raw = "(shown, scale, offset) => model.rawSettings(shown, calibrated(scale, offset))"
    (raw,) = apply(to_raw, [(trigger_settings(shown), scale, offset)])
    assert (raw["threshold"], raw["upper"]) == levels


def test_an_edit_of_a_trigger_brings_what_the_table_says(apply):
    edit = """(before, name, value, span) =>
      model.edited(before, { [name]: value }, span && { low: span[0], high: span[1] })"""
    found = apply(edit, [(trigger_settings(before), *rest) for before, *rest in view_cases.TRIGGER_EDITS])
    for row, after in zip(view_cases.TRIGGER_EDITS, found, strict=True):
        expected = as_on_the_wire(row[-1])
        assert {name: after[name] for name in expected} == expected


def test_keys_name_what_the_table_says(apply):
    find = """(signals, key) => {
      const infos = signals.map(([sourceId, sourceLabel, name, shape]) =>
        ({ ...signal(name), sourceId, sourceLabel, shape }));
      const entry = new model.Catalogue(infos).find(key);
      return entry && [entry.hubKey, entry.title];
    }"""
    found = apply(find, [(view_cases.SIGNALS, key) for key, _ in view_cases.KEYS])
    assert found == [expected for _, expected in view_cases.KEYS]


def test_the_first_layout_is_as_the_table_says(apply):
    names = """(signals) => {
      const { entries } = new model.Catalogue(signals.map((each) => signal(...each)));
      return model.firstLayout(entries, 2).panes.map(({ plots }) => plots.map((p) => p.key.split(":")[1]));
    }"""
    assert apply(names, view_cases.FIRST_LAYOUTS) == [row[-1] for row in view_cases.FIRST_LAYOUTS]


def test_exported_floats_come_back_bit_for_bit(call):
    values = np.random.default_rng(2).integers(0, 0x7F800000, 1000, np.uint32).view(np.float32)
    texts = call("model/units", "exactText", [(value, "float32") for value in values.tolist()])
    assert (np.array(texts).astype(np.float32) == values).all()


def test_no_name_becomes_a_formula_or_another_cell(call):
    names = ["=A1", "+1", "-1", "@x", " =A1", "\t=A1", "a;=A1", "a,=A1", "a\n=A1", "a-b"]
    expected = ["'=A1", "'+1", "'-1", "'@x", "' =A1", r"\x09=A1", '"a;=A1"', '"a,=A1"', r"a\x0a=A1", "a-b"]
    assert call("hub/csv", "nameCell", [[name] for name in names]) == expected


def test_json_keeps_long_integers_and_leaves_strings_and_floats_alone(call):
    event = {
        "t": 1_800_000_000_123_456_789,
        "low": -(2**63),
        "f": 0.12345678901234568,
        "s": '" 9007199254740993',
    }
    assert call("hub/wire", "parseJson", [[json.dumps(event)]]) == [event]


def test_a_damaged_layout_is_refused_or_drawn_and_never_breaks_the_page(shared_hub, client, join, open_tab):
    def damaged():
        given = copy.deepcopy(whole)
        parents = [given, given["place"], given["panes"][0], *given["panes"][0]["plots"]]
        for parent in rng.choices(parents, k=2):
            parent[rng.choice(list(parent))] = rng.choice(oddities)
        return json.dumps(given)

    join(burst("int32"), "mutants").play_ramp(2)
    stop_ns = str(held(client, "mutants:v", 2000).time_ns[-1])
    whole = json.loads(Path(__file__).with_name("layout-version-1.json").read_text())
    whole["panes"] = whole["panes"][1:2]
    whole["panes"][0]["plots"][0]["key"] = "mutants:v"
    whole["place"] = {"stopNs": stop_ns, "originNs": stop_ns, "spanNs": 1e6, "capture": [5e5, 0]}
    oddities = [
        None,
        True,
        0,
        1,
        -1,
        100,
        1e16,
        5e-324,
        1.7e308,
        -1.7e308,
        "",
        "0",
        "1",
        "8" * 19,
        [],
        [0, 0],
        {},
    ]
    rng = random.Random(3)
    tab = open_tab(shared_hub, layout=layout(["mutants:v"]), viewport={"width": 640, "height": 480})
    drawn(tab)
    open_each = """import("./model/session.js").then(async ({ toLinkCode }) => {
      const banners = [];
      for (const text of argument) {
        history.replaceState(null, "", `#view=${toLinkCode(text)}`);
        dispatchEvent(new HashChangeEvent("hashchange"));
        await app.connection.ask("hello");
        await new Promise(requestAnimationFrame);
        banners.push(document.querySelector("[data-banner=link]").className);
      }
      return banners;
    })"""
    banners = tab.read(open_each, [damaged() for _ in range(80)])
    assert set(banners) == {"banner info", "banner warning"}
    tab.read(open_each, [json.dumps(whole)])
    assert drawn(tab, colour="#0000ff").stop_ns == int(stop_ns)
