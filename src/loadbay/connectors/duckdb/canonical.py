"""DuckDB's SQL for checksums that other engines share."""

from loadbay.connectors.canonical import Canonical, Family

_TEXTS: dict[Family, str] = {
    "integer": "{0}::VARCHAR",
    # Where a type has no whole digits, DuckDB writes .5 for 0.5.
    "decimal": r"regexp_replace(regexp_replace({0}::VARCHAR, '^(-?)\.', '\10.'), '\.0*$|(\.\d*[1-9])0+$', '\1')",
    "boolean": "{0}::INTEGER::VARCHAR",
    "moment": "coalesce(try(epoch_us({0}))::VARCHAR, {0}::VARCHAR)",
    "time": "epoch_us({0})::VARCHAR",
    "text": "md5({0}::VARCHAR)",
    "binary": "md5({0})",
}


class DuckDBCanonical(Canonical):
    divide = "//"

    def text(self, value: str, family: Family) -> str:
        return _TEXTS[family].format(value)

    def number(self, md5: str) -> str:
        return f"('0x' || left({md5}, 15))::BIGINT"
