"""The manual's examples that need only a hub on the simulator, run as a reader runs them."""

import os
import re
import subprocess
import sys

import pytest

from tests.manual.pages import commands, examples
from tests.support.hub import STREAMHUB, RunningHub, leftovers, streamhub
from tests.support.waiting import wait_until

GUIDE = "docs/getting-started.md"
SIMULATE, UP, *STEPS, DOWN = commands(GUIDE)
pytestmark = pytest.mark.timeout(300)


class Reader:
    """Has the guide's first two commands running, on free ports, and works in a folder of its own."""

    def __init__(self, hub, folder):
        self.hub, self.folder = hub, folder
        self._where = {"cwd": folder, "env": {**os.environ, "STREAMHUB_RUN_DIR": str(hub.run_dir)}}

    def command(self, words):
        return self._printed(streamhub(*words[1:], **self._where))

    def script(self, code):
        command = [sys.executable, "-W", "error", "-c", code.replace(":8090", f":{self.hub.port}")]
        return self._printed(
            subprocess.run(command, capture_output=True, text=True, timeout=100, **self._where)
        )

    def _printed(self, result):
        assert result.returncode == 0, result
        return result.stdout


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    command = [*STREAMHUB, *SIMULATE[1:], "--port=0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as simulator:
        try:
            addr = re.search(r"127\.0\.0\.1:\d+", simulator.stdout.readline())[0]
            arguments = [word.replace("127.0.0.1:44500", addr) for word in UP[2:]]
            hub = RunningHub(tmp_path_factory.mktemp("hub"), *arguments, command=UP[1])
            try:
                wait_until(lambda: hub.status()["sources"][0]["samples_per_s"])
                yield (reader := Reader(hub, tmp_path_factory.mktemp("reader")))
                reader.command(DOWN)
                assert leftovers(hub.run_dir) == []
            finally:
                hub.stop()
        finally:
            simulator.terminate()


def test_getting_started(reader):
    for words in STEPS:
        if words[1] != "view":  # It waits for its window to be closed, and has tests of its own.
            reader.command(words)
    rows = (reader.folder / "glitch.csv").read_text().splitlines()
    assert sum(row.endswith(",30000") for row in rows) == 1
    from_the_folder, from_the_export = examples("docs/data.md", "python")
    assert "Mirnov1" in reader.script(from_the_folder)
    assert reader.script(from_the_export).endswith(" kA\n")
    (script,) = examples(GUIDE, "python")
    assert int(reader.script(script).split()[0]) > 1_000_000


@pytest.mark.parametrize(
    ("page", "printed"),
    [
        ("README.md", r"\n\d+\.\d+\n$"),
        ("docs/glitch.md", r"(?s)^\[-.*\] \[.*\] \(\)\n$"),
        ("docs/shots.md", r"^Measurement\(count=[1-9]"),
        ("docs/reference/websocket.md", r"Mirnov1 [1-9]\d* points"),
    ],
)
def test_a_script(reader, page, printed):
    (script,) = examples(page, "python")
    assert re.search(printed, reader.script(script))
