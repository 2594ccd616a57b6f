import json
from datetime import date
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loadbay.core.errors import DataError
from loadbay.formats import json_files
from tests.formats.loading import Loaded

RECORDS = [{"id": 1, "tags": ["a b", {"c": None}]}, {"id": 2, "tags": None}]
LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)


def read(text, size=1 << 22, lines=False, member=None):
    data = text.encode() if isinstance(text, str) else text
    blocks = (data[at : at + size] for at in range(0, len(data), size))
    chunks = [piece.parse() for piece in json_files.pieces(blocks, "f", member, is_named_lines=lines)]
    rows = [{k: v for k, v in row.items() if v is not None} for chunk in chunks for row in chunk.rows.to_pylist()]
    return rows, [reject for chunk in chunks for reject in chunk.rejects], chunks


def test_digits_and_strings_arrive_unchanged(tmp_path):
    record = (
        '{"a":9007199254740995,"b":2.0,"c":1234567890123456.78,"d":"007","e":"12","f":"2026-01-02","g":true,"h":1e3}'
    )
    loaded = Loaded(tmp_path, "f.jsonl", record)
    numbers = (9007199254740995, Decimal("2.0"), Decimal("1234567890123456.78"))
    assert loaded.rows == [(*numbers, "007", "12", date(2026, 1, 2), True, 1000.0)]
    assert loaded.types["b"] == "DECIMAL(18,1)"


def test_a_key_or_a_string_that_first_appears_late_is_kept(tmp_path):
    loaded = Loaded(tmp_path, "f.jsonl", '{"a":1}\n' * 99_999 + '{"a":1,"late":0.5}\n')
    assert loaded.rows[-2:] == [(1, None), (1, Decimal("0.5"))]
    (other := tmp_path / "other").mkdir()
    assert Loaded(other, "f.jsonl", '{"a":1}\n' * 32_768 + '{"a":"12"}\n').rows[-2:] == [("1",), ("12",)]


def test_a_key_of_mixed_sorts_loses_nothing(tmp_path):
    loaded = Loaded(tmp_path, "f.json", '[{"a":1.50},{"a":"x"},{"a":true},{"a":[1.10]},{"a":""},{"a":null}]')
    assert loaded.rows == [("1.50",), ("x",), ("true",), ("[1.10]",), ("",), (None,)]


@pytest.mark.parametrize("format", [{}, {"decimal": ","}, {"thousands": "."}])
def test_numbers_have_a_decimal_point_whatever_the_settings_say(tmp_path, format):
    Loaded(tmp_path, "a.json", '[{"a":1.234}]', format=format)
    loaded = Loaded(tmp_path, "b.json", '[{"a":2.345},{"a":"n/a"}]', format=format, reject_limit=1)
    assert loaded.rows == [(Decimal("1.234"),), (Decimal("2.345"),)]


@pytest.mark.parametrize(
    "text",
    [
        LINES,
        "\ufeff\r\n" + LINES.replace("\n", "\r\n\r\n"),
        LINES.encode("utf-16"),
        LINES.replace("\n", "\r"),
        json.dumps(RECORDS),
        json.dumps(RECORDS, indent=2),
        "\n".join(json.dumps(record, indent=2) for record in RECORDS),
        json.dumps({"count": 2, "orders": RECORDS, "next": None}, indent=2),
        json.dumps({"shop": "x", "data": RECORDS}),
    ],
)
def test_every_layout_gives_the_same_table_under_any_name(tmp_path, text):
    assert Loaded(tmp_path, "f.txt", text).rows == [(1, '["a b",{"c":null}]'), (2, None)]


def test_an_object_that_may_be_a_row_or_an_envelope_needs_member():
    order = '{"id": 7, "lines": [{"sku": "a"}]}'
    with pytest.raises(DataError, match="`member`"):
        read(order)
    assert read(order, member="lines")[0] == [{"sku": "a"}]
    assert read(order, member=".")[0] == read(order, lines=True)[0] == [{"id": "7", "lines": '[{"sku":"a"}]'}]
    assert read('{\n "id": 7,\n "tags": []\n}')[0] == [{"id": "7", "tags": "[]"}]
    assert read('{"data": []}')[0] == read("[]")[0] == read("")[0] == []


