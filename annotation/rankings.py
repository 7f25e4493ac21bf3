"""Reading and writing a run's results. An imported run has `RankedList` rows, and a ranker's has `Score`s."""

import hashlib
import struct
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

from annotation.formats.trec import Ranking, sort_by_score
from annotation.models.runs import Run

Results = list[tuple[str, float]]  # one query's documents and scores, best first
PackedList = dict[str, Any]  # the fields of a `RankedList`, without its run

_SEPARATOR = "\0"  # no id contains it
_FETCH_SIZE = 200  # `RankedList` rows


def pack_results(query_key: str, results: Sequence[tuple[str, float]]) -> PackedList:
    """Return the fields of the `RankedList` for `results`, which are not empty and are best first."""
    doc_keys, scores = zip(*results, strict=True)
    return {
        "query_key": query_key,
        "size": len(results),
        "doc_keys": _SEPARATOR.join(doc_keys).encode(),
        "scores": struct.pack(f"<{len(scores)}d", *scores),
    }


def compute_fingerprint(packed_lists: Sequence[Mapping[str, Any]]) -> str:
    """Return the hash of a run's contents. It is stored, so changing it needs a data migration."""
    fingerprint = hashlib.sha256()
    for packed in sorted(packed_lists, key=itemgetter("query_key")):
        for part in (packed["query_key"].encode(), packed["doc_keys"], packed["scores"]):
            fingerprint.update(len(part).to_bytes(8) + part)
    return fingerprint.hexdigest()


def list_query_keys(run: Run) -> list[str]:
    """Return the sorted ids of the queries for which `run` has results."""
    rows = run.scores if run.view else run.ranked_lists
    return list(rows.order_by("query_key").values_list("query_key", flat=True).distinct())


def load_ranking(run: Run, query_keys: Collection[str] | None = None) -> Ranking:
    """Return the results of `run` in trec_eval's order, for all queries or for a few `query_keys`."""
    return dict(_iter_results(run, query_keys))


def iter_doc_keys(run: Run, depth: int | None = None) -> Iterator[tuple[str, list[str]]]:
    """Yield each query's id with the ids of its first `depth` documents, best first."""
    if run.view:
        for query_key, results in _iter_results(run, None):
            yield query_key, [doc_key for doc_key, _ in results[:depth]]
        return
    for query_key, doc_keys in run.ranked_lists.values_list("query_key", "doc_keys").iterator(_FETCH_SIZE):
        yield query_key, str(doc_keys, "utf-8").split(_SEPARATOR, depth or -1)[:depth]


def _iter_results(run: Run, query_keys: Collection[str] | None) -> Iterator[tuple[str, Results]]:
    filters = {} if query_keys is None else {"query_key__in": query_keys}
    if run.view:
        rows = run.scores.filter(**filters).order_by("query_key").values_list("query_key", "doc_key", "score")
        for query_key, group in groupby(rows, itemgetter(0)):
            yield query_key, sort_by_score({doc_key: score for _, doc_key, score in group})
        return
    for row in run.ranked_lists.filter(**filters).order_by("query_key").iterator(_FETCH_SIZE):
        doc_keys, scores = (
            str(row.doc_keys, "utf-8").split(_SEPARATOR),
            struct.unpack(f"<{row.size}d", row.scores),
        )
        yield row.query_key, list(zip(doc_keys, scores, strict=True))
