"""Sessions that change a source at random. A seed fixes what each does, but not how they interleave."""

import random
import threading
from contextlib import closing, contextmanager

import psycopg
import pymysql

from tests.support import MySqlSession, query

KEYS = 150
# Two writers may want one key, or each other's rows.
_CONFLICTS = (psycopg.IntegrityError, psycopg.errors.DeadlockDetected, pymysql.IntegrityError)
_MYSQL_DEADLOCK = 1213


def create_tables(url):
    query(url, "CREATE TABLE orders (id int PRIMARY KEY, qty int, price decimal(12, 2), note text)")
    query(url, "CREATE TABLE items (id int, line int, qty int, note text, PRIMARY KEY (id, line))")
    query(url, "CREATE TABLE keyless (id int, qty int, note text)")
    query(url, "CREATE VIEW totals AS SELECT count(*) AS n FROM keyless")
    for table in ("orders", "keyless"):
        query(url, f"INSERT INTO {table} (id, qty) VALUES " + ", ".join(f"({id}, 0)" for id in range(0, KEYS, 2)))
    query(url, "INSERT INTO items (id, line) VALUES " + ", ".join(f"({id // 3}, {id % 3})" for id in range(KEYS)))


class Writers:
    def __init__(self, url, seed):
        self._url, self._seed, self._is_mysql = url, seed, url.startswith("mysql")
        self._tables = ["orders", "items", "keyless"]
        self._added = []
        self.commits = 0

    @contextmanager
    def running(self, count=2):
        stopped, errors = threading.Event(), []

        def write(rng):
            try:
                with closing(self._connect()) as session:
                    while not stopped.wait(0.01):
                        self._transact(session, rng)
            except Exception as error:
                errors.append(error)

        threads = [threading.Thread(target=write, args=[random.Random(f"{self._seed} {n}")]) for n in range(count)]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            stopped.set()
            for thread in threads:
                thread.join()
        assert not errors

    def change_schema(self, rng):
        """Only columns that no writer names are renamed and dropped."""
        table, name = rng.choice(["orders", "items"]), f"c{rng.getrandbits(24)}"
        what = rng.choice(["add", "default", "widen", "truncate", "table", *["rename", "drop"] * bool(self._added)])
        if what in ("add", "default"):
            query(self._url, f"ALTER TABLE {table} ADD COLUMN {name} int {'DEFAULT 7' * (what == 'default')}")
            self._added.append((table, name))
        elif what == "widen":
            query(self._url, f"ALTER TABLE {table} {'MODIFY qty' if self._is_mysql else 'ALTER qty TYPE'} bigint")
        elif what == "truncate":
            query(self._url, f"TRUNCATE TABLE {table}")
        elif what == "table":
            query(self._url, f"CREATE TABLE t{name} (id int PRIMARY KEY, qty int, note text)")
            self._tables.append(f"t{name}")
        else:
            table, old = self._added.pop(rng.randrange(len(self._added)))
            change = f"RENAME COLUMN {old} TO {name}" if what == "rename" else f"DROP COLUMN {old}"
            query(self._url, f"ALTER TABLE {table} {change}")
        return f"{what} {table}"

    def _connect(self):
        return MySqlSession(self._url) if self._is_mysql else psycopg.connect(self._url, autocommit=True)

    def _transact(self, session, rng):
        statements = [self._statement(rng) for _ in range(rng.randint(1, 5))]
        ending = "ROLLBACK" if rng.random() < 0.1 else "COMMIT"
        try:
            for statement in ("BEGIN", *statements, ending):
                session.execute(statement)
            self.commits += ending == "COMMIT"
        except (*_CONFLICTS, pymysql.OperationalError) as error:
            if isinstance(error, pymysql.OperationalError) and error.args[0] != _MYSQL_DEADLOCK:
                raise
            session.execute("ROLLBACK")

    def _statement(self, rng):
        table, id, other = rng.choice(self._tables), rng.randrange(KEYS), rng.randrange(KEYS)
        # The long one does not compress, so PostgreSQL leaves it out of an update that does not touch it.
        note = rng.choice(["NULL", "''", "'it''s é☃'", f"'{rng.randbytes(6000).hex()}'"])
        columns, values = ("id, line", f"{id}, {other % 3}") if table == "items" else ("id", id)
        return rng.choice(
            [
                *[f"INSERT INTO {table} ({columns}, qty, note) VALUES ({values}, {other}, {note})"] * 2,
                f"UPDATE {table} SET qty = {other} WHERE id BETWEEN {id} AND {id + 5}",
                f"UPDATE {table} SET note = {note} WHERE id = {id}",
                f"UPDATE {table} SET id = {other} WHERE id = {id}",
                f"UPDATE orders SET price = {other}.{id % 100} WHERE id = {id}",
                f"DELETE FROM {table} WHERE id = {id}",
            ]
        )
