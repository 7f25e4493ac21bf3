"""Reads labelled topics from a table, from triples, or from a BEIR directory."""

import hashlib
import re
from collections import Counter
from pathlib import Path

from annotation.formats import values
from annotation.formats.columns import TableSchema
from annotation.formats.errors import ErrorCollector, quote_value
from annotation.formats.tables import Row, Table
from jobs.errors import InputError
from jobs.progress import Progress, ignore_progress
from ranking.data.beir import read_beir_topics
from ranking.data.topics import Candidate, LabelledTopic

MAX_PAIRS = 5_000_000  # All are held in memory.

_DISTRACTORS = [f"distractor_{number}" for number in range(9)]
_COLUMNS: TableSchema = {
    "query_id": ["qid", "question_id"],
    "query": ["question", "qtext", "context", "anchor"],
    "doc_id": ["docid", "pid", "passage_id"],
    "text": ["atext", "answer", "passage", "document", "body", "sentence", "response", "utterance"],
    "label": ["relevance", "grade", "flag", "score"],
    "positive": ["pos", "ground truth utterance"],
    "negative": ["neg"],
} | dict.fromkeys(_DISTRACTORS, ())
_NUMBER = re.compile(r"\s*-?\d+([.,]\d+)?\s*")


def read_topics(
    path: Path, split: str, progress: Progress = ignore_progress, *, keep_own_id: bool = False
) -> list[LabelledTopic]:
    """Read `path`. For BEIR, `split` selects the qrels and `keep_own_id` keeps each query's own document."""
    if path.parent.name == "qrels" and ".tsv" in path.suffixes and not path.is_dir():
        path, split = path.parent.parent, path.name.partition(".")[0]
    if path.is_dir():
        return read_beir_topics(path, split, progress, keep_own_id=keep_own_id)
    table = Table(
        path,
        _COLUMNS,
        ["query", "text|positive", "label|negative|distractor_0"],
        headerless=["query", "positive", "negative"],
        progress=progress,
    )
    builder, errors = _TopicBuilder(), ErrorCollector()
    for row in errors.iterate(table):
        try:
            builder.add(row)
        except InputError as error:
            errors.add(row.location, error)
        if builder.pair_count > MAX_PAIRS:
            raise InputError(f"{path.name} has more than {MAX_PAIRS:,} pairs. Give a sample of it.")
    return list(builder.topics.values())


class _TopicBuilder:
    def __init__(self) -> None:
        self.topics: dict[str, LabelledTopic] = {}
        self.pair_count = 0
        self._candidates: dict[tuple[str, str], Candidate] = {}
        self._repeat_counts: Counter[tuple[str, str]] = Counter()

    def add(self, row: Row) -> None:
        if not (query := _read_text(row, "query")):
            raise InputError("query is empty.")
        if "text" in row or "label" in row:
            if (label := values.parse_number(row, "label")) is None:
                raise InputError("label is empty.")
            if not (text := _read_text(row, "text")):
                raise InputError("text is empty.")
            topic = self._get_or_add_topic(row, query)
            self._add_candidate(topic, values.parse_id(row, "doc_id", required=False), text, max(0, label))
            return
        if all(_NUMBER.fullmatch(row.get(column, "")) for column in ("positive", "negative")):
            raise InputError("it has ids, where a triple has a query, a relevant text and another text.")
        if _NUMBER.fullmatch(row.get("negative", "")) or query in ("0", "1"):
            raise InputError("it seems to have a label, so add a header that names query, text and label.")
        # A row with its distractors is a whole test, even where another row has the same context.
        topic = self._get_or_add_topic(row, query, str(len(self.topics) + 1) if "distractor_0" in row else "")
        for column in ("positive", "negative", *_DISTRACTORS):
            if text := _read_text(row, column):
                label = float(column == "positive")
                self._add_candidate(topic, _hash_text(f"{label} {text}"), text, label)

    def _get_or_add_topic(self, row: Row, query: str, fallback: str = "") -> LabelledTopic:
        key = values.parse_id(row, "query_id") if "query_id" in row else fallback or _hash_text(query)
        topic = self.topics.setdefault(key, LabelledTopic(key, query))
        if topic.query != query:
            raise InputError(
                f"query {quote_value(key)} was {quote_value(topic.query)}, and here is {quote_value(query)}."
            )
        return topic

    def _add_candidate(self, topic: LabelledTopic, key: str, text: str, label: float) -> None:
        if not key:
            # Ties break by id, so an id based on the row index would favour files that list answers first.
            self._repeat_counts[topic.id, text] += 1
            key = _hash_text(f"{self._repeat_counts[topic.id, text]} {text}")
        candidate = Candidate(key, text, label)
        if (topic.id, key) not in self._candidates:
            self._candidates[topic.id, key] = candidate
            topic.candidates.append(candidate)
            self.pair_count += 1
        elif self._candidates[topic.id, key] != candidate:
            raise InputError(f"document {quote_value(key)} has another text or label for this query.")


def _read_text(row: Row, column: str) -> str:
    return values.parse_text(row, column, max_length=len(row.get(column, "")))


def _hash_text(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
