"""Tokenising a query and a text into a ranker's input."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from tokenizers import Encoding, Tokenizer

from ranking.config import MAX_CHARACTERS, MAX_TOKENS, InputFormat
from ranking.word_cache import TokenPrefix, WordCache, supports_word_cache

_CHARACTERS_PER_TOKEN = 5.5  # an initial estimate, enough for most English


@dataclass(frozen=True, slots=True)
class EncodedInput:
    ids: NDArray[np.int32]
    text_start: int  # the first token of the second segment
    stop: int  # the code points of the text that were read
    tags: NDArray[np.int64] | None = None  # each token's labeller tag, from 1; 0 outside any word


class InputSegment(NamedTuple):
    """The position of the query or the text in an input."""

    text: str
    start: int  # its first token
    spans: list[tuple[int, int]]  # the code points of each of its tokens


class PairTokeniser:
    def __init__(self, tokenizer: Any, config: Any) -> None:
        self.format = InputFormat(**getattr(config, "input_format", {}))
        self._query_prompt: str = getattr(config, "query_prompt", "")
        self._backend = Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())
        self._backend.no_padding()
        self._backend.no_truncation()
        self._backend.encode_special_tokens = tokenizer.split_special_tokens
        self.word_cache = WordCache(self._backend) if supports_word_cache(self._backend) else None

        # The special tokens around and between the two segments are taken from an example.
        example = self._backend.encode("a", "a")
        sequence_ids = example.sequence_ids
        first, second = sequence_ids.index(0), sequence_ids.index(1)
        first_end = first + sequence_ids.count(0)
        self._prefix_ids, self._separator_ids = example.ids[:first], example.ids[first_end:second]
        self._suffix_ids = example.ids[second + sequence_ids.count(1) :]
        self._closing_count = example.type_ids[first_end:second].count(example.type_ids[first])
        self.segments = "token_type_ids" in tokenizer.model_input_names and any(example.type_ids)

        positions = getattr(config, "max_position_embeddings", MAX_TOKENS)
        max_length = min(MAX_TOKENS, tokenizer.model_max_length, positions if positions > 0 else MAX_TOKENS)
        self._token_limit: int = max_length - sequence_ids.count(None)
        # The cap does not depend on the text, so both views of a pair have the same query.
        self._query_limit = min(
            self.format.query_tokens, max(self._token_limit // 2, self._token_limit - self.format.text_tokens)
        )

    @property
    def layout(self) -> tuple[object, ...]:
        """Everything that determines the tokens of a pair."""
        limits = (self.format, self._token_limit, self._query_limit, MAX_CHARACTERS)
        return (*limits, self.segments, self._backend.encode_special_tokens, self._backend.to_str())

    def __call__(self, pairs: Sequence[tuple[str, str]]) -> list[EncodedInput]:
        queries = self._encode_queries(list(dict.fromkeys(query for query, _ in pairs)))
        token_limits = [self._get_text_limit(len(queries[query])) for query, _ in pairs]
        prefixes = self._encode_prefixes([text for _, text in pairs], token_limits)
        heads = {
            query: np.array(self._prefix_ids + ids + self._separator_ids, np.int32)
            for query, ids in queries.items()
        }
        tail = np.array(self._suffix_ids, np.int32)
        opening_count = len(self._separator_ids) - self._closing_count
        return [
            EncodedInput(np.concatenate([heads[query], ids, tail]), len(heads[query]) - opening_count, stop)
            for (query, _), (ids, stop) in zip(pairs, prefixes, strict=True)
        ]

    def estimate_length(self, query: str, text: str) -> int:
        """Estimate the token count of a pair without tokenising it."""
        token_count = min(len(query) // 4, self._query_limit) + min(len(text) // 4, self.format.text_tokens)
        return min(token_count, self._token_limit) + 4

    def locate_segments(self, query: str, text: str) -> tuple[InputSegment, InputSegment]:
        """Return the token positions and character spans of the query and of the text."""
        query = query[self._get_query_slice(MAX_CHARACTERS)]
        query_spans = self._encode([query])[0].offsets[self._get_query_slice(self._query_limit)]
        token_limit = self._get_text_limit(len(query_spans))
        text_spans = self._encode_starts([text], [token_limit])[0].offsets[:token_limit]
        start = len(self._prefix_ids)
        text_start = start + len(query_spans) + len(self._separator_ids)
        return InputSegment(query, start, query_spans), InputSegment(text, text_start, text_spans)

    def _get_text_limit(self, query_length: int) -> int:
        return min(self.format.text_tokens, self._token_limit - query_length)

    def _get_query_slice(self, limit: int) -> slice:
        """Return the slice that truncates a query to `limit`; dialogues keep the end."""
        return slice(-limit, None) if self.format.dialogue else slice(limit)

    def _encode_queries(self, queries: list[str]) -> dict[str, list[int]]:
        text_slice, token_slice = map(self._get_query_slice, (MAX_CHARACTERS, self._query_limit))
        encodings = self._encode([self._query_prompt + query[text_slice] for query in queries])
        return {query: encoding.ids[token_slice] for query, encoding in zip(queries, encodings, strict=True)}

    def _encode_prefixes(self, texts: list[str], token_limits: list[int]) -> list[TokenPrefix]:
        """Return the first `token_limits` tokens of each text, from the word cache where it has enough."""
        prefixes: dict[int, TokenPrefix] = {}
        if self.word_cache:
            character_limits = [min(6 * limit + 32, MAX_CHARACTERS) for limit in token_limits]
            cached = self.word_cache.encode_prefixes(texts, token_limits, character_limits)
            prefixes = {row: prefix for row, prefix in enumerate(cached) if prefix}
        rows = [row for row in range(len(texts)) if row not in prefixes]
        encodings = self._encode_starts([texts[row] for row in rows], [token_limits[row] for row in rows])
        for row, encoding in zip(rows, encodings, strict=True):
            limit = token_limits[row]
            last_span = encoding.token_to_chars(limit - 1) if len(encoding) > limit else None
            stop = last_span[1] if last_span else min(len(texts[row]), MAX_CHARACTERS)
            prefixes[row] = TokenPrefix(np.array(encoding.ids[:limit], np.int32), stop)
        return [prefixes[row] for row in range(len(texts))]

    def _encode_starts(self, texts: list[str], token_limits: list[int]) -> list[Encoding]:
        """Tokenise just enough of each text that its first tokens are those of the whole."""
        encodings: dict[int, Encoding] = {}
        sizes = {row: int(limit * _CHARACTERS_PER_TOKEN) + 32 for row, limit in enumerate(token_limits)}
        while sizes:
            encodings |= zip(sizes, self._encode([texts[row][: sizes[row]] for row in sizes]), strict=True)
            sizes = {
                row: min(2 * size, MAX_CHARACTERS)
                for row, size in sizes.items()
                if size < min(len(texts[row]), MAX_CHARACTERS)
                and not _is_prefix_stable(encodings[row], token_limits[row])
            }
        return [encodings[row] for row in range(len(texts))]

    def _encode(self, texts: list[str]) -> list[Encoding]:
        return list(self._backend.encode_batch(texts, add_special_tokens=False))


def _is_prefix_stable(prefix: Encoding, token_limit: int) -> bool:
    """Return whether the cut, which may split a word or special token, is well past `token_limit`."""
    if len(prefix) <= token_limit:
        return False
    return (prefix.token_to_word(len(prefix) - 1) or 0) > (prefix.token_to_word(token_limit - 1) or 0) + 2
