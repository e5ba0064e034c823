"""Separately started scripts, the manual's among them."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import pipeline
from pipeline.errors import HubUnavailableError
from tests.support.counter import CountingProducer
from tests.support.waiting import wait_until

MANUAL = Path(__file__).parents[2] / "docs/reference/api.md"
READ_LIVE = """
import sys, pipeline
hub = pipeline.connect(sys.argv[1])
print(next(hub.blocks("Count", 30)).values[0])
"""


def run(script, *arguments):
    command = [sys.executable, "-W", "error", "-c", script, *arguments]
    result = subprocess.run(command, capture_output=True, text=True, timeout=100)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def test_a_script_that_exits_leaves_the_rings_to_the_next(client, where):
    with CountingProducer() as producer:
        client.add_source(producer.addr)
        wait_until(client.signals)
        unclosed, closed = (int(run(script, where)) for script in (READ_LIVE, READ_LIVE + "hub.close()"))
        assert unclosed < closed <= client.measure("Count").maximum


def test_the_manuals_examples_run(client, where):
    examples = "\n".join(re.findall(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL))
    command = [sys.executable, "-m", "pipeline.cli", "simulate", "--port=0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as simulator:
        try:
            addr = re.search(r"127\.0\.0\.1:\d+", simulator.stdout.readline())[0]
            printed = run(
                examples.replace("127.0.0.1:44500", addr).replace("connect()", f"connect({where!r})")
            )
        finally:
            simulator.terminate()
    assert ":Mirnov1 int16" in printed
    assert "Measurement(count=" in printed
    assert client.sources() == []


def test_connecting_where_no_hub_is_names_the_remedy(tmp_path):
    with pytest.raises(HubUnavailableError, match=f"no hub at {tmp_path}.*streamhub up"):
        pipeline.connect(tmp_path)
