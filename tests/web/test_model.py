"""The page's modules by themselves, on seeded inputs. Where the desktop does the same, it is the oracle."""

import copy
import json
import random
from pathlib import Path

import numpy as np
import pytest

from pipeline.errors import PipelineError
from pipeline.quantities import parse_number
from pipeline.viewer.model.units import quantity_text
from tests.client.producer import burst, held
from tests.quantities import cases as table
from tests.web.browser import Tab
from tests.web.plots import drawn, layout

UNITS = ["", "V", "kA", "s", "ms", "Hz", "keV", "degC", "m/s", "%", "cm", "hPa", "1e19 m^-3"]


@pytest.fixture(scope="module")
def call(browser, shared_hub):
    """`call(module, name, cases)` applies a function to each case's arguments. A Refusal gives None,
    or with `reasons` its message."""
    apply = """import(argument[0]).then((module) => argument[2].map((each) => {
      try { return module[argument[1]](...each); }
      catch (error) { if (error.constructor.name === "Refusal") return argument[3] ? error.message : null;
        throw error; }
    }))"""
    with browser.new_context() as context:
        tab = Tab(context.new_page(), f"http://127.0.0.1:{shared_hub.port}/").visit()
        yield lambda module, name, cases, reasons=False: tab.read(
            apply, [f"./{module}.js", name, cases, reasons]
        )
    assert tab.errors == []


@pytest.mark.parametrize(
    ("module", "name", "rows"),
    [
        ("typed", "parseNumber", table.READ),
        ("typed", "parseScale", table.SCALES),
        ("typed", "parseWhole", table.WHOLE),
        ("typed", "parseBits", table.BITS),
        ("units", "typedText", table.SHOWN),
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
