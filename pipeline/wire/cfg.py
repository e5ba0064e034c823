"""The MARTe2 configuration language: bytes in, a tree of nodes and leaves out.

file  := entry+
entry := WORD "=" ( "{" entry+ "}" | ["(" WORD ")"] value | "(" WORD "|" atom ")" )
value := atom | row | "{" row+ "}"
row   := "{" atom+ "}"
"""

from __future__ import annotations

import io
import re
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from pipeline.errors import PipelineError

if TYPE_CHECKING:
    from pipeline.wire.cfg_outline import Outline

WORD = "word"
END = "end"

# Every repeat is possessive, so that no input makes the search go back over itself.
_TOKEN = re.compile(
    r"""
    (?: [ \t\n,]++ | //[^\n]*+ | /\*(?s:.*?)\*/ )*+
    (?: (?P<mark> [={}()|] )
      | "(?P<quoted> (?: [^"\\]++ | \\(?s:.) )*+ )"
      | (?P<directive> \#[ \t]*+(?:include|define|undef|ifdef|ifndef|if|elif|else|endif|pragma)\b(?![ \t]*=) )
      | (?P<word> (?: [^ \t\n,={}()|"/]++ | /(?![/*]) )++ )
      | (?P<unclosed> " | /\* )
      | (?P<end> \Z )
    )
    """,
    re.VERBOSE,
)
_ESCAPE = re.compile(r'\\([ntr"\\])')
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r", '"': '"', "\\": "\\"}


class CfgError(PipelineError):
    """A fault in a configuration file, at `line`."""

    def __init__(self, line: int, reason: str) -> None:
        super().__init__(f"line {line}: {reason}")
        self.line = line


@contextmanager
def naming_file(path: Path) -> Iterator[None]:
    """Turn a CfgError into a PipelineError that gives the file before the line."""
    try:
        yield
    except CfgError as error:
        raise PipelineError(f"{path}, {error}") from None


def decode_text(data: bytes) -> str:
    """Line ends are made alike. A byte that is not UTF-8 is kept, to be refused only if it is used."""
    return io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", "surrogateescape").read()


class Token(NamedTuple):
    """A word or a mark, and the line that it starts on."""

    kind: str
    """WORD, END, or the mark itself."""
    text: str
    line: int


def tokenise(data: bytes) -> Iterator[Token]:
    """The file's tokens, then END for ever."""
    # MARTe2 reads bytes, so a Latin-1 accent in a comment is harmless there. It must be here too.
    text = decode_text(data)
    if "\0" in text:
        raise CfgError(text.count("\n", 0, text.index("\0")) + 1, "this is not UTF-8 text; save it as UTF-8")
    line, counted, position = 1, 0, 0
    while match := _TOKEN.match(text, position):
        kind = match.lastgroup
        assert kind is not None
        found, start, position = match[kind], match.start(kind), match.end()
        line += text.count("\n", counted, start)
        counted = start
        if kind == "word":
            yield Token(WORD, found, line)
        elif kind == "mark":
            yield Token(found, found, line)
        elif kind == "quoted":
            yield Token(WORD, _ESCAPE.sub(lambda escape: _ESCAPED[escape[1]], found), line)
        elif kind == "end":
            yield Token(END, "", line)
        elif kind == "directive":
            raise CfgError(line, f"{found} needs the C preprocessor; run the file through `cpp -P` first")
        else:
            what, closer = ("quotation", '"') if found == '"' else ("comment", "*/")
            raise CfgError(line, f"the {what} that opens here never ends; close it with {closer}")


MAX_FILE_BYTES = 16 * 2**20
MAX_LEVELS = 64
MIN_OUTLINED_BYTES = 64 * 1024
"""A smaller file is parsed in less time than numpy takes to load."""
_TOO_DEEP = f"nodes are nested beyond the limit of {MAX_LEVELS} levels"

Row = tuple[str, ...]

