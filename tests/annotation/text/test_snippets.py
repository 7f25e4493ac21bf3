import random
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from annotation.text.snippets import MAX_LENGTH, MIN_LENGTH, make_snippet
from annotation.text.tokens import normalise_text

FILLER = "Nothing of note is said in this sentence, which only takes up room. " * 8


def split_passages(snippet):
    return [part.strip() for part in snippet.split("…") if part.strip()]


def test_the_passage_with_most_terms_is_shown_from_the_start_of_its_sentence():
    body = f"Eggs are sold here. {FILLER}Boil the eggs for seven minutes. {FILLER}"
    snippet = make_snippet("how long to boil an egg", body)
    assert snippet.startswith("Boil the eggs for seven minutes. Nothing")
    assert snippet.endswith("room.")


def test_terms_that_are_far_apart_get_a_passage_each():
    body = f"{FILLER}Quails nest on the ground. {FILLER}Vinegar keeps the white together. {FILLER}"
    first, second = split_passages(make_snippet("vinegar quail", body))
    assert (first.split()[0], second.split()[0]) == ("Quails", "Vinegar")


def test_without_a_term_the_opening_is_shown_and_not_the_menu():
    body = "Home\nAbout\nShop\nContact\n\nWelcome to the farm. " + FILLER
    assert make_snippet("zebra", body).startswith("Welcome to the farm.")


def test_a_short_body_is_its_own_snippet():
    assert make_snippet("egg", "Eggs\n\nBoil them\nfor long.") == "Eggs · Boil them for long."
    assert make_snippet("egg", "") == ""


def test_text_without_spaces_is_cut_at_its_own_punctuation():
    filler = "今天的天气很好，我们去公园散步。" * 30
    snippet = make_snippet("煮鸡蛋", f"{filler}煮鸡蛋需要七分钟。{filler}")
    assert re.fullmatch("煮鸡蛋需要七分钟。.{150,290}。", snippet)


@pytest.mark.parametrize("separator", [" ", ""])
def test_snippets_of_random_texts_are_whole_words_of_the_right_length_with_a_term(separator):
    for seed in range(300):
        rng = random.Random(seed)
        letters = "abcdefg" if separator else "春夏秋冬山川海空"
        words = ["".join(rng.choices(letters, k=rng.randint(3, 12))) for _ in range(200)]
        ends = [""] * rng.choice([3, 12, 500]) + ([".", ","] if separator else ["。", "，"])
        chosen = rng.choices(words, k=rng.randint(60, 600))
        body = separator.join(rng.choice([word, word.title()]) + rng.choice(ends) for word in chosen)
        terms = rng.sample(chosen, rng.randint(1, 4))
        snippet = make_snippet(" ".join(terms), body)
        assert MIN_LENGTH <= len(snippet) <= MAX_LENGTH, seed
        assert len(split_passages(snippet)) <= 2
        assert all(f"{separator}{part}{separator}" in f" {body} " for part in split_passages(snippet)), seed
        assert not separator or any(term in snippet.lower() for term in terms), seed


@given(st.text(max_size=20), st.lists(st.text(), max_size=9), st.integers(1, 40))
def test_any_text_gives_one_line_within_the_limit(query, parts, repeats):
    body = normalise_text(query.join(parts) * repeats)
    snippet = make_snippet(query, body)
    assert len(snippet) <= MAX_LENGTH
    assert "\n" not in snippet
    assert bool(snippet) == bool(body)
