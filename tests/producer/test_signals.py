import numpy as np
import pytest

from pipeline import PipelineError, Signal, Streamer
from pipeline.producer.signals import describe

NO_TIME = 0xFFFFFFFF


def test_config_describes_each_signal(stream):
    _, listener = stream(
        Signal("t", np.uint64, unit="ns"),
        Signal("é" * 31 + "x", "int16", 8, unit="µT", time_mode="first", rate_hz=1e6, time_signal="t"),
        Signal("matrix", float, (2, 3), time_mode="last", time_signal="t", quantise="int8", range=(-1, 4)),
        Signal("uneven", ">f4", (5,), time_mode="full", time_signal="stamps"),
        Signal("stamps", "uint32", np.int64(5)),
    )
    assert listener.config.fields == [
        ("t", 6, 0, 0, 1, 1, 0, 0, 0, 0, NO_TIME, "ns"),
        ("é" * 31 + "x", 3, 0, 1, 8, 1, 0, 0, 1, 1e6, 0, "µT"),
        ("matrix", 10, 2, 2, 2, 3, -1, 4, 2, 0, 0, ""),
        ("uneven", 9, 0, 1, 5, 1, 0, 0, 3, 0, 4, ""),
        ("stamps", 4, 0, 1, 5, 1, 0, 0, 0, 0, NO_TIME, ""),
    ]
    assert listener.config[1:] == (0, 10**9)


@pytest.mark.parametrize("name", ["", "x" * 64, "é" * 32, "a\0b", "\ud800", 5])
def test_bad_name(name):
    with pytest.raises(PipelineError, match="1 to 63 bytes"):
        Signal(name, "int16")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"unit": "x" * 32}, "31 bytes"),
        *(({"dtype": dtype}, "use one of uint8") for dtype in ["float16", complex, bool, "real", None]),
        *(({"shape": shape}, "rows, columns") for shape in [0, -1, 2.0, (1, 2, 3), (2, 0), "4", None]),
        ({"time_mode": "FirstSample"}, "packet, first, last, full"),
        ({"time_mode": "full"}, "time of each element"),
        ({"time_signal": "t"}, "would be ignored"),
        ({"time_mode": "first", "time_signal": 0}, "name of a signal"),
        *(({"rate_hz": rate}, "finite rate") for rate in [-1, np.nan, np.inf, "1e6"]),
        ({"quantise": "uint32", "range": (0, 1)}, "uint8, int8, uint16, int16"),
        ({"quantise": "uint8"}, "low below high"),
        *(({"range": span}, "low below high") for span in [(1, 0), (0, np.inf), (np.nan, 1), 5, (1, 2, 3)]),
    ],
)
def test_bad_declaration(options, message):
    with pytest.raises(PipelineError, match=f"signal 'a' has .*{message}"):
        Signal("a", **{"dtype": "float32", **options})


@pytest.mark.parametrize("stamps", [2, 3, 6])
def test_a_matrix_may_have_the_stamps_of_one_channel(stamps):
    matrix = Signal("m", "int16", (2, 3), time_mode="full", time_signal="t")
    assert describe([matrix, Signal("t", "uint64", stamps)])[0].time_signal_index == 1


TIMED = Signal("a", "int16", 4, time_mode="full", time_signal="t")


@pytest.mark.parametrize(
    ("signals", "message"),
    [
        ([], "one or more Signal"),
        (["a"], "one or more Signal"),
        (Signal("a", int), "a list"),
        ([Signal("a", int), Signal("a", float)], "2 signals are named 'a'"),
        ([TIMED], "'t', which is not in the list"),
        ([TIMED, Signal("t", "uint64")], "4 elements but its time signal 't' has 1"),
        ([TIMED, Signal("t", float, 4, quantise="uint8", range=(0, 1))], "do not quantise"),
    ],
)
def test_signals_that_do_not_go_together(signals, message):
    with pytest.raises(PipelineError, match=message):
        Streamer(signals, port=0)
