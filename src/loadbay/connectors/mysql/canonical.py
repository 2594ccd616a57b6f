"""MySQL's SQL for checksums that other engines share. The session's time zone must be UTC."""

from loadbay.connectors.canonical import Canonical, Family

_TEXTS: dict[Family, str] = {
    # Adding 0 drops the zeros of ZEROFILL, and makes a number of a BIT.
    "integer": "CAST({0} + 0 AS CHAR)",
    "decimal": "TRIM(TRAILING '.' FROM IF(LOCATE('.', {0} + 0), TRIM(TRAILING '0' FROM {0} + 0), {0} + 0))",
    "boolean": "CAST({0} + 0 AS CHAR)",
    "moment": "CAST(TIMESTAMPDIFF(MICROSECOND, '1970-01-01 00:00:00', {0}) AS CHAR)",
    "time": "CAST(IF({0} < 0, -1, 1) * (((HOUR({0}) * 60 + MINUTE({0})) * 60 + SECOND({0})) * 1000000"
    " + MICROSECOND({0})) AS CHAR)",
    "text": "MD5(CONVERT({0} USING utf8mb4))",
    "binary": "MD5({0})",
}


class MySqlCanonical(Canonical):
    divide = "DIV"

    def text(self, value: str, family: Family) -> str:
        return _TEXTS[family].format(value)

    def number(self, md5: str) -> str:
        return f"CAST(CONV(LEFT({md5}, 15), 16, 10) AS SIGNED)"
