import base64

import pytest

from loadbay.core import secrets
from loadbay.core.environment import Environment
from loadbay.core.errors import DefinitionError
from loadbay.core.sealing import seal, unseal


@pytest.fixture(autouse=True)
def no_known_secrets(monkeypatch):
    monkeypatch.setattr(secrets, "_known", ())


def test_a_sealed_secret_needs_the_private_key_and_is_masked_once_opened(tmp_path):
    environment, key = Environment(tmp_path), tmp_path / ".loadbay/secret.key"
    sealed = seal(environment, "geheimes Wörtchen")
    secrets._known = ()
    assert secrets.redact(f"is {unseal(environment, sealed)}") == "is ***"
    assert (unseal(environment, sealed), key.stat().st_mode & 0o777) == ("geheimes Wörtchen", 0o600)
    key.unlink()
    with pytest.raises(DefinitionError, match="another key"):
        unseal(environment, sealed)


def test_a_given_key_is_checked_and_leaves_no_file(tmp_path, monkeypatch):
    environment = Environment(tmp_path)
    monkeypatch.setenv("LOADBAY_SECRET_KEY", base64.b64encode(bytes(range(224, 256))).decode())
    assert (unseal(environment, seal(environment, "")), list(tmp_path.iterdir())) == ("", [])
    monkeypatch.setenv("LOADBAY_SECRET_KEY", "too short")
    with pytest.raises(DefinitionError, match="LOADBAY_SECRET_KEY is not a key"):
        seal(environment, "")
