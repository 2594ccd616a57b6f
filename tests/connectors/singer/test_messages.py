import pytest

from loadbay.connectors.service import Request
from loadbay.connectors.singer.catalog import streams_in
from loadbay.connectors.singer.messages import Reader
from loadbay.connectors.source import SourceTable
from loadbay.core.errors import DataError
from loadbay.core.names import TableName


def test_rows_of_two_streams_with_one_name_are_never_mixed():
    streams = streams_in({"streams": [{"tap_stream_id": id, "stream": "users"} for id in ("a", "b")]}, {})

    def tables(ids, name):
        asked = {id: Request(SourceTable(TableName(None, id), (), ())) for id in ids}
        line = f'{{"type": "RECORD", "stream": "{name}", "record": {{"id": 1}}}}\n'
        return [rows.table for rows in Reader("desk", streams, asked, (), lambda *_: None).read(line.encode())]

    assert tables("a", "users") == tables("ab", "a") == ["a"]
    with pytest.raises(DataError, match="several streams"):
        tables("ab", "users")
