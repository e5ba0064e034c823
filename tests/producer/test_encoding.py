import numpy as np
import pytest

from pipeline import PipelineError, Signal
from tests.producer.listener import DATA

INTEGERS = ["uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64", "int64"]


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_are_exact_to_their_limits_and_refused_beyond(stream, dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    streamer, listener = stream(Signal("one", dtype), Signal("list", dtype, 3), Signal("array", dtype, 2))
    good = {"one": high, "list": [low, 1.0, high], "array": np.array([high, low], dtype)}
    for beyond in (low - 1, high + 1):
        for bad in ({"one": beyond}, {"list": [0, 1, beyond]}):
            with pytest.raises(PipelineError, match=f"from {low} to {high}, but was given {beyond};"):
                streamer.send(good | bad)
    with pytest.raises(PipelineError, match="whole numbers"):
        streamer.send(good | {"array": np.array([0, float(high + 1)])})
    streamer.send(good, time_ns=2**64 - 1)
    assert listener.read_update() == (0, 2**64 - 1, good | {"one": [high], "array": [high, low]})


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_floats_travel_bit_for_bit(stream, dtype):
    values = np.frombuffer(np.random.default_rng(1).bytes(8000), dtype).copy()
    values[:4] = np.nan, np.inf, -np.inf, -0.0
    streamer, listener = stream(Signal("a", dtype, len(values)))
    streamer.send({"a": values})
    assert listener.read_whole(DATA)[1][8:] == values.tobytes()


@pytest.mark.parametrize(
    ("signal", "given", "sent"),
    [
        (Signal("a", "uint8"), True, [1]),
        (Signal("a", "uint8"), np.True_, [1]),
        (Signal("a", "int16"), 3.0, [3]),
        (Signal("a", "int16"), [3], [3]),
        (Signal("a", "int16", 1), np.int64(3), [3]),
        (Signal("a", "int32", 2), np.array([1, 2], "float16"), [1, 2]),
        (Signal("a", "int16", 3), range(3), [0, 1, 2]),
        (Signal("a", "int16", 2), np.array([1, 9, 2], ">i2")[::2], [1, 2]),
        (Signal("a", "int16", (2, 2)), np.array([[1, 3], [2, 4]]).T, [1, 2, 3, 4]),
        (Signal("a", "int16", (2, 2)), [1, 2, 3, 4], [1, 2, 3, 4]),
        (Signal("a", "float32", 3), [0.1, np.inf, 1e-60], [float(np.float32(0.1)), np.inf, 0]),
        (Signal("a", "float64", 2), [1, 2**70], [1, 2.0**70]),
    ],
)
def test_accepted_values(stream, signal, given, sent):
    streamer, listener = stream(signal)
    streamer.send({"a": given})
    assert listener.read_update().values == {"a": sent}


@pytest.mark.parametrize(
    ("signal", "given", "message"),
    [
        (Signal("a", "int16"), 1.5, "given 1.5; round it"),
        (Signal("a", "int16", 2), [1, np.nan], "given nan"),
        (Signal("a", "int16", 2), np.array([1, np.inf]), "given inf"),
        (Signal("a", "uint64", 2), np.array([1, -1]), "given -1"),
        (Signal("a", "float32"), 1e39, "too large for float32"),
        (Signal("a", "float32", 2), [0, -1e39], "too large for float32"),
        (Signal("a", "float64"), 10**400, "too large for float64"),
        *((Signal("a", "float32"), given, "real numbers") for given in ["1", None, 1j, [[1], [1, 2]], {}]),
        (Signal("a", "int16"), [1, 2], r"shape \(\), but was given shape \(2,\)"),
        (Signal("a", "int16", 3), 1, r"shape \(3,\), but was given shape \(\)"),
        (Signal("a", "int16", (2, 3)), np.zeros((3, 2)), r"given shape \(3, 2\)"),
    ],
)
def test_refused_values(stream, signal, given, message):
    streamer, listener = stream(signal)
    with pytest.raises(PipelineError, match=f"signal 'a' .*{message}"):
        streamer.send({"a": given})
    assert listener.is_silent()


def test_names_must_match(stream):
    streamer, _ = stream(Signal("Ip", float), Signal("Vloop", float))
    with pytest.raises(PipelineError, match="lacks 'Ip' and has the undeclared 'ip'"):
        streamer.send({"ip": 1, "Vloop": 2})
    with pytest.raises(PipelineError, match="dict of values"):
        streamer.send([1, 2])


@pytest.mark.parametrize(
    ("kind", "lowest", "highest"),
    [("uint8", 0, 255), ("int8", -127, 127), ("uint16", 0, 65535), ("int16", -32767, 32767)],
)
def test_quantisation_rounds_and_clamps(stream, kind, lowest, highest):
    step = 12 / (highest - lowest)
    cases = {-2: lowest, 10: highest, -2 + 7.49 * step: lowest + 7, -2 + 7.51 * step: lowest + 8}
    cases |= {-1e308: lowest, 1e308: highest, -np.inf: lowest, np.inf: highest}
    streamer, listener = stream(
        Signal("a", "float32", len(cases), quantise=kind, range=(-2, 10)),
        Signal("one", "float64", quantise=kind, range=(-2, 10)),
    )
    with pytest.raises(PipelineError, match="no step stands for NaN"):
        streamer.send({"a": list(cases), "one": np.nan})
    streamer.send({"a": list(cases), "one": 10})
    assert listener.read_update().values == {"a": list(cases.values()), "one": [highest]}
