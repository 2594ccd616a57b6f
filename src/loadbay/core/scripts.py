"""Users' SQL: where its statements end, and the `${name}` variables in them. Dialects have sqlglot's names."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from difflib import get_close_matches
from functools import cache

from loadbay.core.errors import DefinitionError
from loadbay.core.names import quote
from loadbay.core.steps import RunOptions

VARIABLE = re.compile(r"\$\{([^${}\s]+)\}")
_COMMENT_MARK = re.compile(r"/\*|\*/")
_TRIGGER = re.compile(r"(EXPLAIN (QUERY PLAN )?)?CREATE (TEMP |TEMPORARY )?TRIGGER")
_ROUTINE = re.compile(r"CREATE (OR REPLACE )?(FUNCTION|PROCEDURE)")


@dataclass(frozen=True)
class Statement:
    # From its first word to its last, without the semicolon.
    text: str
    line: int


def split_statements(text: str, dialect: str) -> list[Statement]:
    statements: list[Statement] = []
    line, counted = 1, 0
    for start, end in _spans(text, dialect):
        line, counted = line + text.count("\n", counted, start), start
        statements.append(Statement(text[start:end], line))
    return statements


def words(sql: str, dialect: str) -> list[str]:
    """Return the keywords and unquoted names, in capitals."""
    return [sql[start:end].upper() for kind, start, end in _tokens(sql, dialect) if kind == "word"]


def may_read_table(expression: str, dialect: str) -> bool:
    """The FROM in `extract(day FROM t)` and in `IS DISTINCT FROM` reads none."""
    depth, previous = 0, ""
    for _, start, end in _tokens(expression, dialect):
        token = expression[start:end].upper()
        is_clause = token == "FROM" and previous != "DISTINCT" and (depth <= 0 or previous == "(")
        if is_clause or token in ("SELECT", "TABLE", "JOIN", "PIVOT", "UNPIVOT"):
            return True
        depth, previous = depth + (token == "(") - (token == ")"), token
    return False


def variables(options: RunOptions) -> dict[str, object]:
    """Return what `${name}` may stand for in a run. Outside an execution both times are now."""
    load_time = options.load_time or datetime.now(UTC)
    times = {"load_time": load_time, "effective_time": options.effective_time or load_time}
    return {**options.params, **{name: time.astimezone(UTC) for name, time in times.items()}}


def bind(sql: str, values: Mapping[str, object], dialect: str) -> tuple[str, list[object]]:
    """Turn each variable into a parameter of its own, so that each takes the type that its place asks for."""
    if "${" not in sql:
        return sql, []
    parts: list[str] = []
    parameters: list[object] = []
    done = 0
    for kind, start, end in _tokens(sql, dialect):
        if kind == "variable":
            parameters.append(_value(sql[start + 2 : end - 1], values, dialect))
            # "x$1" would be one name.
            parts += [sql[done:start], " " * _joins(sql[start - 1 : start]), f"${len(parameters)}"]
            parts.append(" " * _joins(sql[end : end + 1]))
            done = end
        elif kind == "name" and (found := VARIABLE.search(sql, start, end)):
            raise DefinitionError(f"{found[0]} stands in a quoted name. A variable can only be a value.")
        elif kind == "string" and (found := VARIABLE.search(sql, start, end)):
            raise DefinitionError(
                f"{found[0]} stands inside a string. Write it without quotes, as in day = {found[0]} or "
                f"'text' || {found[0]}. For these very characters, write '$' || '{found[0][1:]}'."
            )
    return "".join(parts) + sql[done:], parameters


def generate(template: str, row: Mapping[str, object], dialect: str) -> str:
    """Write a row's `${column:name}` as a quoted name, and its `${column:sql}` as it is. Values are left to `bind`."""
    parts, done = [], 0
    for kind, start, end in _tokens(template, dialect):
        column, _, form = template[start + 2 : end - 1].rpartition(":")
        if kind == "variable" and column and form in ("name", "sql"):
            if row.get(column) is None:
                raise DefinitionError(f"{template[start:end]} needs a column {column} in for_each that is not NULL.")
            parts += [template[done:start], quote(str(row[column])) if form == "name" else str(row[column])]
            done = end
    return "".join(parts) + template[done:]


