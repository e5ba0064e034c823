import numpy as np
import pytest

from pipeline import PipelineError
from pipeline.export import long_csv
from pipeline.producer.replay.files import read_file
from pipeline.producer.replay.streams import ReadOptions
from tests.producer.replay.files import assert_same_bits, read, whole

CLEAN = "t [µs],Ip [kA],n\n0,1.234,7\n0.5,-0.25,8\n1000,1e-3,9\n"
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def csv(tmp_path):
    def write(text, encoding="utf-8"):
        (tmp_path / "data.csv").write_bytes(text.encode(encoding))
        return tmp_path / "data.csv"

    return write


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN, "utf-8"),
        (CLEAN.replace("\n", "\r\n"), "utf-8-sig"),
        (CLEAN.replace("\n", "\r").rstrip(), "utf-8"),
        (CLEAN.replace(",", "\t"), "utf-16"),
        ("# " + CLEAN.replace(",", ", "), "utf-8"),
        (CLEAN.replace("\n", "\nus,-,-\n", 1), "utf-8"),
        (EUROPEAN, "cp1252"),
        ("Shot 5, probes;;\n;;\nGain;10;\n" + EUROPEAN.replace("\n", "\n;;\n\n"), "utf-8"),
        ("sep=;\n" + EUROPEAN.replace("\n", ";;\n"), "utf-8"),
        ("".join('"' + line.replace(";", '","') + '"\n' for line in EUROPEAN.splitlines()), "utf-8"),
    ],
)
def test_a_spreadsheets_file_reads_like_a_clean_one(csv, text, encoding):
    (stream,) = read_file(csv(text, encoding), ReadOptions()).streams
    assert [(s.name, s.unit, s.dtype) for s in stream.signals] == [
        ("t", "µs", "float64"),
        ("Ip", "kA", "float64"),
        ("n", "", "int64"),
    ]
    times_ns, values = whole(stream)
    assert times_ns == [0, 500, 1_000_000]
    assert (values["Ip"].tolist(), values["n"].tolist()) == ([1.234, -0.25, 0.001], [7, 8, 9])


@pytest.mark.parametrize(
    ("text", "point", "comma"),
    [
        ('t,v\n0,"1,234"\n1,5\n', [1234, 5], [1.234, 5]),
        ("t;v\n0;1,234\n1;5\n", [1234, 5], [1.234, 5]),
        ("t;v\n0;1.234\n1;5\n", [1.234, 5], [1234, 5]),
        ("t;v\n0;1.234\n1;5,678\n", [1.234, 5678], [1234, 5.678]),
    ],
)
def test_a_mark_in_doubt_is_never_guessed(csv, text, point, comma):
    with pytest.raises(PipelineError, match=r"line 2 has '1.234' for 'v'.*--decimal comma"):
        read(csv(text))
    assert read(csv(text), decimal="point")[1]["v"].tolist() == point
    assert read(csv(text), decimal="comma")[1]["v"].tolist() == comma


@pytest.mark.parametrize(
    "cells", [("1,234.500", "-2,000,000"), ("1.234,500", "-2.000.000"), ("1\xa0234,5", "-2 000 000")]
)
def test_thousands_marks_that_can_be_nothing_else(csv, cells):
    assert read(csv("t;v\n0;{}\n1;{}\n".format(*cells)))[1]["v"].tolist() == [1234.5, -2e6]


def test_the_last_row_of_a_long_file_still_sets_the_type(csv):
    rows = "".join(f"{n},{n},{n}\n" for n in range(40_000))
    _, values, _ = read(csv(f"t,a,b\n{rows}40000,18446744073709551615,0.5\n"))
    assert_same_bits(values["a"], np.array([*range(40_000), 2**64 - 1], "u8"))
    assert_same_bits(values["b"], np.array([*range(40_000), 0.5]))


def test_missing_values_remarks_and_indices(csv):
    text = "time,W[3],ok,remark,big\n0,,TRUE,fine,9007199254740993\n1,#N/A,FALSE,,\n2,-Inf,TRUE,5 V,1\n"
    _, values, notes = read(csv(text))
    assert_same_bits(values["W[3]"], np.array([np.nan, np.nan, -np.inf]))
    assert values["ok"].tolist() == [1, 0, 1]
    assert [note.split()[0] for note in notes] == ["'remark'", "'big'"]


