"""Text for people to read."""

import sys
from contextlib import suppress
from typing import NamedTuple

FIRST_COMPILATION = "a minute or two"
"""How long the kernels take to compile, wherever a user is told of it."""
COMPILING_NOTICE = (
    f"Compiling the kernels for this machine. This happens once, and takes {FIRST_COMPILATION}."
)


class Advice(NamedTuple):
    """A message whose two parts the doctor shows apart. Everywhere else it is one line."""

    cause: str
    remedy: str

    def __str__(self) -> str:
        return f"{self.cause}; {self.remedy}"


def warn(line: str) -> None:
    with suppress(OSError):  # A closed terminal or pipe is no reason to stop acquiring.
        print(f"Warning: {printable(line)}", file=sys.stderr, flush=True)


def printable(text: str) -> str:
    """Spell out control characters, so that a name from the network cannot drive a terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def mebibytes(size_bytes: float) -> str:
    return f"{size_bytes / 2**20:,.1f} MiB"
