"""What an export from a live hub loads."""

import subprocess
import sys


def test_it_loads_neither_numba_nor_pyarrow():
    modules = "sys, pipeline.export.write, pipeline.export.long_csv"
    script = f"import {modules}; print(sys.modules.keys() & {{'numba', 'pyarrow'}})"
    assert subprocess.check_output([sys.executable, "-c", script], text=True, timeout=60) == "set()\n"
