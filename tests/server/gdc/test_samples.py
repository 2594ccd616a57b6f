"""The requests of GoodData's reference for executing a schedule, byte for byte."""

from pathlib import Path

import pytest

from tests.server.gdc.shop import P, ended, loaded, refused

EXECUTIONS, ALL = f"{P}/schedules/tenants/executions", [2016, 2017, 2018]


def sample(name):
    return (Path(__file__).parent / f"samples/{name}.txt").read_bytes()


def run(site, body):
    client = site.client()
    reply = client.post(EXECUTIONS, data=body, headers={"Content-Type": "application/json"})
    execution = ended(client, reply)
    assert execution["status"] == "OK", execution
    return execution


@pytest.mark.parametrize("name", ["plain", "retry", "full"])
def test_a_sample_without_a_range_loads_everything(running, name):
    run(running, sample(name))
    assert loaded(running, "id_1") == ALL


def test_the_incremental_sample_loads_from_its_date(shop):
    run(shop, sample("incremental"))
    assert loaded(shop, "id_1") == [2017, 2018]


def test_the_custom_sample_loads_each_dataset_its_own_way_despite_its_raw_line_breaks(shop):
    run(shop, sample("custom"))
    assert [loaded(shop, f"id_{number}") for number in (1, 2, 3, 4)] == [ALL, [2017], ALL, ALL]


def test_the_unrestricted_sample_is_told_where_its_comma_is_missing(client):
    message = refused(client.post(EXECUTIONS, data=sample("unrestricted")))
    assert "GDC_DATALOAD_DATASETS: This is not valid JSON at line 7, column 16" in message and "a__color" in message
    assert client.get(EXECUTIONS).json()["executions"]["items"] == []


def test_with_its_comma_it_loads_and_leaves_its_states(shop):
    run(shop, sample("unrestricted").replace(b"}\n               {", b"},\n               {"))
    assert (loaded(shop, "product", "color"), loaded(shop, "merchants"), loaded(shop, "orders")) == (["red"], [1], [])
    client = shop.client("viewer")
    items = client.get(f"{P}/datasets?workspace=acme").json()["datasets"]["items"]
    merchants = {each["dataset"]["identifier"]: each["dataset"] for each in items}["dataset.merchants"]
    assert (merchants["lslts"], merchants["customUploadState"]) == ("2018-12-31 00:00:00.000000", "ACME,MYCOMPANY")
    following = client.get(client.get(f"{P}/datasets?limit=1").json()["datasets"]["paging"]["next"]).json()["datasets"]
    assert {each["dataset"]["workspace"] for each in following["items"]} == {"globex"}
    assert "next" not in following["paging"]
    assert 'Did you mean "acme"' in refused(client.get(f"{P}/datasets?workspace=acne"))
