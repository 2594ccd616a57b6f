"""Which tables the server writes to a load's stream. A table that it cannot identify rows of is never among them."""

from collections.abc import Sequence

from loadbay.connectors.database import wait_for_lock
from loadbay.connectors.postgres.session import Postgres
from loadbay.connectors.source import SourceTable
from loadbay.core.names import TableName, quote

_OPTIONS = "publish = 'insert, update, delete, truncate', publish_via_partition_root = true"
# Each table, and then its partitions.
MEMBERS = """
    SELECT root, root AS member FROM unnest($1::oid[]) AS root
    UNION SELECT root, relid FROM unnest($1::oid[]) AS root, pg_partition_tree(root)"""
_IDENTITIES = f"""
    SELECT root, member::regclass::text, relkind, relpersistence,
           relkind = 'r' AND EXISTS (SELECT FROM pg_inherits WHERE inhparent = member),
           EXISTS (SELECT FROM pg_index WHERE indrelid = member AND indisprimary AND NOT indimmediate),
           array(SELECT attname::text FROM pg_attribute
                 WHERE attrelid = member AND attnum > 0 AND NOT attisdropped AND attgenerated = ''
                   AND (relreplident = 'f' OR EXISTS (
                       SELECT FROM pg_index WHERE indrelid = member AND indisvalid AND indimmediate
                          AND attnum = ANY (indkey[:indnkeyatts - 1])
                          AND CASE relreplident WHEN 'd' THEN indisprimary WHEN 'i' THEN indisreplident END)))
    FROM ({MEMBERS}) AS members JOIN pg_class ON oid = member ORDER BY root, member <> root, member"""
_SETTINGS = """
    SELECT pubinsert AND pubupdate AND pubdelete AND pubtruncate, pubviaroot FROM pg_publication WHERE pubname = $1"""
_LISTED = """
    SELECT prrelid, prrelid::regclass::text FROM pg_publication_rel JOIN pg_publication p ON p.oid = prpubid
    WHERE pubname = $1"""
# Row filters and column lists came with version 15, so they are asked for by way of JSON.
_PUBLISHED = """
    SELECT c.oid, coalesce(to_jsonb(r) ->> 'prqual', to_jsonb(r) ->> 'prattrs') IS NOT NULL
    FROM pg_publication p CROSS JOIN pg_get_publication_tables(pubname::text) AS t JOIN pg_class c ON c.oid = t.relid
    LEFT JOIN pg_publication_rel r ON prpubid = p.oid AND prrelid = c.oid WHERE pubname = $1"""
_PARTITIONED = "SELECT FROM pg_class WHERE oid = ANY ($1::oid[]) AND relkind = 'p'"
_MISSING_RIGHTS = """
    SELECT format('GRANT CREATE ON DATABASE %I TO %I', current_database(), current_user)
    WHERE NOT has_database_privilege(current_database(), 'CREATE')
      AND NOT EXISTS (SELECT FROM pg_publication WHERE pubname = $2)
    UNION SELECT format('ALTER TABLE %s OWNER TO %I', oid::regclass, current_user) FROM pg_class
    WHERE oid = ANY ($1::oid[]) AND NOT pg_has_role(relowner, 'USAGE') ORDER BY 1"""
# Those who write to a table that was just added, or began before it was.
_EARLY_WRITERS = """
    WITH locks AS MATERIALIZED (SELECT * FROM pg_locks WHERE granted)
    SELECT DISTINCT x.transactionid::text
    FROM pg_publication p JOIN pg_publication_rel r ON prpubid = p.oid
    CROSS JOIN LATERAL (SELECT prrelid AS member UNION SELECT relid FROM pg_partition_tree(prrelid)) AS members
    JOIN locks w ON w.relation = member AND w.mode = 'RowExclusiveLock'
     AND w.database = (SELECT oid FROM pg_database WHERE datname = current_database())
    JOIN locks x ON x.virtualtransaction = w.virtualtransaction AND x.locktype = 'transactionid'
    WHERE pubname = $1 AND (prrelid = ANY ($2::oid[]) OR age(r.xmin) BETWEEN 0 AND age(x.transactionid))"""
