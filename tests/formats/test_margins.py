"""No row is lost as a title or a footer, and none becomes the header."""

import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loadbay.core.errors import DataError
from loadbay.definitions.files import FileFormat
from loadbay.formats.delimited import DelimitedReader


def read(text, reader=None, **format):
    """Returns the header and the rows. A bad row fails the file, as it does by default."""
    reader = reader or DelimitedReader(FileFormat(**format))
    [chunk] = [piece.parse() for piece in reader.pieces(iter([text.encode()]), "f.csv")]
    if chunk.rejects:
        raise DataError(chunk.rejects[0].reason)
    columns = [[cell or "" for cell in column.to_pylist()] for column in chunk.rows.columns]
    return [chunk.rows.schema.names, *map(list, zip(*columns, strict=True))]


FIRMS = "firm,country,sales\nShell,UK,500\nEni,IT,300\n"
STOCK = "id,item,qty\n1,Bolt,5\n2,Nut,7\n"


@pytest.mark.parametrize(
    "text",
    [
        *(FIRMS + last for last in ["Total,FR,700", "Total,,700", "Total,,", "Sum,,12", "Copyright Office,,"]),
        *(FIRMS + last for last in ["#1 Tyres,,", "*NEW* Fuels,,", "Page 3 Books,,", "4 Lines Ltd,,"]),
        *(FIRMS + last for last in ["\nBank of New York,,", "# closed,,\nZed,,", "Note: ask,UK,5"]),
        *(STOCK + last for last in ["3,,", "\n3,,", "A17,,", "AB 17,,", "\nA17,,"]),
        ",name,score\n,Ann,absent\n1,Bob,5\n2,Cy,6",
        "name,city,\nAnn,Paris,n/a\nBob,Rome,5\nCy,Oslo,6",
        "state,2020,2021\nOhio,5,6\nIowa,7,8",
        "game,NA,EU\nTetris,5,6\nPong,7,8",
        "name,type\nid,int\nname,text",
        "remark,by\nLate,\nNote: ask again next week,",
        "# of items\n5\n6",
        "id,tags\n1,a;b;c\n2,d;e;f",
    ],
)
def test_rows_that_resemble_notes_or_headers_stay_rows(text):
    assert read(text + "\n") == [row for row in csv.reader(io.StringIO(text)) if row]


@pytest.mark.parametrize("table", [FIRMS, STOCK])
@pytest.mark.parametrize("footer", ["(2 rows)", "\nSource: ours,,", "-----\nAll rights reserved", "Total,,{sum}"])
def test_notes_and_totals_are_left_out(table, footer):
    assert read(table + footer.format(sum=800 if table == FIRMS else 12)) == read(table)


def test_decimal_commas_do_not_pass_for_the_separator():
    text = "Stock, March\nNorth, South\nitem;price\nBolt;1,5\nNut;2,5\n"
    assert read(text) == [["item", "price"], ["Bolt", "1,5"], ["Nut", "2,5"]]


def test_the_total_of_a_long_table_is_left_out():
    assert len(read("item,qty\n" + "Bolt,2\n" * 500 + "Total,1000\n")) == 501


@pytest.mark.parametrize(
    ("text", "setting"),
    [
        ("1,Ann\n2,Bob\n", "header"),
        ("2020,Ann\n2021,Bob\n", "header"),
        ("1,Ann,absent\n2,Bob,5\n3,Cy,6\n", "header"),
        ("Ann,n/a\nBob,5\n", "header"),
        ("Ann,true\nBob,false\n", "header"),
        ("ann@x.example\nbob@x.example\n", "header"),
        ("Ann,dev\nBob,dev\nCy,dev\n", "header"),
        ("amount\n1,5\n2,5\n", "delimiter"),
        ("name\nSmith, John\nDoe, Jane\n", "delimiter"),
        ("name\nAnn\nBob\nSmith, John\n", "delimiter"),
        ("tags\nred\nblue\na|b\nc|d\n", "delimiter"),
        ("name,,\nAnn,Paris,lead\nBob,Rome,dev\n", "skip"),
        ("id,name\n1,Ann\n\nx,y,z\n1,2,3\n4,5,6\n7,8,9\n", "skip"),
        ("Who,Sizes,More\nname,low,high\nAnn,1,2\nBob,3,4\n", "skip"),
        ('Sales report\n""\nname\nAnn\n', "skip"),
        ("# Exported: today\nname\nAnn\n", "skip"),
        (FIRMS + "\nZed\n", "skip_footer"),
    ],
)
def test_doubt_names_the_setting(text, setting):
    with pytest.raises(DataError, match=f"`{setting}`"):
        read(text)


