import json
from datetime import datetime, timedelta

import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from loadbay.connectors.source import Horizon
from loadbay.core.types import TIMESTAMP, TIMESTAMPTZ
from loadbay.loads.cursors.positions import Position, Tally, moved
from loadbay.loads.cursors.scales import Scale

moments = st.datetimes(min_value=datetime(1000, 1, 1))


@given(
    st.one_of(
        st.tuples(st.sampled_from([TIMESTAMP, TIMESTAMPTZ]), moments, st.just(timedelta(hours=1))),
        st.tuples(st.just(pa.date32()), moments.map(datetime.date), st.just(timedelta(hours=1))),
        st.tuples(st.just(pa.int64()), st.integers(-(2**63), 2**63 - 1), st.just(1000)),
    )
)
def test_a_position_is_stored_exactly(case):
    type, top, lookback = case
    scale = Scale(type, lookback)
    position = moved(Position(window=Tally(1, "a")), top, None, scale)
    assert position.floor is None or position.floor < top
    assert Position.restored(json.loads(json.dumps(position.stored(scale))), scale) == position


@given(st.lists(st.one_of(st.sampled_from(["write", "read"]), st.integers(0, 5)), max_size=60))
def test_the_floor_never_passes_a_row_that_is_not_committed(events):
    """Transaction n writes the id n, and a number commits one of those that are open."""
    scale, position, open, committed, next = Scale(pa.int64(), 0), Position(), [], [], 1
    for event in events:
        if event == "write":
            open.append(next)
            next += 1
        elif event == "read":
            position = moved(position, max(committed, default=None), Horizon(min(open, default=next), next), scale)
            assert position.floor is None or position.floor <= min(open, default=next)
        elif open:
            committed.append(open.pop(event % len(open)))


def test_the_floor_follows_on_a_server_that_always_has_an_open_transaction():
    position = Position()
    for top in range(10, 20):
        position = moved(position, top, Horizon(top, top + 1), Scale(pa.int64(), 0))
    assert position.floor == 18
