import pytest
from hypothesis import given
from hypothesis import strategies as st

from annotation.formats.spreadsheets import escape_formula, needs_escaping, unescape_formula


@pytest.mark.parametrize("start", "=+-@\t\r＝＋－＠")
def test_whatever_starts_a_formula_is_made_text(start):
    assert escape_formula(f"{start}SUM(A1)") == f"'{start}SUM(A1)"


@given(st.text("'=@ a\n", max_size=5))
def test_import_undoes_the_escaping_and_the_quick_check_agrees(text):
    assert unescape_formula(escape_formula(text)) == text
    assert needs_escaping(["plain", text]) == (escape_formula(text) != text)
