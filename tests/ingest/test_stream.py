"""CONFIGs: how they are read, how they change, and their limits."""

from dataclasses import replace

import numpy as np
import pytest

from pipeline.wire import udps
from pipeline.wire.udps import PacketType, PublishMode, TimeMode
from tests.ingest.packets import MS, US, Format, S, bursts, scalar, signal
from tests.ingest.rig import BUDGET_BYTES


def stream(rig, form, numbers, *others):
    """Update k has k for its first signal, at k milliseconds."""
    rig.play((k * MS, form.update(k, k * MS, k, *others)) for k in numbers)


def test_a_new_config_keeps_the_history_and_the_clock_of_signals_that_stay(make_rig):
    before = Format(signal("v", "i8"), signal("gone"))
    after = Format(signal("v", "i8"), signal("new", "u1", 3))
    rig = make_rig(before)
    stream(rig, before, range(300), 1.5)
    rig.send(after.announcement(1))
    stream(rig, after, range(300, 600), 7)
    rig.wait()
    trace = rig.read()
    assert trace.values.tolist() == list(range(600))
    assert set(np.diff(trace.time_ns)) == {MS}
    assert (rig.causes(), rig.troubles) == (["config"], {"config_changes": 1})
    assert (rig.read("gone").values.tolist(), rig.read("new").values.tolist()) == ([1.5] * 300, [7] * 900)


def test_updates_that_are_held_back_are_read_by_the_config_that_they_came_under(make_rig):
    before, after = scalar(), Format(signal("v", "f8"))
    rig = make_rig(before)
    stream(rig, before, [*range(200), 201, 202])
    rig.send(after.announcement(1))
    stream(rig, after, range(203, 300))
    rig.wait()
    assert rig.read().values.tolist() == [k for k in range(300) if k != 200]
    assert rig.troubles == {"config_changes": 1, "lost_updates": 1}


@pytest.mark.parametrize("silence_ns", [0, S])
def test_a_producer_may_restart_with_another_config(make_rig, silence_ns):
    before, after = scalar(), Format(signal("v", "i8"), signal("new"))
    rig = make_rig(before)
    stream(rig, before, range(300))
    rig.send(after.announcement(), 300 * MS + silence_ns)
    rig.play(((300 + k) * MS + silence_ns, after.update(k, k * MS, 300 + k, 0)) for k in range(20))
    rig.wait()
    assert rig.read().values.tolist() == list(range(320))
    assert rig.counters.lost_updates == 0


def test_a_new_time_signal_hides_no_history(make_rig):
    before, after = scalar(), Format(signal("t", "u8"), signal("v", "i8", 100, TimeMode.FIRST_SAMPLE, 1e3))
    rig = make_rig(before)
    stream(rig, before, range(300))
    rig.send(after.announcement(1))
    rig.play(((400 + 100 * k) * MS, after.update(300 + k, S, k * 100 * MS, -1)) for k in range(3))
    rig.wait()
    assert rig.read().values.tolist() == [*range(300), *[-1] * 300]


def test_an_unchanged_config_resets_nothing(make_rig):
    rig = make_rig(form := scalar())
    stream(rig, form, range(100))
    for first in range(100, 600, 50):
        stream(rig, form, [first, first + 2])
        rig.send(form.announcement(first))
        rig.send(form.update(first + 1, (first + 1) * MS, first + 1))
        stream(rig, form, range(first + 3, first + 50))
    rig.wait()
    assert rig.read().values.tolist() == list(range(600))
    assert (rig.causes(), rig.troubles) == ([], {"reordered_updates": 10})


@pytest.mark.parametrize("mode", [PublishMode.STRICT, PublishMode.ACCUMULATE])
def test_an_empty_config_is_a_source_without_signals(make_rig, mode):
    rig = make_rig(empty := Format(mode=mode))
    rig.play((k * MS, empty.update(k, k * MS)) for k in range(10))
    rig.wait()
    assert (rig.store.signals(), rig.counters.updates, rig.troubles, rig.stream.notes) == ([], 10, {}, [])
    for form, numbers in ((scalar(), range(10, 500)), (empty, ()), (scalar(), range(500, 600))):
        rig.send(form.announcement())
        stream(rig, form, numbers)
    rig.wait()
    assert rig.read().values.tolist() == list(range(10, 600))


