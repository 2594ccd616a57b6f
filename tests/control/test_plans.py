import json
import tempfile
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loadbay import Project
from loadbay.core.errors import DefinitionError
from loadbay.core.steps import StepResult, StepSpec
from tests.fake_kind import FakeKind, raising
from tests.support import query


@pytest.fixture
def kind(monkeypatch):
    return FakeKind(monkeypatch)


def define(root, loads, **plans):
    loads = {name: {"kind": "files", "from": f"{name}/*", "to": name, **keys} for name, keys in loads.items()}
    (root / "loadbay.yaml").write_text(json.dumps({"loads": loads, "plans": plans}))
    return Project(root)


def statuses(execution):
    return {step.name: step.status for step in execution.steps}


def test_a_failure_disables_what_follows_it_except_over_always(tmp_path, kind):
    kind.work["a"] = raising(DefinitionError("Bad."))
    loads = {"a": {}, "b": {"needs": "a"}, "c": {"needs": "b"}, "d": {"needs": {"load": "c", "always": True}}}
    execution = define(tmp_path, loads).run()
    assert (execution.status, execution.error) == ("ERROR", "Finished with 1 error.")
    assert [(s.status, s.blocked_by) for s in execution.steps] == [
        ("ERROR", None),
        *[("DISABLED", "a")] * 2,
        ("OK", None),
    ]
    recorded = query(
        f"sqlite:///{tmp_path}/.loadbay/catalog.sqlite", "select name, needs, is_always from execution_dependency"
    )
    assert sorted(recorded) == [("b", "a", 0), ("c", "b", 0), ("d", "c", 1)]


def test_a_plan_adds_removes_and_overrides(tmp_path, kind):
    loads = {"a1": {}, "a2": {}, "a3": {}, "m": {"labels": {"layer": "mart"}}, "z": {}}
    overrides = {"m": {"priority": 2}, "a3": {"priority": 1, "on_error": "abort"}}
    plan = {"loads": ["a*", {"labels": {"layer": "mart"}}], "exclude": "a2", "threads": 1, "overrides": overrides}
    kind.work["a3"] = raising(DefinitionError("Bad."))
    execution = define(tmp_path, loads, p=plan).run("p")
    assert kind.runs == ["m", "a3"]
    assert statuses(execution) == {"a1": "CANCELED", "a3": "ERROR", "m": "OK"}
    assert (execution.status, execution.error) == ("ERROR", "Finished with 1 error. Aborted when a3 failed.")


@pytest.mark.parametrize(
    ("loads", "plans", "message"),
    [
        ({"sales": {}, "b": {"needs": "sale"}}, {}, 'line 1: loads.b.needs.0.*Did you mean "sales"'),
        ({"a": {}}, {"a": {"loads": "a"}}, "A load has this name too"),
        ({"a": {}}, {"p": {"loads": "x*"}}, "matches no load"),
        ({"a": {"needs": "b"}, "b": {"needs": "a"}}, {}, "a -> b -> a"),
    ],
)
def test_a_wrong_graph_is_refused_by_run_and_check(tmp_path, loads, plans, message):
    project = define(tmp_path, loads, **plans)
    with pytest.raises(DefinitionError, match=message):
        project.run()
    assert not project.check(offline=True).ok


def test_a_step_past_its_timeout_is_stopped_and_keeps_its_counts(tmp_path, kind):
    def slow(context):
        context.committed.rows_inserted = 3
        context.wait(60)

    kind.work["a"] = slow
    execution = define(tmp_path, {"a": {"timeout": "200ms"}, "b": {"needs": "a"}, "c": {}}).run()
    assert statuses(execution) == {"a": "TIMEOUT", "b": "DISABLED", "c": "OK"}
    assert (execution.status, execution.steps[0].rows_inserted) == ("TIMEOUT", 3)


def test_select_runs_the_matching_steps_in_their_order(tmp_path, kind):
    parts = {"z": ("y",), "y": ("x",), "x": ()}
    kind.steps = lambda name, load, *_: [
        StepSpec(f"{name}.{part}", name, load.kind, {}, after=tuple(f"{name}.{each}" for each in after))
        for part, after in parts.items()
    ]
    project = define(tmp_path, {"a": {}, "b": {}})
    assert list(statuses(project.run(select="a.[xz]"))) == kind.runs == ["a.x", "a.z"]
    assert project.run(select="a.typo").status == "ERROR"
    with pytest.raises(DefinitionError, match="No step matches"):
        project.run(select="typo")


