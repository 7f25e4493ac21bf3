import math
import re
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from annotation.text.tokens import compile_term_pattern, compute_token_share, normalise_text, tokenise_text

EDGE_CASE_TEXT = st.text(
    st.characters() | st.sampled_from("\r\n\0\x85\u2028\ufeff\ud800 e\u0301\u2000\u2126“€")
)


@given(EDGE_CASE_TEXT)
def test_normalisation_is_idempotent_nfc_and_removes_control_characters(text):
    normalised = normalise_text(text)
    assert normalise_text(normalised) == normalised == unicodedata.normalize("NFC", normalised).strip()
    assert not re.search("[\0-\x08\x0b-\x1f\x7f-\x9f\u2028\ufeff\ud800-\udfff]", normalised)


def test_the_fast_path_agrees_with_the_full_path():
    for character in map(chr, range(0x2200)):
        assert normalise_text(f"e{character}e") == normalise_text(f"e{character}e\0")


@pytest.mark.parametrize(
    ("query", "text", "expected"),
    [
        ("how to boil an egg", "How a boiler boils an eggplant: Boiling Eggs", ["boils", "Boiling", "Eggs"]),
        ("running studies", "run, study, studio, runway", ["run", "study"]),
        ("US news", "tell us what is new in US news", ["US", "news"]),
        ("to be", "To be or not", ["To", "be"]),
        ("Newton's law", "it's Newton's", ["Newton"]),
        ("die casting", "the die is cast", ["die", "cast"]),
        ("die Eier und das Salz", "das Salz und die Eier", ["Salz", "Eier"]),
        ("如何煮鸡蛋 python", "我们煮鸡蛋用Python写", ["煮鸡蛋", "Python"]),
        ("ต้มไข่", "วิธีต้มไข่ให้อร่อย", ["ต้มไข่"]),
        ("वर्षा मौसम", "भारी वर्षा का मौसमी", ["वर्षा"]),
        ("(.*) [", "any (.*) text", []),
    ],
)
def test_terms_are_marked_as_on_a_search_page(query, text, expected):
    assert compile_term_pattern(query).findall(text) == expected


@given(EDGE_CASE_TEXT, EDGE_CASE_TEXT)
def test_no_term_pattern_matches_the_empty_string(query, text):
    assert all(compile_term_pattern(query).findall(f"{text} {query}"))


def test_tokens_are_case_folded_words_and_character_bigrams():
    assert tokenise_text("www.Boil_Eggs.com/7") == ["www", "boil", "eggs", "com", "7"]
    assert tokenise_text("Straße_7 煮鸡蛋") == ["strasse", "7", "煮鸡", "鸡蛋"]
    assert compute_token_share("an egg, an omelette 蛋", "An eggplant 鸡蛋") == 0.5
    assert math.isnan(compute_token_share("?", "text"))
