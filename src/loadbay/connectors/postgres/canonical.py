"""PostgreSQL's SQL for checksums that other engines share."""

from loadbay.connectors.canonical import Canonical, Family

_MICROSECONDS = "round(extract(epoch FROM {0}) * 1000000)::text"
_TEXTS: dict[Family, str] = {
    "integer": "{0}::text",
    "decimal": "trim_scale({0})::text",
    "boolean": "{0}::int::text",
    "moment": _MICROSECONDS,
    "time": _MICROSECONDS,
    "text": "md5(convert_to({0}::text, 'UTF8'))",
    "binary": "md5({0})",
}


class PostgresCanonical(Canonical):
    def text(self, value: str, family: Family) -> str:
        return _TEXTS[family].format(value)

    def number(self, md5: str) -> str:
        return f"('x' || left({md5}, 15))::bit(60)::bigint"
