"""The desktop's side of the tables that it shares with the page."""

from decimal import Decimal

from pipeline.protocol.settings import Calibration
from pipeline.protocol.triggers import TriggerSettings
from pipeline.quantities import duration_text
from pipeline.viewer.model.catalogue import Catalogue
from pipeline.viewer.model.layout import first_layout, panes_of
from pipeline.viewer.model.levels import edited, raw_fields, shown_fields
from pipeline.viewer.model.scale import round_step
from pipeline.viewer.model.timeline import Interval, Timeline, elapsed_text, time_ticks
from pipeline.viewer.model.units import quantity_text
from tests.quantities import view_cases as cases
from tests.quantities.view_cases import ZERO_NS
from tests.viewer.stand_in import signal


def interval(start_ns, stop_ns):
    return Interval(ZERO_NS + start_ns, ZERO_NS + stop_ns)


def calibrated(scale, offset):
    return Catalogue((signal("x"),), (Calibration(source="rig", signal="x", scale=scale, offset=offset),))


def test_quantities_and_durations_are_written_as_the_tables_say():
    for value, unit, text in cases.QUANTITIES:
        assert quantity_text(value, unit) == text
    for duration_ns, text in cases.DURATIONS:
        assert duration_text(duration_ns) == text
    for duration_ns, text in cases.STOPWATCH:
        assert elapsed_text(duration_ns) == text


def test_axes_are_marked_as_the_tables_say():
    for least, step in cases.ROUND_STEPS:
        assert float(round_step(Decimal(str(least)))) == step
    for start_ns, stop_ns, width, labels in cases.TIME_TICKS:
        assert [tick.label for tick in time_ticks(interval(start_ns, stop_ns), ZERO_NS, width)] == labels


def test_time_is_zoomed_panned_fitted_and_followed_as_the_table_says():
    live = Timeline(span_ns=cases.S, stop_ns=ZERO_NS, origin_ns=ZERO_NS)
    steps = {
        "zoom": live.held().zoomed,
        "pan": live.panned,
        "fit": lambda *ends_ns: live.fitted(interval(*ends_ns)),
        "follow": lambda edge_ns, width_px: live.following(ZERO_NS + edge_ns, width_px),
    }
    for name, arguments, ends_ns in cases.TIME_STEPS:
        assert steps[name](*arguments).interval == interval(*ends_ns)


def test_levels_are_shown_and_sent_as_the_table_says():
    for raw, scale, offset, expected in cases.LEVELS:
        settings, catalogue = TriggerSettings(signal="x", **raw), calibrated(scale, offset)
        shown = shown_fields(settings, catalogue)
        assert {name: shown[name] for name in expected} == expected
        assert shown_fields(TriggerSettings(**raw_fields(shown, catalogue)), catalogue) == shown


def test_two_levels_stay_apart_in_raw_units():
    shown, scale, offset, levels = cases.CLOSE_LEVELS
    raw = raw_fields(TriggerSettings(signal="x", **shown).model_dump(), calibrated(scale, offset))
    assert (raw["threshold"], raw["upper"]) == levels


def test_an_edit_of_a_trigger_brings_what_the_table_says():
    for before, name, value, span, expected in cases.TRIGGER_EDITS:
        after = edited(TriggerSettings(signal="x", **before).model_dump(), name, value, span)
        assert {each: after[each] for each in expected} == expected


def test_keys_name_what_the_table_says():
    signals = (
        signal(name, source=id_, label=label, shape=shape) for id_, label, name, shape in cases.SIGNALS
    )
    catalogue = Catalogue(tuple(signals))
    for key, expected in cases.KEYS:
        entry = catalogue.find(key)
        assert (entry and [entry.hub_key, entry.title]) == expected


def test_the_first_layout_is_as_the_table_says():
    for signals, expected in cases.FIRST_LAYOUTS:
        entries = Catalogue(tuple(signal(*each) for each in signals)).entries
        panes = panes_of(first_layout(entries, ["#ffffff"], bare_names=True))
        assert sorted([plot.key for plot in pane.plots] for pane in panes) == expected
