import json
import tempfile

import pytest

from loadbay import Project


@pytest.fixture(autouse=True)
def private_tmp(tmp_path_factory, monkeypatch, request):
    for name in {"target_url", "postgres_url"}.intersection(request.fixturenames):
        request.getfixturevalue(name)  # The server keeps its files in the usual place.
    folder = tmp_path_factory.mktemp("tmp")
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr(tempfile, "tempdir", None)
    return folder


@pytest.fixture
def make(tmp_path):
    """Writes a project from its files, loads and warehouse. Files that end in .sh are made executable."""

    def make(files=None, url="sqlite:///warehouse.db", **loads):
        for name, text in (files or {}).items():
            path = tmp_path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"#!/bin/sh\n{text}\n" if name.endswith(".sh") else text)
            path.chmod(0o755 if name.endswith(".sh") else 0o644)
        loads = {name: {"kind": "execute", **load} for name, load in loads.items()}
        (tmp_path / "loadbay.yaml").write_text(json.dumps({"connections": {"warehouse": url}, "loads": loads}))
        return Project(tmp_path)

    return make
