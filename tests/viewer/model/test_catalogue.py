"""How signals are named and found, and how they are laid out at first."""

from itertools import product

import pytest

from pipeline.client.keys import resolve_known
from pipeline.protocol.settings import Calibration
from pipeline.viewer.model.catalogue import Catalogue
from pipeline.viewer.model.layout import PALETTE, first_layout, panes_of
from tests.viewer.stand_in import signal


def layout(*signals, bare_names=True):
    tree = first_layout(Catalogue(signals).entries, PALETTE, bare_names=bare_names)
    return tree and [" ".join(plot.key for plot in pane.plots) for pane in panes_of(tree)]


def test_keys_mean_what_they_mean_to_the_hub():
    labels = {"s1": "rig", "s2": "a:b"}
    counts = {"s1": {"x": 1, "y": 3, "y[1]": 1, "s2:x": 1}, "s2": {"x": 2, "z": 1}}
    signals = (
        signal(name, source=source, label=label, shape=(count,))
        for source, label in labels.items()
        for name, count in counts[source].items()
    )
    catalogue = Catalogue(tuple(signals))
    parts = ["", "s1:", "s2:", "rig:", "a:b:", "no:"], ["x", "y", "z", "s2:x", ""], ["", "[0]", "[1]", "[3]"]
    keys = list(map("".join, product(*parts)))
    expected = {key: str(found) for key, found in resolve_known(keys, labels, counts.get).items()}
    assert {key: entry.hub_key for key in keys if (entry := catalogue.find(key))} == expected


def test_a_title_has_its_source_only_if_needed_and_spells_out_control_characters():
    signals = signal("x"), signal("x", source="s2", label=""), signal("y\n\x1b[2J")
    assert [entry.title for entry in Catalogue(signals).entries] == ["rig:x", "s2:x", r"y\n\x1b[2J"]


@pytest.mark.parametrize(("scale", "ends"), [(-2, (-19, 1)), (1e308, None)])
def test_a_calibration_gives_the_unit_and_moves_the_range(scale, ends):
    calibration = Calibration(source="rig", signal="x", scale=scale, offset=1, unit="A")
    entry = Catalogue((signal("x", range=(0, 10), shape=(2,)),), (calibration,)).find("x[1]")
    assert (entry.unit, entry.range, entry.key) == ("A", ends, "rig:x[1]")


def test_a_few_signals_get_a_pane_each_and_time_stamps_none():
    assert layout(signal("Time"), signal("a"), signal("b"), bare_names=False) == ["rig:a", "rig:b"]
    assert (layout(signal("Time")), layout()) == (["Time"], None)


def test_the_integers_of_marte2s_timers_are_shown_only_if_there_is_nothing_else():
    names = "Counter", "Time", "AbsoluteTime", "DeltaTime", "State1_Thread1_CycleTime", "Gam_ExecTime"
    timers = [signal(name, "", "u4") for name in names]
    assert layout(*timers, signal("Probe", "", "i2"), signal("ReadTime")) == ["Probe", "ReadTime"]
    assert layout(*timers[:2]) == ["Counter"]


def test_signals_with_no_unit_share_a_pane_only_as_channels_of_one_thing():
    names = "Ip", "Vloop", "Coil1", "Coil2", "Coil3"
    assert layout(*(signal(name, "") for name in names)) == ["Ip", "Vloop", "Coil1 Coil2 Coil3"]


def test_many_signals_share_panes_by_source_unit_and_kind():
    others = signal("i", "A"), signal("j", "A", source="s2"), signal("p", shape=(8,), layout="vector")
    assert layout(*map(signal, "abcde"), *others) == ["a b c d", "e", "i", "j", "p", ""]
    assert len(layout(*(signal(f"x{number}") for number in range(4096)))) == 8
