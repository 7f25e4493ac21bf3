"""Query-biased snippets."""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections import defaultdict
from itertools import pairwise, zip_longest

from annotation.text.tokens import UNSPACED, compile_term_pattern

MIN_LENGTH = 160
MAX_LENGTH = 300
_SINGLE_PASSAGE_LENGTH = 250  # may be exceeded to reach the end of a sentence
_HALF_PASSAGE_LENGTH = (MAX_LENGTH - len("…  …  …")) // 2
_MAX_LEFT_CONTEXT = 70  # characters from a sentence's start to the matched term
_MAX_MATCHES_PER_TERM = 40
_SENTENCE_END = re.compile(r"[.!?؟।][\"'”’)\]]* (?![a-z])|[。！？][」』”]? ?|· ")


def make_snippet(query: str, body: str) -> str:
    """Return the one or two passages that best cover the query's terms, or the opening if none occurs."""
    text = _join_lines(body)
    if len(text) <= MAX_LENGTH:
        return text
    passages = _PassageIndex(text, query)
    best_start = passages.find_best_start(_SINGLE_PASSAGE_LENGTH)
    spans = [passages.select_span(best_start, MIN_LENGTH, _SINGLE_PASSAGE_LENGTH, MAX_LENGTH - len("…  …"))]
    if len(passages.get_terms(spans)) < len(passages.weights):
        lengths = MIN_LENGTH // 2, _HALF_PASSAGE_LENGTH, _HALF_PASSAGE_LENGTH
        first = passages.select_span(passages.find_best_start(_HALF_PASSAGE_LENGTH), *lengths)
        second_start = passages.find_best_start(_HALF_PASSAGE_LENGTH, passages.get_terms([first]))
        both = sorted([first, passages.select_span(second_start, *lengths)])
        if passages.sum_weights(both) > passages.sum_weights(spans):
            spans = both if both[0][1] + 1 < both[1][0] else [(both[0][0], max(both[0][1], both[1][1]))]
    snippet = " … ".join(text[start:end].strip(" ·") for start, end in spans)
    prefix = "" if spans[0][0] in passages.starts else "… "
    suffix = "" if spans[-1][1] in passages.starts or spans[-1][1] == len(text) else " …"
    return prefix + snippet + suffix


def _join_lines(body: str) -> str:
    """Join the lines, adding a middle dot after each heading or list item that lacks end punctuation."""
    lines = [" ".join(line.split()) for line in body.split("\n")]
    return " ".join(
        f"{line} ·"
        if line[-1].isalnum() and (not next_line or (len(line) < 50 and not next_line[0].islower()))
        else line
        for line, next_line in zip_longest(lines, lines[1:], fillvalue="")
        if line
    ).removesuffix(" ·")


class _PassageIndex:
    """The sentence starts and query term matches of one text."""

    def __init__(self, text: str, query: str) -> None:
        self.text = text
        self.starts = [0, *(end.end() for end in _SENTENCE_END.finditer(text))]
        postings: dict[str, list[int]] = defaultdict(list)
        for match in compile_term_pattern(query).finditer(text):
            postings[_stem_term(match[0])].append(match.start())
        # Without corpus statistics, long terms that are rare in the text get the most weight.
        self.weights = {term: min(len(term), 4) + 2 / len(postings[term]) ** 0.5 for term in postings}
        self.matches = sorted((offset, term) for term, offsets in postings.items() for offset in offsets)
        anchors = (offset for offsets in postings.values() for offset in offsets[:_MAX_MATCHES_PER_TERM])
        self.candidates = sorted(set(map(self._find_start, anchors)))

    def find_best_start(self, length: int, covered_terms: frozenset[str] = frozenset()) -> int:
        """Return the start of the best passage of `length`, ignoring `covered_terms`."""

        def score_passage(start: int) -> float:
            window = self._get_matches(start, start + length - 20)
            matches = [match for match in window if match[1] not in covered_terms]
            phrases = sum(b[0] - a[0] < 16 and a[1] != b[1] for a, b in pairwise(matches))
            covered = sum(self.weights[term] for term in sorted({term for _, term in matches}))
            term_score = covered + min(phrases, 2) + 0.3 * min(len(matches), 4)
            return term_score + self._score_prose(start, length) - start / len(self.text)

        return max(self.candidates or self.starts[:30], key=score_passage)

    def select_span(self, start: int, minimum: int, target: int, maximum: int) -> tuple[int, int]:
        """Return a span from about `start` that ends with a sentence if possible, else with a word."""
        if len(self.text) - start < minimum:
            start = self._find_start(len(self.text) - minimum, context=target - minimum)
        if len(self.text) - start <= target:
            return start, len(self.text)
        matches = self._get_matches(start, start + target - 20)
        first_offsets = {term: offset for offset, term in reversed(matches)}
        earliest = max([start + minimum + 3, *(offset + 1 for offset in first_offsets.values())])
        following = self.starts[bisect_left(self.starts, earliest) :][:1]
        if following and following[0] <= start + maximum:
            return start, following[0]
        return start, self._find_word_break(start + target, start + minimum)

    def get_terms(self, spans: list[tuple[int, int]]) -> frozenset[str]:
        return frozenset(term for span in spans for _, term in self._get_matches(*span))

    def sum_weights(self, spans: list[tuple[int, int]]) -> float:
        return sum(sorted(self.weights[term] for term in self.get_terms(spans)))

    def _get_matches(self, start: int, end: int) -> list[tuple[int, str]]:
        return self.matches[bisect_left(self.matches, (start, "")) : bisect_left(self.matches, (end, ""))]

    def _find_start(self, offset: int, context: int = _MAX_LEFT_CONTEXT) -> int:
        sentence = self.starts[bisect_right(self.starts, offset) - 1]
        if offset - sentence <= context:
            return sentence
        return self._find_word_break(offset - 20, offset - context)

    def _score_prose(self, start: int, length: int) -> float:
        """Score a passage higher if it starts a sentence, and lower if it resembles a menu."""
        starts_sentence = self.starts[bisect_right(self.starts, start) - 1] == start
        return starts_sentence - 0.8 * min(self.text.count(" · ", start, start + length), 5)

    def _find_word_break(self, offset: int, lower: int) -> int:
        """Return the last word boundary, or else character boundary, in (`lower`, `offset`]."""
        text = self.text
        for index in range(offset, lower, -1):
            if text[index - 1] in " ，、；：":
                return index
        for index in range(offset, lower, -1):
            if UNSPACED.match(text[index]) and not unicodedata.category(text[index]).startswith("M"):
                return index
        return offset


def _stem_term(word: str) -> str:
    """Return one key for all inflections of `word`."""
    return re.sub("(?<=...)(?:ie[sd]|ing|e[sd]|[sey])$", "", word.casefold())
