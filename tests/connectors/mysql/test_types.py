import os
import re
import sys
from decimal import Decimal

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from tests.connectors.mysql.test_source import VALUES, every_type  # noqa: F401
from tests.connectors.test_source_types import TEXTS, decimals, replicate, whole
from tests.connectors.type_table import PAGE, type_table
from tests.servers.mariadb import MYSQL
from tests.support import query

DRAWN = {
    "bigint unsigned": whole(64, signed=False)[0],
    "decimal(30,10)": decimals(30, 10)[0],
    "decimal(65,30)": decimals(65, 30)[0],
    "double": st.floats(-sys.float_info.max, sys.float_info.max, allow_subnormal=False),
    "text": TEXTS,
}


def as_text(column):
    return f"cast({column} as text)"


@pytest.mark.usefixtures("every_type")
def test_every_type_arrives_in_every_target(mysql_url, target_url, tmp_path):
    if target_url.startswith("postgres"):  # It has no U+0000.
        place = [type for type, _, _ in VALUES].index("text character set utf8mb4")
        query(mysql_url, f"update t set c{place} = replace(c{place}, char(0), '')")
    replicate(tmp_path, mysql_url, target_url)
    for place, (type, _, value) in enumerate(VALUES):
        column = f"c{place}"
        if type.startswith("timestamp"):
            column = (
                f"{column} at time zone 'UTC'" if not target_url.startswith("sqlite") else f"substr({column}, 1, 26)"
            )
            value = value.replace(tzinfo=None)
        is_plain = isinstance(value, bytes | float | int)
        shown = f"cast({column} as double precision)" if isinstance(value, float) else column
        [(landed,)] = query(
            target_url, f"select {shown if is_plain else as_text(column)} from t where c{place} is not null"
        )
        wanted = value if is_plain else str(value)
        assert landed == (wanted.replace("\0", "") if target_url.startswith("postgres") and not is_plain else wanted), (
            type
        )


@settings(max_examples=3, suppress_health_check=list(HealthCheck), phases=[Phase.generate])
@given(rows=st.lists(st.tuples(*DRAWN.values()), min_size=8, max_size=8))
def test_drawn_values_arrive_in_every_target(mysql_url, target_url, tmp_path, rows):
    columns = ", ".join(f"c{place} {type}" for place, type in enumerate(DRAWN))
    values = (f"({at}, {a}, {b}, {c}, '{d!r}', x'{e.encode().hex()}')" for at, (a, b, c, d, e) in enumerate(rows))
    query(
        mysql_url,
        f"drop table if exists t; create table t (id int, {columns}); insert into t values {', '.join(values)}",
    )
    replicate(tmp_path, mysql_url, target_url)
    landed = query(target_url, f"select {', '.join(map(as_text, ['c0', 'c1', 'c2']))}, c3, c4 from t order by id")
    assert [(*map(Decimal, row[:3]), *row[3:]) for row in landed] == [
        (*map(Decimal, row[:3]), *row[3:]) for row in rows
    ]


@pytest.mark.skipif(bool(MYSQL), reason="the manual lists MariaDB's types too")
def test_the_manual_has_todays_types(mysql_url, postgres_url, tmp_path):
    """With WRITE_DOCS=1 it writes them."""
    names = dict.fromkeys(re.sub(r" (character|collate|null|zerofill).*", "", type) for type, _, _ in VALUES)
    table = type_table(mysql_url, list(names), postgres_url, tmp_path)
    if os.environ.get("WRITE_DOCS"):
        PAGE.write_text(re.sub(r"(?m)(^## MySQL.*\n\n)(\|.*\n)*", lambda match: match[1] + table, PAGE.read_text()))
    assert table in PAGE.read_text()
