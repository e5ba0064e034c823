import struct
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.wire import filewriter
from pipeline.wire.filewriter import Column, FileWriterError

LIVE = Path(__file__).parents[3] / "shared" / "data" / "marte2-live"
TYPES = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64", "float32", "float64"]
COLUMNS = st.lists(
    st.builds(
        Column,
        st.from_regex(r"[A-Za-z][A-Za-z0-9_.:\[\]]{0,31}", fullmatch=True),
        st.sampled_from(TYPES).map(np.dtype),
        st.integers(1, 5000),
    ),
    min_size=1,
    max_size=6,
    unique_by=lambda column: column.name,
).map(tuple)


def header(*entries):
    return struct.pack("<I", len(entries)) + b"".join(struct.pack("<H32sI", *entry) for entry in entries)


@pytest.mark.skipif(not LIVE.is_dir(), reason="needs MARTe2's own files in ../shared/data/marte2-live")
@pytest.mark.parametrize(("name", "header_bytes", "size"), [("realtime", 194, 40), ("independent", 232, 41)])
def test_real_headers_are_read_and_written_again(name, header_bytes, size):
    binary = (LIVE / f"{name}.bin").read_bytes()
    line = (LIVE / f"{name}.csv").read_text().partition("\n")[0]
    columns = filewriter.decode_binary_header(binary)
    assert filewriter.binary_header_bytes(binary[:4]) == header_bytes
    assert filewriter.record_dtype(columns).itemsize == size
    assert filewriter.decode_csv_header(line) == filewriter.CsvHeader(columns, ";")
    assert filewriter.encode_binary_header(columns) == binary[:header_bytes]
    assert filewriter.encode_csv_header(columns, ";") == line


def test_flag_bits_are_masked_and_a_full_name_has_no_nul():
    columns = filewriter.decode_binary_header(header((1024 + 3, b"n" * 32, 2), (2056, b"f", 1)))
    assert columns == (Column("n" * 32, np.dtype("i2"), 2), Column("f", np.dtype("f4")))
    assert filewriter.record_dtype(columns) == np.dtype([("n" * 32, "<i2", (2,)), ("f", "<f4")])


@settings(max_examples=40, derandomize=True, deadline=None)
@given(COLUMNS, st.sampled_from([",", ";", "\t", " ", ", ", "|"]))
def test_headers_come_back(columns, separator):
    assert filewriter.decode_binary_header(filewriter.encode_binary_header(columns)) == columns
    read = filewriter.decode_csv_header(filewriter.encode_csv_header(columns, separator) + "\r\n")
    assert read == filewriter.CsvHeader(columns, separator if len(columns) > 1 else ",")


@pytest.mark.parametrize(
    ("start", "cause"),
    [
        (b"", "too few"),
        (b"time,value\n", "counts 1701669236 signals"),
        (header((2052, b"a", 1))[:-1], "needs 42 bytes, but ends after 41"),
        (header((2060, b"a", 1)), "type code 2060"),
        (header((2052, b"a", 0)), "no elements"),
        (header((2052, b"", 1)), "no name"),
        (header((2052, b"a", 2**32 - 1)), "over the limit"),
        (header((2052, b"a", 1), (516, b"a", 1)), "2 signals are named 'a'"),
    ],
)
def test_a_bad_binary_header_names_its_fault(start, cause):
    with pytest.raises(FileWriterError, match=cause):
        filewriter.decode_binary_header(start)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("time,value", "not of the form"),
        ("#a (char8)[4]", "type char8"),
        ("#a (int8)[1];b", "ends in ';b'"),
        ("#a (int8)[1];b (int8)[1],c (int8)[1]", "no ';' before ',c'"),
    ],
)
def test_a_bad_csv_header_names_its_fault(line, cause):
    with pytest.raises(FileWriterError, match=cause):
        filewriter.decode_csv_header(line)


def test_a_name_that_would_not_come_back_is_refused():
    with pytest.raises(FileWriterError, match="up to 32 bytes"):
        filewriter.encode_binary_header([Column("é" * 17, np.dtype("u1"))])
    for name in ("a,b", "a\nb", "a (int8)[1]"):
        with pytest.raises(FileWriterError, match="cannot name"):
            filewriter.encode_csv_header([Column(name, np.dtype("u1"))])
