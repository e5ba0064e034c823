import numpy as np
import pytest

from pipeline.gateway.queries.zoom import PIECE_BYTES, SLICE_ITEMS, Zoomed, encode_zoom
from pipeline.protocol.results import Gap, Trace
from tests.support.websocket import parse_event


def reply(traces, unknown=None):
    zoomed = [Zoomed(key, trace, 4 * len(trace.invalid_ns)) for key, trace in traces.items()]
    return parse_event(b"".join(encode_zoom(7, zoomed, unknown or {}).pieces).decode())


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f4", "f8"])
def test_any_bits_give_their_value_back_or_null(dtype):
    count = 2 * SLICE_ITEMS + 1
    values = np.frombuffer(np.random.default_rng(1).bytes(16 * count), dtype)[: 2 * count : 2]
    trace = Trace(1_800_000_000 * 10**9 + 1001 * np.arange(count), values)
    found = reply({"x": trace})["signals"]["x"]
    assert found["v"] == [value if np.isfinite(float(value)) else None for value in values.tolist()]
    assert found["t"] == trace.time_s.tolist()


def test_gaps_invalid_spans_and_awkward_keys():
    gap = Gap(10**9, 1_500_000_000, "loss", 3)
    trace = Trace(np.array([10**9]), np.array([2.5]), (gap,), 250_000, np.array([[2 * 10**9, 3 * 10**9]]))
    empty = Trace(np.empty(0, np.int64), np.empty(0))
    gaps = [{"t0": 1.0, "t1": 1.5, "cause": "loss", "lost": 3}]
    assert reply({'"}\\': trace, "%b": empty}, {"x": "why"}) == {
        "type": "zoom",
        "reqId": 7,
        "signals": {
            '"}\\': {
                "t": [1.0],
                "v": [2.5],
                "gaps": gaps,
                "invalid": [[2.0, 3.0]],
                "invalidCount": 4,
                "resolution": 0.00025,
            },
            "%b": {"t": [], "v": [], "gaps": [], "invalid": [], "invalidCount": 0, "resolution": 0},
        },
        "unknown": {"x": "why"},
    }


def test_no_signals():
    assert reply({}) == {"type": "zoom", "reqId": 7, "signals": {}}


def test_a_large_reply_is_never_in_one_piece():
    message = encode_zoom(1, [Zoomed("x", Trace(np.arange(200_000), np.linspace(0, 1, 200_000)), 0)], {})
    assert message.size_bytes > 20 * PIECE_BYTES
    assert max(map(len, message.pieces)) < 2 * PIECE_BYTES
