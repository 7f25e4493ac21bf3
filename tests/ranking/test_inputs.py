from types import SimpleNamespace

from hypothesis import given
from hypothesis import strategies as st

from ranking.config import MAX_CHARACTERS
from ranking.inputs import PairTokeniser
from tests.support.tiny_models import make_tiny_tokenizer

TOKENIZER = make_tiny_tokenizer()
PIECES = [
    "minutes",
    "explains",
    " ",
    " " * 40,
    "\n",
    "👩‍👩‍👧",
    "é",
    "東京",
    "[SEP]",
    "x" * 120,
    ",",
    "egg",
    "7",
]


def build_tokeniser(**input_format):
    return PairTokeniser(TOKENIZER, SimpleNamespace(input_format=input_format))


def decode_tokens(encoded):
    return " ".join(TOKENIZER.convert_ids_to_tokens(encoded.ids.tolist()))


@given(st.lists(st.sampled_from(PIECES), max_size=60).map("".join), st.integers(1, 12))
def test_cutting_before_tokenising_changes_no_token(text, token_limit):
    reference = TOKENIZER(text, add_special_tokens=False, return_offsets_mapping=True)
    [encoded] = build_tokeniser(text_tokens=token_limit)([("egg", text)])
    assert encoded.ids[encoded.text_start : -1].tolist() == reference["input_ids"][:token_limit]
    assert encoded.stop == (
        reference["offset_mapping"][token_limit - 1][1]
        if len(reference["input_ids"]) > token_limit
        else len(text)
    )


def test_the_stop_offset_counts_code_points():
    text = "😀 boil 😀 an egg"
    [encoded] = build_tokeniser(text_tokens=4)([("egg", text)])
    assert text[: encoded.stop] == "😀 boil 😀 an"


def test_a_very_long_query_is_capped_alike_whatever_the_text():
    short, long = build_tokeniser()([("egg " * 900, "boil"), ("egg " * 900, "boil " * 900)])
    assert short.text_start == long.text_start == 256
    assert (len(short.ids), len(long.ids)) == (258, 512)


def test_a_dialogue_keeps_its_latest_turns():
    pair = [("red green blue black", "cat dog bird")]
    assert (
        decode_tokens(build_tokeniser(query_tokens=2, text_tokens=2)(pair)[0])
        == "[CLS] red green [SEP] cat dog [SEP]"
    )
    assert decode_tokens(build_tokeniser(query_tokens=2, dialogue=True)(pair)[0]).startswith(
        "[CLS] blue black [SEP]"
    )


def test_a_huge_text_is_never_tokenised_whole(monkeypatch):
    tokeniser, text_lengths = build_tokeniser(), []
    encode = tokeniser._encode
    monkeypatch.setattr(
        tokeniser, "_encode", lambda texts: text_lengths.extend(map(len, texts)) or encode(texts)
    )
    tokeniser([("egg", "boil " * 1_000_000)])
    assert sum(text_lengths) < 5000
    [unbroken] = tokeniser([("egg", "x" * 5_000_000)])
    assert max(text_lengths) == unbroken.stop == MAX_CHARACTERS


@given(st.lists(st.text("ab é\u0301\n\t\x0b\x00\x1f\xa0.東", max_size=90), max_size=4), st.integers(1, 9))
def test_the_word_cache_gives_the_tokenizers_own_ids_and_stop_offsets(texts, token_limit):
    cached, direct = build_tokeniser(text_tokens=token_limit), build_tokeniser(text_tokens=token_limit)
    direct.word_cache, pairs = None, [("egg", text) for text in texts]
    assert cached.word_cache
    for first, second in zip(cached(pairs), direct(pairs), strict=True):
        assert (first.ids.tolist(), first.stop) == (second.ids.tolist(), second.stop)
