"""The views through which stored tables are read. Header columns come first, so that a view can gain columns."""

from loadbay.connectors.database import Database
from loadbay.core.names import TableName
from loadbay.loads.storage import places
from loadbay.loads.storage.landing import Landing
from loadbay.writing import bookkeeping, queries
from loadbay.writing.change_table import CONSUMED
from loadbay.writing.history import BATCH, DELETED, END, FEED, FROM, KEY_HASH, OPERATION, TO, Versions, suffixed
from loadbay.writing.target import Target


def create(versions: Versions, landing: Landing, *, follows: bool) -> list[TableName]:
    database, current = versions.database, versions.database.lasting_name(versions.current)
    rest = f"{OPERATION}, {DELETED}, {BATCH}, {versions.names()}"

    def select(table: str, to: str | None = None) -> str:
        return f"SELECT {KEY_HASH}, {FROM}, {f'{to} AS {TO}, ' if to else ''}{rest} FROM {table}"

    selects = {"": f"{select(current)} WHERE NOT {DELETED}", "_changes": select(current)}
    if versions.prior:
        prior = database.lasting_name(versions.prior)
        selects["_changes"] += f" UNION ALL {select(prior)}"
        selects["_live_history"] = selects["_history"] = f"{select(current, END)} UNION ALL {select(prior, TO)}"
    selects["_live"] = selects[""]
    if follows:
        events = landing.events(versions, f"> {_consumed(versions)}", truncates=True, is_for_view=True)
        start = f"WITH hdr__events AS ({events}), hdr__new AS ({versions.following('hdr__events', 'NULL')})"
        firsts = f"(SELECT {KEY_HASH}, min({FROM}) AS {TO} FROM hdr__new GROUP BY {KEY_HASH}) AS n"
        ended = f"{current} LEFT JOIN {firsts} USING ({KEY_HASH})"
        is_open = f"WHERE NOT {DELETED} AND coalesce({TO}, {END}) = {END}"
        selects["_live"] = f"{start} {select(ended)} {is_open} UNION ALL {select('hdr__new')} {is_open}"
        if versions.prior:
            every = (select(ended, f"coalesce({TO}, {END})"), select("hdr__new", TO), select(prior, TO))
            selects["_live_history"] = f"{start} {' UNION ALL '.join(every)}"
    for suffix, query in selects.items():
        database.execute(f"CREATE OR REPLACE VIEW {database.name(suffixed(landing.table.view, suffix))} AS {query}")
    return [suffixed(landing.table.view, suffix) for suffix in selects]


def drop(database: Database, view: TableName) -> list[str]:
    """PostgreSQL keeps the type of a column that a view reads. Return the statements that give the grants back."""
    own = filter(database.is_view, places.family(view)) if database.dialect == "postgres" else ()
    return [grant for each in own for grant in queries.drop(database, each, is_view=True)]


def _consumed(versions: Versions) -> str:
    """The position commits with the rows, so a live view never shows a change twice or not at all."""
    database = versions.database
    stream = Target(database, versions.current, FEED).stream_id.replace("'", "''")
    number = f"CAST(CAST(s.position AS JSON) ->> '{CONSUMED}' AS BIGINT)"
    return f"(SELECT {number} FROM {database.lasting_name(bookkeeping.STREAMS)} AS s WHERE s.id = '{stream}')"
