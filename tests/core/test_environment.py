import pytest

from loadbay.core import secrets
from loadbay.core.environment import Environment
from loadbay.core.errors import DefinitionError


@pytest.fixture(autouse=True)
def no_known_secrets(monkeypatch):
    monkeypatch.setattr(secrets, "_known", ())


def test_a_variable_comes_from_the_process_then_dotenv_then_its_default(tmp_path, monkeypatch):
    (tmp_path / ".env").write_text("LB_A=file\nLB_B=${env:LB_A}\n")
    monkeypatch.setenv("LB_A", "process")
    expanded = Environment(tmp_path).expand("${env:LB_A} ${env:LB_B} ${env:LB_C:-default} ${day}")
    assert expanded == "process ${env:LB_A} default ${day}"


@pytest.mark.parametrize(("text", "message"), [("${env:LB_C}", "LB_C is not set"), ("${file:gone}", "cannot be read")])
def test_a_reference_to_nothing_is_a_definition_error(tmp_path, text, message):
    with pytest.raises(DefinitionError, match=message):
        Environment(tmp_path).expand(text)


def test_an_unreadable_dotenv_is_a_definition_error(tmp_path):
    (tmp_path / ".env").write_text("LB_A=1", encoding="utf-16")
    with pytest.raises(DefinitionError, match=r"\.env cannot be read"):
        Environment(tmp_path).expand("${env:LB_A}")


def test_a_connection_hides_the_secrets_it_resolved(tmp_path):
    (tmp_path / "pw").write_text("hunter2\n")
    connection = Environment(tmp_path, {"erp": {"url": "postgresql://app:${file:pw}@db/x"}}).connection("erp")
    assert (connection.url, connection.scheme) == ("postgresql://app:hunter2@db/x", "postgresql")
    assert "hunter2" not in repr(connection) + secrets.redact("bad password hunter2")


def test_the_warehouse_exists_by_default_and_is_suggested(tmp_path):
    assert Environment(tmp_path).connection("warehouse").url == "duckdb:///warehouse.duckdb"
    with pytest.raises(DefinitionError, match='Did you mean "warehouse"'):
        Environment(tmp_path).connection("warehose")


def test_a_mistyped_url_is_not_repeated(tmp_path):
    with pytest.raises(DefinitionError) as caught:
        Environment(tmp_path).connection("postgresql:/app:hunter2@db/x")
    assert "hunter2" not in str(caught.value)
