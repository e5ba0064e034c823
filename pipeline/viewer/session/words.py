"""The words of a session file, and the values that they spell. Nothing here depends on the locale."""

from __future__ import annotations

import difflib
import json
import math
import re
from collections.abc import Callable, Collection, Iterator
from decimal import Decimal
from typing import NamedTuple

from pipeline.errors import PipelineError

# Every repeat is possessive, so that no input makes the search go back over itself.
# A colour is no comment: `color= #89b4fa` would otherwise lose the rest of its line in silence.
_WORD = re.compile(
    r"""
    (?: \s++ | \#(?![0-9A-Fa-f]{6}\b)[^\n]*+ )*+
    (?P<word>
        (?: (?P<key> [^\s="]++ ) = )?+
        (?: (?P<quoted> " (?: [^"\\\n]++ | \\. )*+ " ) (?!\S) | (?P<unclosed> " ) | (?P<bare> \S*+ ) )
    )
    """,
    re.VERBOSE,
)
_NUMBER = re.compile(r"[+-]?+(?:[0-9]++\.?+[0-9]*+|\.[0-9]++)(?:[eE][+-]?+[0-9]{1,4}+)?+")
_LONGEST_QUOTATION = 60


class SessionError(PipelineError):
    """A fault at one line of a session file."""

    def __init__(self, line: int, reason: str) -> None:
        super().__init__(f"line {line}: {reason}")


class Word(NamedTuple):
    """A run of characters with no space, or a quotation."""

    key: str
    """Empty unless the word is `key=value`."""
    value: str
    written: str
    line: int


def words_of(text: str) -> Iterator[Word]:
    text = re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff"))
    if "\0" in text:
        raise SessionError(text.count("\n", 0, text.index("\0")) + 1, "this is not UTF-8; save it as UTF-8")
    line, position = 1, 0
    while (match := _WORD.match(text, position)) and match["word"]:
        line += text.count("\n", position, match.start("word"))
        position = match.end()
        if match["unclosed"]:
            raise SessionError(line, 'a quotation must end on its line, with " and then a space')
        try:
            value = json.loads(match["quoted"], strict=False) if match["quoted"] else match["bare"]
        except ValueError:
            raise SessionError(line, f"{cited(match['word'])} has a stray backslash; double it") from None
        yield Word(match["key"] or "", value, match["word"], line)


def spell(value: object) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    if not isinstance(value, str):
        return str(value).removesuffix(".0")
    if value.isprintable() and not re.search(r'[ ="]|^#', value):
        return value
    escaped = (c if c.isprintable() and c not in '"\\' else json.dumps(c)[1:-1] for c in value)
    return '"' + "".join(escaped) + '"'


def spell_seconds(time_ns: int) -> str:
    return f"{Decimal(int(time_ns)).scaleb(-9).normalize():f}"


def cited(text: str) -> str:
    return repr(text[:_LONGEST_QUOTATION]) + "..." * (len(text) > _LONGEST_QUOTATION)


def suggestion(text: str, known: Collection[str]) -> str:
    nearest = difflib.get_close_matches(text[:_LONGEST_QUOTATION].lower(), known, 1)
    return f"did you mean {nearest[0]}?" if nearest else f"expected one of {', '.join(known)}"


# Each reader raises ValueError, with a phrase that follows the word.


def number(text: str) -> float:
    if not _NUMBER.fullmatch(text) and _NUMBER.fullmatch(text.replace(",", ".")):
        raise ValueError("has a comma; use a decimal point, and nothing between thousands")
    if not _NUMBER.fullmatch(text) or not math.isfinite(float(text)):
        raise ValueError("is not a finite number, such as 0.5 or 2e-3")
    return float(text)


def integer(text: str) -> int:
    if not re.fullmatch(r"[+-]?[0-9]{1,20}|0[xX][0-9a-fA-F]{1,16}", text):
        raise ValueError("is not a whole number of up to 64 bits")
    return int(text, 16 if "x" in text.lower() else 10)


def nanoseconds(min_ns: int, max_ns: int) -> Callable[[str], int]:
    """From seconds, and exactly: a float would lose the last digits of a long time."""

    def read(text: str) -> int:
        number(text)
        time_ns = round(Decimal(text).scaleb(9))
        if not min_ns <= time_ns <= max_ns:
            raise ValueError(f"must be from {spell_seconds(min_ns)} to {spell_seconds(max_ns)} s")
        return time_ns

    return read


def within(read: Callable[[str], float], least: float, most: float) -> Callable[[str], float]:
    def read_within(text: str) -> float:
        value = read(text)
        if not least <= value <= most:
            raise ValueError(f"must be from {least:g} to {most:g}")
        return value

    return read_within


def choice(*known: str) -> Callable[[str], str]:
    def read(text: str) -> str:
        if text.lower() not in known:
            raise ValueError(f"is not known; {suggestion(text, known)}")
        return text.lower()

    return read


def switch(text: str) -> bool:
    return choice("on", "off")(text) == "on"
