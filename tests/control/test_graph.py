import pytest

from loadbay.control.graph import Frontier, narrowed
from loadbay.control.lineage import Lineage
from loadbay.core.environment import Environment
from loadbay.core.errors import DefinitionError
from loadbay.core.touches import Tables, Touches
from loadbay.definitions.project import parse_load
from tests.fake_kind import FakeKind, plan_of


def tables(*names):
    return frozenset(Tables("db", *name.split(".")) for name in names)


def test_a_cycle_is_refused_with_its_path():
    with pytest.raises(DefinitionError, match="a -> b -> c -> a"):
        narrowed({"a": {"c": False}, "b": {"a": False}, "c": {"b": False}}, ["a"])


@pytest.mark.parametrize(("first", "second"), [(False, False), (True, False), (False, True)])
def test_a_load_that_is_left_out_passes_on_the_wait_and_an_always(first, second):
    edges = {"a": {}, "b": {"a": first}, "c": {"b": second}}
    assert narrowed(edges, ["c", "a"]) == {"a": {}, "c": {"a": first or second}}


def test_a_failure_disables_a_chain_of_any_length():
    edges = {str(n): {str(n - 1): False} if n else {} for n in range(10_000)}
    disabled = Frontier(narrowed(edges, edges)).end("0", "0").disabled
    assert (len(disabled), set(disabled.values())) == (9_999, {"0"})


def test_a_reader_waits_for_the_writers_of_its_tables_and_not_for_itself(tmp_path, monkeypatch):
    FakeKind(monkeypatch).touched |= {
        "copy": Touches(writes=tables("landing.*")),
        "model": Touches(reads=tables("landing.orders", "marts.sales"), writes=tables("marts.sales")),
        "export": Touches(reads=tables("*.sal*")),
        "other": Touches(reads=tables("marts.stock")),
    }
    plan = plan_of(tmp_path, "export", "model", "copy", "other")
    edges = {name: list(needs) for name, needs in plan.edges().items()}
    assert edges == {"copy": [], "other": [], "model": ["copy"], "export": ["copy", "model"]}


@pytest.mark.parametrize("to", ["${env:UNSET}.sales", "${env:UNSET}sales", "raw.${env:UNSET}"])
def test_a_load_that_cannot_name_its_table_holds_back_those_that_may_read_it(tmp_path, to):
    plain = {"broken": {"kind": "files", "from": "in/*.csv", "to": f"{to}@warehouse", "needs": ["first"]}}
    for name, table in {"first": "raw.sales", "reader": "raw.sales", "other": "crm.people"}.items():
        (tmp_path / f"{name}.sql").write_text(f"select * from {table}")
        plain[name] = {"kind": "transform", "sql": f"{name}.sql", "to": "marts.*@warehouse"}
    edges = Lineage({name: parse_load(each) for name, each in plain.items()}, Environment(tmp_path)).edges()
    assert edges == {"broken": {"first": False}, "first": {}, "reader": {"broken": False}, "other": {}}


@pytest.mark.parametrize(("mode", "refused"), [("append", set()), ("replace", {"a", "b"})])
def test_only_loads_that_add_rows_share_a_table(tmp_path, mode, refused):
    plan = plan_of(tmp_path, "a", "b", "c", b={"to": "A@warehouse", "mode": mode})
    assert Lineage(plan.loads, plan.environment).conflicts().keys() == refused
