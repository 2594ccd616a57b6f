import pytest
from hypothesis import given
from hypothesis import strategies as st

from loadbay.core.errors import DefinitionError
from loadbay.definitions.selects import find_files, parse_select

DIALECTS = ["duckdb", "postgres", "sqlite"]


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize(
    ("sql", "tables"),
    [
        ("select 'from x' from a -- join y\n;", ["a"]),
        ('select * from s.a, "B c" join D on true', ["s.a", '"B c"', "D"]),
        ("with A as (select * from b) select * from a, s.a", ["b", "s.a"]),
        ("select * from (with a as (select 1) select * from a) x, a", ["a"]),
        ("with recursive a as (select 1 union select * from a) select * from a", []),
        ("with a as (select 1) select * from a union select * from a", []),
        ("select (select 1 from a), 'é😀' from b where x in (select ${v} from c)", ["a", "b", "c"]),
        ("select * from generate_series(1, 3)", []),
    ],
)
def test_the_tables_that_a_query_reads_are_found(sql, tables, dialect):
    select = parse_select("m.sql", sql, dialect)
    assert [select.sql[mention.start : mention.end] for mention in select.mentions] == tables


def test_a_common_table_may_read_the_table_of_its_own_name():
    assert len(parse_select("m.sql", "with a as (select * from a) select * from a", "duckdb").mentions) == 1


@pytest.mark.parametrize("sql", ["", "select 1; select 2", "drop table a", "vacuum", "select 'a", "select (1"])
def test_anything_but_one_select_is_refused(sql):
    with pytest.raises(DefinitionError, match=r"^m\.sql"):
        parse_select("m.sql", sql, "postgres")


WORDS = ["select", "from", "with", "as", "a", "s.a", '"b"', "(", ")", ",", "*", "'", "${v}", ";", "join", "\n", "."]


@given(st.lists(st.sampled_from(WORDS), max_size=12), st.sampled_from(DIALECTS))
def test_any_text_is_read_or_refused_by_name(words, dialect):
    try:
        select = parse_select("m.sql", " ".join(["select", *words]), dialect)
    except DefinitionError as error:
        assert str(error).startswith("m.sql")
    else:
        assert all(mention.table.name in select.sql[mention.last : mention.end] for mention in select.mentions)


def test_hidden_files_are_no_models(tmp_path):
    (tmp_path / "m/sub").mkdir(parents=True)
    for name in ("m/a.sql", "m/.a.sql", "m/sub/b.sql"):
        (tmp_path / name).touch()
    assert find_files(tmp_path, "m/*.sql") == ["m/a.sql"]
    assert find_files(tmp_path, "m/**/*.sql") == ["m/a.sql", "m/sub/b.sql"]


@pytest.mark.parametrize(
    "sql",
    [
        "select /*raw*/ (select max(n) from a) /*end*/",
        "select /*raw*/ (from a) /*end*/",
        "select /*raw*/ n from a /*end*/",
        "select * from /*raw*/ a /*end*/",
        "select * from b, /*raw*/ a /*end*/",
        "select /*raw*/ n",
    ],
)
def test_a_raw_part_cannot_hide_a_table(sql):
    with pytest.raises(DefinitionError):
        parse_select("m.sql", sql, "duckdb")


def test_tables_keep_their_places_after_a_raw_part():
    select = parse_select("m.sql", "select /*raw*/ extract(day from ${t})\n! /*end*/ from a", "duckdb")
    assert [select.sql[mention.start : mention.end] for mention in select.mentions] == ["a"]