# Those who may be committing. One that is idle, or waits for a lock, has yet to begin with that.
_WRITERS = f"""
    WITH locks AS MATERIALIZED (SELECT * FROM pg_locks)
    SELECT DISTINCT x.transactionid::text, w.pid
    FROM ({MEMBERS}) AS members JOIN locks w ON w.relation = member AND w.mode = 'RowExclusiveLock'
     AND w.database = (SELECT oid FROM pg_database WHERE datname = current_database())
    JOIN locks x ON x.virtualtransaction = w.virtualtransaction AND x.locktype = 'transactionid'
    WHERE NOT EXISTS (SELECT FROM pg_stat_activity WHERE pid = w.pid AND state LIKE 'idle in transaction%')
      AND NOT EXISTS (SELECT FROM locks WHERE virtualtransaction = w.virtualtransaction AND NOT granted)"""
# The log has no word of a partition that comes, goes or is truncated, a column's values being rewritten by
# ALTER TABLE, or an enum's label being renamed. Nor of what a table did while it was not published.
_EPOCHS = """
    SELECT root, md5(concat_ws('/',
        (SELECT p.oid || '.' || coalesce(r.oid, 0) FROM pg_publication p
         LEFT JOIN pg_publication_rel r ON prpubid = p.oid AND prrelid = root WHERE pubname = $2),
        array(SELECT (oid, relfilenode) FROM pg_partition_tree(root) JOIN pg_class ON oid = relid
              WHERE level > 0 ORDER BY oid),
        array(SELECT (attnum, xmin) FROM pg_attribute WHERE attrelid = root AND attnum > 0 ORDER BY attnum),
        array(SELECT enumlabel FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
              JOIN pg_enum e ON enumtypid IN (t.oid, typelem, typbasetype) WHERE attrelid = root ORDER BY e.oid)))
    FROM unnest($1::oid[]) AS root"""
_OPEN = """
    SELECT transactionid::text, pid FROM pg_locks
    WHERE locktype = 'transactionid' AND granted AND mode = 'ExclusiveLock'"""


def oids_of(tables: Sequence[SourceTable]) -> list[int]:
    return [int(table.identity) for table in tables]


def obstacles(database: Postgres, tables: Sequence[SourceTable]) -> dict[TableName, str]:
    found = {table.name: "it is a view" for table in tables if table.is_view or table.query}
    stored = {int(table.identity): table for table in tables if table.name not in found}
    for root, member, kind, persistence, has_heirs, is_deferrable, identity in database.rows(_IDENTITIES, list(stored)):
        table = stored[root]
        reasons = {
            f"{member} is a foreign table": kind == "f",
            f"{member} is unlogged": persistence != "p",
            "other tables inherit from it": has_heirs,
            "it has no primary key": not table.key,
            "its primary key is deferrable": is_deferrable,
            f"the replica identity of {member} does not hold its key": not set(table.key) <= set(identity),
        }
        if reason := next(filter(reasons.get, reasons), None):
            found.setdefault(table.name, reason)
    return found


def wait_for_commits(database: Postgres, table: SourceTable) -> None:
    """A commit is in the log before snapshots see it. Wait until each writer has ended, or is seen not to commit."""
    awaited = dict(database.rows(_WRITERS, oids_of([table])))

    def attempt() -> str | None:
        nonlocal awaited
        if awaited:
            awaited = {number: pid for number, pid in database.rows(_WRITERS, oids_of([table])) if number in awaited}
        subject = f"{database.connection.name}: a transaction that writes to {table.name} is open"
        return next((f"{subject} (server process {pid})" for pid in awaited.values()), None)

    wait_for_lock(attempt, database.connection, database.context)


def wait_for_transactions(database: Postgres, numbers: set[str] | None = None) -> None:
    """Wait until these have ended, or all that are open now."""
    awaited = {number for number, _ in database.rows(_OPEN)} if numbers is None else numbers

    def attempt() -> str | None:
        pids = [pid for number, pid in database.rows(_OPEN) if number in awaited] if awaited else []
        name = database.connection.name
        return f"{name}: a transaction from before the capture is open (server process {pids[0]})" if pids else None

    wait_for_lock(attempt, database.connection, database.context)


