"""The judgments and run scores of one pair."""

from typing import Any, NamedTuple

from analysis.examples.rankings import rank_documents
from annotation.models import HitKind, HitStatus, Judgment, Pair, Run, View
from annotation.rankings import load_ranking


class JudgmentDetails(NamedTuple):
    judgment: Judgment
    uts: str
    utsb: str
    quotes: list[tuple[int, int, str]]
    omission_reason: str  # empty if the judgment is counted


class RunScoreRow(NamedTuple):
    run: Run
    rank: int
    score: float
    tokens: int | None
    stop: int | None


def list_judgments(pair: Pair, *, with_checks: bool) -> list[JudgmentDetails]:
    """Return the pair's judgments, counted ones first."""
    names: dict[int | None, str] = {n: grade["name"] for n, grade in enumerate(pair.study.grades)}
    judgments = pair.judgments.exclude(status=HitStatus.LEASED).select_related("member").order_by("pk")
    rows = [
        JudgmentDetails(
            judgment,
            names.get(judgment.uts_label, ""),
            names.get(judgment.utsb_label, ""),
            [(start, end, pair.document.body[start:end]) for start, end in judgment.highlights or []],
            _get_omission_reason(judgment),
        )
        for judgment in (judgments if with_checks else judgments.filter(kind=HitKind.STUDY))
    ]
    return sorted(rows, key=lambda row: bool(row.omission_reason))


def _get_omission_reason(judgment: Judgment) -> str:
    reasons = {
        "Result changed": judgment.superseded > 0,
        "Skipped": judgment.status == HitStatus.SKIPPED,
        "Unfinished": judgment.status == HitStatus.LOCKED,
        judgment.get_kind_display(): judgment.kind != HitKind.STUDY,
        "Excluded": judgment.member.excluded,
        "Late": judgment.late,
    }
    return next((reason for reason, applies in reasons.items() if applies), "")


def list_llm_judgments(pair: Pair) -> list[dict[str, Any]]:
    """Return the answers that `judge` stored for the pair, with the `spans` of their quotes."""
    grades, document = pair.study.grades, pair.document
    rows = []
    for judgment in pair.llm_judgments.filter(error="").select_related("label_set").order_by("label_set"):
        label_set, row = judgment.label_set, judgment.to_json(document.body, document.digest)
        for view in View.values:
            if (label := row[f"{view}_label"]) is not None:
                is_on_scale = label_set.grade_count == len(grades)
                row[view] = grades[label]["name"] if is_on_scale else f"{label} of {label_set.top_grade}"
        row["spans"] = list(zip(judgment.get_highlights(document.digest), row["quotes"], strict=True))
        row["benefit"] = judgment.get_benefit_display()
        rows.append(row | {"label_set": label_set, "is_outdated": judgment.is_outdated})
    return rows


def list_run_scores(pair: Pair, runs: list[Run]) -> list[RunScoreRow]:
    """Return the pair's rank and score in each of `runs` that ranks it."""
    key = pair.document.key
    return [
        RunScoreRow(run, keys.index(key) + 1, *_load_score(run, pair.query.key, key))
        for run, keys in zip(runs, rank_documents(pair.query, runs), strict=True)
        if key in keys
    ]


def _load_score(run: Run, query_key: str, doc_key: str) -> tuple[float, int | None, int | None]:
    """Return the score of a result of `run`, and a ranker's `tokens` and `stop`."""
    if run.view:
        return run.scores.values_list("score", "tokens", "stop").get(query_key=query_key, doc_key=doc_key)
    return dict(load_ranking(run, [query_key])[query_key])[doc_key], None, None
