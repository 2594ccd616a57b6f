from hypothesis import given
from hypothesis import strategies as st

from loadbay.connectors.lake.statements import parse_change
from loadbay.core.names import quote

TEXTS = st.lists(st.sampled_from([*"'\"().; \né", "--", "/*", " WHERE ", " from ", "$1"]), min_size=1).map("".join)


@given(TEXTS, TEXTS, TEXTS)
def test_no_name_or_text_moves_the_table_or_the_clauses(schema, name, text):
    literal = "'" + text.replace("'", "''") + "'"
    changes = f" a = (SELECT 1 FROM b WHERE c), {quote(name)} = d IS DISTINCT FROM {literal} "
    change = parse_change(f"-- why\nupdate {quote(schema)}.{quote(name)} t SET{changes}FROM s WHERE e = {literal};")
    assert (change.verb, change.name) == ("UPDATE", [schema, name])
    clauses = {"": " t ", "SET": changes, "FROM": " s ", "WHERE": f" e = {literal}\n"}
    assert change.clauses("SET", "FROM", "WHERE") == clauses
