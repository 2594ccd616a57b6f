from contextlib import ExitStack

import pytest

from tests.loads.cursors.pairs import Pair


@pytest.fixture
def pair(request, tmp_path):
    """Makes a source, a target and a project that copies the table `events` from one to the other."""
    with ExitStack() as ending:

        def url(system, role):
            if system == "mysql":
                return request.getfixturevalue("mysql_url")
            if system != "postgres":
                return f"{system}:///{tmp_path}/{role}.{system}"
            server = request.getfixturevalue("postgres")
            server.start()
            made = server.create_database()
            ending.callback(server.drop_database, made)
            return made

        def make(source="postgres", target="duckdb", cursor="timestamp", key=True, **settings):
            return Pair(tmp_path, source, url(source, "source"), url(target, "target"), cursor, key, settings, ending)

        yield make
