"""Multicast and addresses other than 127.0.0.1, each inside a private network namespace."""

import subprocess

import pytest

from pipeline import PipelineError, Signal, Streamer
from tests.producer.listener import Listener
from tests.support.netns import run_in_namespace

A = Signal("a", "int32")
GROUP = "239.1.2.3"


def ip(command):
    return subprocess.run(["ip", *command.split()], capture_output=True).returncode == 0


def data_and_new_configs_go_to_the_group():
    with Streamer([A], multicast_group=GROUP) as streamer, Listener() as client, Listener() as member:
        member.join(GROUP, 44501).config = client.connect(44500).config
        streamer.send({"a": 1}, time_ns=1)
        streamer.reconfigure([Signal("b", "int16", 2000)])
        streamer.send({"b": range(2000)}, time_ns=2)
        assert member.read_update() == (0, 1, {"a": [1]})
        assert member.read_config().fields[0].name == "b"
        assert member.read_update() == (1, 2, {"b": list(range(2000))})
        assert member.is_silent()
        assert client.is_silent()


def two_groups_share_a_data_port_and_need_no_client():
    with (
        Streamer([A], port=0, multicast_group=GROUP, data_port=5000) as one,
        Streamer([A], port=0, multicast_group="239.1.2.4", data_port=5000, interface="lo") as two,
        Listener() as first,
        Listener() as second,
    ):
        members = [first.join(GROUP, 5000), second.join("239.1.2.4", 5000)]
        one.send({"a": 1})
        two.send({"a": 2})
        assert [member.read_packet().payload[8] for member in members] == [1, 2]
        assert all(member.is_silent() for member in members)


def mistakes_are_named():
    for options, message in [
        ({"interface": "plant0"}, "no interface 'plant0'; this machine has lo"),
        ({"interface": "10.9.9.9"}, "on interface '10.9.9.9'"),
        ({"port": 65535}, "data port is 65536"),
        ({"host": "10.9.9.9"}, "not an IPv4 address of this machine"),
        ({"host": "nowhere.invalid"}, "not an IPv4 address of this machine"),
    ]:
        with pytest.raises(PipelineError, match=message):
            Streamer([A], multicast_group=GROUP, **options)
    assert ip("route del 224.0.0.0/4")
    with pytest.raises(PipelineError, match="name an interface"):
        Streamer([A], host="0.0.0.0", multicast_group=GROUP)


def replies_come_from_the_address_that_was_called():
    with Streamer([A], host="0.0.0.0") as streamer, Listener() as listener:
        listener.connect(44500, "127.0.0.7")
        streamer.send({"a": 1})
        assert listener.read_update().values == {"a": [1]}


def a_lost_route_to_one_client_spares_the_others():
    assert ip("address add 10.9.0.1/32 dev lo")
    with Streamer([A], host="0.0.0.0") as streamer, Listener() as lost, Listener() as kept:
        lost.connect(44500, "10.9.0.1")
        kept.connect(44500)
        assert ip("address del 10.9.0.1/32 dev lo")
        streamer.send({"a": 1})
        assert kept.read_update().values == {"a": [1]}


@pytest.mark.parametrize(
    "case",
    [
        data_and_new_configs_go_to_the_group,
        two_groups_share_a_data_port_and_need_no_client,
        mistakes_are_named,
        replies_come_from_the_address_that_was_called,
        a_lost_route_to_one_client_spares_the_others,
    ],
)
def test_in_a_namespace(case):
    run_in_namespace(case)


def who_hears_each_interface():
    if not ip("link add plant0 type veth peer name plant1"):
        return None
    assert all(map(ip, ["address add 10.9.0.1/24 dev plant0", "link set plant0 up", "link set plant1 up"]))
    with pytest.raises(PipelineError, match="use its address as the host"):
        Streamer([A], multicast_group=GROUP, interface="plant0")
    heard = []
    for host, interface in [
        ("0.0.0.0", "plant0"),
        ("0.0.0.0", "10.9.0.1"),
        ("10.9.0.1", None),
        ("0.0.0.0", "lo"),
    ]:
        with (
            Streamer([A], host=host, multicast_group=GROUP, interface=interface) as streamer,
            Listener() as member,
        ):
            member.join(GROUP, 44501, "10.9.0.1")
            streamer.send({"a": 1})
            heard.append(not member.is_silent())
    return heard


def test_multicast_leaves_by_the_chosen_interface():
    heard = run_in_namespace(who_hears_each_interface)
    if heard is None:
        pytest.skip("this kernel has no veth interfaces")
    assert heard == [True, True, True, False]


def test_a_failure_in_the_namespace_fails_the_test():
    with pytest.raises(pytest.fail.Exception, match="AttributeError"):
        run_in_namespace(ip, None)
