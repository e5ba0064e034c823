"""From a cfg file's Hub node to settings."""

from pathlib import Path

import pytest

from pipeline.control.config_file import HUB_KEYS, KIND_KEYS, SOURCE_KEYS, ConfigFile, read_config_file
from pipeline.errors import PipelineError
from pipeline.protocol.settings import MIB, HubSettings
from pipeline.protocol.source_settings import SourceSettings

EVERY_KEY = """
+Hub = {
    Class = StreamHub
    WSPort = "9001"  MaxPoints = 0x100  PushRate = 12.5  MaxPushPoints = (uint32) 7  StatsRate = 2
    RingTemporal = 2e6  RingScalar = 500  RingMaxMB = 64  SourcesFile = "liste é.json"
    AllowedOrigins = "HTTP://Scope.invalid:80/, https://scope.invalid:8443 http://[::1]:8099"
    Bind = 0.0.0.0  TrustedNetworks = { 192.0.2.0/24 "2001:db8::1" }  Token = "a=b"
    TlsCertificate = c.pem  TlsKey = k.pem  Group = plasma
    MemoryMB = 512  Window = 2.5  SocketBufferKB = 208  MaxSources = 3  MaxSignals = 4
    MaxUpdateMB = 0.5  MaxUnfinishedMB = 2  MaxClients = 5  MaxCommandKB = 6  MaxQueuedMB = 7
    MaxZoomPoints = 8
    Sources = {
        Coils = { Addr = 192.0.2.1 }
        +Caméra = {
            Label = "Caméra rapide"  Addr = "192.0.2.2"  Port = 5000  MulticastGroup = 239.1.2.3
            DataPort = 5004  Interface = eth1  Silence = 0.5  Clock = Coils  TimeModes = full-first
            Cores = { 6 2 3 }
        }
    }
}
"""


@pytest.fixture
def read(tmp_path):
    def read_text(text: str, encoding: str = "utf-8") -> ConfigFile:
        (tmp_path / "hub.cfg").write_bytes(text.encode(encoding))
        return read_config_file(tmp_path / "hub.cfg")

    return read_text


def test_every_key(read):
    found = read(EVERY_KEY)
    assert found.warnings == []
    assert HubSettings(**found.settings).model_dump(exclude_unset=True) == {
        "port": 9001,
        "max_points": 256,
        "push_rate_hz": 12.5,
        "max_push_points": 7,
        "stats_rate_hz": 2,
        "ring_temporal_samples": 2_000_000,
        "ring_scalar_samples": 500,
        "ring_max_bytes": 64 * MIB,
        "sources_file": "liste é.json",
        "allowed_origins": ("http://scope.invalid", "https://scope.invalid:8443", "http://[::1]:8099"),
        "bind": "0.0.0.0",
        "trusted_networks": ("192.0.2.0/24", "2001:db8::1/128"),
        "token": "a=b",
        "tls_certificate": "c.pem",
        "tls_key": "k.pem",
        "group": "plasma",
        "memory_bytes": 512 * MIB,
        "window_s": 2.5,
        "socket_buffer_bytes": 212_992,
        "max_sources": 3,
        "max_signals": 4,
        "max_update_bytes": MIB // 2,
        "max_unfinished_bytes": 2 * MIB,
        "max_clients": 5,
        "max_command_bytes": 6144,
        "max_queued_bytes": 7 * MIB,
        "max_zoom_points": 8,
    }
    assert found.sources == {
        "Coils": SourceSettings(label="Coils", addr="192.0.2.1:44500"),
        "Caméra": SourceSettings(
            label="Caméra rapide",
            addr="192.0.2.2:5000",
            multicast_group="239.1.2.3",
            data_port=5004,
            interface="eth1",
            silence_s=0.5,
            clock="Coils",
            time_modes="full-first",
            cores="6,2-3",
        ),
    }


def test_every_setting_has_a_key_and_every_key_is_documented():
    from_elsewhere = {"sources", "data_dir", "token_file"}
    assert {key.field for key in HUB_KEYS.values()} == HubSettings.model_fields.keys() - from_elsewhere
    from_the_application = {"marte_signals", "writers", "timer_hz", "destination"}
    keyed = {key.field for key in SOURCE_KEYS.values()} | set(KIND_KEYS.values()) - {"marte_cfg", "sender"}
    assert keyed == SourceSettings.model_fields.keys() - from_the_application
    manual = (Path(__file__).parents[2] / "docs/reference/configuration.md").read_text()
    assert [name for name in HUB_KEYS | SOURCE_KEYS | KIND_KEYS if f"`{name}`" not in manual] == []


