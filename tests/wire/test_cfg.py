"""The MARTe2 configuration language, by example."""

from pathlib import Path

import pytest

from pipeline.wire.cfg import MAX_FILE_BYTES, MAX_LEVELS, CfgError, Leaf, Node, parse

REAL_FILES = Path(__file__).parents[3] / "shared" / "data" / "cfg"
"""Other projects' files, which are kept beside the checkout. They name real hosts, and are only parsed."""


def plain(node: Node) -> dict:
    return {e.written_name: plain(e) if isinstance(e, Node) else e.value for e in node}


def leaf(value: str) -> Leaf:
    return parse(f"A = {value}".encode()).get("A")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("A=1,B=2\tC = x;#y", {"A": "1", "B": "2", "C": "x;#y"}),
        ("A = {1, 2 3} B = {{1 2}{3 4}}", {"A": ("1", "2", "3"), "B": (("1", "2"), ("3", "4"))}),
        ("A = { B = { C = 1 } D = { E } }", {"A": {"B": {"C": "1"}, "D": ("E",)}}),
        ("A = a//b\nB = c/*d*/ C = e/f", {"A": "a", "B": "c", "C": "e/f"}),
        ("//\nA = 1 //", {"A": "1"}),
        ('/* " { \n */ A = "// /* = { , "', {"A": "// /* = { , "}),
        (r'A = "\n\t\r\"\\n" B = "C:\dir" C = ""', {"A": '\n\t\r"\\n', "B": "C:\\dir", "C": ""}),
        ('"a name" = "{"', {"a name": "{"}),
        ("A = 1 B = 2 A = 3", {"A": "3", "B": "2"}),
        ("A = (float32) {1 2} B = (uint8)3", {"A": ("1", "2"), "B": "3"}),
        ("#if = 1 #includes = 2", {"#if": "1", "#includes": "2"}),
    ],
)
def test_forms(text, expected):
    assert plain(parse(text.encode())) == expected


def test_entries_keep_their_order_lines_and_marks():
    root = parse(b'Z = "a\nb"\n/*\n*/ +Y = {\n X = 1 }\n$W = { V = 2 }')
    assert [(e.name, e.line, e.is_object) for e in root] == [("Z", 1, False), ("Y", 4, True), ("W", 6, True)]
    assert root.get("Y").get("X").line == 5
    assert root.get("X") is None


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("", 1, "no entry"),
        ("A = 1\nB =\n}", 2, "'B' has no value"),
        ("A =\nB = 1", 1, "'A' has no value"),
        ("A = 1\nB = c=d", 2, "double quotes"),
        ("A = 1\nB = two words\nC = 3", 2, "double quotes"),
        ("A = 1\n# a remark\n", 2, "comments start with //"),
        ("A = 1\nB = {\nC = 1\n", 2, "never closed"),
        ("A = 1\n}", 2, "closes nothing"),
        ("A = {\n}", 1, "empty"),
        ("A = {1 2\nB = 3", 2, "opens on line 1"),
        ("A = {{1} 2}", 1, "another row"),
        ("A = { B = 1 }\nA = { C = 1 }", 2, "already on line 1"),
        ("A = 1\nA = { C = 1 }", 2, "already on line 1"),
        ('A = 1\nB = "open\n\n', 2, "quotation"),
        ("A = 1\n/* open\n\n", 2, "comment"),
        ("A = (uint8 3", 1, "expected )"),
        ("A = {1}\n= 2", 2, "expected a name"),
        ('A = 1\n#include "b.cfg"', 2, "C preprocessor"),
        ("A = {\n  # ifdef X\nB = 1 }", 2, "C preprocessor"),
    ],
)
def test_a_fault_is_refused_with_its_line(text, line, words):
    with pytest.raises(CfgError) as caught:
        parse(text.encode())
    assert caught.value.line == line
    assert words in str(caught.value)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("44500", 44500),
        ('"44500"', 44500),
        ("0x1F", 31),
        ("0o17", 15),
        ("0b101", 5),
        ("010", 10),
        ("-.5e1", -5),
    ],
)
def test_numbers(text, expected):
    assert leaf(text).number() == expected


@pytest.mark.parametrize("text", ["44500;", "1_000", "nan", "0x", "{1 2}", "{{1}}", '(uint32|"B * 2")', '""'])
def test_what_is_not_a_number_is_refused_only_when_used(text):
    found = leaf(text)
    with pytest.raises(CfgError, match=r"line 1: A "):
        found.number()


def test_an_expression_is_kept_as_written():
    found = leaf('(uint32|"P.a / P.b")')
    assert (found.cast, found.value, found.is_expression) == ("uint32", "P.a / P.b", True)


def test_a_latin_1_accent_matters_only_in_a_value_that_is_used():
    root = parse("// réglé\nA = 1\nB = é".encode("latin-1"))
    assert root.get("A").number() == 1
    with pytest.raises(CfgError, match=r"line 3: .*save the file as UTF-8"):
        root.get("B").text()


def test_utf_16_is_refused_with_the_remedy():
    with pytest.raises(CfgError, match="save it as UTF-8"):
        parse("A = 1".encode("utf-16"))


def test_the_limit_on_levels():
    def nested(levels: int) -> bytes:
        return b"A = {\n" * levels + b"B = 1" + b"}" * levels

    assert parse(nested(MAX_LEVELS)).get("A").line == 1
    with pytest.raises(CfgError, match=r"line 65: .* 64 levels"):
        parse(nested(100_000))


def test_the_limit_on_size():
    largest = b"A = 1 //".ljust(MAX_FILE_BYTES, b"/")
    assert plain(parse(largest)) == {"A": "1"}
    with pytest.raises(CfgError, match="16 MiB"):
        parse(largest + b"/")


def real_file(name: str) -> bytes:
    if not REAL_FILES.is_dir():
        pytest.skip(f"the MARTe2 example files are not in {REAL_FILES}")
    return (REAL_FILES / f"{name}.cfg").read_bytes()


def classes(node: Node) -> list[str]:
    own = [e.text() for e in node if e.name == "Class"]
    return own + [name for e in node if isinstance(e, Node) for name in classes(e)]


@pytest.mark.parametrize(
    ("name", "a_class"),
    [
        ("components_Test_NI6363_ADC_0", "RealTimeApplication"),
        ("core_GAMs-4", "RealTimeApplication"),
        ("core_RTApp-8", "RealTimeApplication"),
        ("ukaea_advtest", "UDPSender"),
        ("ukaea_simple_logger", "LoggerDataSource"),
        ("utv_RTApp-Control-MDSW", "MathExpressionGAM"),
        ("utv_RTApp-SDNPub", "SDNPublisher"),
        ("utv_RTApp-Wr", "StateMachine"),
    ],
)
def test_real_files_parse(name, a_class):
    assert a_class in [found.rpartition("::")[2] for found in classes(parse(real_file(name)))]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("core_RTApp-6-StateMachine", "line 10: #ifdef needs the C preprocessor"),
        ("ukaea_multistatethread_complextype_timer_filereading", "line 335: 'PVName' has no value"),
    ],
)
def test_real_files_that_are_refused(name, message):
    with pytest.raises(CfgError, match=message):
        parse(real_file(name))
