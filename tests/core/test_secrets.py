import pytest

from loadbay.core import secrets


@pytest.fixture(autouse=True)
def no_known_secrets(monkeypatch):
    monkeypatch.setattr(secrets, "_known", ())


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("at postgresql://app:x@db/shop failed", "at postgresql://app:***@db/shop failed"),
        ("postgresql://app:p@s/s@db/shop", "postgresql://app:***@db/shop"),
        ("postgresql://me@corp:pw@db/shop", "postgresql://me@corp:***@db/shop"),
        ("postgresql://db/shop?password=pw&sslmode=require", "postgresql://db/shop?password=***&sslmode=require"),
    ],
)
def test_a_password_in_a_url_is_masked_without_being_known(text, shown):
    assert secrets.redact(text) == shown


@pytest.mark.parametrize(
    "text", ["hdfs://nn:8020/a@b", "postgresql://app:${env:PW}@db", "postgresql://app@db:5432/x", "t@warehouse"]
)
def test_text_without_a_secret_is_unchanged(text):
    assert secrets.redact(text) == text


def test_a_known_secret_is_masked_in_every_spelling():
    secrets.note_url("postgresql://app:a%20b%2Fc@db/shop")
    assert secrets.redact("a b/c, a%20b%2Fc, a+b%2Fc") == "***, ***, ***"


def test_only_references_that_look_secret_are_masked():
    secrets.note_reference("INBOX", "deliveries")
    secrets.note_reference("API_TOKEN", "t0ps3cret")
    assert secrets.redact("deliveries t0ps3cret") == "deliveries ***"
