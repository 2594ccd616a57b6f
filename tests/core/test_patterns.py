import pytest

from loadbay.core.names import parse_table_name
from loadbay.core.patterns import target_of


@pytest.mark.parametrize(
    ("source", "target", "expected"),
    [
        ("shop.*", "landing.*", "landing.out_Sales"),
        ("shop.out_*", "landing.in_*", "landing.in_Sales"),
        ("*.*", "raw_*.*", "raw_shop.out_Sales"),
        ("*.*", "landing.*_*", "landing.shop_out_Sales"),
        ("*.out_sales", "sales_*", "sales_shop"),
        ("out_sales", "*", "out_Sales"),
        ("shop.*", "*.*", "shop.out_Sales"),
        ("shop.out_sales", "a.b", "a.b"),
    ],
)
def test_a_star_in_the_target_takes_the_matched_text(source, target, expected):
    assert str(target_of(*map(parse_table_name, ("shop.out_Sales", source, target)))) == expected
