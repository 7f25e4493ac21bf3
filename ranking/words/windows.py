"""Convert words to model inputs, splitting long texts into overlapping windows."""

from collections.abc import Sequence
from functools import lru_cache, partial
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from tokenizers import Encoding, Tokenizer

from ranking.config import MAX_TOKENS
from ranking.inputs import EncodedInput

_OVERLAP = 0.25  # of a window, so a word has at least half of that as context on either side


class Window(NamedTuple):
    input: EncodedInput
    word_indices: NDArray[np.int64]  # the instance's words that are read from this window
    piece_indices: NDArray[np.int64]  # the input position of each such word's last piece


class _Span(NamedTuple):
    ids: list[int]
    words: NDArray[np.int64]
    pieces: NDArray[np.int64]


_EMPTY = np.zeros(0, dtype=np.int64)


class Windower:
    def __init__(self, tokenizer: Any, config: Any, max_tokens: int = MAX_TOKENS) -> None:
        self._backend = Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())
        self._backend.no_padding()
        self._backend.no_truncation()
        self._backend.encode_special_tokens = True  # "[SEP]" in a text is text
        self._single, self._pair = self._backend.encode("a"), self._backend.encode("a", "a")
        unknown_id = tokenizer.unk_token_id or 0
        self.tokenise_word = lru_cache(2**18)(partial(_tokenise_word, self._backend, unknown_id))
        positions = max(0, getattr(config, "max_position_embeddings", 0)) or max_tokens
        self._max_tokens: int = min(max_tokens, tokenizer.model_max_length, positions)
        self.segments = "token_type_ids" in tokenizer.model_input_names and any(self._pair.type_ids)
        # The piece that represents a whole input: [CLS] or, in a model without one, the last.
        self.summary_index = 0 if self._single.sequence_ids[0] is None else -1

    @property
    def layout(self) -> tuple[object, ...]:
        """The settings that determine which inputs a text becomes."""
        return self._max_tokens, _OVERLAP, self.segments, self._backend.to_str()

    def __call__(self, words: Sequence[str], right_start: int | None = None) -> list[Window]:
        """Return windows that cover each word once. The right input begins at `right_start`, even 0."""
        template = self._single if right_start is None else self._pair
        capacity = self._max_tokens - template.sequence_ids.count(None)
        if right_start is None:
            return [_fill_template(template, [span]) for span in self._split_spans(words, 0, capacity)]
        left, right = words[:right_start], words[right_start:]
        sizes = [sum(len(self.tokenise_word(word)) for word in side) for side in (left, right)]
        left_capacity = min(sizes[0], max(capacity // 2, capacity - sizes[1]))
        left_spans = self._split_spans(left, 0, left_capacity)
        right_spans = self._split_spans(right, right_start, capacity - left_capacity)
        # The side with fewer windows repeats its last one, as context only.
        padding = _Span(min(left_spans, right_spans, key=len)[-1].ids, _EMPTY, _EMPTY)
        return [
            _fill_template(template, spans)
            for spans in zip_longest(left_spans, right_spans, fillvalue=padding)
        ]

    def _split_spans(self, words: Sequence[str], first: int, capacity: int) -> list[_Span]:
        ids = [piece for word in words for piece in self.tokenise_word(word)]
        last_pieces = np.cumsum([len(self.tokenise_word(word)) for word in words], dtype=np.int64) - 1
        if len(ids) <= capacity:
            return [_Span(ids, first + np.arange(len(words)), last_pieces)]
        overlap = int(_OVERLAP * capacity)
        count = -(-(len(ids) - overlap) // (capacity - overlap))
        starts = np.linspace(0, len(ids) - capacity, count).round().astype(int)
        # A word is read from the window whose middle is nearest.
        owners = np.searchsorted((starts[:-1] + starts[1:] + capacity) / 2, last_pieces, side="right")
        return [
            _Span(ids[start : start + capacity], first + selected, last_pieces[selected] - start)
            for index, start in enumerate(starts)
            for selected in [np.flatnonzero(owners == index)]
        ]


def _tokenise_word(backend: Tokenizer, unknown_id: int, word: str) -> list[int]:
    """Return the token ids of `word`. The space marks a word start for byte-level tokenizers."""
    return backend.encode(f" {word}", add_special_tokens=False).ids or [unknown_id]


def _fill_template(template: Encoding, spans: Sequence[_Span]) -> Window:
    """Return the window with `spans` in place of the example texts of `template`."""
    ids: list[int] = []
    pieces: list[NDArray[np.int64]] = []
    first_segment = 0
    for token, side, segment in zip(template.ids, template.sequence_ids, template.type_ids, strict=True):
        if side is None:
            ids.append(token)
        elif side == len(pieces):
            pieces.append(spans[side].pieces + len(ids))
            ids += spans[side].ids
        if segment == template.type_ids[0]:
            first_segment = len(ids)
    model_input = EncodedInput(np.array(ids, dtype=np.int32), first_segment, 0)
    return Window(model_input, np.concatenate([span.words for span in spans]), np.concatenate(pieces))
