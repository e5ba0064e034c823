"""Where compiled kernels are kept, and when they are compiled again."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import pipeline
from pipeline.native import cache
from tests.support.hub import namespace

USE_A_KERNEL = """
import numba
from pipeline.native.memory import fence_from_python as fence
fence()
print(len(fence.stats.cache_hits), repr(numba.config.CACHE_DIR))
"""


def python(script, prefix=(), **env):
    command = [*prefix, sys.executable, "-W", "error", "-c", script]
    return subprocess.run(
        command, env={**os.environ, **env}, capture_output=True, text=True, timeout=100, check=True
    )


@pytest.fixture
def package(tmp_path, monkeypatch):
    """A copy whose sources may be edited."""
    copy = tmp_path / "pipeline"
    shutil.copytree(Path(pipeline.__file__).parent, copy, ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.setattr(cache, "_PACKAGE", copy)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return copy


def directories():
    return {name: cache.cache_directory.__wrapped__(name) for name in ("store", "ingest")}


@pytest.mark.parametrize(
    ("edited", "stale"),
    [
        ("native/memory.py", {"store", "ingest"}),
        ("store/kernels/cells.py", {"store", "ingest"}),
        ("ingest/kernels/pump.py", {"ingest"}),
        ("wire/udps.py", {"ingest"}),
        ("store/reader.py", set()),
    ],
)
def test_an_edit_moves_the_kernels_that_it_could_change(package, edited, stale):
    before, path = directories(), package / edited
    modified_ns = path.stat().st_mtime_ns
    path.write_text(path.read_text() + "\n")
    os.utime(path, ns=(modified_ns, modified_ns))
    assert {name for name, directory in directories().items() if directory != before[name]} == stale


def test_bounds_checked_kernels_are_kept_apart(tmp_path):
    script = (
        "import sys; from pipeline.native.cache import cache_directory\n"
        "print(cache_directory('store')); assert 'numba' not in sys.modules"
    )
    found = {python(script, XDG_CACHE_HOME=str(tmp_path), NUMBA_BOUNDSCHECK=on).stdout for on in "01"}
    assert len(found) == 2


def test_a_second_process_loads_what_the_first_compiled_and_a_users_own_setting_stays(tmp_path):
    env = {"XDG_CACHE_HOME": str(tmp_path), "NUMBA_CACHE_DIR": str(own := tmp_path / "own")}
    for hits in (0, 1):
        result = python(USE_A_KERNEL, **env)
        assert (result.stdout, result.stderr) == (f"{hits} '{own}'\n", "")
    assert list(tmp_path.glob("streamhub/kernels/**/*.nbi"))
    assert not own.exists()


def test_another_copy_of_the_package_loads_what_the_first_compiled(package, monkeypatch):
    assert python(USE_A_KERNEL).stdout.startswith("0 ")
    monkeypatch.chdir(package.parent)
    result = python(USE_A_KERNEL + "import pipeline; print(pipeline.__file__)")
    assert result.stdout.startswith("1 ")
    assert result.stdout.splitlines()[1] == str(package / "__init__.py")


def test_with_no_writable_cache_kernels_work_after_one_warning(tmp_path):
    (not_a_directory := tmp_path / "file").touch()  # Permissions would not stop root.
    result = python(
        USE_A_KERNEL + "import pipeline.store.query.signal_reader", XDG_CACHE_HOME=str(not_a_directory)
    )
    assert result.stdout.startswith("0 ")
    (warning,) = result.stderr.splitlines()
    assert f"cannot keep compiled kernels in {not_a_directory}" in warning
    assert "XDG_CACHE_HOME" in warning


def test_kernels_are_compiled_on_a_full_disk_too(tmp_path):
    fill = f"mount -t tmpfs -o size=4k none {tmp_path} && head -c 4096 /dev/zero > {tmp_path}/filler"
    result = python(USE_A_KERNEL, namespace("mount", fill), XDG_CACHE_HOME=str(tmp_path))
    assert result.stdout.startswith("0 ")
    assert "No space left on device" in result.stderr
