"""What becomes of a state file that is absent, damaged or from a later version."""

from typing import Literal

import pytest

from pipeline.runtime.state_files import DamagedFileError, RunFile, StateFile
from pipeline.runtime.validation import Model


class Count(Model):
    format: Literal[1] = 1
    count: int = 0


def test_a_state_is_saved_loaded_and_deleted(tmp_path):
    file = StateFile(tmp_path / "count.json", Count)
    assert file.load() is None
    file.save(Count(count=3))
    assert file.path.stat().st_mode & 0o777 == 0o600
    file.path.write_bytes(b"\xef\xbb\xbf" + file.path.read_bytes())  # As some editors save it.
    assert file.load() == file.read() == Count(count=3)
    file.save(None)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("data", [b"", b'{"count": 3', b'{"format": 2}', b"\xff\xfe"])
def test_a_file_that_could_not_be_loaded_is_never_replaced(tmp_path, data):
    file = StateFile(tmp_path / "count.json", Count)
    file.path.write_bytes(data)
    with pytest.raises(DamagedFileError, match=r"count\.json is damaged or from a later version"):
        file.read()
    assert file.load() is None
    assert "damaged or from a later version" in file.fault
    file.save(Count())
    file.save(None)
    assert file.path.read_bytes() == data


def test_a_run_file_is_written_only_if_it_has_changed_or_gone(tmp_path):
    file = RunFile(tmp_path / "count.json", Count)
    assert file.read() is None
    file.write(Count())
    inode = file.path.stat().st_ino
    file.write(Count())
    assert file.path.stat().st_ino == inode
    file.path.unlink()
    file.write(Count())
    assert file.read() == Count()
    file.path.write_text('{"format": 2}')
    with pytest.raises(DamagedFileError, match="from another version"):
        file.read()