@pytest.mark.parametrize(
    ("text", "options", "step_ns"),
    [
        ("v,time_ms\n1,1\n2,3\n", {}, 2_000_000),
        ("T [MS],v,2\n1,1,0\n3,2,0\n", {}, 2_000_000),
        ("Time (min),v\n1,1\n3,2\n", {}, 120 * 10**9),
        ("Zeit,v\n1,1\n3,2\n", {"time": "Zeit", "time_unit": "ns"}, 2),
        ("timestamp,v\n1790000000.000000001,1\n1790000000.000000004,2\n", {}, 3),
        ("time,v\n2026-01-01 23:59:59.5,1\n2026-01-02 00:00:00,2\n", {}, 500_000_000),
        ("time,v\n2026-01-01T01:00:00+01:00,1\n2026-01-01T00:00:01Z,2\n", {}, 10**9),
        ("Shot 5\nv\n1\n2\n", {"rate_hz": 4}, 250_000_000),
        ("timestamp,v\n1790000000100000000,1\n1790000000200000000,2\n", {}, 10**8),
        ("timestamp,v\n1790000000100000,1\n1790000000200000,2\n", {}, 10**8),
        ("timestamp,v\n1790000000100,1\n1790000000200,2\n", {}, 10**8),
        ("Date,Time,v\n2026-03-01,23:59:59.5,1\n2026-03-02,00:00:00.0,2\n", {}, 500_000_000),
        ("Date;Time;v\n14.03.2026;10:00:00,5;1\n16.03.2026;10:00:01;2\n", {}, 172_800_500_000_000),
        ("time,v\n23:59:59.999999999,1\n00:00:00.000000002,2\n", {}, 3),
        ("time,v\n11:59 AM,1\n12:01 PM,2\n", {}, 120 * 10**9),
        ("time,v\n59:59.5,1\n00:00.1,2\n", {}, 600_000_000),
        ("time,v\n14.03.2026 10:00:00,1\n14.03.2026 10:00:01,2\n", {}, 10**9),
        ("time,v\n14 Mar 2026 10:00:00,1\n15 Mar 2026 10:00:00,2\n", {}, 86_400 * 10**9),
        ('time,v\n"Mar 14, 2026 11:59:59 PM",1\n"Mar 15, 2026 12:00:01 AM",2\n', {}, 2 * 10**9),
        ("time,v\n2026-10-25 02:59:59 CEST,1\n2026-10-25 02:00:00 CET,2\n", {}, 10**9),
        ("time,v\n12/03/2026,1\n13/03/2026,2\n", {}, 86_400 * 10**9),
        ("Date,v\n3/12/26,1\n3/13/26,2\n", {}, 86_400 * 10**9),
        ("time,v\n01/02/2026,1\n01/03/2026,2\n", {"date_order": "mdy"}, 86_400 * 10**9),
        ("time,v\n01/02/2026,1\n01/03/2026,2\n", {"date_order": "dmy"}, 28 * 86_400 * 10**9),
        ("time,v\n46082.5,1\n46082.5000115741,2\n", {}, 10**9),
        ("time,v\n46082.50069,1\n46082.50139,2\n", {"time_unit": "d"}, 60 * 10**9),
        ("DateTime,v\n46082.5,1\n46082.75,2\n", {}, 6 * 3600 * 10**9),
        ("Date,Time,v\n46082,0.999988426,1\n46083,0.000011574,2\n", {}, 2 * 10**9),
        ("time,v\n46082.5,1\n46082.501,2\n", {}, 10**6),
        ("Date,v\n20260331,1\n20260401,2\n", {}, 86_400 * 10**9),
        ("time,v\n20260301235959,1\n20260302000000,2\n", {}, 10**9),
        ("time,v\n2026-03-14 10:00 GMT+1,1\n2026-03-14 10:00 GMT+0,2\n", {}, 3600 * 10**9),
        ("Logger 5\n2026-03-14\nt,v\n0,1\n1,2\n", {}, 10**9),
        ("time,a,time_on,v\n0,1,5,1\n1,2,7,2\n", {}, 10**9),
        ("Date,Time,v\n46095,23:59:59,1\n46096,00:00:00,2\n", {}, 10**9),
        ("time,v\n2026-04-05 02:59:59 AEDT,1\n2026-04-05 02:00:00 AEST,2\n", {}, 10**9),
        ("time,v\n23:59:59,1\n25:00:00,2\n", {}, 3601 * 10**9),
        ("time,v\n0 days 23:59:59.5,1\n1 days 00:00:00,2\n", {}, 500_000_000),
        ("time,v\n08:00,1\n22:00,2\n", {}, 14 * 3600 * 10**9),
        ("Time \uff08ms\uff09,v \uff3bV\uff3d\n1,1\n3,2\n", {}, 2_000_000),
        ("CycleTime,tShot,v\n5,0.5,1\n4,0.75,2\n", {}, 250_000_000),
    ],
)
def test_times(csv, text, options, step_ns):
    times_ns, values, _ = read(csv(text), **options)
    assert (times_ns, values["v"].tolist()) == ([0, step_ns], [1, 2])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "it is empty"),
        ("t,v\n", "no rows under the header"),
        ("0,1\n1,2\n", "no header"),
        ("T,v\n0,1\n", "no column named time or t; give --rate, or --time with one of 'T', 'v'"),
        ("t [turns],v\n0,1\n", "unknown unit 'turns'"),
        ("t,v\n0,1\n1,2,5\n", "line 3 has 3 cells.*decimal comma"),
        ("t,v\n0,1\n1,oops\n", "line 3 has 'oops' for 'v'"),
        ('t,v\n0,"1,23.5"\n', "line 2 has '1,23.5' for 'v'.*--decimal"),
        ("t,v\n0,1\n\nsoon,2\n2,3\n", "line 4 has 'soon' for 't', which is not a time"),
        ("t,v\n01/02/2026,1\n01/03/2026,2\n", "line 2 has '01/02/2026'.*day from month.*--date-order"),
        ("t,v\n13/02/2026,1\n02/14/2026,2\n", "line 3 has '02/14/2026' for 't', which is not a time"),
        ("t,v\n2026-02-28 10:00:00,1\n2026-02-30 10:00:00,2\n", "line 3 .* not a time"),
        ("t,v\n46082.5,1\n46082.75,2\n", "seconds or a spreadsheet's date; give --time-unit"),
        ("tShot,RunTime,v\n0,5,1\n1,6,2\n", "any of 'tShot', 'RunTime'; give --time"),
        ("t,v\n26-03-14,1\n26-03-15,2\n", "may begin with its year or end with it"),
        ("t,v,w\n0,1,2\n1,2\n2,3,4\n", "line 3 has 2 cells"),
        ("t,v\n2,1\n2,1\n2,1\n", "does not rise"),
        ('t,v\n0,1\n1,"2\n', "check its quotes"),
        ("t,v\n" + "0,1\n" * 100 + "\0", "NULL byte"),
        ("PK\x03\x04", "zip archive"),
    ],
)
def test_a_fault_is_named(csv, text, cause):
    with pytest.raises(PipelineError, match=cause):
        read(csv(text))


