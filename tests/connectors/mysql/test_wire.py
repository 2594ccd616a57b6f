import io

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pymysql import OperationalError

from loadbay.connectors.mysql.wire import Rows, split

FULL = 0xFFFFFF
END = b"\xfe\0\0\2\0"


def encoded(value):
    if value is None:
        return b"\xfb"
    for limit, mark, size in ((251, b"", 1), (1 << 16, b"\xfc", 2), (1 << 24, b"\xfd", 3), (1 << 64, b"\xfe", 8)):
        if len(value) < limit:
            return mark + len(value).to_bytes(size, "little") + value
    raise AssertionError


def decoded(rows, last=END, step=1 << 20):
    payloads = [*(b"".join(map(encoded, row)) for row in rows), last]
    packets = [payload[at : at + FULL] for payload in payloads for at in range(0, len(payload) + 1, FULL)]
    stream = io.BytesIO(b"".join(len(packet).to_bytes(3, "little") + b"\7" + packet for packet in packets))
    pieces = (split(data, starts, 2) for data, starts in Rows(lambda _: stream.read(step)))
    return [row for piece in pieces for row in zip(*(column.to_pylist() for column in piece), strict=True)]


values = st.none() | st.binary(max_size=5) | st.sampled_from([250, 251, 255, 65535, 65536]).map(b"\xfe".__mul__)


@given(st.lists(st.tuples(values, values), max_size=5), st.sampled_from([3, 100, 1 << 20]))
def test_rows_come_back_however_the_bytes_arrive(rows, step):
    assert decoded(rows, step=step) == rows


@pytest.mark.parametrize("size", [FULL - 6, FULL - 5, FULL - 4, FULL + 1, 2 * FULL])
def test_a_row_may_end_at_or_beyond_a_full_packet(size):
    rows = [(b"a", b""), (b"x" * size, None), (b"b", b"c")]
    assert (decoded(rows) == rows) is True


@pytest.mark.parametrize(("last", "said"), [(b"\xff\x25\x05#70100Interrupted", "Interrupted"), (b"\1a\1b", "lost")])
def test_a_result_that_does_not_end_well_is_an_error(last, said):
    with pytest.raises(OperationalError, match=said):
        decoded([(b"a", b"b")], last)
