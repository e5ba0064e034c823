"""The C programs, and the one among them that sends."""

from __future__ import annotations

import struct
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from bench.streams import DATAGRAM_SAMPLES, INT16, RATE_HZ, Tape
from bench.stress import TIED_TO_PARENT


def compile_c(name: str, directory: Path, **macros: object) -> Path:
    source, program = (
        Path(__file__).with_name("c") / f"{name}.c",
        Path(tempfile.mkdtemp(dir=directory)) / name,
    )
    definitions = [f"-D{macro}={value}" for macro, value in macros.items()]
    subprocess.run(["cc", "-O3", "-march=native", *definitions, "-o", program, source], check=True)
    return program


class Sender:
    def __init__(self, process: subprocess.Popen[bytes], tape: Tape) -> None:
        assert process.stdin is not None
        assert process.stdout is not None
        self._orders, self._answers = process.stdin, process.stdout
        self._orders.writelines(struct.pack("=I", len(each)) + each for each in tape.greetings + tape.loop)
        self._orders.flush()
        self.pid = process.pid
        self.port, self.sent = int(self._answers.readline()), 0

    def order(self, datagrams: int, period_ns: float, at_once: tuple[int, int] = (1, 1)) -> None:
        """It starts on these once it has a client, and has finished the orders before.

        `at_once` is the least and the most datagrams in one call, which has UDP_SEGMENT if they are several.
        """
        self._orders.write(f"{datagrams} {period_ns} {at_once[0]} {at_once[1]}\n".encode())
        self._orders.flush()

    def skip(self, datagrams: int, period_ns: float) -> None:
        """An order for datagrams that get lost. They count as sent."""
        self.order(datagrams, period_ns, (1, 0))

    def wait(self) -> int:
        """For the end of the oldest order. Returns how many datagrams have been sent in all."""
        self.sent = int(self._answers.readline())
        return self.sent

    def leave(self) -> None:
        self._orders.close()


@contextmanager
def playing(program: Path, tape: Tape, to: tuple[str, int] | tuple[()] = ()) -> Iterator[Sender]:
    numbers = len(tape.greetings), len(tape.loop), tape.lap_updates, tape.lap_ns, tape.time_words
    command = [program, *map(str, (*numbers, *to))]
    # In a session of its own, so that it does not share its part of the CPU with a browser beside it.
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*TIED_TO_PARENT, *command], start_new_session=True, **pipes) as process:
        try:
            yield Sender(process, tape)
        finally:
            process.kill()


@contextmanager
def sending(
    sender: Path, mark_s: float, end_s: float, rate_hz: float = RATE_HZ
) -> Iterator[tuple[int, Iterator[int]]]:
    """One int16 probe. Gives the sender's port, and its count of datagrams as each of the two times comes."""
    period_ns = round(DATAGRAM_SAMPLES * 1e9 / rate_hz)
    with playing(sender, replace(INT16, datagram_period_ns=period_ns).tape()) as player:
        for duration_s in (mark_s, end_s - mark_s):
            player.order(round(duration_s * 1e9 / period_ns), period_ns)
        player.leave()
        yield player.port, (player.wait() for _ in range(2))
