"""The types that a lake holds, in DuckDB's spelling. Any other travels as text."""

import re

_PLAIN = r"VARCHAR|BOOLEAN|TINYINT|SMALLINT|INTEGER|BIGINT|FLOAT|DOUBLE|DATE|TIMESTAMP( WITH TIME ZONE)?|BLOB"
_HELD = re.compile(rf"{_PLAIN}|DECIMAL\(\d+, ?\d+\)")
_LACKING = re.compile(
    r"\b(U\w*INT\w*|HUGEINT|TIME(?! ZONE)\w*(?<!STAMP)|UUID|JSON|INTERVAL|ENUM|UNION|BIT|BIGNUM|VARIANT)\b|\[\d"
)
_WIDER = {
    "UTINYINT": "SMALLINT",
    "USMALLINT": "INTEGER",
    "UINTEGER": "BIGINT",
    "UBIGINT": "DECIMAL(20,0)",
    # It is what a sum of whole numbers gives. One with 39 digits is an error.
    "HUGEINT": "DECIMAL(38,0)",
    "TIMESTAMP_S": "TIMESTAMP",
    "TIMESTAMP_MS": "TIMESTAMP",
}


def held_type(sql_type: str) -> str:
    is_nested = sql_type.endswith("]") or sql_type.startswith(("STRUCT", "MAP"))
    if _HELD.fullmatch(sql_type) or (is_nested and not _LACKING.search(sql_type)):
        return sql_type
    return _WIDER.get(sql_type, "VARCHAR")
