"""Runs properties.py in a process of its own, since bounds checks are chosen before numba is imported."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

COMPILE_AND_RUN_S = 900


@pytest.mark.timeout(COMPILE_AND_RUN_S + 30)
def test_the_properties_hold_with_bounds_checks_on():
    properties = Path(__file__).with_name("properties.py")
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "--maxfail=3", "-p", "no:cacheprovider", properties],
        env={**os.environ, "NUMBA_BOUNDSCHECK": "1", "PYTEST_ADDOPTS": ""},
        capture_output=True,
        text=True,
        timeout=COMPILE_AND_RUN_S,
    )
    assert result.returncode == 0, result.stdout[-8000:] + result.stderr[-2000:]
