from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loadbay.core.errors import DefinitionError
from loadbay.core.uris import DataUri, parse_data_uri, parse_url

seeded = settings(derandomize=True, deadline=None, database=None)


@pytest.mark.parametrize(
    ("text", "path", "connection"),
    [
        ("sales@warehouse", "sales", "warehouse"),
        ("orders@postgresql://app@db:5432/shop", "orders", "postgresql://app@db:5432/shop"),
        ("inbox/*.csv", "inbox/*.csv", None),
        ("sftp://etl@host/in", "sftp://etl@host/in", None),
        ("(a.sql@cd)@erp", "(a.sql@cd)", "erp"),
        ('"a@b"@erp', '"a@b"', "erp"),
        ("o'brien/*.csv@suppliers", "o'brien/*.csv", "suppliers"),
    ],
)
def test_a_data_uri_splits_at_the_first_free_at_sign(text, path, connection):
    assert parse_data_uri(text) == DataUri(path, connection)


@seeded
@given(st.text("a@()'\"{}:/") | st.text())
def test_a_data_uri_is_refused_or_written_back_unchanged(text):
    try:
        assert str(parse_data_uri(text)) == text
    except DefinitionError:
        assert text.endswith("@")


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("postgresql://app:p@s/s@db:5432/shop", ("app", "p@s/s", "db", 5432, "/shop")),
        ("postgresql://[::1]:5/shop", (None, None, "::1", 5, "/shop")),
        ("postgresql://db:5432/shop?user=a@b", (None, None, "db", 5432, "/shop")),
        ("postgresql://app:pw@db/shop?application_name=a@b", ("app", "pw", "db", None, "/shop")),
        ("postgresql://me@corp:pw@db/shop", ("me@corp", "pw", "db", None, "/shop")),
        ("duckdb:////data/a@b.duckdb", (None, None, "", None, "//data/a@b.duckdb")),
    ],
)
def test_a_url_is_taken_apart(text, parts):
    url = parse_url(text)
    assert (url.user, url.password, url.host, url.port, url.path) == parts


@seeded
@given(st.text(min_size=1), st.text(min_size=1))
def test_any_escaped_login_survives(user, password):
    url = parse_url(f"postgresql://{quote(user, safe='')}:{quote(password, safe='')}@db:1/shop?a=b")
    assert (url.user, url.password, url.host, url.query) == (user, password, "db", {"a": "b"})


@seeded
@given(st.text("a1:/@?[]%=&") | st.text())
def test_any_text_after_a_scheme_parses(rest):
    assert parse_url(f"PG://{rest}").scheme == "pg"