def test_a_byte_order_mark_and_crlf_change_nothing(read):
    assert read(EVERY_KEY.replace("\n", "\r\n"), "utf-8-sig") == read(EVERY_KEY)


def test_a_misspelt_or_misplaced_key_gets_a_warning(read):
    found = read(
        "Hub = {\nwsport = 1\nSources = { A = { Addr = a\nMulticastGrp = b } } }\nBind = x\n$App = { B = 1 }"
    )
    assert found.settings == {}
    assert sorted(warning.partition("hub.cfg, ")[2] for warning in found.warnings) == [
        "line 2: unknown key 'wsport' is ignored; the nearest is WSPort",
        "line 4: unknown key 'MulticastGrp' is ignored; the nearest is MulticastGroup",
        "line 5: Bind is ignored here; move it inside Hub = { }",
    ]


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ("WSPort = 70000", "WSPort must be at most 65535"),
        ("WSPort = 8090;", "WSPort takes a number"),
        ("WSPort = 80.5", "WSPort: "),
        ("PushRate = 12,5", "double quotes"),
        ('WSPort = (uint32|"A + 1")', "WSPort is an expression"),
        ("WSPort = { A = 1 }", "not a node"),
        ("MemoryMB = 1", "MemoryMB must be at least 8"),
        ("MemoryMB = 1e999", "MemoryMB: "),
        (f"MaxPoints = {10**30}", "MaxPoints must be at most"),
        ('Bind = ""', "Bind: "),
        ("AllowedOrigins = http://scope.invalid\n", "in quotes"),
        ('AllowedOrigins = "*"', "scheme://host"),
        ("TrustedNetworks = 192.0.2.5/24", "the network 192.0.2.0/24 or the host 192.0.2.5"),
        ("TrustedNetworks = lab", "TrustedNetworks: 'lab' is not a network"),
        ("Sources = 3", "must be a node"),
        ("Sources = { A = { Adr = a } }", "the nearest is Addr"),
        ("Sources = { A = { Addr = a Port = 0 } }", "Port must be at least 1"),
        ("Sources = { A = { Addr = a:1 Port = 2 } }", "has a port already"),
        ("Sources = { A = { Addr = a MulticastGroup = 192.0.2.1 } }", "MulticastGroup: "),
        ("Sources = { A = { Addr = a TimeModes = 3 } }", "full-first"),
        ("Sources = { A = { Addr = a } B = { Addr = b Label = A } }", "already labelled 'A'"),
        ("Sources = { A:B = { Addr = a } }", "cannot be a source's id"),
    ],
)
def test_a_bad_value_is_refused_with_its_line_and_name(read, entry, words):
    with pytest.raises(PipelineError, match=r"hub\.cfg, line 3: ") as caught:
        read(f"Hub = {{\nStatsRate = 1\n{entry} }}")
    assert words in str(caught.value)


@pytest.mark.parametrize("value", ['"hush hush"', "x hush", "hush=x", "{hush hush}", '"hushé"'])
def test_a_refused_token_is_not_repeated(read, value):
    with pytest.raises(PipelineError, match="line 1") as caught:
        read(f"Hub = {{ Token = {value} }}")
    assert "hush" not in str(caught.value).partition("hub.cfg")[2]


def test_a_file_that_is_no_hubs(read, tmp_path):
    with pytest.raises(PipelineError, match="starts with 'hub' and has no Hub"):
        read("hub = { WSPort = 1 }")
    with pytest.raises(PipelineError, match="there is no configuration file"):
        read_config_file(tmp_path / "absent.cfg")
    with pytest.raises(PipelineError, match="Is a directory"):
        read_config_file(tmp_path)
    with pytest.raises(PipelineError, match="limit of 16 MiB"):
        read_config_file(Path("/dev/zero"))


def test_the_nearest_key_is_sought_only_for_warnings_that_are_shown(tmp_path):
    (path := tmp_path / "hub.cfg").write_text("Hub = {" + "".join(f" Key{k} = 1" for k in range(100)) + " }")
    assert ["the nearest is" in each for each in read_config_file(path).warnings] == [True] * 20 + [
        False
    ] * 80
