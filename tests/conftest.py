import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.servers import ServerMissing
from tests.servers.hdfs import Hdfs
from tests.servers.mariadb import MariaDb
from tests.servers.postgres import Postgres
from tests.servers.s3 import S3
from tests.servers.sftp import Sftp

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"

settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow])
settings.load_profile("seeded")


def unavailable(reason):
    """CI must run every test, so there a missing prerequisite is a failure."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def running(kind, **settings):
    try:
        server = kind(**settings)
    except ServerMissing as missing:
        unavailable(str(missing))
    with server:
        yield server


@pytest.fixture(scope="session")
def sftp():
    yield from running(Sftp)


@pytest.fixture(scope="session")
def s3():
    yield from running(S3)


@pytest.fixture(scope="session")
def hdfs():
    yield from running(Hdfs)


@pytest.fixture(scope="session")
def postgres():
    """One server per test process. A test may `stop()` it; `postgres_url` starts it again."""
    yield from running(Postgres, fsync="off", wal_level="logical")


@pytest.fixture
def postgres_url(postgres):
    postgres.start()
    url = postgres.create_database()
    yield url
    postgres.start()
    postgres.drop_database(url)


@pytest.fixture(scope="session")
def mariadb():
    """One server per test process, nine hours ahead of UTC. A test may `stop()` it; `mysql_url` starts it again."""
    yield from running(MariaDb, default_time_zone="+09:00", innodb_flush_log_at_trx_commit=2)


@pytest.fixture
def mysql_url(mariadb):
    mariadb.start()
    url = mariadb.create_database()
    yield url
    mariadb.start()
    mariadb.drop_database(url)


@pytest.fixture(params=["duckdb", "postgresql", "sqlite"])
def target_url(request, tmp_path):
    """An empty database of each kind."""
    if request.param == "postgresql":
        return request.getfixturevalue("postgres_url")
    return f"{request.param}:///{tmp_path}/target.{request.param}"


@pytest.fixture(scope="session")
def shared_data():
    """Published sample data, kept beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared/data"
    if not folder.is_dir():
        unavailable("the sample data in ../shared/data is absent")
    return folder
