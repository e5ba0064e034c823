"""Seeded damage to a file. `FUZZ_SCALE=50` makes every fuzz test search fifty times as far."""

import os
import re
from random import Random

SCALE = float(os.environ.get("FUZZ_SCALE", "1"))

NUMBERS = [
    *["0", "-0", "1", "-1", "2", "0.5", "255", "256", "65535", "65536", "1e9", "1e-9", "1e18", "1e19"],
    *["1e308", "-1e308", "1e999", "1e-320", "1e-999", "nan", "NaN", "inf", "-Inf", "0x", "0xff", "1_0"],
    *[str(2**power + step) for power in (31, 32, 53, 63, 64) for step in (-1, 0)],
    *["9" * 400, "9" * 5000, "0." + "0" * 400 + "1", "1e" + "9" * 30, "\N{ARABIC-INDIC DIGIT THREE}", "²"],
]
TEXTS = ["", " ", "\t", "\n", "\r", "\0", "\x1b[2J", "\u2028", "\ufeff", "µ", "İ", "%s", "{0}", "x" * 5000]
MARKS = [*"\"'\\{}[]()|=:,;#/*+$~?.-", '""', "\\u0000", "\\ud800", "null", "true"]
_PIECES = [piece.encode() for piece in (*NUMBERS, *TEXTS, *MARKS)] + [b"\xff", b"\xc3", b"\xff" * 4]
_WORD = re.compile(rb"[\w.+-]+|\s+|.", re.DOTALL)


def rounds(count):
    return range(round(count * SCALE))


def mutated(data: bytes, dice: Random) -> bytes:
    """Mostly by whole words, since random bytes would seldom get past a tokeniser."""
    words = _WORD.findall(data)
    numbers = [at for at, word in enumerate(words) if word[:1].isdigit()] or [0]
    for _ in range(dice.choice([1, 1, 1, 2, 4])):
        at, other = dice.randrange(len(words)), dice.randrange(len(words))
        match dice.randrange(10):
            case 0 | 1 | 2:
                words[dice.choice(numbers)] = dice.choice(NUMBERS).encode()
            case 3:
                words[at] = dice.choice(_PIECES)
            case 4:
                words[at] += dice.choice(_PIECES)
            case 5:
                words[at] = words[other]
            case 6:
                words[at] = b"".join(words[other : other + dice.randrange(30)])
            case 7:
                cut = words[at : at + dice.choice([1, 4, 12, len(words)])]
                words[at : at + len(cut)] = [b""] * len(cut)
            case _:
                place = dice.randrange(len(words[at]) + 1)
                words[at] = words[at][:place] + dice.randbytes(1) + words[at][place + 1 :]
    return b"".join(words)
