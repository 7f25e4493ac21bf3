"""Parsing a model's answer, and locating its quotes in the body."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from annotation.text.tokens import normalise_text
from jobs.errors import sanitise_message

REVISED, CONFIRMED, NOT_NEEDED = BENEFITS = ("revised", "confirmed", "not_needed")
_EXCERPT_LENGTH = 200
_DECODER = json.JSONDecoder(strict=False)  # models put raw line breaks in strings
_OBJECT_START = re.compile(r'\{\s*"')
_ASCII_PUNCTUATION = str.maketrans("‘’‚“”„‐‑–—", "'''\"\"\"----")


class AnswerError(Exception):
    """A request gave no usable answer. The pair fails, and can be retried."""


@dataclass(frozen=True)
class Answer:
    label: int
    explanation: str = ""
    benefit: str = ""  # as the model stated it
    quotes: list[str] = field(default_factory=list)


def format_excerpt(text: str) -> str:
    """Return the start of `text` on one line, in quotation marks."""
    line = " ".join(sanitise_message(text).split())
    return f"“{line[:_EXCERPT_LENGTH]}{'…' * (len(line) > _EXCERPT_LENGTH)}”"


def parse_answer(content: str, grade_count: int) -> Answer:
    """Return the answer in `content`, which may have prose, reasoning or a code fence around its JSON.

    Raise AnswerError unless it states exactly one label, and that label is below `grade_count`.
    """
    final_text = content
    if not content.lstrip().startswith(("{", "```")):  # within JSON, these tags are only quoted text
        reasoning, end_tag, after_reasoning = content.partition("</think>")
        final_text = after_reasoning if end_tag else reasoning.partition("<think>")[0]
    objects = [value for value in _find_objects(final_text) if "label" in value]
    if not objects:
        raise AnswerError(f"The answer has no JSON object with a label: {format_excerpt(content)}")
    labels = {_parse_label(value["label"], grade_count) for value in objects}
    if len(labels) > 1:
        raise AnswerError(f"The answer has conflicting labels: {format_excerpt(final_text)}")
    fields = objects[-1]
    quotes = fields.get("quotes")
    benefit = re.sub(r"[ -]", "_", _parse_text(fields.get("benefit")).lower())
    return Answer(
        labels.pop(),
        _parse_text(fields.get("explanation")),
        benefit if benefit in BENEFITS else "",
        list(filter(None, map(_parse_text, quotes if isinstance(quotes, list) else [quotes]))),
    )


def _find_objects(text: str) -> Iterator[dict[str, Any]]:
    """Yield the outermost JSON objects in `text`."""
    position = 0
    while match := _OBJECT_START.search(text, position):
        try:
            value, position = _DECODER.raw_decode(text, match.start())
        except ValueError, RecursionError:
            return  # a later object could be page text that this malformed one quotes
        yield value


def _parse_label(value: Any, grade_count: int) -> int:
    for label in range(grade_count):
        if not isinstance(value, bool) and value in (label, str(label)):
            return label
    excerpt = format_excerpt(json.dumps(value, ensure_ascii=False))
    raise AnswerError(f"The label must be an integer from 0 to {grade_count - 1}; got {excerpt}.")


def _parse_text(value: Any) -> str:
    return sanitise_message(value).strip() if isinstance(value, str) else ""


def resolve_benefit(uts_label: int, answer: Answer) -> str:
    """Return "revised" exactly if the label changed. A missing or contradictory benefit gives ""."""
    if answer.label != uts_label:
        return REVISED
    return "" if answer.benefit == REVISED else answer.benefit


def locate_quotes(quotes: Iterable[str], body: str) -> tuple[list[tuple[int, int]], list[str]]:
    """Return the range of each quote's first occurrence in `body`, and the quotes that do not occur.

    A quote may differ from the body in case, white space and the style of quotation marks and dashes.
    """
    ranges, unmatched_quotes = [], []
    for quote in dict.fromkeys(quotes):
        if bounds := _locate_quote(normalise_text(quote), body):
            ranges.append(bounds)
        else:
            unmatched_quotes.append(quote)
    return ranges, unmatched_quotes


def _locate_quote(quote: str, body: str) -> tuple[int, int] | None:
    if not quote.strip():
        return None
    start = body.find(quote)
    end = start + len(quote)
    if start >= 0 and not (_is_within_word(body, start) or _is_within_word(body, end)):
        return start, end
    pattern = r"\s+".join(map(re.escape, quote.translate(_ASCII_PUNCTUATION).split()))
    matches = re.finditer(pattern, body.translate(_ASCII_PUNCTUATION), re.IGNORECASE)
    # Prefer whole words, but accept any match: some scripts have no spaces between words.
    spans = [match.span() for match in matches]
    return min(spans, key=lambda span: sum(_is_within_word(body, index) for index in span), default=None)


def _is_within_word(text: str, index: int) -> bool:
    return 0 < index < len(text) and text[index - 1 : index + 1].isalnum()
