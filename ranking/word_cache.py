"""Tokenises with BERT's tokenizer by looking up each word, which is several times faster than running it."""

from collections.abc import Sequence
from itertools import batched, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer, normalizers, pre_tokenizers

_MAX_CACHED_CHARACTERS = 4_000_000  # about 400,000 words, or 60 MB
_WORDS_PER_THREAD = 256
_WORD_END = np.int32(-1).tobytes()


class TokenPrefix(NamedTuple):
    """The first tokens of a text."""

    ids: NDArray[np.int32]
    stop: int  # the number of code points that `ids` cover; the text's length if nothing was truncated


def supports_word_cache(backend: Tokenizer) -> bool:
    """Return whether no token of `backend` spans a space or depends on a neighbouring word."""
    added_tokens = backend.get_added_tokens_decoder().values()
    return (
        isinstance(backend.normalizer, normalizers.BertNormalizer | None)
        and isinstance(backend.pre_tokenizer, pre_tokenizers.BertPreTokenizer)
        and not any(token.rstrip or token.content.split() != [token.content] for token in added_tokens)
    )


class WordCache:
    def __init__(self, backend: Tokenizer) -> None:
        self._backend = backend
        self._encoded_words: dict[str, bytes] = {}  # int32 token ids, followed by _WORD_END
        self._cached_characters = 0

    def clear(self) -> None:
        self._encoded_words.clear()
        self._cached_characters = 0

    def encode_prefixes(
        self, texts: Sequence[str], token_limits: Sequence[int], character_limits: Sequence[int]
    ) -> list[TokenPrefix | None]:
        """Return each text's prefix, or None where its character limit holds too few whole words."""
        word_lists = [
            text[:limit].replace("\n", " ").split(" ")
            for text, limit in zip(texts, character_limits, strict=True)
        ]
        is_partial = [len(text) > limit for text, limit in zip(texts, character_limits, strict=True)]
        for words, partial in zip(word_lists, is_partial, strict=True):
            if partial:
                words.pop()  # The limit may have split the last word.
        self._add_words(set().union(*word_lists))
        return list(map(self._build_prefix, texts, word_lists, token_limits, is_partial))

    def _build_prefix(
        self, text: str, words: list[str], token_limit: int, partial: bool
    ) -> TokenPrefix | None:
        entries = np.frombuffer(b"".join(map(self._encoded_words.__getitem__, words)), np.int32)
        [token_indices] = (entries >= 0).nonzero()
        if len(token_indices) <= token_limit:
            return None if partial else TokenPrefix(entries[token_indices], len(text))
        last_index = last_word_start = int(token_indices[token_limit - 1])
        word_index = last_index - (token_limit - 1)  # the number of _WORD_END entries before the last token
        while last_word_start and entries[last_word_start - 1] >= 0:
            last_word_start -= 1
        offsets = self._backend.encode(words[word_index], add_special_tokens=False).offsets
        stop = len("".join(words[:word_index])) + word_index + offsets[last_index - last_word_start][1]
        return TokenPrefix(entries[token_indices[:token_limit]], stop)

    def _add_words(self, words: set[str]) -> None:
        if self._cached_characters > _MAX_CACHED_CHARACTERS:
            self.clear()
        chunks = list(batched(words.difference(self._encoded_words), _WORDS_PER_THREAD))
        encodings = self._backend.encode_batch(chunks, is_pretokenized=True, add_special_tokens=False)
        for chunk, encoding in zip(chunks, encodings, strict=True):
            ids = np.array(encoding.ids, np.int32).tobytes()
            edges = 4 * np.array(encoding.word_ids, np.int64).searchsorted(np.arange(len(chunk) + 1))
            encoded = [ids[start:end] + _WORD_END for start, end in pairwise(edges.tolist())]
            self._encoded_words.update(zip(chunk, encoded, strict=True))
            self._cached_characters += sum(map(len, chunk))
