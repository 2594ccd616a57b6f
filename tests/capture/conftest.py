import pytest

from tests.support import query


@pytest.fixture
def logged_postgres(postgres):
    """A database apart from any target's. A slot that is left would keep it from being dropped."""
    postgres.start()
    url = postgres.create_database()
    yield url
    slots = "FROM pg_replication_slots WHERE database = current_database()"
    query(url, f"SELECT pg_terminate_backend(active_pid, 5000) {slots} AND active")
    query(url, f"SELECT pg_drop_replication_slot(slot_name) {slots}")
    postgres.drop_database(url)


@pytest.fixture(params=["postgres", "mysql"])
def source_url(request):
    return request.getfixturevalue("logged_postgres" if request.param == "postgres" else "mysql_url")
