import pytest

from loadbay.core.errors import DefinitionError
from loadbay.definitions.project_file import parse_project

LOADS = """
loads:
  a: {kind: files, from: a/, to: a}
  b: {kind: files, from: b/, to: b, lineage: false, marker: null, format: {skip: 2}, columns: {id: text}}
"""


def parse(defaults):
    return parse_project(f"defaults:\n{defaults}{LOADS}", "loadbay.yaml").loads


def test_a_loads_own_keys_win_and_format_and_columns_merge():
    a, b = parse(
        '  files: {lineage: true, marker: OK, format: {skip: 1, delimiter: ";"}, columns: {id: bigint, zip: text}}'
    ).values()
    assert (a.lineage, a.marker, a.format.skip, a.columns["id"].type) == (True, "OK", 1, "bigint")
    assert (b.lineage, b.marker, b.format.skip, b.format.delimiter) == (False, None, 2, ";")
    assert {name: column.type for name, column in b.columns.items()} == {"id": "text", "zip": "text"}


@pytest.mark.parametrize("defaults", ["", "  files:"])
def test_empty_defaults_change_nothing(defaults):
    assert not parse(defaults)["a"].lineage


@pytest.mark.parametrize(
    ("defaults", "said"),
    [
        ("  files:\n    linage: true", 'line 3: defaults.files.linage: There is no such key. Did you mean "lineage"?'),
        ("  files:\n    format:\n      header: 7x", "line 4: defaults.files.format.header: It must be true or false."),
        ("  file: {}", 'line 2: defaults.file: There is no such kind of load. Did you mean "files"?'),
        ("  files: [a]", "line 2: defaults.files: It must be a mapping of keys to values."),
        (
            "  files:\n    key: id",
            "line 3: defaults.files.key: Only a merge uses a key. Add mode: merge, or remove the key. "
            'The load "a" uses it.',
        ),
    ],
)
def test_a_mistake_in_the_defaults_is_told_once_at_its_own_line(defaults, said):
    with pytest.raises(DefinitionError) as refusal:
        parse(defaults)
    assert str(refusal.value) == f"loadbay.yaml, {said}"