def _joins(character: str) -> bool:
    return character.isalnum() or character in ("_", "$")


def _value(name: str, values: Mapping[str, object], dialect: str) -> object:
    if name.startswith(("env:", "file:")):
        raise DefinitionError(f"${{{name}}} cannot be used in SQL. Write ${{NAME}}, and give NAME as a parameter.")
    if name not in values:
        nearest = get_close_matches(name, values, n=1)
        advice = f"Did you mean ${{{nearest[0]}}}?" if nearest else f"Give it with --param {name}=VALUE."
        raise DefinitionError(f"The variable ${{{name}}} has no value. {advice}")
    value = values[name]
    if dialect == "sqlite" and isinstance(value, datetime):  # Spelled as loads store a time there.
        return value.isoformat(" ").replace("+00:00", "Z")
    return value


def _spans(text: str, dialect: str) -> Iterator[tuple[int, int]]:
    first = last = depth = 0
    opening: list[str] = []
    previous, in_body = "", False
    for kind, start, end in _tokens(text, dialect):
        token = text[start:end].upper() if kind in ("word", "mark") else kind
        if token == ";" and not in_body and not depth:
            if opening:
                yield first, last
            opening = []
            continue
        first, last = first if opening else start, end
        if len(opening) < 6:
            opening.append(token)
            in_body |= dialect == "sqlite" and _TRIGGER.fullmatch(" ".join(opening)) is not None
        if dialect == "postgres":
            # A rule's actions stand in parentheses.
            depth = max(depth + (token == "(") - (token == ")"), 0)
            in_body |= (previous, token) == ("BEGIN", "ATOMIC") and _ROUTINE.match(" ".join(opening)) is not None
        # The END of a CASE never follows a semicolon.
        if token == "END" and previous in (";", "ATOMIC"):
            in_body = False
        previous = token
    if opening:
        yield first, last


def _tokens(text: str, dialect: str) -> Iterator[tuple[str, int, int]]:
    """Yield the kind, start and end of everything but white space and comments."""
    pattern, place = _pattern(dialect), 0
    while match := pattern.search(text, place):
        kind, (start, place) = match.lastgroup or "", match.span()
        if kind == "block":
            kind, place = "comment", _comment_end(text, place, nests=dialect != "sqlite")
        elif kind == "dollar":
            closing = text.find(match[0], place)
            kind, place = "string", closing + len(match[0]) if closing >= 0 else -1
        if kind == "unclosed" or place < 0:
            line = text.count("\n", 0, start) + 1
            raise DefinitionError(f"The {match[0]} on line {line} is never closed.")
        if kind != "comment":
            yield kind, start, place


def _comment_end(text: str, place: int, *, nests: bool) -> int:
    if not nests:
        closing = text.find("*/", place)
        return closing + 2 if closing >= 0 else -1
    depth = 1
    for mark in _COMMENT_MARK.finditer(text, place):
        depth += 1 if mark[0] == "/*" else -1
        if not depth:
            return mark.end()
    return -1


@cache
def _pattern(dialect: str) -> re.Pattern[str]:
    plain, name = r"'[^']*+(?:''[^']*+)*+'", r'"[^"]*+(?:""[^"]*+)*+"'
    if dialect == "sqlite":
        own = rf"(?P<comment>--[^\n]*)|(?P<string>{plain})|(?P<name>{name}|`[^`]*`|\[[^\]]*\])|(?P<unclosed>['\"`\[])"
    else:
        own = (
            rf"(?P<comment>--[^\r\n]*)|(?P<string>[eE]'(?:[^'\\]++|\\.|'')*+'|{plain})|(?P<name>{name})"
            r"|(?P<dollar>\$(?:[^\W\d]\w*+)?\$)|(?P<unclosed>[eE]?'|\")"
        )
    rest = r"(?P<block>/\*)|(?P<variable>\$\{[^${}\s]++\})|(?P<word>\w(?:\w|\$(?!\{))*+)|(?P<mark>\S)"
    return re.compile(f"{own}|{rest}", re.DOTALL)
