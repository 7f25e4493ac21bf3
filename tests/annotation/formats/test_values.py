import pytest

from annotation.formats import values
from jobs.errors import InputError


@pytest.mark.parametrize(
    ("cell", "expected"),
    [("3", 3), (" 3.0 ", 3), ("３", 3), ("1e3", 1000), ("0,25", 0.25), ("0,125", 0.125), ("n/a", None)],
)
def test_numbers_are_parsed_in_common_formats(cell, expected):
    assert values.parse_number({"n": cell}, "n") == expected


@pytest.mark.parametrize("cell", ["1,234", "inf", "#DIV/0!", "yes", "about 3", "2.5", "-1", "1e30"])
def test_what_is_not_surely_a_whole_number_is_refused(cell):
    with pytest.raises(InputError, match="rank is"):
        values.parse_integer({"rank": cell}, "rank")


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("23,456.5", 23456.5),
        ("23.456,5", 23456.5),
        ("7\xa0250", 7250),
        ("1.234.567", 1234567),
        ("1.234", 1.234),
    ],
)
def test_unambiguous_thousands_separators_are_removed(cell, expected):
    assert values.parse_number({"n": cell}, "n") == expected


def test_a_point_before_three_digits_is_refused_in_an_integer_column():
    with pytest.raises(InputError, match=r"uts_ms is '4\.000'.*Write 4000 or 4\.$"):
        values.parse_integer({"uts_ms": "4.000"}, "uts_ms")


def test_a_time_without_a_zone_is_utc():
    one, other = (
        values.parse_datetime({"t": cell}, "t") for cell in ["2025-03-31 12:00", "2025-03-31T14:00+02:00"]
    )
    assert one == other
