import csv
import io
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loadbay.core.errors import DataError
from loadbay.definitions.files import FileFormat
from loadbay.formats.delimited import DelimitedReader

CELLS = st.text("ab1 ,;\"'\\\r\né\ufeff", max_size=5)
ROWS = st.lists(st.one_of(*[st.lists(CELLS, min_size=3, max_size=3)] * 3, st.lists(CELLS, max_size=5)), max_size=25)


def read(text, size, **format):
    """Returns the rows by line, and the rejects."""
    data = text.encode()
    blocks = [data[at : at + size] for at in range(0, len(data), size)]
    reader = DelimitedReader(FileFormat(header=True, skip_footer=0, **format))
    with patch("loadbay.formats.delimited.PIECE_BYTES", 4):
        chunks = [piece.parse() for piece in reader.pieces(iter(blocks), "f.csv")]
    rows = {
        int(line): [cell or "" for cell in row.values()]
        for chunk in chunks
        for line, row in zip(chunk.lines(), chunk.rows.to_pylist(), strict=True)
    }
    return rows, [reject for chunk in chunks for reject in chunk.rejects]


@given(
    ROWS,
    st.sampled_from(",;"),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from([None, "\\"]),
    st.booleans(),
    st.integers(1, 40),
)
def test_every_record_is_read_as_the_csv_module_does_or_rejected_or_blank(
    table, delimiter, end, quoting, escape, is_ended, size
):
    dialect = {"delimiter": delimiter, "escapechar": escape}
    lines = [delimiter.join(["first", "second", "third"])]
    for row in [["a", "a", "a"], *table]:
        csv.writer(out := io.StringIO(), quoting=quoting, **dialect).writerow(row)
        lines.append(out.getvalue()[:-2])
    text = end.join(lines) + end * is_ended
    reader, line, expected = csv.reader(io.StringIO(text, newline=""), **dialect), 1, {}
    for row in reader:
        expected[line], line = row, reader.line_num + 1
    del expected[1]

    rows, rejects = read(text, size, delimiter=delimiter, escape=escape)
    rejected = {reject.line for reject in rejects}
    assert rejected.isdisjoint(rows)
    assert rejected | set(rows) <= set(expected)
    for line, row in expected.items():
        if line in rows:
            assert rows[line] + [""] * (len(row) - 3) == row
        elif line in rejected:
            assert len(row) != 3
        else:
            assert not "".join(row).strip()


@given(st.text('a1,"\n\r ', max_size=40), st.integers(1, 9))
def test_the_size_of_the_pieces_changes_nothing_even_in_broken_text(body, size):
    def outcome(size):
        try:
            return read("first,second\n1,2\n" + body, size, delimiter=",")[0]
        except DataError:
            return None

    assert outcome(size) == outcome(1000)


def test_a_quote_that_is_never_closed_is_named_with_its_line():
    with pytest.raises(DataError, match=r"f\.csv, line 3: a quote is opened and never closed"):
        read('first,second\n1,2\n3,"4\n5,6\n', 4)


def test_the_stand_in_for_a_long_delimiter_is_refused_anywhere_in_the_file():
    with pytest.raises(DataError, match="U\\+001F"):
        read("first||second\n1||2\n3||4\n5\x1f6\n", 4, delimiter="||")


def test_the_lines_to_skip_may_fill_several_pieces():
    assert read("title\n" * 9 + "first,second\n1,2\n", 4, skip=9, delimiter=",") == ({11: ["1", "2"]}, [])
