"""Selecting the pairs that a model has yet to judge, and loading what it is shown of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import batched
from typing import Any

from django.db.models import Exists, OuterRef, Q, QuerySet

from annotation.llm.config import RunOptions
from annotation.llm.prompts import PairInput
from annotation.models import Judgment, LabelSet, Pair, Study
from annotation.models.llm import LlmJudgment
from annotation.text.fields import format_fields
from annotation.text.hashing import hash_content

TRIAL_PAIR_COUNT = 10
_PAIRS_PER_READ = 100
_COLUMNS = (
    *("pk", "query__text", "query__description", "document__url", "document__digest"),
    *("title", "snippet", "snippet_made", "fields"),
)


@dataclass(frozen=True)
class PairSelection:
    pending_ids: list[int]  # pairs that were never tried, then failures, oldest first
    total_count: int  # of the pairs that the options select, pending or not


def select_pairs(study: Study) -> QuerySet[Pair]:
    """Return the pairs that can be judged. As for assessors, the two-step HIT needs a body."""
    pairs = study.pairs.filter(check_only=False)
    return pairs if study.is_one_step else pairs.exclude(document__digest="")


def count_pairs_without_body(study: Study) -> int:
    """Return the number of pairs that `select_pairs` omits for lack of a body."""
    return 0 if study.is_one_step else study.pairs.filter(check_only=False, document__digest="").count()


def _match_judged() -> Q:
    return Q(Exists(Judgment.objects.counted().filter(pair=OuterRef("pk"))))


def select_pending_pairs(
    study: Study, label_set: LabelSet | None, options: RunOptions, retry_before: datetime
) -> PairSelection:
    """Select the pairs with no judgment of their current text, or that failed before `retry_before`."""
    pairs = select_pairs(study).filter(_match_judged() if options.judged_only else Q())
    judgments = LlmJudgment.objects.filter(label_set=label_set) if label_set else LlmJudgment.objects.none()
    stored = {
        pair_id: (digest, failed_at if error else None)
        for pair_id, digest, error, failed_at in judgments.values_list(
            "pair", "input_digest", "error", "judged_at"
        )
    }
    new_ids, failures, total_count = [], [], 0
    for row in pairs.order_by("pk").values(*_COLUMNS)[: options.max_pairs].iterator():
        total_count += 1
        digest, failed_at = stored.get(row["pk"], (None, None))
        if digest is None or digest != _compute_row_digest(study, row):
            new_ids.append(row["pk"])
        elif failed_at and failed_at < retry_before:
            failures.append((failed_at, row["pk"]))
    return PairSelection([*new_ids, *(pair_id for _, pair_id in sorted(failures))], total_count)


def select_trial_pairs(study: Study) -> list[int]:
    """Return the same few random pairs each time, preferring those that people have judged."""
    pairs = select_pairs(study).annotate(is_judged=_match_judged()).order_by("-is_judged", "draw")
    return list(pairs.values_list("pk", flat=True)[:TRIAL_PAIR_COUNT])


def load_pair_inputs(study: Study, pair_ids: Sequence[int]) -> Iterator[PairInput]:
    """Yield the inputs of `pair_ids` in order, omitting pairs that have been removed."""
    for chunk in batched(pair_ids, _PAIRS_PER_READ):
        rows = {
            row["pk"]: row for row in Pair.stored.filter(pk__in=chunk).values(*_COLUMNS, "document__body")
        }
        for row in filter(None, map(rows.get, chunk)):
            result = _build_result(study, row)
            yield PairInput(row["pk"], result, row["document__body"], _compute_row_digest(study, row))


def load_input_digests(study: Study, pair_ids: Sequence[int]) -> dict[int, str]:
    """Return the current `PairInput.digest` of each of `pair_ids` that still exists."""
    rows = Pair.stored.filter(pk__in=pair_ids).values(*_COLUMNS)
    return {row["pk"]: _compute_row_digest(study, row) for row in rows}


def _build_result(study: Study, row: Any) -> dict[str, str]:
    # In one step the page is sent with the result, so a snippet that was cut from it adds nothing.
    is_snippet_redundant = study.is_one_step and row["snippet_made"]
    result = {
        "query": row["query__text"],
        "query_description": row["query__description"],
        "url": row["document__url"],
        "title": row["title"],
        "snippet": "" if is_snippet_redundant else row["snippet"],
        "fields": format_fields(row["fields"], study.result_fields),
    }
    return {name: value for name, value in result.items() if value}


def _compute_row_digest(study: Study, row: Any) -> str:
    return hash_content(_build_result(study, row), row["document__digest"])
