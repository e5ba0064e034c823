"""Knowing, without numba, whether a start will have to compile."""

import os
import shutil
import subprocess
import sys

import pytest
from llvmlite import binding

from pipeline.cli.doctor.machine import check_kernels
from pipeline.native import cache
from pipeline.store.compiled import are_compiled, mark_compiled
from tests.support.hub import STREAMHUB, free_port, leftovers

ALL = ("store", "ingest", "trigger")


def forget():
    """As in a new process."""
    for function in (cache.cache_directory, cache._describe_compiler, mark_compiled):
        function.cache_clear()


@pytest.fixture
def copied_cache(tmp_path):
    """The session's kernels, as an image or a shared home would bring them."""
    for directory in map(cache.cache_directory, ALL):
        shutil.copytree(directory, tmp_path / "streamhub/kernels" / directory.name)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path))
        forget()
        assert check_kernels().level == "ok"
        forget()
        yield patch
    forget()


def another_name(patch):
    patch.setattr(binding, "get_host_cpu_name", lambda: "another")


def other_features(patch):
    features = binding.get_host_cpu_features()
    features.popitem()
    patch.setattr(binding, "get_host_cpu_features", lambda: features)


def another_llvmlite(patch):
    version = cache.version
    patch.setattr(cache, "version", lambda name: "0.1" if name == "llvmlite" else version(name))


@pytest.mark.parametrize("change", [another_name, other_features, another_llvmlite])
def test_kernels_from_another_machine_do_not_count(copied_cache, change):
    change(copied_cache)
    assert not any(map(are_compiled, ALL))
    assert "next start compiles" in check_kernels().summary


@pytest.mark.parametrize("setting", ["CPU_NAME=generic", "CPU_FEATURES=", "ENABLE_AVX=0", "OPT=1"])
def test_nor_do_those_made_with_other_settings(copied_cache, setting):
    copied_cache.setenv(*f"NUMBA_{setting}".split("="))
    assert not any(map(are_compiled, ALL))


def test_generic_kernels_serve_any_processor(copied_cache):
    copied_cache.setenv("NUMBA_CPU_NAME", "generic")
    here = cache.cache_directory("ingest")
    another_name(copied_cache)
    other_features(copied_cache)
    forget()
    assert cache.cache_directory("ingest") == here


@pytest.mark.parametrize("pattern", ["*/*.nbi", "*/*.nbc"])
def test_a_missing_file_is_noticed_and_compiled_again(copied_cache, pattern):
    lost = next(cache.cache_directory("trigger").glob(pattern))
    lost.unlink()
    finding = check_kernels()
    assert (are_compiled("trigger"), finding.level) == (False, "warning")
    if pattern == "*/*.nbc":  # Once is enough, since it takes seconds.
        subprocess.run(finding.remedy.split("`")[1], shell=True, check=True, timeout=100)
        assert (lost.exists(), check_kernels().level) == (True, "ok")


def test_a_process_that_has_the_kernels_in_memory_does_not_vouch_for_their_files(copied_cache):
    mark_compiled("store")
    next(cache.cache_directory("store").glob("*/*.nbc")).unlink()
    mark_compiled("store")
    assert not are_compiled("store")


def test_up_says_that_it_compiles_for_another_processor(copied_cache, tmp_path):
    command = [*STREAMHUB, "up", f"--port={free_port()}", f"--run-dir={tmp_path}/run"]
    env = os.environ | {"NUMBA_CPU_NAME": "generic"}
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as up:
        try:
            assert up.stdout.readline().startswith("Compiling the kernels for this machine.")
        finally:
            up.terminate()
    assert leftovers(tmp_path / "run") == []


def test_asking_does_not_import_numba():
    script = (
        "import sys; from pipeline.cli.doctor.machine import check_kernels\n"
        "assert check_kernels().level == 'ok' and 'numba' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True, timeout=60)
