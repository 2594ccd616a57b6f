import pytest

from tests.loads.distribute.stages import at


def errors(execution):
    return "\n".join(step.error or "" for step in execution.steps)


def test_a_workspace_that_fails_a_test_is_rolled_back_alone(stage_in_each):
    stage = stage_in_each
    stage.define(tests=[{"table": "Orders", "not_null": ["city"]}])
    stage.order(1, "Rome", "globex", at(1))
    stage.run()
    stage.order(1, "Oslo", "acme", at(2))
    stage.order(1, None, "globex", at(2))
    error = errors(stage.project.run("tenants"))
    assert 'Workspace "globex", dataset orders: The test not_null (city)' in error and "acme" not in error
    assert (stage.rows("acme"), stage.rows("globex")) == ([(1, "Oslo")], [(1, "Rome")])


@pytest.mark.parametrize("to", ["ws.${id}_*@warehouse", "*@sqlite:///tenants/${id}.db"])
@pytest.mark.parametrize("rest", ["WHERE orders.city = 'Rome'", "JOIN events ON what = city"])
def test_a_file_reads_the_datasets_of_each_workspace(stage, to, rest):
    stage.with_events()
    (stage.root / "rome.sql").write_text(f"SELECT city FROM orders {rest}")
    stage.define(to=to, tests=["rome.sql"])
    stage.insert("out_orders", (1, "Oslo", "acme", at(1), False), (1, "Rome", "globex", at(1), False))
    stage.insert("out_events", ("Rome", "acme", at(1)), ("Rome", "globex", at(1)))
    error = errors(stage.project.run("tenants"))
    assert "found 1 row" in error and '"globex"' in error and "acme" not in error


def test_a_test_of_an_unknown_dataset_is_refused(stage):
    stage.define(tests=[{"table": "order", "unique": ["id"]}])
    assert 'names no dataset of the stage. Did you mean "orders"?' in errors(stage.project.run("tenants"))
