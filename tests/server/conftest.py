from contextlib import ExitStack

import pytest

from tests.server.serving import FIRST_TOKEN, served


@pytest.fixture
def serve(tmp_path, monkeypatch):
    """`serve(yaml)` serves `tmp_path` until the test ends."""
    monkeypatch.setenv("LOADBAY_TOKEN", FIRST_TOKEN)
    with ExitStack() as stack:
        yield lambda yaml=None, **keys: stack.enter_context(served(tmp_path, yaml, **keys))