@pytest.mark.parametrize(
    ("names", "unit_ns"),
    [
        ("time_millis timems time_msecs time-ms time.ms time_mSec time_ms_since_start millis", 10**6),
        ("TIMEUS time_uS time_micros timestampus time_microsec", 10**3),
        ("time_nanos TimeNs", 1),
        ("time_mins", 60 * 10**9),
        ("time_hrs", 3600 * 10**9),
        ("times time_d time_min_flux time_h_alpha TimeStamps", 10**9),
    ],
)
def test_a_unit_in_the_times_name(csv, names, unit_ns):
    for name in names.split():
        assert read(csv(f"{name},v\n0,1\n1,2\n"))[0] == [0, unit_ns], name


def test_a_scopes_over_range_is_infinite_and_its_finest_steps_are_noted(csv):
    _, values, notes = read(csv("t,v\n0,1\n2e-10,∞\n4e-10,-∞\n6e-10,2\n8e-10,3\n"))
    assert values["v"].tolist() == [1, np.inf, -np.inf, 2, 3]
    assert notes == ["its rows are less than 1 ns apart, the finest step there is, so they play slower"]


def test_a_day_that_could_be_a_month_is_noted_where_it_changes_nothing(csv):
    times_ns, _, (note,) = read(csv("time,v\n01/02/2026 10:00,1\n01/02/2026 10:01,2\n"))
    assert (times_ns, "tells day from month" in note) == ([0, 60 * 10**9], True)


@pytest.mark.parametrize(
    "header", ["Time,A,Time,B", "t1,A,t2,B", "Time (s),A,Time (s),B", "Time,A,Time.1,B", "t_A,A,t_B,B"]
)
@pytest.mark.parametrize("longer", ["", "0.2,3,,\n", "0.2,3\n", ",,0.4,30\n"])
def test_each_signal_keeps_its_own_times(csv, header, longer):
    a, b = read_file(csv(f"{header}\n0.0,1,0.05,10\n0.1,2,0.30,20\n{longer}"), ReadOptions()).streams
    (a,), (b,), is_a_longer = a.blocks(), b.blocks(), longer.startswith("0")
    assert a.time_ns.tolist() == [0, 10**8] + [2 * 10**8] * is_a_longer
    assert b.time_ns.tolist() == [5 * 10**7, 3 * 10**8] + [4 * 10**8] * longer.startswith(",")
    assert (a.values["A"][:2].tolist(), b.values["B"][:2].tolist()) == ([1, 2], [10, 20])


