import pytest

from analysis.reporting.tables import format_interval


@pytest.mark.parametrize(
    ("low", "high", "form", "text"),
    [
        (-0.09, -0.0021, "+.2f", "−0.09 to −0.002"),
        (0.0004, 0.2, ".0%", "0.04% to 20%"),
        (-1e-12, 10, "+.2f", "+0.00 to +10.00"),
        (0.003, 1500, "size", "0.003 to 1,500"),
    ],
)
def test_a_bound_near_zero_shows_its_side(low, high, form, text):
    assert format_interval({"x_low": low, "x_high": high}, "x", form) == text
