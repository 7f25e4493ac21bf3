"""Measurements of highlights that need the page's text."""

import re
from collections.abc import Iterator, Sequence
from itertools import dropwhile, islice, takewhile

import numpy as np
from numpy.typing import NDArray

Spans = Sequence[Sequence[int]]

_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u9fff"  # Thai to Khmer, Japanese and Chinese
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W{_UNSPACED}]+")
_NGRAM_LENGTH = 3
_RANDOM_PASSAGES = 8  # for each highlight
_MAX_WORD_LENGTH = 30  # how far to search backwards for the start of a word
HIGHLIGHT_COLUMNS = ["start", "end", "place", "page_share", "in_snippet"]
HIGHLIGHT_COLUMNS += ["chance_in_snippet", "chance_beyond", "chance_unseen"]


def _classify_characters() -> NDArray[np.int8]:
    """Return a class for each BMP code point: 0 for a space, 1 for part of a token, 2 for a whole token."""
    classes = np.ones(0x10000, dtype=np.int8)
    classes[[point for point in range(0x3001) if chr(point).isspace()]] = 0
    for first, last in zip(_UNSPACED[::3], _UNSPACED[2::3], strict=True):
        classes[ord(first) : ord(last) + 1] = 2
    return classes


_CHARACTER_CLASSES = _classify_characters()


def normalise_words(text: str) -> str:
    """Return the case-folded words of `text`, with a space before and after each."""
    return f" {' '.join(_WORD.findall(text.casefold()))} "


def _iterate_words(body: str, offset: int) -> Iterator[re.Match[str]]:
    """Yield the words of `body` that end after `offset`. One that contains `offset` is yielded whole."""
    matches = _WORD.finditer(body, max(offset - _MAX_WORD_LENGTH, 0))
    return dropwhile(lambda match: match.end() <= offset, matches)


def _match_snippet(matches: Sequence[re.Match[str]], snippet_words: str) -> bool:
    passage = matches[0].string[matches[0].start() : matches[-1].end()] if matches else ""
    return is_in_snippet(passage, snippet_words)


def is_in_snippet(passage: str, snippet_words: str) -> bool:
    """Return whether half of the passage's word trigrams, or all of a shorter one, are in the snippet."""
    words = _WORD.findall(passage.casefold())
    starts = range(max(len(words) - _NGRAM_LENGTH + 1, 1))
    ngrams = [" ".join(words[start : start + _NGRAM_LENGTH]) for start in starts]
    return bool(words) and 2 * sum(f" {ngram} " in snippet_words for ngram in ngrams) >= len(ngrams)


def measure_highlight(
    body: str, start: int, end: int, snippet_words: str, stop: float, seed: int
) -> tuple[float | bool, ...]:
    """Return the HIGHLIGHT_COLUMNS of `body[start:end]`, where the ranker read up to `stop` (NaN if unknown).

    The `chance_` values are shares of random passages of the same page, with as many words as the highlight.
    Their starts are evenly spaced after an offset that `seed`, a 32-bit integer, selects.
    """
    words = list(takewhile(lambda match: match.start() < end, _iterate_words(body, start)))
    last_start = max(len(body) - (end - start), 0)
    starts = [
        int((index + seed / 2**32) / _RANDOM_PASSAGES * (last_start + 1)) for index in range(_RANDOM_PASSAGES)
    ]
    passages = [list(islice(_iterate_words(body, offset), len(words))) for offset in starts]
    matches = [_match_snippet(passage, snippet_words) for passage in passages]
    beyond = [offset >= stop for offset in starts]
    unseen = [is_beyond and not is_match for is_beyond, is_match in zip(beyond, matches, strict=True)]
    chances = (sum(flags) / _RANDOM_PASSAGES for flags in (matches, beyond, unseen))
    midpoint, page_share = (start + end) / 2 / len(body), (end - start) / len(body)
    return start, end, midpoint, page_share, _match_snippet(words, snippet_words), *chances


def count_token_coincidences(body: str, highlights: Sequence[Spans]) -> tuple[float, float, float, float]:
    """Return the coincidences of tokens marked by neither, one or both of two assessors.

    The fourth value is the expectation of the third if each assessor marked as many tokens at random.

    A token runs from space to space, and is marked if any of it is. Scripts without spaces go by character.
    """
    classes = _CHARACTER_CLASSES.take(np.frombuffer(body.encode("utf-32-le"), dtype=np.uint32), mode="clip")
    breaks = np.concatenate([[True], classes[:-1] + classes[1:] != 2, [True]])
    breaks[1:-1] |= classes[1:] != 1
    starts = np.flatnonzero(breaks[:-1] & (classes > 0))
    marked = np.zeros((len(highlights), len(starts)), dtype=bool)
    for row, spans in zip(marked, highlights, strict=True):
        for start, end in spans:
            first, last = starts.searchsorted([start + 1, end])
            row[first - (classes[start] > 0) : last] = True
    marked_counts = marked.sum(axis=0)
    unmarked_counts, peer_count = len(marked) - marked_counts, len(marked) - 1
    totals = marked.sum(axis=1, dtype=float)
    chance_both = (totals.sum() ** 2 - totals @ totals) / max(len(starts), 1) / peer_count
    return (
        unmarked_counts @ (unmarked_counts - 1) / peer_count,
        unmarked_counts @ marked_counts / peer_count,
        marked_counts @ (marked_counts - 1) / peer_count,
        chance_both,
    )
