import struct

from hypothesis import given
from hypothesis import strategies as st

from loadbay.connectors.postgres.pgoutput import BEGIN, Messages

UNSENT = ...
WIDTH = 3
ROWS = st.lists(st.none() | st.just(UNSENT) | st.text("ntuNKO\0é"), min_size=WIDTH, max_size=WIDTH)
CHANGES = st.tuples(st.none(), ROWS) | st.tuples(ROWS, st.none() | ROWS)
NUMBERS = st.integers(0, 2**32 - 1)


def sent(body):
    return b"w" + bytes(24) + body


def row(letter, values):
    if values is None:
        return b""
    cells = [
        {None: b"n", UNSENT: b"u"}.get(each) or b"t" + len(each.encode()).to_bytes(4) + each.encode() for each in values
    ]
    return letter + len(values).to_bytes(2) + b"".join(cells)


def rows_of(columns):
    cells = [
        [UNSENT if flag else text for text, flag in zip(c.texts.to_pylist(), c.unsent, strict=True)] for c in columns
    ]
    return [list(values) for values in zip(*cells, strict=True)]


@given(st.lists(CHANGES, min_size=1), NUMBERS)
def test_rows_are_read_as_they_were_written(changes, table):
    messages = Messages(
        [sent((b"U" if new else b"D") + table.to_bytes(4) + row(b"O", old) + row(b"N", new)) for old, new in changes]
    )
    places = messages.of_kind(*b"UD")
    old, new, has_old = messages.images(places, WIDTH)
    assert set(messages.tables(places)) == {table}
    assert has_old.tolist() == [before is not None for before, _ in changes]
    assert rows_of(old) == [before or [None] * WIDTH for before, _ in changes]
    assert rows_of(new) == [after or [None] * WIDTH for _, after in changes]


@given(st.lists(st.tuples(NUMBERS, st.booleans()), min_size=1), st.data())
def test_a_boundary_never_lies_inside_a_transaction(transactions, data):
    log, expected, inside = [], [], set()
    for place, (number, is_followed) in enumerate(transactions):
        start, first = 2**40 + place * 100, len(log)
        log += [sent(b"B" + struct.pack(">QqI", start, 0, number)), b"k" + struct.pack(">Qq?", start - 1, 0, False)]
        log.append(sent(b"C\0" + struct.pack(">QQq", start, start + 50, 0)))
        inside |= {first + 1, first + 2}
        expected += [(first, first, start), (first + 2, first + 3, start + 50)]
        if is_followed:
            log.append(b"k" + struct.pack(">Qq?", start + 60, 0, False))
            expected.append((first + 3, first + 4, start + 60))
    cut = data.draw(st.integers(0, len(log)))
    found = zip(*Messages(log[cut:]).boundaries(cut in inside), strict=True)
    assert list(found) == [(count - cut, position) for place, count, position in expected if place >= cut]
    whole = Messages(log)
    assert whole.transactions(whole.of_kind(BEGIN))[0].tolist() == [number for number, _ in transactions]
