from pipeline.ingest.sources.udps_unicast import Handshake, Heard
from pipeline.wire.udps import PacketType
from tests.ingest.packets import MS, S

CONNECT, ACK = PacketType.CONNECT, PacketType.ACK


def run(handshake, from_ms, to_ms, heard):
    """What it sends, by the millisecond. `heard` takes the time."""
    sent = {at_ms: handshake.step(heard(at_ms * MS), at_ms * MS) for at_ms in range(from_ms, to_ms, 100)}
    return {at_ms: kind for at_ms, kind in sent.items() if kind is not None}


def connected():
    """By a CONNECT at 1 s, with DATA until 2 s."""
    handshake = Handshake(2 * S)
    assert handshake.step(Heard(), S) == CONNECT
    assert run(handshake, 1100, 2100, lambda now_ns: Heard(S, now_ns)) == {}
    assert handshake.state == "connected"
    return handshake


def test_connect_is_repeated_until_a_config_comes():
    handshake = Handshake(2 * S)
    assert run(handshake, 1000, 3100, lambda _: Heard()) == dict.fromkeys(range(1000, 3100, 500), CONNECT)
    assert (handshake.state, handshake.unanswered_ns) == ("connecting", 2 * S)


def test_an_ack_goes_every_five_seconds():
    assert run(connected(), 2100, 17_000, lambda now_ns: Heard(S, now_ns)) == {
        6000: ACK,
        11_000: ACK,
        16_000: ACK,
    }


def test_silence_brings_a_connect_and_then_the_state_disconnected():
    handshake = connected()
    assert run(handshake, 2100, 5000, lambda _: Heard(S, 2 * S)) == {4000: CONNECT, 4500: CONNECT}
    assert handshake.state == "connected"
    assert run(handshake, 5000, 5100, lambda _: Heard(S, 2 * S)) == {5000: CONNECT}
    assert handshake.state == "disconnected"
    handshake.step(Heard(5100 * MS, 2 * S), 5100 * MS)
    assert (handshake.state, handshake.unanswered_ns) == ("connected", 0)


def test_a_silent_producer_that_answers_stays_connected():
    handshake, config_ns = connected(), S
    for now_ns in range(2100 * MS, 60 * S, 100 * MS):
        if handshake.step(Heard(config_ns, 2 * S), now_ns) == CONNECT:
            config_ns = now_ns + MS
        assert handshake.state == "connected"
    assert config_ns > 57 * S


def test_data_that_does_not_fit_asks_for_the_config_at_once():
    assert connected().step(Heard(S, 2 * S, wrong_length_ns=2100 * MS), 2100 * MS) == CONNECT


def test_a_disconnect_is_believed_at_once():
    handshake = connected()
    assert handshake.step(Heard(S, 2 * S, disconnect_ns=2100 * MS), 2100 * MS) == CONNECT
    assert handshake.state == "disconnected"
