import numpy as np
import pytest

from pipeline import PipelineError
from pipeline.client import csv_rows
from pipeline.producer.replay.files import read_file
from pipeline.producer.replay.track import Reading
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
        (EUROPEAN, "cp1252"),
        ("Shot 5, probes;;\n;;\nGain;10;\n" + EUROPEAN.replace("\n", "\n;;\n\n"), "utf-8"),
        ("sep=;\n" + EUROPEAN.replace("\n", ";;\n"), "utf-8"),
        ("".join('"' + line.replace(";", '","') + '"\n' for line in EUROPEAN.splitlines()), "utf-8"),
    ],
)
def test_a_spreadsheets_file_reads_like_a_clean_one(csv, text, encoding):
    (track,) = read_file(csv(text, encoding), Reading()).tracks
    assert [(s.name, s.unit, s.dtype) for s in track.signals] == [
        ("t", "µs", "float64"),
        ("Ip", "kA", "float64"),
        ("n", "", "int64"),
    ]
    times_ns, values = whole(track)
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
    ("text", "reading", "step_ns"),
    [
        ("v,time_ms\n1,1\n2,3\n", {}, 2_000_000),
        ("T [MS],v,2\n1,1,0\n3,2,0\n", {}, 2_000_000),
        ("Time (min),v\n1,1\n3,2\n", {}, 120 * 10**9),
        ("Zeit,v\n1,1\n3,2\n", {"time": "Zeit", "time_unit": "ns"}, 2),
        ("timestamp,v\n1790000000.000000001,1\n1790000000.000000004,2\n", {}, 3),
        ("time,v\n2026-01-01 23:59:59.5,1\n2026-01-02 00:00:00,2\n", {}, 500_000_000),
        ("time,v\n2026-01-01T01:00:00+01:00,1\n2026-01-01T00:00:01Z,2\n", {}, 10**9),
        ("Shot 5\nv\n1\n2\n", {"rate_hz": 4}, 250_000_000),
    ],
)
def test_times(csv, text, reading, step_ns):
    times_ns, values, _ = read(csv(text), **reading)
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
        ('t,v\n0,"1,234.5"\n', "line 2 has '1,234.5' for 'v'.*--decimal"),
        ("t,v\n0,1\n\nTotal,2\n", "line 4 has 'Total' for 't', which is not a time"),
        ("t,v\n01/02/2026,1\n", "not a time"),
        ("t,v\n2,1\n1,1\n0,1\n", "does not rise"),
        ('t,v\n0,1\n1,"2\n', "check its quotes"),
        ("t,v\n" + "0,1\n" * 100 + "\0", "NULL byte"),
        ("PK\x03\x04", "zip archive"),
    ],
)
def test_a_fault_is_named(csv, text, cause):
    with pytest.raises(PipelineError, match=cause):
        read(csv(text))


def test_our_own_export_comes_back_with_a_track_for_each_set_of_times(tmp_path):
    fast_ns, dice = 1_790_000_000 * 10**9 + np.arange(30_000) * 333, np.random.default_rng(1)
    signals = {
        "=a,b": (fast_ns, dice.normal(size=30_000)),
        "slow": (fast_ns[::1000], np.full(30, 2**64 - 1, "u8")),
        "src:b": (fast_ns, dice.integers(-9, 9, 30_000)),
    }
    rows = (csv_rows.rows(csv_rows.name_cell(name), *data, fast_ns[7]) for name, data in signals.items())
    (tmp_path / "long.csv").write_bytes(csv_rows.HEADER + b"".join(rows))
    tracks = read_file(tmp_path / "long.csv", Reading()).tracks
    assert [[signal.name for signal in track.signals] for track in tracks] == [["=a,b", "src:b"], ["slow"]]
    for times_ns, values in map(whole, tracks):
        for name, got in values.items():
            assert times_ns == (signals[name][0] - fast_ns[0]).tolist()
            assert_same_bits(got, signals[name][1])
