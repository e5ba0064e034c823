import numpy as np
import pytest

from pipeline import PipelineError
from tests.producer.replay.files import assert_same_bits, read


@pytest.fixture
def saved(tmp_path):
    def save(array):
        np.save(tmp_path / "shot.npy", array)
        return tmp_path / "shot.npy"

    return save


@pytest.mark.parametrize("arrange", [np.asarray, np.transpose, np.asfortranarray, lambda a: a.astype(">f4")])
def test_channels_either_way_round(saved, arrange):
    channels = np.random.default_rng(0).normal(size=(3, 100_000)).astype("f4")
    times_ns, values, _ = read(saved(arrange(channels)), rate_hz=1e6)
    assert times_ns == list(range(0, 10**8, 1000))
    assert list(values) == ["ch0", "ch1", "ch2"]
    assert_same_bits(np.stack(list(values.values())), channels)


def test_channels_as_told(saved):
    assert read(saved(np.arange(6).reshape(3, 2)), rate_hz=1, channels="rows")[1]["ch2"].tolist() == [4, 5]
    assert read(saved(np.arange(4).reshape(2, 2)), rate_hz=1, channels="columns")[1]["ch1"].tolist() == [1, 3]
    assert_same_bits(read(saved(np.array([True, False])), rate_hz=1)[1]["ch0"], np.array([1, 0], "u1"))


def test_records_have_their_own_time(saved):
    records = np.array([(0.5, [1, 2]), (0.75, [3, 4])], [("time_ms", "f8"), ("v", ">i2", 2)])
    times_ns, values, _ = read(saved(records))
    assert (times_ns, values["v"].tolist()) == ([0, 250_000], [[1, 2], [3, 4]])


@pytest.mark.parametrize(
    ("array", "rate_hz", "cause"),
    [
        (np.zeros(3), None, "--rate"),
        (np.zeros((2, 2)), 1, "--channels"),
        (np.zeros((2, 3, 4)), 1, "its shape is"),
        (np.zeros(0), 1, "no samples"),
        (np.zeros(3, complex), 1, "holds complex128"),
        (np.array([{}, 1], object), 1, "Python objects"),
    ],
)
def test_refusals(saved, array, rate_hz, cause):
    with pytest.raises(PipelineError, match=cause):
        read(saved(array), rate_hz=rate_hz)


def test_a_file_cut_anywhere_is_refused(saved):
    path = saved(np.arange(4.0))
    data = path.read_bytes()
    for size in range(0, len(data), 3):
        path.write_bytes(data[:size])
        with pytest.raises(PipelineError):
            read(path, rate_hz=1)
