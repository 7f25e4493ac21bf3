"""Detects queries that a model saw in training, which would inflate its measures."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from jobs.errors import InputError
from ranking.data.topics import hash_query


def reject_seen_queries(record: dict[str, Any], queries: Iterable[str], name: str) -> None:
    """Raise InputError if model `name` had any of `queries` in train or dev."""
    digests = {*record.get("train_queries", []), *record.get("dev_queries", [])}
    if seen := sorted({query for query in queries if hash_query(query) in digests}):
        raise InputError(
            f"{name} was trained on {len(seen):,} of this study's queries, such as {seen[0][:60]!r}, so "
            "its scores would be inflated. Use another model, or train by folds with `experiment`."
        )


def find_seen_queries(
    records: Sequence[dict[str, Any]], queries: Mapping[str, str]
) -> tuple[set[str], set[str]]:
    """Return the ids in `queries` that any model was trained on, and the other ids that any had in dev."""
    train_digests, dev_digests = (
        {digest for record in records for digest in record.get(part, [])}
        for part in ("train_queries", "dev_queries")
    )
    digests = {query_id: hash_query(text) for query_id, text in queries.items()}
    train_ids = {query_id for query_id, digest in digests.items() if digest in train_digests}
    return train_ids, {query_id for query_id, digest in digests.items() if digest in dev_digests} - train_ids


def describe_seen_queries(counts: Mapping[str, Any], allow_seen: bool) -> list[str]:
    """Return a line of a command's output for each nonzero count of seen queries."""
    action = "kept, though" if allow_seen else "left out, since"
    reasons = {"training": "a model was trained on them", "dev": "they chose a model's checkpoint"}
    return [
        f"Queries {action} {reason}: {count:,}"
        for part, reason in reasons.items()
        if (count := counts.get(f"queries_seen_in_{part}"))
    ]
