"""The default limits that a start checks, each at its value and one beyond, with its memory capped."""

import json

import pytest

from pipeline.control.admission import check_sources
from pipeline.control.configuration import gather_configuration
from pipeline.errors import PipelineError
from pipeline.runtime.instance import Instance
from tests.limits.caps import CAPPED, MIB
from tests.support.hub import refusal, streamhub

LAST_LINE = "\nHub = { WSPort = none }"
"""A start that refuses this has read all that comes before it."""


@pytest.fixture
def refusal_of(tmp_path):
    def start(cfg):
        (path := tmp_path / "hub.cfg").write_text(cfg)
        places = ["--run-dir", tmp_path / "run", "--data-dir", tmp_path / "data"]
        return refusal(streamhub("up", "--config", path, *places, prefix=CAPPED))

    return start


def test_bytes_of_a_configuration_file(refusal_of):
    comments = "// A comment.\n" * 1_000_000
    cfg = comments.ljust(16 * MIB - len(LAST_LINE)) + LAST_LINE
    assert "line 1000002: WSPort takes a number" in refusal_of(cfg)
    assert "limit of 16 MiB" in refusal_of(cfg + " ")


def test_levels_of_a_configuration_file(refusal_of):
    def nested(levels):
        return "a = { " * levels + "b = 1" + " }" * levels + LAST_LINE

    assert "line 2: WSPort takes a number" in refusal_of(nested(64))
    assert "limit of 64 levels" in refusal_of(nested(65))


def test_sources_of_a_hub(refusal_of, tmp_path):
    def with_sources(count):
        nodes = (f's{k} = {{ Addr = "127.0.0.1" Port = {20000 + k} }}' for k in range(count))
        return f"Hub = {{ Sources = {{ {' '.join(nodes)} }} }}"

    assert "limited to 256 sources" in refusal_of(with_sources(257))

    # Short of starting 256 ingests, which takes minutes on two cores.
    (path := tmp_path / "most.cfg").write_text(with_sources(256))
    settings = gather_configuration(Instance(tmp_path / "run"), path).settings
    assert len(settings.sources) == 256
    check_sources(settings.sources, max_sources=settings.max_sources, budget_bytes=settings.memory_bytes)


def test_a_large_file_past_a_limit_is_refused_before_it_is_parsed(tmp_path):
    """Each has a fault at its start, which parsing would have met first."""

    def refused(name, text, config=None):
        (tmp_path / name).write_text(text)
        with pytest.raises(PipelineError) as caught:
            gather_configuration(Instance(tmp_path / "run"), config, data_dir=str(tmp_path))
        return str(caught.value)

    def cfg(text):
        return refused("hub.cfg", f"fault\nfault\n{text}", tmp_path / "hub.cfg")

    nodes = "".join(f's{k} = {{ Addr = "127.0.0.1:{k + 1}" }}\n' for k in range(5000))
    assert "limited to 256 sources" in cfg(f"Hub = {{ Sources = {{ {nodes} }} }}")
    assert "limited to 4999 " in cfg(
        f'+Hub = {{ Sources = {{ {nodes} }} MaxSources = /**/ (uint32) "4999" }}'
    )
    assert "line 1: expected" in cfg(f"Hub = {{ MaxSources = 5000 Sources = {{ {nodes} }} }}")
    assert "line 5067: nodes are nested" in cfg(nodes + "a = {\n" * 65 + "b = 1" + "}" * 65)
    sources = [{"addr": f"127.0.0.1:{k}"} for k in range(257)]
    assert "limited to 256 sources" in refused("sources.json", json.dumps(sources))
    entries = [{"source": "", "signal": str(k), "scale": 2} for k in range(16_385)]
    assert "limited to 16,384" in refused("sources.json", json.dumps(entries))
