import hashlib
import hmac
from datetime import UTC, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loadbay.core.types import TIMESTAMPTZ, Column
from loadbay.loads.replicate.hashing import canonical, hasher


@settings(max_examples=20)
@given(st.binary(min_size=1, max_size=100), st.lists(st.none() | st.text()))
def test_hashes_are_those_of_the_standard_library(secret, texts):
    with hasher(secret) as hashes:
        found = hashes(pa.array(texts, pa.string()), Column("v", pa.string())).to_pylist()
    assert found == [None if t is None else hmac.new(secret, t.encode(), hashlib.sha256).hexdigest() for t in texts]


@pytest.mark.parametrize(
    ("value", "type", "native", "text"),
    [
        (100, pa.int32(), None, "100"),
        (100.0, pa.float64(), None, "100"),
        (Decimal(100), pa.decimal128(5, 0), None, "100"),
        (Decimal("100.00"), pa.decimal128(5, 2), None, "100"),
        (Decimal("-0.00000001"), pa.decimal128(20, 10), None, "-0.00000001"),
        ("100.50", pa.string(), "numeric", "100.5"),
        ("100.50", pa.string(), None, "100.50"),
        (True, pa.bool_(), None, "1"),
        (datetime(2026, 1, 2, 3, 4, 50, tzinfo=UTC), TIMESTAMPTZ, None, "2026-01-02 03:04:50"),
        (datetime(2026, 1, 2, 3, 4, 5, 600000), pa.timestamp("ms"), None, "2026-01-02 03:04:05.6"),
    ],
)
def test_a_value_has_one_text_whatever_its_type(value, type, native, text):
    assert canonical(pa.array([value], type), Column("v", type, native=native)).to_pylist() == [text]