def test_4096_signals(make_rig):
    form = Format(*(signal(f"s{number}", ("i2", "f4", "u8")[number % 3]) for number in range(4096)))
    rig = make_rig(form)
    rig.play((k * MS, form.update(k, k * MS, *range(k, k + 4096))) for k in range(5))
    rig.wait()
    for number in (0, 255, 256, 2050, 4095):
        assert rig.read(f"s{number}").values.tolist() == list(range(number, number + 5))
    assert rig.troubles == {}


@pytest.mark.parametrize(
    ("refused", "limits", "words"),
    [
        (Format(*(signal(f"s{k}") for k in range(4097))), {}, "limit of 4096 (MaxSignals)"),
        (Format(*(signal(f"s{k}") for k in range(2000))), {"max_signals": 2}, "limit of 2 (MaxSignals)"),
        (Format(signal("a", "u1", 2**24)), {}, "(MaxUpdateMB)"),
        (Format(signal("a", "f8", 2**32 - 1, num_cols=2**32 - 1)), {}, "(MaxUpdateMB)"),
        (Format(signal("a", "u1", 2**21)), {"max_unfinished_bytes": 2**20}, "(MaxUnfinishedMB)"),
        (Format(signal("a"), signal("a")), {}, "2 signals named 'a'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refused_config_names_the_limit_and_spares_the_history(make_rig, refused, limits, words):
    rig = make_rig(form := scalar(), **limits)
    stream(rig, form, range(100))
    rig.send(refused.announcement(1))
    rig.wait()
    (note,) = rig.stream.notes
    assert words in note
    assert rig.troubles == {"bad_config": 1}
    assert rig.read().values.tolist() == list(range(100))
    rig.send(form.announcement(2))
    rig.wait()
    assert rig.stream.notes == []


def test_data_of_a_refused_config_is_not_read_by_the_one_before(make_rig):
    rig = make_rig(form := Format(signal("v", "i8"), signal("w", "i8")))
    stream(rig, form, range(100), 0)
    rig.send((refused := Format(signal("a", "f8"), signal("a", "f8"))).announcement(1))
    stream(rig, refused, range(100, 200), 0)
    rig.wait(S)
    assert rig.read().values.tolist() == list(range(100))
    assert "2 signals named" in rig.stream.notes[0]


def test_the_largest_update_is_kept(make_rig):
    values = np.arange(2**24 - 8).astype(np.uint8)
    rig = make_rig(form := Format(signal("v", "u1", len(values), rate_hz=1e8)))
    rig.send(form.update(0, 0, values)[::-1])
    rig.wait()
    assert np.array_equal(rig.read().values, values)


def test_an_oversized_update_is_counted_once(make_rig):
    rig = make_rig(form := scalar(mode=PublishMode.ACCUMULATE), max_update_bytes=4096)
    rig.play((k * MS, form.update(k, k * MS, k, cycles=3000 if k == 5 else 1)) for k in range(10))
    rig.wait(S)
    assert rig.read().values.tolist() == [0, 1, 2, 3, 4, 6, 7, 8, 9]
    assert rig.troubles == {"oversized_updates": 1, "lost_updates": 1}


def test_unfinished_updates_give_way_when_they_fill_their_memory(make_rig):
    rig = make_rig(form := Format(signal("v", "u1", 100_000)), max_unfinished_bytes=2**20)
    for k in range(50):
        rig.send(form.update(k, k * US, k, datagram_bytes=60_000)[: 2 if k in (0, 49) else 1], k * US)
    rig.wait(S)
    assert np.unique(rig.read().values).tolist() == [0, 49]
    assert rig.counters.unfinished_overflow >= 30
    assert (
        rig.counters.unfinished_overflow + rig.counters.incomplete_updates == rig.counters.lost_updates == 48
    )


@pytest.mark.parametrize("mode", [PublishMode.STRICT, PublishMode.ACCUMULATE])
@pytest.mark.parametrize("codes", [(9, 9), (8, 9)])
def test_type_9_is_float64_where_only_that_fits(make_rig, mode, codes):
    rig = make_rig(Format(signal("a", type_code=codes[0]), signal("v", type_code=codes[1]), mode=mode))
    sent = Format(signal("a", "f4" if codes[0] == 8 else "f8"), signal("v", "f8"), mode=mode)
    rig.play((k * MS, sent.update(k, k * MS, k, 0.1)) for k in range(50))
    rig.send(udps.fragment(PacketType.CONFIG, 1, rig.store.newest().catalog.config_payload))
    rig.play((k * MS, sent.update(k, k * MS, k, 0.1)) for k in range(50, 100))
    rig.wait()
    assert (rig.read("a").values.tolist(), rig.read().values.tolist()) == (list(range(100)), [0.1] * 100)
    assert (rig.causes(), rig.troubles) == ([], {})
    assert any("float64" in note for note in rig.stream.notes) == (codes == (9, 9))


def test_type_9_stays_float32_once_that_has_fitted(make_rig):
    rig, wide = make_rig(form := Format(signal("v", "f4"))), Format(signal("v", "f8"))
    rig.play((k * MS, (wide if k == 50 else form).update(k, k * MS, k)) for k in range(100))
    rig.wait()
    assert rig.read().values.dtype == np.float32
    assert rig.troubles == {"wrong_length": 1, "lost_updates": 1}


@pytest.mark.parametrize(
    ("time_elements", "mode", "rate_hz", "full_first", "offsets_us", "words"),
    [
        (1, TimeMode.FIRST_SAMPLE, 1e4, False, [0, 100, 200], None),
        (1, TimeMode.LAST_SAMPLE, 1e4, False, [-200, -100, 0], None),
        (1, TimeMode.FIRST_SAMPLE, 0, False, [0, 100, 200], None),
        (3, TimeMode.FULL_ARRAY, 0, False, [0, 10, 70], None),
        (3, TimeMode.FIRST_SAMPLE, 1e4, False, [0, 100, 200], None),
        (1, TimeMode.FULL_ARRAY, 1e4, False, [-200, -100, 0], "v: read as last-sample"),
        (3, TimeMode.FIRST_SAMPLE, 0, False, [0, 10, 70], "v: read as full-array"),
        (2, TimeMode.FULL_ARRAY, 1e4, False, [0, 100, 200], "v: read as first-sample"),
        (3, 1, 1e4, True, [0, 10, 70], "full-first"),
        (1, 2, 1e4, True, [0, 100, 200], "full-first"),
        (1, 3, 1e4, True, [-200, -100, 0], "full-first"),
    ],
)
def test_time_modes(make_rig, time_elements, mode, rate_hz, full_first, offsets_us, words):
    form = Format(signal("t", "u4", time_elements), signal("v", "i8", 3, mode, rate_hz))
    rig = make_rig(form, full_first=full_first)
    rig.play(
        (k * 300 * US, form.update(k, k, 300 * k + np.array([0, 10, 70][:time_elements]), k))
        for k in range(9)
    )
    rig.wait()
    anchors_ns = rig.read("t").time_ns[::time_elements, None]
    assert ((rig.read().time_ns.reshape(9, 3) - anchors_ns) / US).tolist() == [offsets_us] * 9
    assert [words in note for note in rig.stream.notes] == [True] * bool(words)


@pytest.mark.parametrize("fields", [{"time_signal_index": 9}, {"time_mode": 4, "time_signal_index": 0}])
def test_a_signal_without_a_usable_time_signal_goes_by_the_hrt(make_rig, fields):
    form = Format(signal("t", "u8"), replace(signal("v", "i8", 4, TimeMode.FIRST_SAMPLE), **fields))
    stream(rig := make_rig(form), form, range(10), 0)
    rig.wait()
    assert set(np.diff(rig.read().time_ns)) == {MS // 4}
    assert rig.stream.notes[0].startswith("v: timed by the hrt")


def test_bursts_with_time_between_them_are_not_joined(make_rig):
    rig = make_rig(form := bursts(10, 1e5, mode=TimeMode.FIRST_SAMPLE))
    rig.play((k * MS, form.update(k, k * MS, k * MS, k)) for k in range(10))
    rig.wait()
    assert rig.causes() == ["pause"] * 9


@pytest.mark.parametrize("had_room", [False, True])
def test_without_room_a_source_says_so_and_recovers(make_rig, had_room):
    rig, form = make_rig(), Format(signal("v", "i8"), signal("w"))
    if had_room:
        rig.send(scalar().announcement())
        stream(rig, scalar(), range(200))
    rig.allow(2**19)
    rig.send(form.announcement(1))
    stream(rig, form, range(200, 2000), 0)
    (note,) = rig.stream.notes
    assert "raise --memory" in note
    assert rig.writer.wanted_bytes > 2**19
    rig.allow(BUDGET_BYTES)
    stream(rig, form, range(2000, 4000), 0)
    rig.wait()
    kept = len(rig.read("w"))
    assert kept > 1000
    assert rig.read().values.tolist()[-kept:] == list(range(4000 - kept, 4000))
    assert rig.counters.before_config == 3800 - kept
    assert rig.troubles.keys() <= {"before_config", "config_changes"}
    assert rig.stream.notes == []
