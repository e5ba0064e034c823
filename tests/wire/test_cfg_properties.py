"""The parser against trees that were written out in every way the language allows."""

import random
import re

from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.wire.cfg import CfgError, Node, parse
from pipeline.wire.cfg_outline import Outline

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)

SEPARATORS = [" ", "\t", ",", "\n", " //\n", '// é } " /* \n', "/**/", "/* = { \n // */"]
BARE = re.compile(r"[\w.;:+$-]+")

words = st.text(st.sampled_from('ab1.é;#:+$ ,={}()|/*"\\\n\t\r'), max_size=6)
rows = st.lists(words, min_size=1, max_size=3).map(tuple)
values = words | rows | st.lists(rows, min_size=1, max_size=3).map(tuple)
trees = st.dictionaries(
    words,
    st.recursive(values, lambda inner: st.dictionaries(words, inner, min_size=1, max_size=3), max_leaves=6),
    min_size=1,
    max_size=3,
)
seeds = st.integers(0, 2**32)


class Writer:
    """Writes a tree with random spacing and quoting, and notes the line of each name."""

    def __init__(self, tree: dict, seed: int) -> None:
        self.random = random.Random(seed)
        self.text = ""
        self.lines: list[int] = []
        self.entries(tree)

    def put(self, token: str) -> None:
        self.text += token + "".join(self.random.choices(SEPARATORS, k=self.random.randint(1, 2)))

    def word(self, word: str) -> None:
        if not BARE.fullmatch(word) or self.random.random() < 0.3:
            word = word.translate({92: "\\\\", 34: '\\"', 13: "\\r", 10: self.random.choice(["\n", "\\n"])})
            word = f'"{word}"'
        self.put(word)

    def entries(self, tree: dict) -> None:
        for name, value in tree.items():
            self.lines.append(self.text.count("\n") + 1)
            self.word(name)
            self.put("=")
            if not isinstance(value, dict) and self.random.random() < 0.2:
                self.put("(uint8)")
            self.value(value)

    def value(self, value: str | tuple | dict) -> None:
        if isinstance(value, str):
            self.word(value)
            return
        self.put("{")
        if isinstance(value, dict):
            self.entries(value)
        else:
            for item in value:
                self.value(item)
        self.put("}")


def plain(node: Node) -> dict:
    return {e.written_name: plain(e) if isinstance(e, Node) else e.value for e in node}


def lines(node: Node) -> list[int]:
    return [line for e in node for line in (e.line, *(lines(e) if isinstance(e, Node) else ()))]


@seeded
@given(trees, seeds, st.sampled_from(["\n", "\r\n", "\r"]), st.sampled_from(["utf-8", "utf-8-sig"]))
def test_a_tree_comes_back_with_its_lines_however_it_is_written(tree, seed, line_end, encoding):
    writer = Writer(tree, seed)
    root = parse(writer.text.replace("\n", line_end).encode(encoding))
    assert repr(plain(root)) == repr(tree)  # Unlike ==, this sees the order.
    assert lines(root) == writer.lines


def levels(tree: dict) -> int:
    return max((1 + levels(value) for value in tree.values() if isinstance(value, dict)), default=0)


@settings(seeded, max_examples=50)
@given(trees, seeds, st.sampled_from(["\n", "\r\n", "\r"]), st.sampled_from(["utf-8", "utf-8-sig"]))
def test_an_outline_counts_what_the_parser_finds(tree, seed, line_end, encoding):
    whole = {"Sources": {"decoy": {"a": "1"}}, "Hub": {"Most": "77", "Sources": tree}}
    # The padding puts the edge of one of the outline's rows at any place in the text.
    text = " " * (1750 + seed % 300) + Writer(whole, seed).text
    outline = Outline(text.replace("\n", line_end).encode(encoding))
    assert outline.count_nodes(["Hub", "Sources"]) == sum(isinstance(each, dict) for each in tree.values())
    assert [b"77" in each for each in outline.value_texts(["Hub", "Most"])] == [True]
    assert outline.count_nodes(["Hub", "Most"]) == outline.count_nodes(["Absent", "Sources"]) == 0
    assert outline.line_of_node_beyond(levels(whole)) is None
    assert outline.line_of_node_beyond(levels(whole) - 1) is not None


@seeded
@given(trees, seeds)
def test_a_mangled_file_parses_or_is_refused_in_one_line_with_a_place_in_the_file(tree, seed):
    data = bytearray(Writer(tree, seed).text.encode())
    chance = random.Random(seed)
    for _ in range(20):
        start = chance.randrange(len(data) + 1)
        data[start : start + chance.randint(0, 3)] = chance.choices(
            b'={}()|"/*\\#\n\xff a', k=chance.randint(0, 2)
        )
        try:
            found = lines(parse(bytes(data)))
            message = ""
        except CfgError as error:
            found, message = [error.line], str(error)
        assert message.isprintable()
        assert 1 <= min(found) <= max(found) <= data.count(b"\n") + 1
