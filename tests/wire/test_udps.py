"""UDPS framing and CONFIG, against bytes laid out by hand from the protocol's tables."""

import struct
from dataclasses import replace

import pytest

from pipeline.wire import udps
from pipeline.wire.udps import Config, ConfigError, CutConfigError, Descriptor, PacketType, PublishMode

PROBE = Descriptor("Probe", 9, 4, 2, 3, 5, -1.0, 2.0, 1, 1e6, 7, "µT")
PROBE_BYTES = (
    b"Probe".ljust(64, b"\0")
    + bytes.fromhex(
        "09 04 02 03000000 05000000 000000000000f0bf 0000000000000040 01 0000000080842e41 07000000"
    )
    + "µT".encode().ljust(32, b"\0")
)
TRAILER = bytes.fromhex("01 00ca9a3b00000000")
PAYLOAD = b"\1\0\0\0" + PROBE_BYTES + TRAILER


def test_a_config_has_the_documented_layout():
    config = Config((PROBE,), PublishMode.ACCUMULATE, 10**9)
    assert (udps.encode_config(config), udps.decode_config(PAYLOAD)) == (PAYLOAD, config)


@pytest.mark.parametrize(
    ("trailer", "mode", "hrt_hz"),
    [(b"", 0, 0), (TRAILER[:1], 1, 0), (TRAILER[:8], 1, 0), (TRAILER + b"future", 1, 10**9)],
)
def test_the_trailer_may_stop_early_or_go_on(trailer, mode, hrt_hz):
    assert udps.decode_config(PAYLOAD[:140] + trailer) == Config((PROBE,), mode, hrt_hz)


@pytest.mark.parametrize("payload", [b"", b"\0\0", PAYLOAD[:139], b"\xff" * 200])
def test_a_cut_config_is_told_from_a_refused_one(payload):
    with pytest.raises(CutConfigError):
        udps.decode_config(payload, max_signals=10)


@pytest.mark.parametrize(
    ("config", "words"),
    [
        (Config((replace(PROBE, type_code=11),)), "'Probe' has type code 11"),
        (Config((replace(PROBE, quant_type=5),)), "'Probe' has quantisation 5"),
        (Config((PROBE,), 3), "publish mode 3"),
        (Config((PROBE, PROBE)), "2 signals named 'Probe'"),
        (Config((PROBE,) * 3), "over the limit of 2"),
    ],
)
def test_a_refusal_names_its_cause(config, words):
    with pytest.raises(ConfigError, match=words) as caught:
        udps.decode_config(udps.encode_config(config), max_signals=2)
    assert caught.type is ConfigError


@pytest.mark.parametrize(
    ("field", "name"), [(b"x" * 64, "x" * 64), (b"a\0left over", "a"), (b"a\xff", "a\ufffd"), (b"", "")]
)
def test_a_name_is_whatever_text_its_field_holds(field, name):
    payload = PAYLOAD[:4] + field.ljust(64, b"\0") + PAYLOAD[68:]
    assert udps.decode_config(payload).signals[0].name == name


@pytest.mark.parametrize(
    ("codes", "wide", "types"),
    [
        ((0, 1, 2, 3, 4, 5, 6, 7, 9, 10), False, "u1 i1 u2 i2 u4 i4 u8 i8 f4 f8"),
        ((8, 9), False, "f4 f8"),
        ((9, 10), True, "f8 f8"),
    ],
)
def test_type_codes(codes, wide, types):
    config = Config(tuple(Descriptor(str(code), code) for code in codes))
    assert config.wire_dtypes(nine_is_float64=wide) == types.split()


def test_a_quantised_signal_travels_as_its_steps():
    config = Config(tuple(Descriptor(str(kind), 10, kind) for kind in range(1, 5)))
    assert config.wire_dtypes() == ["u1", "i1", "u2", "i2"]


def test_headers_and_fragments():
    assert udps.header_only(PacketType.CONNECT) == b"UDPS" + bytes.fromhex("03 00000000 0000 0100 00000000")
    assert udps.fragment(PacketType.DATA, 2**32 + 9, b"abcde", 20) == [
        b"UDPS" + struct.pack("<BIHHI", 0, 9, 0, 2, 3) + b"abc",
        b"UDPS" + struct.pack("<BIHHI", 0, 9, 1, 2, 2) + b"de",
    ]
