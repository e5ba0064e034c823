"""Count the levels and nodes of a large configuration file without parsing it.

The parser takes half a minute over 16 MiB of short entries. A file past a limit must be refused at once, so
its braces are counted first, with numpy. Nothing here looks for faults of syntax.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_STATES = _PLAIN, _SLASH, _QUOTED, _ESCAPED, _LINE_COMMENT, _COMMENT, _STAR, _COMMENT_END = range(8)
"""Where a reader is after a byte. From `_LINE_COMMENT` on, that byte is part of a comment."""
_MOVES = {
    _PLAIN: (_PLAIN, {'"': _QUOTED, "/": _SLASH}),
    _SLASH: (_PLAIN, {'"': _QUOTED, "/": _LINE_COMMENT, "*": _COMMENT}),
    _QUOTED: (_QUOTED, {'"': _PLAIN, "\\": _ESCAPED}),
    _ESCAPED: (_QUOTED, {}),
    _LINE_COMMENT: (_LINE_COMMENT, {"\n": _PLAIN, "\r": _PLAIN}),
    _COMMENT: (_COMMENT, {"*": _STAR}),
    _STAR: (_COMMENT, {"*": _STAR, "/": _COMMENT_END}),
    _COMMENT_END: (_PLAIN, {'"': _QUOTED, "/": _SLASH}),
}
"""From each state: the usual next one, and the exceptions."""
_KINDS = ' "/*\\\n\r'
"""The bytes that make a difference. The first stands for all the others."""
_ROW_BYTES = 2048
_SPACE = rb"[\s,]*+"
_SEPARATORS = b' \t\r\n,{}")'
_MAX_NAMESAKES = 4096
"""Of a name that is looked for. Each takes a step in Python."""
_MAX_OBJECTS = 64
"""Of a class that is looked for. Each takes a pass over the marks."""
_LAST_NAME = re.compile(rb'[+$]?([^\s,{}"]+)"?[\s,]*$')


class OutlinedObject(NamedTuple):
    """A node of the class that was looked for."""

    name: str
    line: int
    node_count: int
    """Right inside the one of its entries that was asked for."""


def _states_after(data: bytes) -> NDArray[np.uint8]:
    """Of each byte. The file is cut into rows, and numpy takes a step in all of them at once."""
    moves = [_MOVES[state][1].get(kind, _MOVES[state][0]) for kind in _KINDS.ljust(32) for state in _STATES]
    kind_of_byte = bytes(max(_KINDS.find(chr(byte)), 0) * len(_STATES) for byte in range(256))
    kinds = data.translate(kind_of_byte) + bytes(-len(data) % _ROW_BYTES)
    columns = np.frombuffer(kinds, np.uint8).reshape(-1, _ROW_BYTES).T.copy()

    def step(states: NDArray[np.uint8], column: NDArray[np.uint8]) -> NDArray[np.uint8]:
        # translate is a look-up that does not widen its indices, as numpy's would.
        return np.frombuffer((states + column).tobytes().translate(table), np.uint8).reshape(states.shape)

    table = bytes(moves)
    # A row's first state is not known yet, so its last is found for each that it could be.
    ends = np.array(_STATES, np.uint8)[:, None].repeat(columns.shape[1], axis=1)
    for column in columns:
        ends = step(ends, column)
    firsts = [_PLAIN]
    for row_ends in ends.T[:-1].tolist():
        firsts.append(row_ends[firsts[-1]])
    states = np.array(firsts, np.uint8)
    for column in columns:
        column[:] = states = step(states, column)
    return columns.T.ravel()[: len(data)]


class Outline:
    """A file's braces and = signs. These marks are numbered from 0, in the file's order."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        codes = np.frombuffer(b"  " + data.removeprefix(b"\xef\xbb\xbf"), np.uint8).copy()
        self._shift_bytes, states = len(codes) - len(data), _states_after(codes.tobytes())
        is_comment = states >= _LINE_COMMENT
        is_comment[:-1] |= is_comment[1:] & (states[:-1] == _SLASH)
        codes[is_comment] = ord(" ")
        self._text = codes.tobytes()
        """With spaces for its comments."""
        is_mark = (codes == ord("{")) | (codes == ord("}")) | (codes == ord("="))
        self._places = np.flatnonzero(is_mark & (states == _PLAIN))
        marks = codes[self._places]
        steps = (marks == ord("{")).astype(np.int8) - (marks == ord("}"))
        self._levels = np.cumsum(steps, dtype=np.int32)
        """After each mark."""
        self._is_equals = marks == ord("=")

    def line_of_node_beyond(self, max_levels: int) -> int | None:
        """Only a node has = in its braces, so those of rows and matrices do not count."""
        too_deep = self._is_equals & (self._levels > max_levels)
        if not too_deep.any():
            return None
        is_outside = (self._is_equals & (self._levels <= max_levels))[: too_deep.argmax()]
        if not is_outside.any():
            return 1
        last_outside = len(is_outside) - 1 - int(is_outside[::-1].argmax())
        return self._line_of(last_outside)

    def count_nodes(self, path: Sequence[str]) -> int:
        """Of those right inside the node at this path; 0 if it is not found."""
        return self._count_nodes(*self._inside(path), len(path))

    def count_text(self, text: str) -> int:
        """How often it occurs outside the comments, as a word or as part of one."""
        return self._text.count(text.encode())

    def objects(self, class_name: str, entry_name: str) -> Iterator[OutlinedObject]:
        """The first few nodes of this Class that have this entry."""
        pattern = rb'Class"?%s(=)%s"?(?:\w++::)?%s\b' % (_SPACE, _SPACE, re.escape(class_name.encode()))
        for match in islice(re.finditer(pattern, self._text), _MAX_OBJECTS):
            mark = self._entry_mark(match.start(), match.start(1))
            level = 0 if mark is None else int(self._levels[mark])
            if mark is None or level < 1:
                continue
            opening = mark - int((self._levels[mark::-1] < level).argmax())
            found = self._find(entry_name, *self._within(opening, len(self._places), level - 1), level)
            if found:
                before = self._text[max(self._places[opening] - 256, 0) : self._places[opening]]
                word = _LAST_NAME.search(before)
                name = word[1].decode(errors="replace") if word else ""
                count = self._count_nodes(*self._within(found[0], len(self._places), level), level + 1)
                yield OutlinedObject(name, self._line_of(found[0]), count)

    def value_texts(self, path: Sequence[str]) -> list[bytes] | None:
        """What follows the = of each entry at this path, up to the next =. None if that cannot be told."""
        found = self._find(path[-1], *self._inside(path[:-1]), len(path) - 1)
        if found is None:
            return None
        starts = (int(self._places[mark]) + 1 for mark in found)
        return [self._text[start : start + 256].partition(b"=")[0] for start in starts]

    def _line_of(self, mark: int) -> int:
        before = self._data[: self._places[mark] - self._shift_bytes]
        return (before.count(b"\n") or before.count(b"\r")) + 1

    def _count_nodes(self, first: int, end: int, level: int) -> int:
        is_equals, levels = self._is_equals[first:end], self._levels[first:end]
        # A node's = has a brace after it, and then another =.
        is_own = is_equals[:-2] & (levels[:-2] == level)
        return int((is_own & (levels[1:-1] > level) & is_equals[2:]).sum())

    def _inside(self, path: Sequence[str]) -> tuple[int, int]:
        """The first and the end of the marks between a node's braces."""
        first, end = 0, len(self._places)
        for level, name in enumerate(path):
            found = self._find(name, first, end, level)
            if not found or len(found) > 1:
                return 0, 0
            first, end = self._within(found[0], end, level)
        return first, end

    def _within(self, equals: int, end: int, level: int) -> tuple[int, int]:
        """The same, of the node at this level that has this mark as its =."""
        first = equals + 2
        is_outside = self._levels[first - 1 : end] <= level
        end = first - 1 + int(is_outside.argmax()) if is_outside.any() else end
        return first, max(first, end)

    def _find(self, name: str, first: int, end: int, level: int) -> list[int] | None:
        """The marks that are the = of an entry with this name, whether or not it is marked as an object."""
        found, pattern = [], re.compile(rb'%s"?%s=' % (re.escape(name.encode()), _SPACE))
        if first >= min(end, len(self._places)):
            return []
        between = self._places[first - 1] if first else 0, self._places[end - 1] + 1
        for count, match in enumerate(pattern.finditer(self._text, *between)):
            if count > _MAX_NAMESAKES:
                return None
            mark = self._entry_mark(match.start(), match.end() - 1)
            if mark is not None and self._levels[mark] == level:
                found.append(mark)
        return found

    def _entry_mark(self, name_place: int, equals_place: int) -> int | None:
        """None if the name is only the end of a longer one, or is within a quotation."""
        before = self._text[max(name_place - 2, 0) : name_place]
        if before.endswith((b"+", b"$")):
            before = before[:-1]
        mark = int(np.searchsorted(self._places, equals_place))
        is_mark = mark < len(self._places) and self._places[mark] == equals_place
        return mark if is_mark and before[-1] in _SEPARATORS else None
