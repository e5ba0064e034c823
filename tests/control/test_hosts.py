"""One producer is received once, however its address is spelt."""

import json
import socket

import pytest

from pipeline.bus.client import request
from pipeline.control.hosts import find_aliases
from pipeline.errors import PipelineError
from pipeline.protocol.messages import FileOutcome, ReloadConfig
from pipeline.protocol.source_settings import SourceSettings
from tests.support.hub import free_port


def test_a_second_spelling_is_left_out_of_a_file_and_refused_in_a_command(start_hub, tmp_path):
    first, second, third = (free_port(socket.SOCK_DGRAM) for _ in range(3))
    entries = [
        {"label": "named", "addr": f"localhost:{first}"},
        {"label": "twin", "addr": f"127.0.0.1:{first}"},
        {"label": "follower", "addr": f"127.0.0.1:{second}", "clock": "twin"},
    ]
    (file := tmp_path / "sources.json").write_text(json.dumps(entries))
    hub = start_hub(sources_file=str(file))

    def clocks():
        return {source.settings.label: source.settings.clock for source in hub.state().sources}

    assert clocks() == {"named": "track", "follower": "named"}
    assert any("'twin' is left out" in warning for warning in hub.state().warnings)
    for addr in (f"127.0.0.1:{first}", f"LOCALHOST:{first}", f"127.1:{first}", f"localhost:{second}"):
        with pytest.raises(
            PipelineError, match=r"is already a source \(as .*\), labelled '(named|follower)'"
        ):
            hub.add_source(addr, "again")

    entries += [
        {"label": "new", "addr": f"127.0.0.1:{third}"},
        {"label": "copy", "addr": f"localhost:{third}"},
    ]
    file.write_text(json.dumps(entries))
    assert request(hub.instance, ReloadConfig(), FileOutcome).error == ""
    assert list(clocks()) == ["named", "follower", "new"]


@pytest.mark.parametrize(("bound", "producers"), [("127.0.0.1", 2), ("0.0.0.0", 1)])
def test_two_addresses_of_this_machine_are_one_producer_only_if_it_listens_on_all(bound, producers):
    with socket.socket(type=socket.SOCK_DGRAM) as producer:
        producer.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
        producer.bind((bound, 0))
        port = producer.getsockname()[1]
        sources = [SourceSettings(label=host, addr=f"{host}:{port}") for host in ("127.0.0.1", "127.0.0.2")]
        assert len(set(find_aliases(sources, {}).values())) == producers
