"""What the sources spell differently, among the things that users' expressions may have."""

from collections.abc import Sequence

import pyarrow as pa
from pyarrow import types

from loadbay.connectors.source import Source, quoted_text
from loadbay.core.errors import DefinitionError
from loadbay.core.types import TEXT, Column, type_name

_TRUE, _FALSE = ("true", "t", "yes", "y", "1"), ("false", "f", "no", "n", "0")
_TRUTHS = " ".join(f"WHEN '{word}' THEN {int(word in _TRUE)}" for word in (*_TRUE, *_FALSE))
_STANDARD = {
    "double": "CAST({0} AS DOUBLE PRECISION)",
    "decimal": "CAST({0} AS DECIMAL({1}, {2}))",
    "||": "({0} || {1})",
    "/": "(CAST({0} AS DOUBLE PRECISION) / NULLIF({1}, 0))",
    "IS NOT DISTINCT FROM": "({0} IS NOT DISTINCT FROM {1})",
    "ILIKE": "(LOWER({0}) LIKE LOWER({1}){2})",
    "LIKE": "({0} LIKE {1}{2})",
} | {name: f"CAST({{0}} AS {name})" for name in ("text", "bigint", "boolean", "date", "timestamp", "timestamptz")}
_OWN = {
    "mysql": {
        "text": "CAST({0} AS CHAR)",
        "bigint": "CAST({0} AS SIGNED)",
        "double": "CAST({0} AS DOUBLE)",
        "boolean": f"(CASE LOWER(CAST({{0}} AS CHAR)) {_TRUTHS} END)",
        "timestamp": "CAST({0} AS DATETIME(6))",
        "timestamptz": "CAST({0} AS DATETIME(6))",
        "||": "CONCAT({0}, {1})",
        "/": "(CAST({0} AS DOUBLE) / NULLIF({1}, 0))",
        "IS NOT DISTINCT FROM": "({0} <=> {1})",
        "LENGTH": "CHAR_LENGTH({0})",
    },
    # It keeps times as text, and a cast to one would leave only the year.
    "sqlite": {
        "decimal": "ROUND(CAST({0} AS REAL), {2})",
        "boolean": f"(CASE LOWER({{0}}) {_TRUTHS} END)",
        "date": "DATE({0})",
        "timestamp": "CAST({0} AS text)",
        "timestamptz": "CAST({0} AS text)",
        "IS NOT DISTINCT FROM": "({0} IS {1})",
    },
    # It rounds a double only to a whole number.
    "postgres": {"ROUND": "ROUND(CAST({0} AS numeric), {1})"},
}


def spell(dialect: str, what: str, *arguments: object) -> str:
    """`what` is an operator, a type to cast to, or a function. Each argument appears once, so the SQL stays small."""
    if template := _OWN.get(dialect, {}).get(what) or _STANDARD.get(what):
        return template.format(*arguments)
    return f"{what}({', '.join(map(str, arguments))})"


def cast(dialect: str, sql: str, type: pa.DataType) -> str:
    if types.is_decimal(type):
        return spell(dialect, "decimal", sql, type.precision, type.scale)
    return spell(dialect, type_name(type), sql)


def text_literal(source: Source, text: str) -> str:
    """Without a type, so that it can be compared with a date."""
    return quoted_text(text) if source.dialect == "duckdb" else source.literal(text, Column("", TEXT))


def json_text(source: Source, sql: str, path: Sequence[str]) -> str:
    """Return SQL for what the keys lead to in a JSON object, as text. A missing key and null both give NULL."""
    document = f"NULLIF({spell(source.dialect, 'text', sql)}, '')"
    dotted = text_literal(source, "$" + "".join(f'."{key}"' for key in path))
    match source.dialect:
        case "postgres":
            return f"json_extract_path_text(CAST({document} AS json), {', '.join(map(quoted_text, path))})"
        case "duckdb":
            pointer = "".join("/" + key.replace("~", "~0").replace("/", "~1") for key in path)
            return f"json_extract_string({document}, {quoted_text(pointer)})"
        case "sqlite":
            found = f"({document} -> {dotted})"
            return f"(CASE json_type({found}) WHEN 'text' THEN {found} ->> '$' WHEN 'null' THEN NULL ELSE {found} END)"
        case "mysql":
            found = f"JSON_EXTRACT({document}, {dotted})"
            return f"(CASE WHEN JSON_TYPE({found}) <> 'NULL' THEN JSON_UNQUOTE({found}) END)"
    raise DefinitionError("MAPLOOKUP needs a stage in PostgreSQL, DuckDB, SQLite or MySQL. Use a view instead.")
