import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from ranking.checkpoints import open_encoder
from ranking.probing.datasets import ProbeText
from ranking.probing.encoding import FrozenEncoder, randomise_weights
from ranking.scoring import load_ranker_checkpoint
from ranking.training.markers import add_markers
from ranking.words.windows import Windower
from tests.support.tiny_models import make_tiny_tokenizer, save_tiny_model

TOKENIZER = make_tiny_tokenizer()
WORDS = ("the", "cats", "boil", "[SEP]", "eggs")


@given(
    st.lists(st.sampled_from(["cat", "dogs", "x" * 30, "\u200b", "a.b"]), min_size=1, max_size=40),
    st.one_of(st.none(), st.integers(0, 40)),
    st.integers(8, 40),
)
def test_every_word_is_read_once_at_its_last_piece_however_long_the_text(words, second, max_tokens):
    windower = Windower(TOKENIZER, None, max_tokens)
    second = second and min(second, len(words) - 1)
    read_words = []
    for window in windower(words, second):
        assert len(window.input.ids) <= max_tokens
        for word, piece in zip(window.word_indices, window.piece_indices, strict=True):
            assert window.input.ids[piece] == windower.tokenise_word(words[word])[-1]
            assert (piece >= window.input.text_start) == (second is not None and word >= second)
            read_words.append(word)
    assert sorted(read_words) == list(range(len(words)))


def test_a_word_in_a_long_text_has_context_on_both_sides():
    first, *middle, last = Windower(TOKENIZER, None, 34)(["cat"] * 200)
    assert all(window.piece_indices.min() > 4 for window in (*middle, last))
    assert all(window.piece_indices.max() <= 32 - 4 for window in (first, *middle))


def test_a_ranker_with_markers_gets_them_on_either_side(headless):
    checkpoint = load_ranker_checkpoint(headless)
    add_markers(checkpoint)
    windower = Windower(checkpoint.tokenizer, checkpoint.model.config)
    actual = [
        checkpoint.tokenizer.convert_ids_to_tokens(windower(["cat"], index)[0].input.ids.tolist())
        for index in (None, 0)
    ]
    assert list(map(" ".join, actual)) == ["[CLS] [S] cat [SEP]", "[CLS] [S] [SEP] [T] cat [SEP]"]


@pytest.mark.parametrize("kind", ["bert", "distilbert"])
def test_the_vectors_are_those_of_transformers(tmp_path, kind):
    checkpoint = open_encoder(kind, save_tiny_model(tmp_path, kind))
    tokenizer = make_tiny_tokenizer(split_special_tokens=True)

    def encode_with_transformers(*sides):
        inputs = tokenizer(*map(list, sides), is_split_into_words=True, return_tensors="pt")
        with torch.no_grad():
            states = torch.stack(checkpoint.model(**inputs, output_hidden_states=True).hidden_states, 2)[0]
        last_pieces = {
            word: index
            for index, word in enumerate(zip(inputs.sequence_ids(), inputs.word_ids(), strict=True))
        }
        return states[0], states[[index for word, index in last_pieces.items() if word != (None, None)]]

    texts = [ProbeText(WORDS[:2], None, range(2)), ProbeText(WORDS, 2, [1, 4]), ProbeText(WORDS, None, [])]
    expected_vectors = [
        encode_with_transformers(WORDS[:2])[1],
        encode_with_transformers(WORDS[:2], WORDS[2:])[1][[1, 4]],
        encode_with_transformers(WORDS)[0][None],
    ]
    encoder = FrozenEncoder(checkpoint)
    actual = [
        *encoder.encode_texts(texts),
        *encoder.encode_texts([ProbeText(WORDS, None, range(5))], right=True),
    ]
    for vectors, reference in zip(
        actual, [*expected_vectors, encode_with_transformers([""], WORDS)[1]], strict=True
    ):
        assert vectors.dtype == np.float16
        np.testing.assert_allclose(vectors, reference, atol=3e-3)


def test_a_text_past_the_models_length_gets_a_vector_for_every_word(headless):
    encoder = FrozenEncoder(open_encoder("", headless))
    words, whole = encoder.encode_texts(
        [ProbeText(("cat",) * 1200, None, range(1200)), ProbeText(("cat",) * 1200, None, [])]
    )
    assert (words.shape, whole.shape) == ((1200, 3, 32), (1, 3, 32))


def test_the_fingerprint_follows_the_weights_and_not_the_directory(headless, tiny, tmp_path):
    def compute_fingerprint(directory, change=lambda same: same):
        return FrozenEncoder(change(open_encoder("", directory))).fingerprint

    assert compute_fingerprint(headless) == compute_fingerprint(
        save_tiny_model(tmp_path, head=False, spread=0.1)
    )
    assert (
        compute_fingerprint(tiny, randomise_weights)
        == compute_fingerprint(tiny, randomise_weights)
        != compute_fingerprint(tiny)
    )
    assert compute_fingerprint(tiny) != compute_fingerprint(save_tiny_model(tmp_path, seed=1))
