"""A damaged file is read, or refused in one line. Nothing else may come of it."""

from collections import Counter
from random import Random

import pytest

from pipeline.errors import PipelineError
from pipeline.producer.replay.files import read_file
from pipeline.producer.replay.streams import ReadOptions
from pipeline.producer.replay.updates import UpdateCutter
from tests.fuzz.mutation import mutated, rounds
from tests.fuzz.readers import READERS, read_application_cfg, read_for_replay
from tests.support import marte


@pytest.mark.filterwarnings(
    "ignore:Reading `.npy`"
)  # numpy's advice on a header that Python 2 may have written.
@pytest.mark.parametrize("kind", READERS)
def test_a_damaged_file_is_read_or_refused_in_one_line(kind, tmp_path):
    (read, good), path, outcomes = READERS[kind], tmp_path / "file", Counter()
    for seed in rounds(100 if "CSV" in kind else 300):
        path.write_bytes(mutated(good, Random(seed)))
        try:
            read(path)
            outcomes[None] += 1
        except PipelineError as error:
            outcomes[str(error)] += 1
        except Exception as error:
            error.add_note(f"seed {seed}: {path.read_bytes()[:2000]!r}")
            raise
    assert outcomes.pop(None) > 0
    assert len(outcomes) > 5
    assert [message for message in outcomes if "\n" in message] == []


def test_rows_that_lie_decades_apart_are_replayed(tmp_path):
    (path := tmp_path / "file").write_text("time_s,a\n0,1\n2147483648,2\n")
    (stream,) = read_file(path, ReadOptions()).streams
    assert [update.last_ns for update in UpdateCutter(stream, 1.0, None).updates(1)] == [1, 2**31 * 10**9 + 1]


@pytest.mark.parametrize(
    ("good", "bad"),
    [
        (b"'<i2'", b"',i2'"),
        (b"(4,), }    ", b"(False,), }"),
        (b"(4,), }" + b" " * 18, b"(%d,), }" % (2**63 - 1)),
    ],
)
def test_any_fault_in_an_npy_header_is_a_refusal(tmp_path, good, bad):
    (path := tmp_path / "file").write_bytes(READERS["npy"][1].replace(good, bad))
    with pytest.raises(PipelineError, match="cannot be read as an array of numbers"):
        read_for_replay(path)


@pytest.mark.parametrize("name", ["Out", "Wave"])
def test_a_name_in_latin_1_is_refused_with_the_remedy(tmp_path, name):
    text = marte.application(marte.sender()).replace(name, f"{name}é")
    (path := tmp_path / "file").write_bytes(text.encode("latin-1"))
    with pytest.raises(PipelineError, match=r"line \d+: the name .* save the file as UTF-8"):
        read_application_cfg(path)
