"""The default limits that a start checks, each at its value and one beyond, with its memory capped."""

import pytest

from pipeline.bus.instance import Instance
from pipeline.control.admission import check_sources
from pipeline.control.configuration import gather_configuration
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