def test_resumes_keep_the_parameters_and_times_of_the_first_run(tmp_path, kind):
    seen, run = [], kind.run
    kind.run = lambda spec, context: (seen.append(spec.options), run(spec, context))[1]
    plan = {"loads": "*", "params": {"region": "EU", "day": "1"}}
    project = define(tmp_path, {"a": {}, "b": {"needs": "a"}}, p=plan)
    kind.work["b"] = lambda context: _cancel_and_wait(tmp_path, context)
    first = project.run("p", params={"day": "2"}, effective_time="2026-04-01")
    kind.work["b"] = raising(DefinitionError("Bad."))
    second = project.resume("p")
    del kind.work["b"]
    third = project.resume("p")
    assert [(e.status, e.resumed_from) for e in (first, second, third)] == [("CANCELED", None), ("ERROR", 1), ("OK", 2)]
    assert kind.runs == ["a", "b", "b", "b"]
    assert seen == [seen[0]] * 4
    assert (seen[0].params, str(seen[0].effective_time)) == ({"region": "EU", "day": "2"}, "2026-04-01 00:00:00+00:00")
    with pytest.raises(DefinitionError, match="resumed already"):
        project.resume(first.id)


def _cancel_and_wait(root, context):
    query(f"sqlite:///{root}/.loadbay/catalog.sqlite", "update execution set is_canceled = true")
    context.wait(60)


@st.composite
def graphs(draw):
    """Each load's needs, each step's predecessors in its load, the plan's loads, and how often each step fails."""
    needs, after = {}, {}
    for load in (f"l{n}" for n in range(draw(st.integers(1, 7)))):
        needs[load] = draw(st.dictionaries(st.sampled_from(list(needs)), st.booleans(), max_size=3)) if needs else {}
        count = draw(st.integers(1, 3))
        own = [load] if count == 1 else [f"{load}.{n}" for n in range(count)]
        after |= {step: tuple(each for each in own[:n] if draw(st.booleans())) for n, step in enumerate(own)}
    chosen = draw(st.lists(st.sampled_from(list(needs)), min_size=1, unique=True))
    return needs, after, chosen, {step: draw(st.sampled_from([0, 0, 1, 2])) for step in after}


@settings(max_examples=60)
@given(graphs(), st.integers(1, 4))
def test_no_step_starts_before_its_predecessors_and_resume_runs_each_remaining_step_once(graph, threads):
    needs, after, chosen, failures = graph
    steps_of = {load: [step for step in after if step.partition(".")[0] == load] for load in needs}
    events, tries = [], Counter()

    def before(load, *, firmly):
        for needed, always in needs[load].items():
            if not (firmly and always):
                yield from steps_of[needed] if needed in chosen else ()
                yield from before(needed, firmly=firmly)

    def run(spec, _):
        events.append(("start", spec.name))
        tries[spec.name] += 1
        events.append(("end", spec.name))
        return StepResult(error="Bad." if tries[spec.name] <= failures[spec.name] else None)

    with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryDirectory() as root:
        kind = FakeKind(patch)
        kind.run = run
        kind.steps = lambda name, load, *_: [StepSpec(s, name, load.kind, {}, after=after[s]) for s in steps_of[name]]
        loads = {name: {"needs": [{"load": n, "always": a} for n, a in own.items()]} for name, own in needs.items()}
        project = define(Path(root), loads, p={"loads": chosen, "threads": threads})
        execution, succeeded = project.run("p"), set()
        while True:
            started = [step for what, step in events if what == "start"]
            assert len(started) == len(set(started)) > 0
            assert not succeeded & set(started)
            succeeded |= {step for step in started if tries[step] > failures[step]}
            for step in started:
                load, place = step.partition(".")[0], events.index(("start", step))
                assert not {*after[step], *before(load, firmly=False)} & {later for _, later in events[place:]}
                assert {*after[step], *before(load, firmly=True)} <= succeeded
            if execution.status == "OK":
                break
            events.clear()
            execution = project.resume("p")
    assert tries == {step: failures[step] + 1 for load in chosen for step in steps_of[load]}


def test_a_plan_that_leaves_out_the_middle_of_a_chain_keeps_its_order(tmp_path, kind):
    loads = {"c": {"needs": "b", "priority": 9}, "b": {"needs": "a"}, "a": {}}
    assert define(tmp_path, loads, p={"loads": ["c", "a"], "threads": 1}).run("p").status == "OK"
    assert kind.runs == ["a", "c"]


def test_the_log_of_a_load_holds_the_lines_of_its_steps(tmp_path, kind):
    kind.steps = lambda name, load, *_: [StepSpec(f"{name}.{part}", name, load.kind, {}) for part in "xy"]
    project = define(tmp_path, {"a": {}, "b": {}})
    id = project.run().id
    assert sorted(line.step for line in project.logs(id, "a")) == ["a.x", "a.y"]
    assert [line.step for line in project.logs(id, "a.y")] == ["a.y"]


def test_a_resume_after_a_trial_with_select_names_the_failure_before_it(tmp_path, kind):
    project = define(tmp_path, {"a": {}, "b": {"needs": "a"}})
    kind.work["a"] = raising(DefinitionError("Bad."))
    project.run()
    kind.work.clear()
    project.run(select="a")
    with pytest.raises(DefinitionError, match=r"ended as ERROR: loadbay resume 1$"):
        project.resume()
    assert project.resume(1).status == "OK"
    with pytest.raises(DefinitionError, match=r"none to resume\.$"):
        project.resume()