@pytest.mark.parametrize("earlier", ['a,b\n"1","2"\n', "a,b\n1,2,\n", "a,b\nx,y\n", "a,b\n1,2\n"])
@pytest.mark.parametrize("later", ['a,b\n1,""\n', "a,b\n1,2\n3,4,5\n", "a,b\nx,y\nTotal,z\n", "a,b\n1,2\nTotal,2\n"])
def test_an_earlier_file_with_the_same_header_changes_nothing(earlier, later):
    def outcome(*texts):
        reader = DelimitedReader(FileFormat())
        chunk = [piece.parse() for text in texts for piece in reader.pieces(iter([text.encode()]), "f.csv")][-1]
        return chunk.rows, chunk.rejects, chunk.dialect

    assert outcome(earlier, later) == outcome(later)


WORDS = ["Ann", "New York", "Total", "#1 fan", "a,b", "c;d", 'say "hi"', "two\nlines", "NA", "Page 3 Books"]
COLUMNS = [WORDS, ["1", "22", "2021", "-4"], ["1.5", "2,25", "1,234.50"], ["2026-01-02", "25/03/2026"], ["", "x", "7"]]


@st.composite
def tables(draw):
    # "Total" before numbers that add up is a total by any reading.
    first = st.sampled_from(draw(st.sampled_from([[word for word in WORDS if word != "Total"], *COLUMNS[1:4]])))
    others = [st.sampled_from(values) for values in draw(st.lists(st.sampled_from(COLUMNS), min_size=1, max_size=4))]
    # A padded note under rows that are as empty is kept as a row, so one column is always filled.
    others[0] = others[0].filter(bool)
    rows = draw(st.lists(st.tuples(first, *others).map(list), min_size=1, max_size=8))
    return [["key", "unit price", "day", "note", "qty"][: len(others) + 1], *rows]


@settings(max_examples=400)
@given(
    tables(),
    st.sampled_from(",;\t|"),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.lists(st.sampled_from(["Sales report", "", "# Exported: 2026-01-02", "Acme", "North, South"]), max_size=3),
    st.lists(st.sampled_from(["", "Source: our own books", "(3 rows)", "-----"]), max_size=3),
    st.sets(st.sampled_from(["padded", "trailing", "gap", "hint"])),
)
def test_decoration_gives_the_same_table_or_names_a_setting(table, delimiter, end, quoting, titles, notes, forms):
    def margin(lines):
        return [[line, *[""] * (len(table[0]) - 1) * ("padded" in forms)] for line in lines]

    rows = [[*row, *[""] * ("trailing" in forms and quoting != csv.QUOTE_ALL)] for row in table]
    rows[2:2] = [[]] * ("gap" in forms)
    lines = [f"sep={delimiter}"] * ("hint" in forms)
    for row in [*margin(titles), *rows, *margin(notes)]:
        csv.writer(out := io.StringIO(), delimiter=delimiter, quoting=quoting).writerow(row)
        lines.append(out.getvalue()[:-2] if row != [""] else "")
    try:
        found = read(end.join(lines) + end)
    except DataError as error:
        found = str(error)
    if isinstance(found, str):
        assert titles or notes, found
        assert "`skip" in found
    else:
        assert found == table
