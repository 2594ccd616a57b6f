from datetime import UTC, date, datetime
from decimal import Decimal
from fractions import Fraction

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from loadbay.core.types import TEXT, TIME, TIMESTAMP, TIMESTAMPTZ
from loadbay.definitions.files import FileFormat
from loadbay.formats import plain
from loadbay.formats.profiles import profile
from loadbay.loads.files import readings

NUMBERS = st.one_of(
    st.text("0019.-+ex/", max_size=6),
    st.builds(lambda n, scale: f"{Decimal(f'{n}e-{scale}'):f}", st.integers(-(10**41), 10**41), st.integers(0, 6)),
    st.integers(-(2**64), 2**64).map(str),
    st.floats(allow_nan=False, allow_infinity=False).map(repr),
)
EXACT = [pa.int16(), pa.int64(), pa.uint8(), *(pa.decimal128(*size) for size in [(5, 2), (3, 3), (38, 0), (38, 20)])]
MOMENTS = st.builds(
    "{}{}{}".format,
    st.one_of(st.dates(date(2, 1, 1), date(9998, 1, 1)).map(str), st.sampled_from(["2026-02-30", "2026-13-01"])),
    st.one_of(st.times().map(" {}".format), st.sampled_from(["", "T00:00", " 24:00:00", " 23:59:60", " 01:02:03.10"])),
    st.sampled_from(["", "", "Z", "+02:00"]),
)


def parse(texts, type):
    return plain.parse(pa.array(["x", *texts, None], TEXT)[1:], type).to_pylist()[:-1]


@pytest.mark.parametrize("type", EXACT, ids=str)
@given(st.lists(NUMBERS, max_size=4))
def test_a_number_is_read_exactly_or_not_at_all_whatever_stands_beside_it(type, texts):
    values = parse(texts, type)
    assert values == [parse([text, "x"], type)[0] for text in texts]
    for text, value in zip(texts, values, strict=True):
        assert value is None or value == Decimal(text)
    pa.array(values, type).validate(full=True)


@given(st.decimals("-999.99", "999.99", places=2), st.sampled_from(["{}", "{}00", "{:+}", "{:e}"]))
def test_a_number_that_fits_is_read(number, form):
    assert parse([form.format(number)], pa.decimal128(5, 2)) == [number]


@given(st.floats(allow_nan=False))
def test_a_printed_double_is_read_back(number):
    assert parse([repr(number)], pa.float64()) == [number]


@pytest.mark.parametrize("text", ["1e400", "1e-400", str(2**53 + 1)])
def test_a_float_never_stands_for_a_quite_different_number(text):
    assert parse([text, "0.0", str(2**60)], pa.float64()) == [None, 0, 2**60]


@pytest.mark.parametrize("type", [pa.date32(), TIMESTAMP, TIMESTAMPTZ], ids=str)
@given(st.lists(MOMENTS, max_size=3))
def test_a_moment_is_read_exactly_or_not_at_all(type, texts):
    def instant(value):
        moment = datetime.fromisoformat(str(value))
        return moment if moment.tzinfo else moment.replace(tzinfo=UTC)

    for text, value in zip(texts, parse(texts, type), strict=True):
        assert value is None or instant(value) == instant(text)


@given(st.datetimes())
def test_microseconds_are_read_and_anything_finer_is_not(moment):
    text = moment.isoformat(timespec="microseconds")
    assert parse([text, text + "000", text + "1"], TIMESTAMP) == [moment, moment, None]
    assert parse([text[11:], text[11:] + "1"], TIME) == [moment.time(), None]


@given(st.one_of(st.lists(NUMBERS.filter(bool), min_size=1, max_size=4), st.lists(MOMENTS, min_size=1, max_size=3)))
def test_an_inferred_type_holds_every_value(texts):
    values, families = pa.array(texts), readings.Families.of(FileFormat(), None)
    found = profile(values, [spelling for family in families.in_order() for spelling in family])
    family = readings.fitting_family(found, families)
    spelling = family and readings.choose(found, family, readings.Hints(","))
    type = readings.with_room(readings.first_type(found, spelling)) if spelling else TEXT
    if type != TEXT:
        parsed = plain.parse(spelling.respell(values), type)
        assert parsed.null_count == 0
        if family == families.numbers:
            assert [Fraction(str(value)) for value in parsed.to_pylist()] == [*map(Fraction, texts)]
