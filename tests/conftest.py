"""Fixtures for real hubs. Each fails its test if a process or a segment is left behind."""

import signal
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pytest

from pipeline.native.cache import BOUNDS_CHECKED
from pipeline.store.compiled import are_compiled

pytest.register_assert_rewrite("tests.support", "tests.store.rig", "tests.trigger.bench")

from tests.support.hub import RunningHub  # noqa: E402 (its assertions are rewritten only if imported later)

SLOWEST_FIRST = (
    "ingest/test_properties",
    "faults",
    "store/test_mixed_sources",
    "deploy",
    "gateway/web",
    "viewer",
    "control",
    "recorder",
    "trigger",
    "cli",
    "limits",
    "fuzz",
    "debug",
    "client",
    "gateway",
)


def pytest_configure() -> None:
    """A shell starts a background job with SIGINT ignored, and the tests' processes would inherit that."""
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_sessionstart(session: pytest.Session) -> None:
    """Compile the kernels once, before there are workers, and where no test's time-out is running."""
    if hasattr(session.config, "workerinput") or session.config.option.collectonly:
        return
    roles = ["ingest"] if BOUNDS_CHECKED else ["ingest", "trigger"]  # No hub runs with the checks on.
    if not are_compiled("store", *roles):
        modules = [f"pipeline.{role}.warmup" for role in roles]
        if not BOUNDS_CHECKED:
            modules.append("tests.support.warmup")
        compilers = [
            subprocess.Popen([sys.executable, "-m", name], cwd=session.config.rootpath) for name in modules
        ]
        assert {compiler.wait() for compiler in compilers} == {0}


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    """Workers take files in this order. A long one that came last would leave the others idle."""

    def place(item: pytest.Item) -> int:
        places = (k for k, start in enumerate(SLOWEST_FIRST) if item.nodeid.startswith(f"tests/{start}"))
        return next(places, len(SLOWEST_FIRST))

    if hasattr(config, "workerinput"):
        items.sort(key=place)


@pytest.fixture(scope="session", autouse=True)
def _away_from_the_users_hub(tmp_path_factory: pytest.TempPathFactory) -> Iterator[None]:
    """A command that is given no directory must not find the user's own, nor the user's settings."""
    with pytest.MonkeyPatch.context() as patch:
        for name in ("STREAMHUB_CONFIG", "STREAMHUB_SETTINGS", "STREAMHUB_DATA_DIR"):
            patch.delenv(name, raising=False)
        patch.setenv("STREAMHUB_RUN_DIR", str(tmp_path_factory.mktemp("default-run")))
        patch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("default-data")))
        patch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.mktemp("default-config")))
        yield


@pytest.fixture(scope="module")
def module_hub(tmp_path_factory: pytest.TempPathFactory) -> Iterator[RunningHub]:
    running = RunningHub(tmp_path_factory.mktemp("hub"))
    yield running
    running.stop()


@pytest.fixture
def hub(module_hub: RunningHub) -> Iterator[RunningHub]:
    """A hub shared by the module's tests. Each finds it with no sources."""
    yield module_hub
    print(module_hub.logs())  # pytest shows this only for a test that failed.
    module_hub.remove_sources()


@pytest.fixture
def start_hub(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Callable[..., RunningHub]]:
    """Starts hubs of the test's own, as in `start_hub("--source", addr, max_clients=2)`."""
    with ExitStack() as stack:

        def start(*arguments: str, run_dir: Path | None = None, **options: Any) -> RunningHub:
            running = RunningHub(run_dir or tmp_path_factory.mktemp("hub"), *arguments, **options)
            stack.callback(running.stop)
            stack.callback(lambda: print(running.output, running.logs()))
            return running

        yield start
