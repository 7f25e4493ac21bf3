"""Loading the label sets that `judge` made, with both labels, the benefit and the highlights."""

from typing import TypedDict

from django.db.models import QuerySet

from annotation.models import LabelSet, Study
from annotation.models.llm import LlmJudgment


class LlmJudgmentRow(TypedDict):
    query_id: str
    doc_id: str
    uts_label: int | None  # None in a one-step study
    utsb_label: int
    benefit: str  # a `Benefit`; "" in a one-step study, or if the model stated none that fits its labels
    highlights: list[list[int]] | None  # kept whatever the benefit
    unmatched_quotes: int
    truncated: bool
    truncated_at: int | None
    uts_explanation: str
    explanation: str


def list_llm_label_sets(study: Study) -> QuerySet[LabelSet]:
    """Return the sets that `judge` made, newest first. A set may have no labels yet."""
    return study.label_sets.filter(details__has_key="prompt").order_by("-pk")


def find_llm_label_set(study: Study, name: str) -> LabelSet | None:
    """Return the set `name` if `judge` made it, or else None."""
    return list_llm_label_sets(study).filter(name=name).first()


def load_llm_judgments(label_set: LabelSet) -> list[LlmJudgmentRow]:
    """Return the judgments that have labels, in the order of their pairs."""
    judgments = LlmJudgment.objects.filter(label_set=label_set, error="", pair__check_only=False)
    rows = judgments.order_by("pair").values(
        *("pair__query__key", "pair__document__key", "pair__document__digest", "body_digest"),
        *("uts_label", "utsb_label", "benefit", "highlights", "unmatched_quote_count", "truncated_at"),
        *("uts_explanation", "explanation"),
    )
    return [
        LlmJudgmentRow(
            query_id=row["pair__query__key"],
            doc_id=row["pair__document__key"],
            uts_label=row["uts_label"],
            utsb_label=row["utsb_label"],
            benefit=row["benefit"],
            highlights=row["highlights"] if row["body_digest"] == row["pair__document__digest"] else None,
            unmatched_quotes=row["unmatched_quote_count"],
            truncated=row["truncated_at"] is not None,
            truncated_at=row["truncated_at"],
            uts_explanation=row["uts_explanation"],
            explanation=row["explanation"],
        )
        for row in rows.iterator()
    ]
