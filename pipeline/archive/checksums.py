"""The label in each batch's Arrow metadata: where the batch lies, what it holds, and its checksums.

A label has a checksum of its own and can be found without parsing, so damage to one batch hides no other. The
body is checked in equal blocks, so that reading one signal of a large batch does not read all the others.
"""

from __future__ import annotations

import re
import struct
from typing import NamedTuple

from xxhash import xxh3_64, xxh3_64_hexdigest

KEY = "streamhub"
BLOCK_BYTES, MAX_BLOCKS = 2**18, 64
DIGEST_CHARS = 16
_START, _END = b"label:", b";"
_FIELDS = struct.Struct(">8q")
_FIELD_CHARS = 2 * _FIELDS.size
_LABEL = re.compile(_START + b"([0-9a-f]{%d,%d})([0-9a-f]{%d})" % (_FIELD_CHARS, 2048, DIGEST_CHARS) + _END)


class ChecksumError(Exception):
    """Bytes are not those that were written."""


class Contents(NamedTuple):
    """What a reader needs to know of a batch without reading it."""

    first_index: int
    end_index: int
    first_ns: int
    last_ns: int
    gap_count: int


class Label(NamedTuple):
    """A label that has been found and has passed its own checksum."""

    offset_bytes: int
    """Where the batch starts in its file. The first starts at 0, and so takes in the schema."""
    head_bytes: int
    """The size of the batch's head: its Arrow metadata, which has the label in it."""
    size_bytes: int
    contents: Contents
    digests: list[str]
    """The checksum of the head without the label, and then that of each block of the body."""
    place: slice
    """Where the label lies in the bytes that were searched."""


def blank_label(body_bytes: int) -> bytes:
    """A placeholder for Arrow to write and `fill_label` to overwrite. `body_bytes` may be rough."""
    blocks = min(body_bytes // BLOCK_BYTES + 1, MAX_BLOCKS)
    return _START + b"?" * (_FIELD_CHARS + DIGEST_CHARS * (blocks + 2)) + _END


MAX_LABEL_BYTES = len(blank_label(BLOCK_BYTES * MAX_BLOCKS))


def fill_label(
    start: bytearray, rest: list[memoryview], blank: bytes, offset_bytes: int, contents: Contents
) -> None:
    """Replace the blank label in `start`, which has at least the batch's head. `rest` follows it."""
    batch_at = 0 if offset_bytes else _metadata_end(start, 0)
    head_bytes, at = _metadata_end(start, batch_at), start.index(blank, batch_at)
    size_bytes = len(start) + sum(map(len, rest))
    blocks = (len(blank) - len(blank_label(0))) // DIGEST_CHARS + 1
    block_bytes = _block_bytes(size_bytes - head_bytes, blocks)
    digests, block, left_bytes = [], xxh3_64(), block_bytes
    for piece in (memoryview(start)[head_bytes:], *rest):
        while len(piece) >= left_bytes:
            block.update(piece[:left_bytes])
            digests.append(block.hexdigest())
            block.reset()
            piece, left_bytes = piece[left_bytes:], block_bytes
        block.update(piece)
        left_bytes -= len(piece)
    digests += [block.hexdigest()] * (blocks - len(digests))  # The last may be shorter.
    text = _FIELDS.pack(offset_bytes, head_bytes, size_bytes, *contents).hex()
    text += _head_digest(memoryview(start)[:head_bytes], slice(at, at + len(blank)))
    text += "".join(digests)
    start[at + len(_START) : at + len(blank) - len(_END)] = (text + xxh3_64_hexdigest(text.encode())).encode()


def find_label(data: bytes | memoryview, from_bytes: int = 0) -> Label | None:
    """The first label from an offset on that is whole and undamaged."""
    for match in _LABEL.finditer(data, from_bytes):
        if xxh3_64_hexdigest(match[1]).encode() == match[2]:
            text = match[1].decode()
            fields = _FIELDS.unpack(bytes.fromhex(text[:_FIELD_CHARS]))
            offset_bytes, head_bytes, size_bytes, *contents = fields
            digests = [text[at : at + DIGEST_CHARS] for at in range(_FIELD_CHARS, len(text), DIGEST_CHARS)]
            place = slice(*match.span())
            return Label(offset_bytes, head_bytes, size_bytes, Contents(*contents), digests, place)
    return None


class Checker:
    """Checks one batch's bytes against its label: the head at once, and each block when it is first wanted.

    It raises ChecksumError, and belongs to one thread.
    """

    def __init__(self, data: memoryview, contents: Contents) -> None:
        label = find_label(data)
        if label is None or (label.size_bytes, label.contents) != (len(data), contents):
            raise ChecksumError
        if _head_digest(data[: label.head_bytes], label.place) != label.digests[0]:
            raise ChecksumError
        self._head_bytes, self._body = label.head_bytes, data[label.head_bytes :]
        self._unchecked = dict(enumerate(label.digests[1:]))
        self._block_bytes = _block_bytes(len(self._body), len(self._unchecked))

    def check(self, first_bytes: int, end_bytes: int) -> None:
        block_bytes = self._block_bytes
        first, last = ((each - self._head_bytes) // block_bytes for each in (first_bytes, end_bytes - 1))
        for number in range(first, last + 1):
            digest = self._unchecked.get(number)
            if digest:
                if xxh3_64_hexdigest(self._body[number * block_bytes :][:block_bytes]) != digest:
                    raise ChecksumError
                del self._unchecked[number]


def _block_bytes(body_bytes: int, blocks: int) -> int:
    return -(-body_bytes // blocks)


def _metadata_end(data: bytearray, message_at: int) -> int:
    """An Arrow message starts with a marker and the length of its metadata, four bytes each."""
    return message_at + 8 + int.from_bytes(data[message_at + 4 : message_at + 8], "little")


def _head_digest(head: memoryview, label: slice) -> str:
    digest = xxh3_64(head[: label.start])
    digest.update(head[label.stop :])
    return digest.hexdigest()
