import time

import pytest

from loadbay.connectors import open_database, standby
from loadbay.connectors.duckdb import files
from loadbay.connectors.standby import STANDBY
from loadbay.core.environment import Connection, Environment
from loadbay.core.steps import StepContext
from tests.support import query, wait_until

OURS = "select pid from pg_stat_activity where application_name = 'loadbay' and datname = current_database()"


@pytest.fixture
def ask(tmp_path):
    def rows(url, sql, **options):
        with open_database(Connection("target", url, options), StepContext(Environment(tmp_path))) as database:
            return database.rows(sql)

    return rows


def test_a_session_serves_the_next_run_and_a_lost_one_is_replaced(ask, postgres_url):
    with STANDBY.on():
        [(first,)] = ask(postgres_url, "select pg_backend_pid()")
        assert ask(postgres_url, "select pg_backend_pid()") == [(first,)]
        query(postgres_url, f"select pg_terminate_backend({first}, 10000)")
        time.sleep(0.2)
        assert ask(postgres_url, "select pg_backend_pid()") != [(first,)]
    wait_until(lambda: not query(postgres_url, OURS))


def test_a_session_that_stays_idle_is_closed(ask, postgres_url, monkeypatch):
    monkeypatch.setattr(standby, "KEPT_SECONDS", 0.2)
    with STANDBY.on():
        assert ask(postgres_url, OURS)
        wait_until(lambda: not query(postgres_url, OURS))


def test_a_connection_with_a_limit_keeps_no_session(ask, postgres_url):
    with STANDBY.on():
        assert ask(postgres_url, OURS, max_connections=2)
        wait_until(lambda: not query(postgres_url, OURS))


@pytest.mark.parametrize("name", ["shop.duckdb", "my shop's.v2.db", "memory.duckdb", "main.db"])
def test_a_duckdb_file_looks_the_same_on_an_engine_that_was_started_ahead(ask, tmp_path, name):
    url = f"duckdb:///{tmp_path}/{name}"
    facts = "select current_database(), current_schema(), current_setting('temp_directory'), count(*) from t"
    query(url, "create table t as select 1 as n")
    plain = ask(url, facts)
    with STANDBY.on():
        ask(url, "select 1")
        wait_until(lambda: not files._engines.empty())
        assert ask(url, facts) == plain
        wait_until(lambda: not files._engines.empty())
        ask(url, "insert into t values (2)")
        assert query(url, "select count(*) from t") == [(2,)]
