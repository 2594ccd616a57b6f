import json
import pickle
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loadbay.core.errors import DefinitionError
from loadbay.core.steps import RunOptions
from loadbay.loads.distribute import parameters
from loadbay.loads.distribute.entries import KEYS
from loadbay.loads.distribute.parameters import (
    CHUNK_SIZE,
    DATASETS,
    FROM,
    GROUPS,
    GROUPS_QUERY,
    MODE,
    SKIP_VALIDATION,
    TO,
    WORKSPACES,
    DatasetRequest,
    Request,
    needs_administrator,
)

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=80)


def request(params=None, **flags):
    return parameters.request_of(RunOptions(params=params or {}, **flags))


def refusal(params=None, **flags):
    with pytest.raises(DefinitionError) as raised:
        request(params, **flags)
    return str(raised.value)


def listing(mode, **keys):
    return {MODE: mode, DATASETS: json.dumps([{"dataset": "dataset.orders", "uploadMode": "DEFAULT"} | keys])}


def test_other_loads_and_the_scheduler_keep_their_parameters():
    others = ("retry", "PROCESS_ID", "region", "from", "mode", "date_from", "chunk_size", "dataset", "groups")
    assert request(dict.fromkeys(others, "x")) == Request()


def test_a_run_of_distributions_alone_takes_only_their_parameters():
    parameters.refuse_unused({"retry": "true", "PROCESS_ID": "1", MODE: "FULL"})
    with pytest.raises(DefinitionError, match='no parameter "region"'):
        parameters.refuse_unused({"region": "eu"})


def test_numbers_booleans_and_lists_are_read_from_text():
    params = {"queryParallelism": " 2", CHUNK_SIZE: "7", WORKSPACES: "a, b,a,", GROUPS: "group 1,group_2"}
    params |= {GROUPS_QUERY: "SELECT 1", SKIP_VALIDATION: "True"} | listing(" unrestricted", customColumns="x AS a__x")
    asked = request(params)
    assert (asked.parallelism, asked.chunk_size, asked.skips_validation) == (2, 7, True)
    assert (asked.workspaces, asked.groups) == (("a", "b"), ("group 1", "group_2"))


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ("2018-12-12 00:00:00:000001", "2018-12-12 00:00:00.000001"),
        ("2018-12-12 00:00:00.000001", "2018-12-12 00:00:00.000001"),
        ("auto", "AUTO"),
        (1200, "1200"),
    ],
)
def test_a_new_lslts_may_be_spelt_in_several_ways(written, read):
    assert request(listing("UNRESTRICTED", updateLSLTS=written)).datasets[0].update_lslts == read


def test_a_condition_may_run_over_several_lines():
    text = '[\n{"dataset": "a", "uploadMode": "FULL", "condition": "x = 1\nAND y = 2"}]'
    assert request({MODE: "UNRESTRICTED", DATASETS: text}).datasets[0].condition == "x = 1\nAND y = 2"


@pytest.mark.parametrize("text", ["dataset.Orders, b", '["orders", "dataset.b"]', '[{"dataset": "orders"}, "b"]'])
def test_the_list_picks_datasets_in_any_mode(text):
    chosen = request({DATASETS: text}, start="2020-01-01").choose(["orders", "b", "c"])
    assert chosen == {name: DatasetRequest(name, "INCREMENTAL", "2020-01-01") for name in ("orders", "b")}


def test_every_unknown_dataset_is_named():
    with pytest.raises(DefinitionError, match=r'"ordres"\. Did you mean "orders"\?\n.*"zzz"\. There are: orders, b'):
        request({DATASETS: "ordres,zzz"}).choose(["orders", "b"])


