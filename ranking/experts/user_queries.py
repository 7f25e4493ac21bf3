"""Read users' queries, in the format of Bassani and others (2022), and their stated expertise."""

import json
import math
import sys
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from annotation.formats import values
from annotation.formats.columns import TableSchema
from annotation.formats.errors import ErrorCollector, quote_value
from annotation.formats.query_ids import match_query_ids
from annotation.formats.records import format_cell
from annotation.formats.tables import Row, Table
from annotation.formats.trec import Ranking
from jobs.errors import InputError
from jobs.progress import Progress, ignore_progress
from ranking.experts.levels import parse_level

StatedLevels = dict[str, dict[str, float]]  # for each user, a level for each topic

_QUERY_COLUMNS: TableSchema = {"id": ["query_id", "qid"], "text": ["query"], "user_id": ["user"]}
_QUERY_COLUMNS = {
    **_QUERY_COLUMNS,
    **dict.fromkeys(["rel_doc_ids", "user_doc_ids", "bm25_doc_ids", "bm25_doc_scores", "topic"], ()),
}
_STATED_COLUMNS: TableSchema = {"user_id": ["user"], "topic": ["subject", "course"], "level": ["expertise"]}


@dataclass(frozen=True)
class UserQuery:
    id: str
    text: str
    user: str
    history: list[str]  # ids of documents
    candidates: dict[str, float]  # with the first stage's scores
    relevant: set[str]
    topic: str = ""


def read_user_queries(
    path: Path, progress: Progress = ignore_progress, *, with_bm25: bool = True
) -> list[UserQuery]:
    """Return the queries. Without `with_bm25`, they have no candidates until `set_candidates`."""
    required = ["id", "text", "user_id", *(["bm25_doc_ids", "bm25_doc_scores"] if with_bm25 else [])]
    queries: dict[str, UserQuery] = {}
    problems = ErrorCollector()
    for row in problems.iterate(Table(path, _QUERY_COLUMNS, required, progress=progress)):
        try:
            query = _parse_query(row, with_bm25)
            if queries.setdefault(query.id, query) is not query:
                raise InputError(f"query {quote_value(query.id)} comes twice.")
        except InputError as error:
            problems.add(f"{path.parent.name}/{row.location}", error)
    return list(queries.values())


def set_candidates(queries: Sequence[UserQuery], first_stage: Ranking) -> None:
    """Give each of `queries` its results in `first_stage`."""
    matches = match_query_ids(first_stage, (query.id for query in queries))
    results = {query_id: first_stage[run_id] for run_id, query_id in matches.items()}
    for query in queries:
        if query.id not in results:
            raise InputError(f"The first stage has no results for query {quote_value(query.id)}.")
        query.candidates.update(results[query.id])


def _parse_query(row: Row, with_bm25: bool) -> UserQuery:
    key = values.parse_id(row, "id")
    if not (text := values.parse_text(row, "text")):
        raise InputError("text is empty.")
    candidates: dict[str, float] = {}
    if with_bm25:
        ids, scores = _parse_ids(row, "bm25_doc_ids"), _parse_list(row, "bm25_doc_scores")
        are_finite = all(type(score) in (int, float) and math.isfinite(score) for score in scores)
        if len(ids) != len(scores) or not are_finite:
            raise InputError("bm25_doc_scores needs one number for each of bm25_doc_ids.")
        candidates = dict(zip(ids, map(float, scores), strict=True))
        if len(candidates) < len(ids):
            raise InputError("bm25_doc_ids has a document twice.")
    history = list(dict.fromkeys(_parse_ids(row, "user_doc_ids")))
    relevant, user = set(_parse_ids(row, "rel_doc_ids")), values.parse_id(row, "user_id")
    return UserQuery(key, text, user, history, candidates, relevant, values.parse_text(row, "topic"))


def _parse_list(row: Row, column: str) -> list[Any]:
    try:
        items = json.loads(row.get(column) or "[]")
    except (ValueError, RecursionError):
        items = None
    if not isinstance(items, list):
        raise InputError(f"{column} is {quote_value(row[column])}, which is not a list.")
    return items


def _parse_ids(row: Row, column: str) -> list[str]:
    cells = map(format_cell, _parse_list(row, column))
    return [sys.intern(values.parse_id({column: cell}, column)) for cell in cells]


def read_stated_levels(path: Path) -> StatedLevels:
    """Return each user's level by topic, from a table of user_id, topic and level."""
    stated: StatedLevels = defaultdict(dict)
    problems = ErrorCollector()
    for row in problems.iterate(Table(path, _STATED_COLUMNS, list(_STATED_COLUMNS))):
        try:
            topic, level = values.parse_id(row, "topic"), parse_level(row["level"])
            if stated[values.parse_id(row, "user_id")].setdefault(topic, level) != level:
                raise InputError(f"this user has two levels for {quote_value(topic)}.")
        except InputError as error:
            problems.add(row.location, error)
    return dict(stated)
