import os
import pwd
import socket
from contextlib import ExitStack

import pytest

from pipeline.runtime import users
from pipeline.runtime.users import LocalUser, local_user
from tests.support.proxy import ME, NOBODY, STRANGER, Proxy, needs_root

ROUTES = [("127.0.0.1", "127.0.0.1"), ("127.0.0.1", "::ffff:127.0.0.1"), ("::1", "::1")]
ROUTES += [("::ffff:127.0.0.1", "127.0.0.1"), ("::ffff:127.0.0.1", "::ffff:127.0.0.1")]
"""Where the server listens, and what the client calls."""


@pytest.fixture(params=["_ask_kernel", "_search_proc"], autouse=True)
def _one_way_of_asking(request, monkeypatch):
    if request.param == "_ask_kernel":
        with listen("127.0.0.1") as server, socket.create_connection(server.getsockname()) as client:
            ends = (users._End(users.parse_ip("127.0.0.1"), s.getsockname()[1]) for s in (client, server))
            if not users._ask_kernel(*ends):
                pytest.skip("needs a kernel with sock_diag for TCP")
    other = "_search_proc" if request.param == "_ask_kernel" else "_ask_kernel"
    monkeypatch.setattr(users, other, lambda *_: None)


def listen(host):
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        server = socket.create_server((host, 0), family=family, dualstack_ipv6="ffff" in host)
    except (OSError, ValueError):
        pytest.skip("needs IPv6 on loopback")
    server.settimeout(20)
    return server


def ends_of(connection):
    return connection.getpeername()[:2], connection.getsockname()[:2]


@pytest.mark.parametrize(("bind", "called"), ROUTES)
def test_our_own_user_is_known(bind, called):
    with (
        listen(bind) as server,
        socket.create_connection((called, server.getsockname()[1])),
        server.accept()[0] as connection,
    ):
        assert local_user(*ends_of(connection), None) == LocalUser(ME, may_change=True)


@needs_root
@pytest.mark.parametrize(("bind", "called"), ROUTES)
def test_another_user_may_change_only_as_a_member_or_as_the_servers_own(bind, called, monkeypatch):
    nobody = pwd.getpwuid(NOBODY)
    with ExitStack() as stack:
        server = stack.enter_context(listen(bind))

        def call_as(uid):
            proxy = stack.enter_context(Proxy(server.getsockname()[1], host=called, uid=uid))
            stack.enter_context(socket.create_connection(("127.0.0.1", proxy.port)))
            return ends_of(stack.enter_context(server.accept()[0]))

        member, stranger, root = call_as(NOBODY), call_as(STRANGER), call_as(0)
        for group_id, may_change in ((None, False), (0, False), (nobody.pw_gid, True)):
            assert local_user(*member, group_id) == LocalUser(nobody.pw_name, may_change)
        assert local_user(*stranger, nobody.pw_gid) == LocalUser(str(STRANGER), may_change=False)
        monkeypatch.setattr(os, "geteuid", lambda: STRANGER)
        assert [local_user(*ends, None).may_change for ends in (member, stranger, root)] == [
            False,
            True,
            True,
        ]


def test_a_socket_that_was_closed_is_not_taken_for_roots():
    with listen("127.0.0.1") as server:
        socket.create_connection(server.getsockname()).close()
        with server.accept()[0] as connection:
            ends = ends_of(connection)
        assert local_user(*ends, None) is None


def test_a_listener_on_the_clients_port_is_not_taken_for_the_client():
    with listen("127.0.0.1") as server, listen("127.0.0.1") as other:
        assert local_user(other.getsockname(), server.getsockname(), None) is None