@pytest.mark.parametrize(
    "bad", ['{"a":"open', '{"a":[1}', '{"a":01}', '{"a":[1,]}', "[1]", '{"a":1,"a":2}', '{"a":"\\ud800"}', "}}", "\\"]
)
def test_a_malformed_line_is_rejected_with_its_number(bad):
    rows, [reject], _ = read(f'{{"a":1}}\n\n{bad}\n{{"a":[2]}}', lines=True)
    assert (rows, reject.line, reject.text) == ([{"a": "1"}, {"a": "[2]"}], 3, bad)


def test_the_records_of_an_array_know_their_lines():
    assert read(json.dumps([{"a": 1}, {"a": 2}], indent=1))[2][0].lines().tolist() == [2, 5]


@pytest.mark.parametrize("text", ['[{"a":1},{"a":2}', '[{"a":1}] x', '{"data":[{"a":1}]', '{\n"a":1', '[{"a":1}}'])
def test_a_cut_off_document_fails_whole(text):
    with pytest.raises(DataError, match="not valid JSON"):
        read(text)


@pytest.mark.parametrize(
    "text", ['{"a":' + "[" * 100_000 + "]" * 100_000 + "}", json.dumps({f"k{n}": 1 for n in range(4097)})], ids=len
)
def test_depth_and_width_are_limited(text):
    with pytest.raises(DataError, match="limit"):
        read(text)


def test_an_endless_record_is_refused():
    with pytest.raises(DataError, match="limit of 64 MB"):
        read(b'{"a":"' + b"x" * (65 << 20), lines=True)


texts = st.text(st.sampled_from('ab\\"{}[],: \né😀'), max_size=5)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=5,
)
records = st.lists(st.dictionaries(texts, values, min_size=1, max_size=4), min_size=1, max_size=5)


@settings(max_examples=120, deadline=None, derandomize=True)
@given(records, st.sampled_from(["lines", None, 2]), st.booleans())
def test_any_records_come_back(records, layout, ascii):
    def dumps(value, **options):
        return json.dumps(value, ensure_ascii=ascii, **options)

    text = "\n".join(map(dumps, records)) if layout == "lines" else dumps(records, indent=layout)
    expected = [
        {k: v if isinstance(v, str) else dumps(v, separators=",:") for k, v in record.items() if v is not None}
        for record in records
    ]
    assert read(text, lines=layout == "lines")[:2] == (expected, [])


@settings(max_examples=200, deadline=None, derandomize=True)
@given(values, st.integers(0, 30), st.sampled_from(["", *'"\\{}[],:0 ']))
def test_a_damaged_line_is_read_only_if_it_is_still_json(value, place, mark):
    line = json.dumps({"a": value, "z": 1})
    line = line[:place] + mark + line[place + 1 :]
    try:
        is_valid = isinstance(json.loads(line), dict)
    except ValueError:
        is_valid = False
    rows, rejects, _ = read(f'{{"x":1}}\n{line}\n{{"x":2}}\n', lines=True)
    assert (rows[0], rows[-1], len(rows) + len(rejects)) == ({"x": "1"}, {"x": "2"}, 3)
    assert is_valid != bool(rejects) or "surrogate" in rejects[0].reason


@pytest.mark.parametrize("form", ["[{}]", '{{"data": [{}], "count": 1}}'])
def test_a_long_array_is_read_across_blocks(form):
    text = form.format(",\n".join(json.dumps({"n": n, "s": '],\\"' * 9}) for n in range(30_000)))
    rows, rejects, chunks = read(text, size=99_991)
    assert ([int(row["n"]) for row in rows], rejects) == (list(range(30_000)), [])
    assert chunks[-1].lines()[-1] == 30_000
