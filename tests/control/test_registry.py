"""Control's state, with no socket or clock."""

import pytest

from pipeline.control.configuration import Configuration
from pipeline.control.data_directory import REMEMBERED_LABELS, SourceIds
from pipeline.control.registry import Registry
from pipeline.errors import PipelineError
from pipeline.protocol.messages import WINDOW_LEASE_S
from pipeline.protocol.settings import MIB, Calibration, HubSettings
from pipeline.protocol.source_settings import SourceSettings


def source(label: str, port: int, **settings) -> SourceSettings:
    return SourceSettings(label=label, addr=f"127.0.0.1:{port}", **settings)


def begin(ids: SourceIds | None = None, named: dict | None = None, **settings) -> Registry:
    configuration = Configuration(HubSettings(**settings), named or {})
    return Registry.begin(configuration, ids or SourceIds(), free_bytes=2**40, wall_offset_ns=0)


def ids_of(registry: Registry) -> dict[str, str]:
    return {s.settings.label: s.id for s in registry.state(0, 0).sources}


def test_a_label_keeps_its_id_while_numbers_are_never_reused():
    registry = begin()
    first = registry.add(source("a", 1), "1")
    registry.remove("a", "2")
    other = registry.add(source("b", 2), "3")
    again = registry.add(source("a", 3), "4")
    assert [(s.id, s.number) for s in (first, other, again)] == [("s1", 1), ("s2", 2), ("s1", 3)]


def test_a_cfg_node_takes_its_id_from_whoever_had_it():
    ids = SourceIds(next_serial=2, by_label={"old": "s1"})
    registry = begin(ids, {"a": "s1", "b": "s2"}, sources=[source("old", 1), source("a", 2), source("b", 3)])
    assert ids_of(registry) == {"old": "s3", "a": "s1", "b": "s2"}


def test_a_new_id_is_not_another_sources_label():
    assert ids_of(begin(sources=[source("a", 1), source("s1", 2)])) == {"a": "s2", "s1": "s3"}


def test_old_labels_are_forgotten_but_never_one_in_use():
    ids = SourceIds()
    for serial in range(REMEMBERED_LABELS + 10):
        ids.assign(str(serial), {"0", str(serial)})
    assert len(ids.by_label) == REMEMBERED_LABELS
    assert (ids.by_label["0"], ids.by_label.get("1")) == ("s1", None)


def test_a_retried_request_changes_nothing():
    registry = begin()
    assert registry.add(source("a", 1), "add") == registry.add(source("a", 1), "add")
    removed = registry.remove("s1", "remove")
    registry.add(source("a", 1), "add again")
    assert registry.remove("s1", "remove") == removed
    assert ids_of(registry) == {"a": "s1"}


@pytest.mark.parametrize(
    ("settings", "newcomer", "words"),
    [
        ({}, source("a", 2), "already labelled"),
        ({}, source("b", 1, silence_s=5), "already a source"),
        ({}, source("b", 2, clock="b"), "from itself"),
        ({}, source("b", 2, clock="c"), "labels no source"),
        ({"max_sources": 1}, source("b", 2), "MaxSources"),
        ({"memory_bytes": 8 * MIB}, source("b", 2), "MemoryMB"),
    ],
)
def test_a_refused_source_changes_nothing(settings, newcomer, words):
    registry = begin(sources=[source("a", 1)], **settings)
    before = registry.model_dump()
    with pytest.raises(PipelineError, match=words):
        registry.add(newcomer, "1")
    assert registry.model_dump() == before


def test_clocks_need_their_leader_and_no_circle():
    with pytest.raises(PipelineError, match="circle"):
        begin(sources=[source("a", 1, clock="b"), source("b", 2, clock="a")])
    with pytest.raises(PipelineError, match="'a' takes its clock from 'b'"):
        begin(sources=[source("a", 1, clock="b"), source("b", 2)]).remove("b", "1")


def test_a_reload_that_is_refused_is_not_half_applied():
    registry = begin(max_sources=2, sources=[source("a", 1)])
    before = registry.model_dump()
    with pytest.raises(PipelineError, match="MaxSources"):
        registry.reload([source("b", 2), source("c", 3)], [Calibration(source="b", signal="x", scale=2)])
    assert registry.model_dump() == before


def test_saving_leaves_out_configured_sources_and_keeps_what_they_hide():
    registry = begin(sources=[source("flag", 1)])
    registry.add(source("new", 2), "1")
    assert registry.sources_to_save([source("flag", 9), source("removed", 3)]) == [
        source("flag", 9),
        source("new", 2),
    ]


def test_the_widest_lease_sets_the_window_until_it_lapses():
    registry = begin()
    first = registry.state(0, 0)
    assert registry.state(1, 0) is first
    registry.want_window("wide", 60, now_s=0)
    registry.want_window("narrow", 30, now_s=10)
    states = [registry.state(now_s, 0) for now_s in (10, WINDOW_LEASE_S + 1, WINDOW_LEASE_S + 11)]
    assert [(s.window_s, s.version - first.version) for s in states] == [(60, 1), (30, 2), (10, 3)]


def test_modest_wants_are_met_and_the_greedy_share_the_rest():
    registry = begin(memory_bytes=400 * MIB, sources=[source(label, ord(label)) for label in "abc"])
    for number, wanted_mib in enumerate((20, 1000, 5000), start=1):
        registry.want_bytes(number, wanted_mib * MIB)
    assert [s.allowance_bytes / MIB for s in registry.state(0, 0).sources] == [20, 140, 140]


def test_a_step_of_the_hosts_clock_is_published_ahead_and_outlives_control():
    registry, hour_ns = begin(), 3600 * 10**9
    state = registry.state(10, host_offset_ns=-hour_ns)
    assert (state.wall_offset_ns, state.warnings) == (0, ())
    assert [state.correction.wall_ns(s * 10**9) for s in (10, 11)] == [10 * 10**9, 11 * 10**9 - hour_ns]
    successor = Registry.model_validate_json(registry.model_dump_json())
    assert successor.state(20, host_offset_ns=1000 - hour_ns) == state


@pytest.mark.parametrize(("armed_s", "is_met"), [(0, False), (9, True)])
def test_an_armed_triggers_window_comes_before_a_watchers(armed_s, is_met):
    """For the trigger's tenth of the watcher's window, the sources need 14 and 200 MiB of the 300."""
    registry = begin(memory_bytes=400 * MIB, sources=[source("slow", 1), source("fast", 2)])
    registry.want_window("watcher", 99, now_s=0)
    registry.want_window("trigger", 9, now_s=0, armed_s=armed_s)
    registry.want_bytes(1, 140 * MIB)
    registry.want_bytes(2, 2000 * MIB)
    found_mib = [s.allowance_bytes / MIB for s in registry.state(0, 0).sources]
    assert (found_mib[1] >= 200) == is_met
    assert sum(found_mib) == pytest.approx(300)
