"""Cuts a MARTe2 configuration file into words and marks."""

from __future__ import annotations

import io
import re
from collections.abc import Iterator
from typing import NamedTuple

from pipeline.errors import PipelineError

WORD = "word"
END = "end"

# Every repeat is possessive, so that no input makes the search go back over itself.
_TOKEN = re.compile(
    r"""
    (?: [ \t\n,]++ | //[^\n]*+ | /\*(?s:.*?)\*/ )*+
    (?: (?P<mark> [={}()|] )
      | "(?P<quoted> (?: [^"\\]++ | \\(?s:.) )*+ )"
      | (?P<directive> \#[ \t]*+(?:include|define|undef|ifdef|ifndef|if|elif|else|endif|pragma)\b(?![ \t]*=) )
      | (?P<bare> (?: [^ \t\n,={}()|"/]++ | /(?![/*]) )++ )
      | (?P<unclosed> " | /\* )
      | (?P<end> \Z )
    )
    """,
    re.VERBOSE,
)
_ESCAPE = re.compile(r'\\([ntr"\\])')
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r", '"': '"', "\\": "\\"}


class CfgError(PipelineError):
    def __init__(self, line: int, reason: str) -> None:
        super().__init__(f"line {line}: {reason}")
        self.line = line


class Token(NamedTuple):
    kind: str
    """WORD, END, or the mark itself."""
    text: str
    line: int


def tokenise(data: bytes) -> Iterator[Token]:
    """The file's tokens, then END for ever."""
    # MARTe2 reads bytes, so a Latin-1 accent in a comment is harmless there. It must be here too.
    text = io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", "surrogateescape").read()
    if "\0" in text:
        raise CfgError(text.count("\n", 0, text.index("\0")) + 1, "this is not UTF-8 text; save it as UTF-8")
    line, counted, position = 1, 0, 0
    while match := _TOKEN.match(text, position):
        kind = match.lastgroup
        assert kind is not None
        found, start, position = match[kind], match.start(kind), match.end()
        line += text.count("\n", counted, start)
        counted = start
        if kind == "bare":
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
