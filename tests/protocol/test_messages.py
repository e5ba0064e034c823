"""The encoding of what crosses the bus."""

import random

import pytest

from pipeline.protocol.messages import HubState, Source
from pipeline.protocol.schema import decode, encode
from pipeline.protocol.settings import Calibration, HubSettings
from pipeline.protocol.source_settings import SourceSettings

SOURCE = SourceSettings(label="é\n", addr="127.0.0.1")
STATE = HubState(
    version=3,
    settings=HubSettings(sources=(SOURCE,), token="hush"),
    sources=(Source(id="s1", number=2, settings=SOURCE, allowance_bytes=2**33),),
    budget_bytes=2**34,
    max_budget_bytes=2**31,
    window_s=0.1,
    monotonic=True,
    max_points=5,
    wall_offset_ns=2**60 + 1,
    calibration=(Calibration(source="é\n", signal="x", scale=-1e-300),),
)


def test_state_comes_back_exactly():
    assert decode(encode(STATE)) == STATE


def test_the_token_stays_out_of_logs():
    assert "hush" not in f"{STATE} {STATE!r}"


@pytest.mark.parametrize(
    "frames", [[], [b"GetState"], [b"Nonsense", b"\x80"], [b"\xff", b""], [b"Done", b"\x01"]]
)
def test_what_encode_did_not_make_is_a_value_error(frames):
    with pytest.raises(ValueError, match=r"."):
        decode(frames)


def test_a_mangled_message_is_a_value_error_or_another_message():
    chance = random.Random(1)
    kind, body = encode(STATE)
    refused = 0
    for _ in range(2000):
        mangled = bytearray(body)
        mangled[chance.randrange(len(body))] = chance.randrange(256)
        try:
            assert isinstance(decode([kind, bytes(mangled)]), HubState)
        except ValueError:
            refused += 1
    assert refused > 1000