def test_columns_with_equal_times_share_a_stream_and_keep_distinct_names(csv):
    _, values, notes = read(csv("Time,V,Time,V\n0,1,0,3\n1,2,1,4\n"))
    assert {name: each.tolist() for name, each in values.items()} == {
        "Time": [0, 1],
        "V": [1, 2],
        "V_2": [3, 4],
    }
    assert notes == ["'V' is played as 'V_2'"]


@pytest.mark.parametrize("units", ["(ms),(V)", "[ms],[V]", "ms,V"])
@pytest.mark.parametrize("options", [{}, {"rate_hz": 500}])
def test_a_second_row_gives_the_units(csv, units, options):
    (stream,) = read_file(csv(f"Time,A\n{units}\n0,1\n2,3\n"), ReadOptions(**options)).streams
    assert [(signal.name, signal.unit) for signal in stream.signals] == [("Time", "ms"), ("A", "V")]
    assert whole(stream)[0] == [0, 2 * 10**6]


@pytest.mark.parametrize("blank", ["", "-"])
def test_a_row_of_units_need_not_have_the_times(csv, blank):
    (stream,) = read_file(csv(f"Time,A\n{blank},V\n0,1\n2,3\n"), ReadOptions()).streams
    assert [(signal.name, signal.unit) for signal in stream.signals] == [("Time", ""), ("A", "V")]


@pytest.mark.parametrize(
    ("times", "order", "note"),
    [
        ([0, 0.1, 0.3, 0.2, 0.4], [0, 1, 3, 2, 4], "sorted"),
        ([1, 0, 2, 3], [1, 0, 2, 3], "sorted"),
        ([1, 2, 3, 0, 4, 5], [3, 0, 1, 2, 4, 5], "sorted"),
        ([3, 2, 1, 0], [3, 2, 1, 0], "sorted"),
        (["00:00:01", "00:00:00", "23:59:59", "23:59:58"], [3, 2, 1, 0], "sorted"),
        (["23:59:58", "00:00:00", "23:59:59", "00:00:01"], [0, 2, 1, 3], "sorted"),
        ([0, 1, 2, 0, 1, 2], range(6), "starts again at row 4"),
        ([0, 2, 1, 3, 0, 1, 2, 3, 4, 5], [0, 2, 1, *range(3, 10)], "starts again at row 5"),
        ([*range(50), *range(20, 60)], range(90), "starts again at row 51"),
    ],
)
def test_rows_out_of_order_are_sorted_but_a_restart_stays(csv, times, order, note):
    _, values, notes = read(csv("t,v\n" + "".join(f"{time},{n}\n" for n, time in enumerate(times))))
    assert values["v"].tolist() == list(order)
    assert note in notes[0]


def test_a_long_shuffled_file_is_sorted(csv):
    rows = np.random.default_rng(0).permutation(80_000)
    times_ns, values, _ = read(csv("t [ns],v\n" + "".join(f"{n},{-n}\n" for n in rows)))
    assert times_ns == (-values["v"]).tolist() == list(range(80_000))


@pytest.mark.parametrize(
    ("first", "step_us", "error"), [(0, 250, 0), (2, 250, 0), (0, 300, 0.002), (0, 800, 0.002)]
)
def test_rounded_times_are_spaced_evenly(csv, first, step_us, error):
    rows = "".join(f"{1 + n * step_us // 1000 / 1000:.3f},{n}\n" for n in range(first, 1001))
    times_ns, _, (note,) = read(csv(f"t,v\n{rows}"))
    assert np.diff(times_ns) == pytest.approx(step_us * 1000, rel=error)
    assert "rounded" in note


def test_rounded_times_keep_a_pause(csv):
    times_ms = np.r_[0:10, 50:60]
    times_ns, _, _ = read(csv("t [ms],v\n" + "".join(f"{ms},1\n" for ms in times_ms.repeat(2))))
    assert times_ns == (times_ms[:, None] * 10**6 + [0, 500_000]).ravel().tolist()


@pytest.mark.parametrize(
    "footer", ["Total,,10", ",,10", "10,Total,10", "10,,10", "Sum,,10\nMean,,2.5", "Exported on 1 March"]
)
@pytest.mark.parametrize("options", [{}, {"rate_hz": 1}])
def test_totals_are_not_samples(csv, footer, options):
    _, values, notes = read(csv(f"t,remark,v\n1,,1\n2,,2\n3,,3\n4,,4\n{footer}\n"), **options)
    assert values["v"].tolist() == [1, 2, 3, 4]
    assert any(note.startswith("line 6 has") for note in notes)


