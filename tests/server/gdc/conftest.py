import pytest

from tests.server.gdc.shop import YAML, make_stage
from tests.server.serving import served


@pytest.fixture
def shop(serve, tmp_path):
    make_stage(tmp_path)
    return serve(YAML)


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    """Shared by a module's tests."""
    with served(tmp_path_factory.mktemp("running"), YAML) as site:
        make_stage(site.root)
        yield site


@pytest.fixture(scope="module")
def still(tmp_path_factory):
    """Shared too. It has no scheduler and no stage."""
    with served(tmp_path_factory.mktemp("still"), YAML, scheduler=False) as site:
        yield site


@pytest.fixture
def client(still):
    with still.client() as client:
        yield client