class Publication:
    """One that the user named is theirs, and is only checked."""

    def __init__(self, database: Postgres, name: str, is_own: bool) -> None:
        self._database, self.name, self.is_own = database, name, is_own

    def exists(self) -> bool:
        return bool(self._database.rows(_SETTINGS, self.name))

    def problems(self, tables: Sequence[SourceTable]) -> list[str]:
        database, name = self._database, quote(self.name)
        if self.is_own:
            added = set(oids_of(tables)) - dict(database.rows(_LISTED, self.name)).keys()
            return [
                f"The account lacks a right on {database.connection.name} that making a publication takes. Run: {fix}"
                ' (or have the owner make one, and name it in "publication")'
                for (fix,) in database.rows(_MISSING_RIGHTS, list(added), self.name)
            ]
        subject = f"The publication {name} on {database.connection.name}"
        if not (settings := database.rows(_SETTINGS, self.name)):
            return [f"{subject} does not exist. Run: {self._creation(tables)}"]
        has_all, is_by_root = settings[0]
        if not has_all or (not is_by_root and database.rows(_PARTITIONED, oids_of(tables))):
            fault = "names partitions in the place of their table" if has_all else "leaves out some kinds of change"
            return [f"{subject} {fault}. Run: ALTER PUBLICATION {name} SET ({_OPTIONS})"]
        is_partial, found = dict(database.rows(_PUBLISHED, self.name)), []
        for table in tables:
            add, drop = (f"ALTER PUBLICATION {name} {verb} TABLE {self._names([table])}" for verb in ("ADD", "DROP"))
            if int(table.identity) not in is_partial:
                found.append(f"{subject} lacks {table.name}. Run: {add}")
            elif is_partial[int(table.identity)]:
                found.append(f"{subject} has only some rows or columns of {table.name}. Run: {drop}; {add}")
        return found

    def epochs(self, tables: Sequence[SourceTable]) -> dict[TableName, str]:
        found = dict(self._database.rows(_EPOCHS, oids_of(tables), self.name))
        return {table.name: found[int(table.identity)] for table in tables}

    def create(self) -> None:
        self._write(self._creation([]))

    def keep(self, tables: Sequence[SourceTable]) -> None:
        """Afterwards every transaction that is open has all its changes to these tables published."""
        alter, added = f"ALTER PUBLICATION {quote(self.name)}", []
        if self.is_own:
            listed, wanted = dict(self._database.rows(_LISTED, self.name)), set(oids_of(tables))
            if dropped := [f"ONLY {name}" for oid, name in listed.items() if oid not in wanted]:
                self._write(f"{alter} DROP TABLE {', '.join(dropped)}")
            if added := [table for table in tables if int(table.identity) not in listed]:
                self._write(f"{alter} ADD TABLE {self._names(added)}")
        early = self._database.rows(_EARLY_WRITERS, self.name, oids_of(added))
        wait_for_transactions(self._database, {number for (number,) in early})
        if self.is_own and (added or early):
            # Before 15.13, decoding such a writer makes the server forget that the table was added. This reminds it.
            self._write(f"{alter} SET ({_OPTIONS})")

    def drop(self) -> None:
        if self.is_own and self.exists():
            self._write(f"DROP PUBLICATION IF EXISTS {quote(self.name)}")

    def _creation(self, tables: Sequence[SourceTable]) -> str:
        listed = f" FOR TABLE {self._names(tables)}" if tables else ""
        return f"CREATE PUBLICATION {quote(self.name)}{listed} WITH ({_OPTIONS})"

    def _names(self, tables: Sequence[SourceTable]) -> str:
        return ", ".join(f"ONLY {self._database.name(table.name)}" for table in tables)

    def _write(self, statement: str) -> None:
        # Both run in one transaction, and the session is read-only again after it.
        self._database.execute(f"SET TRANSACTION READ WRITE; {statement}")
