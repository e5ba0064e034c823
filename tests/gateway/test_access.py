import pytest
from websockets.datastructures import Headers

from pipeline.gateway.access import Access
from pipeline.gateway.counters import RefusalError
from pipeline.protocol.settings import HubSettings
from pipeline.runtime.users import LocalUser

SETTINGS = HubSettings(
    allowed_origins=("http://localhost:8099", "https://scope.example"),
    token="sesame",
    trusted_networks=("192.0.2.0/25",),
)
LOCAL, TRUSTED, OTHER = "127.0.0.1", "192.0.2.7", "192.0.2.200"
OWNER, STRANGER = LocalUser("ada", may_change=True), LocalUser("bob", may_change=False)


def outcome(peer, headers, token="", settings=SETTINGS, user=OWNER):
    try:
        permit = Access(settings, "0.0.0.0").admit(peer, Headers(headers), token, user)
    except RefusalError as refusal:
        return refusal.count
    return "watch" if permit.watch_only_because else "change"


@pytest.mark.parametrize(
    ("peer", "host", "origin", "expected"),
    [
        (LOCAL, "127.0.0.1:8090", None, "change"),
        (LOCAL, "LocalHost:8090", "http://localhost:8090", "change"),
        ("::1", "[::1]:8090", "http://[::1]:8090", "change"),
        ("::ffff:127.0.0.1", "localhost", "http://localhost:80", "change"),
        (LOCAL, "127.0.0.1:8090", "http://localhost:8099", "change"),
        (LOCAL, "scope.example", "https://scope.example", "change"),
        (LOCAL, "127.0.0.1:8090", "http://127.0.0.1:8091", "foreign_origins"),
        (LOCAL, "127.0.0.1:8090", "http://scope.example", "foreign_origins"),
        (LOCAL, "127.0.0.1:8090", "https://scope.example.other.example", "foreign_origins"),
        (LOCAL, "127.0.0.1:8090", "null", "foreign_origins"),
        (LOCAL, "127.0.0.1:8090", "", "foreign_origins"),
        (LOCAL, "127.0.0.1:8090", "http://[", "foreign_origins"),
        (LOCAL, "other.example:8090", "http://other.example:8090", "foreign_hosts"),
        (LOCAL, "other.example:8090", None, "foreign_hosts"),
        (LOCAL, "other.example@localhost", None, "foreign_hosts"),
        (LOCAL, "localhost:port", None, "foreign_hosts"),
        (OTHER, "192.0.2.1:8090", None, "watch"),
        (OTHER, "localhost:8090", "http://localhost:8099", "watch"),
        (OTHER, "alias.example:8090", "http://alias.example:8090", "watch"),
        (OTHER, "192.0.2.1:8090", "http://other.example", "foreign_origins"),
        (TRUSTED, "alias.example:8090", None, "change"),
        (TRUSTED, "192.0.2.1:8090", "http://192.0.2.1:8090", "change"),
        (TRUSTED, "alias.example:8090", "https://scope.example", "change"),
        (TRUSTED, "other.example:8090", "http://other.example:8090", "watch"),
    ],
)
def test_address_host_and_origin(peer, host, origin, expected):
    assert outcome(peer, {"Host": host} | ({} if origin is None else {"Origin": origin})) == expected


@pytest.mark.parametrize("peer", [LOCAL, "127.8.9.10", "::1", "::ffff:127.0.0.1"])
@pytest.mark.parametrize("user", [STRANGER, None])
def test_another_or_an_unknown_user_on_loopback_is_a_client_from_the_network(peer, user):
    headers, trusting = {"Host": "localhost"}, HubSettings(trusted_networks=("127.0.0.0/8", "::1"))
    assert outcome(peer, headers, user=user) == "watch"
    assert outcome(peer, headers, "sesame", user=user) == "change"
    assert outcome(peer, headers, "guess", user=user) == "wrong_tokens"
    assert outcome(peer, headers, settings=trusting, user=user) == "change"
    assert outcome(peer, {"Host": "other.example"}, user=user) == "foreign_hosts"


def test_repeated_headers_match_nothing():
    own = [("Host", "localhost"), ("Origin", "http://localhost")]
    assert outcome(LOCAL, own) == "change"
    assert outcome(LOCAL, [*own, ("Host", "other.example")]) == "foreign_hosts"
    assert outcome(LOCAL, [*own, ("Origin", "http://other.example")]) == "foreign_origins"


@pytest.mark.parametrize(
    ("authorization", "query", "expected"),
    [
        ("Bearer sesame", "", "change"),
        ("bearer  sesame", "", "change"),
        ("Basic c2VzYW1l", "sesame", "change"),
        ("Basic sesame", "", "watch"),
        ("Bearer ", "", "watch"),
        ("Bearer sesam", "", "wrong_tokens"),
        ("Bearer s\xe9same", "", "wrong_tokens"),
        ("", "s€same", "wrong_tokens"),
    ],
)
def test_token(authorization, query, expected):
    assert outcome(OTHER, {"Host": "192.0.2.1", "Authorization": authorization}, query) == expected


@pytest.mark.parametrize("peer", [LOCAL, TRUSTED])
@pytest.mark.parametrize("header", ["Forwarded", "x-forwarded-for", "X-Real-IP"])
def test_a_proxy_does_not_lend_its_address(peer, header):
    assert outcome(peer, {"Host": "localhost", header: LOCAL}) == "watch"
    assert outcome(peer, {"Host": "localhost", header: OTHER}, "sesame") == "change"


def test_an_empty_token_admits_nobody():
    assert outcome(OTHER, {"Authorization": "Bearer "}, settings=HubSettings()) == "watch"
    assert outcome(OTHER, {}, "guess", settings=HubSettings()) == "wrong_tokens"