def test_totals_under_a_long_file_are_no_signal_unless_one_is_called_that(csv):
    long = "signal,time_s,value\nIp,1,10\nIp,2,20\nTotal,3,30\n"
    _, values, notes = read(csv(long))
    assert (list(values), notes) == (["Ip"], ["line 4 has totals or a remark, and is left out"])
    streams = read_file(csv(long + "Total,4,40\n"), ReadOptions()).streams
    assert [len(next(stream.blocks()).time_ns) for stream in streams] == [2, 2]


def test_a_table_on_its_side_is_refused_before_it_is_read(csv):
    path = csv("".join(f"{name},{','.join(map(str, range(4096)))}\n" for name in ("t", "Ip")))
    with pytest.raises(PipelineError, match="line 1 has 4,097 columns, and the limit is 4,096"):
        read_file(path, ReadOptions())


def test_a_last_row_that_is_cut_short_is_left_out(csv):
    times_ns, _, notes = read(csv("t,v,w\n0,1,2\n1,2,3\n2,3"))
    assert (times_ns, notes) == ([0, 10**9], ["the last row, on line 4, is cut short, and is left out"])


def test_a_last_sample_that_happens_to_be_a_sum_stays(csv):
    assert read(csv("t,v\n0,1\n1,2\n2,3\n3,6\n"))[1]["v"].tolist() == [1, 2, 3, 6]


def test_our_own_export_comes_back_with_a_stream_for_each_set_of_times(tmp_path):
    fast_ns, dice = 1_790_000_000 * 10**9 + np.arange(30_000) * 333, np.random.default_rng(1)
    signals = {
        "=a,b": (fast_ns, dice.normal(size=30_000)),
        "slow": (fast_ns[::1000], np.full(30, 2**64 - 1, "u8")),
        "src:b": (fast_ns, dice.integers(-9, 9, 30_000)),
    }
    rows = (long_csv.rows(long_csv.name_cell(name), *data, fast_ns[7]) for name, data in signals.items())
    (tmp_path / "long.csv").write_bytes(long_csv.HEADER + b"".join(rows))
    streams = read_file(tmp_path / "long.csv", ReadOptions()).streams
    assert [[signal.name for signal in stream.signals] for stream in streams] == [["=a,b", "src:b"], ["slow"]]
    for times_ns, values in map(whole, streams):
        for name, got in values.items():
            assert times_ns == (signals[name][0] - fast_ns[0]).tolist()
            assert_same_bits(got, signals[name][1])


def test_a_stray_byte_far_down_is_harmless_in_a_remark_and_named_in_a_number(csv):
    rows = "t,v,remark\n" + "".join(f"{n},1,ok\n" for n in range(30_000))
    assert len(read(csv(f"{rows}30000,1,café\n", "cp1252"))[0]) == 30_001
    with pytest.raises(PipelineError, match=r"line 30002 has '1.' for 'v'"):
        read(csv(f"{rows}30000,1°,ok\n", "cp1252"))


def test_an_empty_signal_cell_is_refused_with_its_line(csv):
    path = csv("signal,time_s,value\nIp,0,1\nIp,1,2\n ,2,3\nIp,3,4\n")
    with pytest.raises(PipelineError, match="line 4 names no signal"):
        read(path)
    assert read(path, signals=("Ip",))[1]["Ip"].tolist() == [1, 2, 4]


@pytest.mark.parametrize(
    ("header", "line"),
    [("t,a\x81b", 1), ("t,v [\x81V]", 1), ("time,v\ns,\x81V", 2), ("#Time (uint32)[1],a\x81b (uint8)[1]", 1)],
)
def test_a_header_that_cannot_be_decoded_is_refused(csv, header, line):
    with pytest.raises(PipelineError, match=f"header on line {line} .* cannot be decoded .* as UTF-8"):
        read(csv(f"{header}\n0,1\n1,2\n", "latin-1"))


def test_a_name_far_down_that_cannot_be_decoded_is_refused(csv):
    rows = "signal,time_s,value\n" + "".join(f"Ip,{n},1\n" for n in range(30_000))
    with pytest.raises(PipelineError, match=r"line 30002 has 'T.', which cannot be decoded"):
        read(csv(f"{rows}T°,0,1\n", "cp1252"))


def test_a_name_may_have_the_replacement_character_itself(csv):
    assert list(read(csv("t,a\ufffdb\n0,1\n1,2\n"))[1]) == ["t", "a\ufffdb"]
