"""What an export from a live hub loads."""

import subprocess
import sys


def test_no_format_loads_numba():
    modules = "sys, pipeline.export.parquet, pipeline.export.filewriter, pipeline.export.hdf5"
    script = f"import {modules}; print('numba' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True, timeout=60) == "False\n"


def test_it_loads_neither_numba_nor_pyarrow():
    modules = "sys, pipeline.export.write, pipeline.export.long_csv"
    script = f"import {modules}; print(sys.modules.keys() & {{'numba', 'pyarrow'}})"
    assert subprocess.check_output([sys.executable, "-c", script], text=True, timeout=60) == "set()\n"