# The lengths keep a hostile number away from Python's own limit on digits.
_PREFIXED = re.compile(r"[-+]?0(?:[xX][0-9a-fA-F]{1,32}|[oO][0-7]{1,43}|[bB][01]{1,128})")
_DECIMAL = re.compile(r"[-+]?[0-9]{1,39}")
_REAL = re.compile(r"[-+]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?")
_UNDECODED = re.compile("[\udc80-\udcff]")


@dataclass(frozen=True, slots=True)
class _Entry:
    written_name: str
    line: int

    @property
    def is_object(self) -> bool:
        return self.written_name.startswith(("+", "$"))

    @property
    def name(self) -> str:
        """Without the mark of an object."""
        return self.written_name[1:] if self.is_object else self.written_name


@dataclass(frozen=True, slots=True)
class Leaf(_Entry):
    """A value stays text until it is used. Each method raises CfgError if it is not of the kind asked for."""

    value: str | Row | tuple[Row, ...]
    cast: str | None = None
    is_expression: bool = False

    def texts(self) -> Row:
        """A row, or a single value as a row of one."""
        if self.is_expression:
            raise CfgError(
                self.line, f"{self.name} is an expression, which is not evaluated; write its value"
            )
        items = (self.value,) if isinstance(self.value, str) else self.value
        row = tuple(item for item in items if isinstance(item, str))
        if len(row) < len(items):
            raise CfgError(self.line, f"{self.name} cannot be a matrix; remove the inner braces")
        if any(map(_UNDECODED.search, row)):
            raise CfgError(self.line, f"the value of {self.name} is not UTF-8 text; save the file as UTF-8")
        return row

    def text(self) -> str:
        first, *others = self.texts()
        if others:
            raise CfgError(self.line, f"{self.name} takes one value, not {1 + len(others)}")
        return first

    def number(self) -> int | float:
        text = self.text().strip()
        if _PREFIXED.fullmatch(text):
            return int(text, 0)
        if _DECIMAL.fullmatch(text):
            return int(text)
        if _REAL.fullmatch(text):
            return float(text)
        raise CfgError(self.line, f"{self.name} takes a number, and {text[:40]!r} is not one")


@dataclass(frozen=True, slots=True)
class Node(_Entry):
    """An entry whose value is other entries, in braces."""

    entries: dict[str, Node | Leaf]
    """By written name, in the file's order."""

    def __iter__(self) -> Iterator[Node | Leaf]:
        return iter(self.entries.values())

    def get(self, name: str) -> Node | Leaf | None:
        """The entry of this name, whether or not it is marked as an object."""
        return next(
            (self.entries[mark + name] for mark in ("", "+", "$") if mark + name in self.entries), None
        )


def parse(data: bytes, check_outline: Callable[[Outline], None] | None = None) -> Node:
    """The file as a nameless node. Raises CfgError, which has the line of the first fault.

    A large file's limits are checked before its syntax. `check_outline` can add the caller's own.
    """
    if len(data) > MAX_FILE_BYTES:
        raise CfgError(
            data.count(b"\n", 0, MAX_FILE_BYTES) + 1,
            f"the file passes the limit of {MAX_FILE_BYTES // 2**20} MiB here; is it a configuration file?",
        )
    if len(data) >= MIN_OUTLINED_BYTES and b"\0" not in data:
        from pipeline.wire.cfg_outline import Outline

        outline = Outline(data)
        line = outline.line_of_node_beyond(MAX_LEVELS)
        if line:
            raise CfgError(line, _TOO_DEEP)
        if check_outline:
            check_outline(outline)
    return _Parser(data).file()


def _shown(token: Token) -> str:
    return "the end of the file" if token.kind == END else repr(token.text[:40])


