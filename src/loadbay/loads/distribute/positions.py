"""What a workspace remembers of a dataset. It is committed with the rows, in the workspace's own database.

workspace, client_id, dataset, is_routed
                      whose it is
lslts                 the largest x__timestamp loaded, as text, or None
custom_state          the custom upload state, or None
rules                 changes when the rows that were loaded so far no longer count
types                 the stage's type of each field
cursor, side          how far the dataset's table and its delete side table have been read
compared              the fields by which rows without a key are recognised
reach                 the highest stamp that a window or an unrestricted load has written
has_rows              whether the table held any after the commit
run                   the chain of resumes that made the commit
"""

from collections.abc import Sequence

from loadbay.connectors.database import Database
from loadbay.core.names import TableName
from loadbay.writing.bookkeeping import Stream
from loadbay.writing.target import Target, streams_of

FEED = "distribution"
# The column by which the rows of a dataset without a key are told from equal ones of another time.
STAMP = "_loadbay_timestamp"


def streams(database: Database, tables: Sequence[TableName]) -> list[Stream]:
    """Read the positions of any number of tables in a few queries. This changes nothing."""
    return streams_of([Target(database, table, FEED) for table in tables])
