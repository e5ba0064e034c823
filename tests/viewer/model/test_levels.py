"""A trigger's settings as the window shows and edits them."""

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from pipeline.analysis.detector import Detector
from pipeline.analysis.samples import calibrated
from pipeline.protocol.results import Trace
from pipeline.protocol.settings import Calibration
from pipeline.protocol.triggers import TriggerSettings
from pipeline.trigger.events import judge
from pipeline.viewer.model.catalogue import Catalogue
from pipeline.viewer.model.levels import edited, raw_fields, shown_fields
from tests.viewer.stand_in import T0_NS, seeded, signal

TIMES_NS = T0_NS + 1000 * np.arange(3000)
RAW, GATE = np.random.default_rng(0).integers(-4, 5, (2, 3000))
KINDS = {
    "edge": {},
    "width": {"longer_s": 2.05e-6},
    "dropout": {"longer_s": 4.05e-6},
    "leave": {"kind": "window", "upper": 5.5},
    "enter": {"kind": "window", "upper": 5.5, "crossing": "enter"},
    "runt": {"upper": 5.5},
    "slope": {"upper": 5.5, "shorter_s": 1.05e-6},
    "mask": {"mask": 6, "pattern": 2},
}


def catalogue_of(scale, offset):
    entries = (Calibration(source="rig", signal=name, scale=scale, offset=offset) for name in ("x", "gate"))
    return Catalogue((signal("x"), signal("gate"), signal("plain")), tuple(entries))


def hits_ns(fields, values, gate):
    settings = TriggerSettings(**fields)
    nowhere = np.empty(0, np.int64)
    found_ns = Detector(settings).feed(TIMES_NS, values, nowhere, nowhere).hits_ns
    if settings.qualifier:
        found_ns, _ = judge(settings.qualifier, Trace(TIMES_NS, gate), found_ns, TIMES_NS[-1])
    return (found_ns - T0_NS).tolist()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("edge", ["rising", "falling", "both"])
@pytest.mark.parametrize("scale", [-2, 2])
def test_the_hub_fires_where_the_shown_settings_would_on_the_shown_trace(kind, edge, scale):
    catalogue = catalogue_of(scale, 1)
    values, gate = (calibrated(each, catalogue.calibrations[0]) for each in (RAW, GATE))
    for bounds in (None, {"above": -1}, {"below": 3}, {"above": -4, "below": 7}):
        for levels in ({"threshold": 0.5, "hysteresis": 2}, {"threshold": 1}):
            given = {"kind": kind, "edge": edge, "qualifier": bounds and {"signal": "gate", **bounds}}
            shown = TriggerSettings(signal="x", **given | levels | KINDS[kind]).model_dump()
            raw = raw_fields(shown, catalogue)
            expected_ns = hits_ns(shown, RAW if kind == "mask" else values, gate)
            assert expected_ns
            assert hits_ns(raw, RAW, GATE) == expected_ns
            assert shown_fields(TriggerSettings(**raw), catalogue) == shown


@pytest.mark.parametrize("scale", [1, -0.3, 3.0517578e-4])
@pytest.mark.parametrize("offset", [0, 0.7, 1000, -273.15])
def test_a_level_reads_as_it_was_typed(scale, offset):
    catalogue = catalogue_of(scale, offset)
    for level in (0, 0.1, -1e-6, 12345.678):
        shown = TriggerSettings(signal="x", threshold=level, hysteresis=abs(level)).model_dump()
        assert shown_fields(TriggerSettings(**raw_fields(shown, catalogue)), catalogue) == shown


def test_an_upper_level_that_the_kind_does_not_use_is_not_shown():
    assert shown_fields(TriggerSettings(signal="x", upper=1), Catalogue())["upper"] is None


@pytest.mark.parametrize(
    ("span", "levels"), [((10, 30), (20, 25)), ((1000.01, 1000.03), (1000.02, 1000.025)), ((-1, 1), (0, 0.5))]
)
def test_levels_are_put_where_a_new_signal_is_seen(span, levels):
    fields = edited(edited(TriggerSettings().model_dump(), "signal", "x", span), "kind", "window", span)
    assert (fields["threshold"], fields["upper"]) == levels


ENDS = st.floats(-1e300, 1e300) | st.floats(-10, 10)
SPANS = st.none() | st.tuples(ENDS, ENDS).map(sorted) | st.just((-np.inf, np.inf))
CHANGES = st.tuples(st.just("signal"), st.sampled_from(["x", "plain", "gone"])) | st.tuples(
    st.just("kind"), st.sampled_from(["edge", "width", "window", "runt", "slope", "dropout", "mask", "start"])
)
STARTS = [{}, {"hysteresis": 9, "shorter_s": 1e-6}, {"mask": 1, "pattern": 2, "upper": -1, "longer_s": 5}]


@seeded
@given(st.sampled_from(STARTS), st.lists(st.tuples(CHANGES, SPANS), min_size=1, max_size=6))
@example({}, [(("signal", "x"), None), (("kind", "window"), [0.0, 1e-200])])
def test_any_changes_of_kind_and_signal_give_valid_settings(start, changes):
    settings, catalogue = TriggerSettings(**start), catalogue_of(-0.3, 1000)
    for (name, value), span in changes:
        fields = edited(shown_fields(settings, catalogue), name, value, span)
        settings = TriggerSettings(**raw_fields(fields, catalogue))
        assert getattr(settings, name) == value
