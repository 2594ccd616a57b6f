import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from loadbay.core.errors import DefinitionError
from loadbay.definitions.project import ProjectDefinition
from loadbay.definitions.project_file import MAX_BYTES, parse_project, read_project

seeded = settings(derandomize=True, deadline=None, database=None)
SMALL = "loads:\n  sales: {kind: files, from: inbox/*.csv, to: sales@warehouse, schedule: continuous}\n"
PAGE = (Path(__file__).parents[2] / "docs/project-file.md").read_text(encoding="utf-8")


def parse(text):
    return parse_project(text, "loadbay.yaml")


def refusal(text):
    with pytest.raises(DefinitionError) as caught:
        parse(text)
    return str(caught.value)


@pytest.mark.parametrize("text", ["", "# nothing yet\n", "loads:\nconnections:\n"])
def test_no_file_and_an_empty_file_are_an_empty_project(tmp_path, text):
    assert read_project(tmp_path).loads == parse(text).loads == {}


def test_either_file_name_is_read_but_not_both(tmp_path):
    (tmp_path / "loadbay.yml").write_text(SMALL, encoding="utf-8-sig")
    assert read_project(tmp_path).loads["sales"].schedule.continuous
    (tmp_path / "loadbay.yaml").write_text(SMALL)
    with pytest.raises(DefinitionError, match="Keep one"):
        read_project(tmp_path)


@pytest.mark.parametrize(("content", "message"), [(b"\nname: caf\xe9", "line 2: .* UTF-8"), (None, "larger than")])
def test_an_unreadable_file_is_refused(tmp_path, content, message):
    (tmp_path / "loadbay.yaml").write_bytes(content or b"#" * (MAX_BYTES + 1))
    with pytest.raises(DefinitionError, match=message):
        read_project(tmp_path)


def test_references_are_expanded_only_when_used(tmp_path, monkeypatch):
    project = parse("connections:\n  erp: ${env:ERP_URL}\n")
    monkeypatch.setenv("ERP_URL", "sqlite:///erp.db")
    assert project.connections["erp"].url == "${env:ERP_URL}"
    assert project.environment(tmp_path).connection("erp").url == "sqlite:///erp.db"


def test_words_and_numbers_stay_as_written():
    text = "loads:\n  no: {kind: files, from: on, to: 007, format: {null_values: [null, -1.10, ~], skip: 010}}"
    load = parse(text).loads["no"]
    assert (load.source, load.to, load.format.skip) == ("on", "007@warehouse", 10)
    assert load.format.null_values == ["null", "-1.10", "~"]


def test_a_load_can_borrow_from_another():
    loads = parse("loads:\n  a: &a {kind: files, from: in, to: a}\n  b: {to: b, <<: *a}").loads
    assert (loads["b"].source, loads["b"].to) == ("in", "b@warehouse")


def test_every_problem_is_listed_with_its_line_and_the_nearest_word():
    text = """\
connections:
  erp: sqlite:///erp.db
loads:
  a:
    kind: files
    to: a
    format:
      delimter: ";"
  b:
    kind: files
    from: in
    from: out
    to: b@epr
"""
    assert refusal(text).splitlines() == [
        'loadbay.yaml, line 4: loads.a: The key "from" is missing.',
        'loadbay.yaml, line 8: loads.a.format.delimter: There is no such key. Did you mean "delimiter"?',
        "loadbay.yaml, line 12: loads.b.from: This key is given twice. Keep one.",
        'loadbay.yaml, line 13: loads.b.to: There is no connection named "epr". Did you mean "erp"?',
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("connections:\n  erp: {url: ${env:X}}", "line 2: .* in quotes"),
        ("loads:\n  a:\n    from: *.csv", r'line 3: .*"\*" in quotes'),
        ("loads:\n\ta: 1", "line 2: .*not tabs"),
        ("name: a\n---\nname: b", "line 2: A second document"),
        ("name: !!python/name:int a", "Tags are not supported"),
        ("\nname: é\x01", "line 2: .*control character"),
        ("- a", "line 1: It must be a mapping"),
        ("name: &a [*a]", "No anchor"),
        ("loads:\n  a/b: {kind: files, from: a, to: a}", "line 2: .*A name has"),
        ("name: " + "[" * 60 + "]" * 60, "nested more than"),
        ("name: " + "[" * 100_000, "line 1: .*nest"),
        ("a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)), "aliases expand"),
        (
            "connections: {s: 's3://b'}\nloads:\n  a: {kind: files, from: in@s, to: a, failed_action: {move: /bad}}",
            "line 3: .*drop folder on s3",
        ),
    ],
    ids=lambda text: text[:30],
)
def test_a_broken_file_is_refused_with_its_line(text, message):
    assert re.search(message, refusal(text))


@pytest.mark.parametrize(
    "text",
    [
        "connections:\n  erp: {uri: 'postgresql://app:hunter2@db/x'}",
        "connections:\n  erp: {url: postgresql://app:a,hunter2@db/x}",
        "connections:\n  erp: {url: 'postgresql://app:hunter2@db/x}",
        "connections:\n  erp: {url: 'postgresql://db', password: hunter2}",
        "connections: postgresql://app:hunter2@db/x",
        "loads:\n  a: {kind: files, from: a, to: 'a@postgresql:/app:hunter2@db'}",
        "loads:\n  a: {kind: files, from: a, to: 'a@postgresql://app:hunter2@db', mode: merge}",
    ],
)
def test_a_refusal_never_repeats_a_password(text):
    assert "hunter2" not in refusal(text)


def test_reading_a_project_imports_no_heavy_library(tmp_path):
    (tmp_path / "loadbay.yaml").write_text(SMALL)
    program = """
import pathlib, sys
from loadbay.definitions import descfile, project_file, statements
assert project_file.read_project(pathlib.Path()).loads and statements.is_statement("show scheduled loads")
print([name for name in ("lark", "pyarrow", "duckdb") if name in sys.modules])"""
    assert subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True).strip() == "[]"


def test_the_examples_in_the_docs_are_valid_and_the_wrong_one_fails_as_shown():
    *valid, wrong = re.findall(r"```yaml\n(.*?)```", PAGE, re.DOTALL)
    assert valid
    assert all(parse(example).loads for example in valid)
    assert refusal(wrong) in PAGE


@seeded
@given(st.lists(st.text()), st.booleans(), st.integers(0, 10**6), st.booleans())
def test_a_project_survives_being_written(null_values, header, limit, flow):
    format_ = {"null_values": null_values, "header": header}
    load = {"kind": "files", "from": "in", "to": "t", "format": format_, "reject_limit": limit}
    project = ProjectDefinition.model_validate({"loads": {"a": load}})
    assert parse(yaml.safe_dump(project.plain(), default_flow_style=flow)) == project


@settings(seeded, max_examples=300)
@given(st.integers(0, len(SMALL)), st.integers(0, 20), st.text("{}[]:,&*!<|'\"#\n -a\x00é", max_size=6) | st.text())
def test_a_damaged_file_raises_only_definition_errors(place, cut, junk):
    try:
        parse(SMALL[:place] + junk + SMALL[place + cut :])
    except DefinitionError as error:
        assert str(error).startswith("loadbay.yaml, line ")