class _Parser:
    """Recursive descent over the grammar at the top of this file."""

    def __init__(self, data: bytes) -> None:
        self._tokens = tokenise(data)
        self._ahead: deque[Token] = deque()

    def file(self) -> Node:
        entries = self._entries(level=0)
        last = self._take()
        if last.kind != END:
            raise CfgError(last.line, "this } closes nothing; remove it, or add the { that it belongs to")
        if not entries:
            raise CfgError(1, "the file holds no entry; expected NAME = VALUE")
        return Node("", 1, entries)

    def _peek(self, distance: int = 0) -> Token:
        self._ahead.extend(islice(self._tokens, max(0, distance + 1 - len(self._ahead))))
        return self._ahead[distance]

    def _take(self) -> Token:
        return self._ahead.popleft() if self._ahead else next(self._tokens)

    def _expect(self, kind: str, wanted: str) -> Token:
        token = self._take()
        if token.kind != kind:
            raise CfgError(token.line, f"expected {wanted}, and found {_shown(token)}")
        return token

    def _entries(self, level: int) -> dict[str, Node | Leaf]:
        entries: dict[str, Node | Leaf] = {}
        while self._peek().kind not in ("}", END):
            entry = self._entry(level)
            earlier = entries.get(entry.written_name)
            if earlier is not None and (isinstance(earlier, Node) or isinstance(entry, Node)):
                raise CfgError(
                    entry.line, f"{entry.written_name[:40]!r} is already on line {earlier.line}; rename one"
                )
            entries[entry.written_name] = entry
        return entries

    def _entry(self, level: int) -> Node | Leaf:
        name = self._expect(WORD, "a name")
        if self._take().kind != "=":
            # The word is not repeated, since it may be the second half of a secret.
            remedy = "a value with spaces or commas needs double quotes"
            if name.text.startswith(("#", ";")):
                remedy = "comments start with //, and nothing ends a line"
            raise CfgError(name.line, f"expected NAME = VALUE, and found a word with no = after it; {remedy}")
        if self._peek().kind == "{" and self._peek(2).kind == "=":
            return self._node(name, level + 1)
        if self._peek().kind != "(":
            return Leaf(name.text, name.line, self._value(name))
        self._take()
        cast = self._expect(WORD, "a type after (").text
        if self._peek().kind == "|":
            self._take()
            expression = self._expect(WORD, "an expression after |").text
            self._expect(")", ") after the expression")
            return Leaf(name.text, name.line, expression, cast, is_expression=True)
        self._expect(")", ") after the type")
        return Leaf(name.text, name.line, self._value(name), cast)

    def _node(self, name: Token, level: int) -> Node:
        if level > MAX_LEVELS:
            raise CfgError(name.line, _TOO_DEEP)
        self._take()
        entries = self._entries(level)
        if self._take().kind == END:
            raise CfgError(name.line, f"the {{ of {_shown(name)} is never closed; add its }}")
        return Node(name.text, name.line, entries)

    def _value(self, name: Token) -> str | Row | tuple[Row, ...]:
        first = self._peek()
        # A word that has = after it is the next entry's name.
        if first.kind == WORD and self._peek(1).kind != "=":
            return self._take().text
        if first.kind == WORD and first.line == name.line:
            raise CfgError(name.line, f"{_shown(name)} has two = signs; a value with = needs double quotes")
        if first.kind != "{":
            raise CfgError(name.line, f'{_shown(name)} has no value; give it one, or "" for empty text')
        if self._peek(1).kind != "{":
            return self._row(name)
        self._take()
        rows = []
        while self._peek().kind == "{":
            rows.append(self._row(name))
        self._expect("}", f"another row of {_shown(name)}, or }}")
        return tuple(rows)

    def _row(self, name: Token) -> Row:
        opening = self._take()
        atoms = []
        while (token := self._take()).kind == WORD:
            atoms.append(token.text)
        if token.kind != "}":
            raise CfgError(
                token.line,
                f"found {_shown(token)} among the values that {_shown(name)} opens on line {opening.line};"
                " a } or an = is missing before this",
            )
        if not atoms:
            raise CfgError(opening.line, f"the braces of {_shown(name)} are empty; fill them, or remove it")
        return tuple(atoms)
