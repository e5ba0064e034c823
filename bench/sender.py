"""The C programs, and the stream that the sender makes: one int16 probe and its time signal."""

from __future__ import annotations

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pipeline.wire.udps import Config, Descriptor, PacketType, TimeMode, encode_config, fragment

RATE_HZ = 50e6
DATAGRAM_SAMPLES = 680
_U64, _I16 = 6, 3


def _config_datagram(rate_hz: float) -> bytes:
    timing = {"time_mode": TimeMode.FIRST_SAMPLE, "time_signal_index": 0}
    probe = Descriptor(
        "Probe", _I16, num_dimensions=1, num_cols=DATAGRAM_SAMPLES, sampling_rate_hz=rate_hz, **timing
    )
    config = Config((Descriptor("Time", _U64), probe), hrt_frequency_hz=10**9)
    return fragment(PacketType.CONFIG, 0, encode_config(config))[0]


def compile_c(name: str, directory: Path) -> Path:
    source = Path(__file__).with_name("c") / f"{name}.c"
    subprocess.run(["cc", "-O3", "-o", directory / name, source], check=True)
    return directory / name


@contextmanager
def sending(
    sender: Path, mark_s: float, end_s: float, rate_hz: float = RATE_HZ
) -> Iterator[tuple[int, Iterator[int]]]:
    """The sender's port, and its count of datagrams as each of the two times comes."""
    command = [str(part) for part in (sender, rate_hz, mark_s, end_s)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdin is not None
        assert process.stdout is not None
        try:
            process.stdin.write(_config_datagram(rate_hz))
            process.stdin.close()
            numbers = map(int, process.stdout)
            yield next(numbers), numbers
        finally:
            process.kill()
