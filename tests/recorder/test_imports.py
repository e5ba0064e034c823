"""What an idle recorder loads."""

import subprocess
import sys

from pipeline.archive.layout import LEVELS
from pipeline.store.kernels.signal_group import LEVEL_COUNT


def test_it_loads_neither_numba_nor_pyarrow():
    script = "import sys, pipeline.recorder.service; print(sys.modules.keys() & {'numba', 'pyarrow'})"
    assert subprocess.check_output([sys.executable, "-c", script], text=True, timeout=60) == "set()\n"


def test_an_archive_has_the_stores_levels():
    assert LEVELS.stop == LEVEL_COUNT