def test_flags_are_other_spellings_and_win():
    assert request(full=True) == request({MODE: "FULL"})
    assert request(start="2020-01-01", end="2020-02-01", workspaces=("a",)) == request(
        {MODE: "INCREMENTAL", FROM: "2020-01-01", TO: "2020-02-01", WORKSPACES: "a"}
    )
    asked = request({MODE: "INCREMENTAL", FROM: "2019-01-01", WORKSPACES: "b"}, start="2020-01-01", workspaces=("a",))
    assert (asked.start, asked.workspaces) == ("2020-01-01", ("a",))
    assert request({MODE: "", FROM: ""}) == Request()


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({MODE: "FUL"}, 'Did you mean "FULL"?'),
        ({MODE.lower(): "FULL"}, f'Did you mean "{MODE}"?'),
        ({"GDC_ANYTHING": "1"}, 'no parameter "GDC_ANYTHING"'),
        ({"queryParalelism": "1"}, 'Did you mean "queryParallelism"?'),
        ({"updateLSLTS": "AUTO"}, "a key of one dataset"),
        ({"queryParallelism": "3"}, "from 1 to 2"),
        ({CHUNK_SIZE: "0"}, "from 1 to 10,000"),
        ({FROM: "2020-01-01"}, "ignored in the mode DEFAULT"),
        ({MODE: "INCREMENTAL", TO: "31.12.2020"}, "is not a time"),
        ({MODE: "INCREMENTAL", FROM: "2021-01-01", TO: "2020-01-01"}, "ends before it starts"),
        ({MODE: "CUSTOM"}, f"needs {DATASETS}"),
        ({SKIP_VALIDATION: "true"}, "only when a dataset has customColumns"),
        ({GROUPS: "a"}, f"needs {GROUPS_QUERY}"),
        ({WORKSPACES: ""}, "It is empty"),
        ({WORKSPACES: ","}, "names nothing"),
        ({DATASETS: "[]"}, "a list of 1 to 2,000"),
        ({DATASETS: "a,dataset.a"}, "listed twice"),
        ({DATASETS: '[{"dataset": "a"}\n {"dataset": "b"}]'}, "line 2, column 2"),
        ({DATASETS: '[{"dataset": "a", "dataset": "b"}]'}, 'key "dataset" twice'),
        ({DATASETS: "[{}]"}, '"dataset" is missing'),
        ({DATASETS: "[" * 500_000}, "nested too deeply"),
        ({DATASETS: "a" * 1_000_001}, "the limit is 1,000,000"),
        ({MODE: "CUSTOM", DATASETS: "a"}, "uploadMode: The mode CUSTOM needs it"),
        (listing("CUSTOM", uploadmode="FULL"), 'Did you mean "uploadMode"?'),
        (listing("CUSTOM", to="2020-01-01"), "needs the uploadMode INCREMENTAL"),
        (listing("CUSTOM", condition="a = 1"), "needs the mode UNRESTRICTED"),
        (listing("DEFAULT", uploadMode="FULL"), "needs the mode CUSTOM"),
        (listing("UNRESTRICTED", to="2020-01-01"), "Use a condition"),
        (listing("UNRESTRICTED", loadDeleteSideTable="maybe"), "true or false"),
        (listing("UNRESTRICTED", condition=" "), "It is empty"),
        (listing("UNRESTRICTED", condition=["a"]), "must be text"),
        (listing("UNRESTRICTED", updateCustomUploadState="a\0"), "NUL"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_unknown_or_would_be_ignored_is_refused(params, message):
    [problem] = refusal(params).splitlines()
    assert message in problem


def test_a_flag_that_contradicts_the_mode_is_refused():
    assert "--full means FULL" in refusal(listing("CUSTOM"), full=True)
    assert "means INCREMENTAL" in refusal({MODE: "FULL"}, start="2020-01-01")


def test_all_problems_are_listed_at_once():
    params = listing("CUSTUM", uploadMode="FUL", conditon="x") | {"GDC_TARGET_PROJECT": "a", CHUNK_SIZE: "many"}
    assert len(refusal(params).splitlines()) == 5


@pytest.mark.parametrize(
    ("params", "needs"),
    [({}, False), (listing("CUSTOM"), False), (listing(" Unrestricted\n"), True), ({GROUPS_QUERY: "SELECT 1"}, True)],
)
def test_only_a_callers_own_sql_needs_an_administrator(params, needs):
    assert needs_administrator(params) is needs


words = st.sampled_from([*parameters.MODES, "unrestricted", "true", "1", "a,b", "2020-01-01", "0001-01-01T00:00+09"])
scalars = words | words | st.text(max_size=5) | st.none() | st.booleans() | st.floats() | st.just([{}])
entries = st.dictionaries(st.sampled_from(KEYS), scalars, max_size=3)
lists = st.lists(entries.map(lambda keys: {"dataset": "a", "uploadMode": "FULL"} | keys), min_size=1, max_size=2)


@seeded
@given(st.sampled_from(parameters.MODES), lists, st.dictionaries(st.sampled_from(parameters.NAMES), words, max_size=2))
def test_any_parameters_give_a_sound_request_or_a_refusal(mode, listed, more):
    params = {MODE: mode, DATASETS: json.dumps(listed)} | more
    with suppress(DefinitionError):
        asked = request(params)
        assert pickle.loads(pickle.dumps(asked)) == asked
        has_sql = asked.groups_query or any(each.condition or each.custom_columns for each in asked.datasets)
        assert needs_administrator(params) or not has_sql
        assert all(each.mode == "INCREMENTAL" or not (each.start or each.end) for each in asked.datasets)


@seeded
@given(st.datetimes(), st.sampled_from(":."), st.booleans(), st.sampled_from([bool, str]), st.sampled_from([None, 2]))
def test_every_spelling_of_an_entry_means_the_same(moment, mark, flag, spelling, indent):
    stamp = moment.isoformat(" ", "microseconds")
    entry = {"dataset": "dataset.a", "uploadMode": "FULL", "updateLSLTS": stamp.replace(".", mark)}
    text = json.dumps([entry | {"includeLSLTSCondition": spelling(flag)}], indent=indent)
    expected = DatasetRequest("a", "FULL", is_unrestricted=True, includes_lslts=flag, update_lslts=stamp)
    assert request({MODE: "UNRESTRICTED", DATASETS: text}).datasets == (expected,)
