"""Sending the holes that could change a verdict to assessors."""

from collections.abc import Iterable, Sequence
from itertools import batched

from analysis.systems.wording import Result
from annotation.formats.errors import format_count
from annotation.importers.transactions import SQL_BATCH_SIZE
from annotation.judging.slots import queue_pairs
from annotation.models import Pair, Study
from annotation.models.labels import HUMAN_SET_NAME
from annotation.studies import require_unarchived
from jobs.errors import InputError


def find_pair_ids(study: Study, keys: Iterable[Sequence[str]]) -> list[int]:
    """Return the primary keys of the pairs among `keys`, each a query id and a document id."""
    remaining, pair_ids = {tuple(key) for key in keys}, []
    for query_keys in batched({query_key for query_key, _ in remaining}, SQL_BATCH_SIZE):
        pairs = Pair.objects.filter(query__study=study, query__key__in=query_keys, check_only=False)
        rows = pairs.values_list("pk", "query__key", "document__key")
        pair_ids += [pk for pk, query_key, doc_key in rows if (query_key, doc_key) in remaining]
    return pair_ids


def queue_holes(study: Study, result: Result) -> dict[str, int]:
    """Queue the `decisive_holes` of `result`. Return how many were `queued`, `closed` and `unpooled`."""
    require_unarchived(study)
    pair_ids = find_pair_ids(study, result["decisive_holes"])
    if pair_ids and (labels := result["labels"])["grade_count"] != len(study.grades):
        raise InputError(
            f"No hole was queued: assessors judge on {len(study.grades)} grades, so their labels cannot be "
            f"combined with {labels['title']}, which has {labels['grade_count']}."
        )
    open_count = queue_pairs(study, pair_ids) if pair_ids else 0
    unpooled_count = len(result["decisive_holes"]) - len(pair_ids)
    return {"queued": open_count, "closed": len(pair_ids) - open_count, "unpooled": unpooled_count}


def describe_queued_holes(result: Result, counts: dict[str, int]) -> str:
    """Return what `queue_holes` did, and what the user must do for the rest."""
    if "sample" in result:
        return "Nothing was queued: these scores are estimates. Add a wave with `sample` to settle more."
    if not any(counts.values()):
        return "No hole could change a verdict, so none was queued."
    sentences = [f"Queued {format_count(counts['queued'], 'pair')} for assessors, ahead of all others."]
    if counts["closed"]:
        closed = format_count(counts["closed"], "pair is", "pairs are")
        sentences.append(f"{closed} not open: already judged, being judged, skipped, or without text.")
    if counts["unpooled"]:
        sentences.append(describe_unpooled_holes(counts["unpooled"]))
    if counts["queued"] and HUMAN_SET_NAME not in (names := result["labels"]["names"]):
        sentences.append(f"To use their judgments, compare on the labels {', '.join(names)}, then human.")
    return " ".join(sentences)


def describe_unpooled_holes(count: int) -> str:
    """Return why `count` holes cannot be judged yet."""
    holes = format_count(count, "hole has", "holes have")
    return f"{holes} no pair in the study. Add the runs as a test collection, with their texts, to depth 10."
