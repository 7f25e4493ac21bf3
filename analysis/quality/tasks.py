"""The jobs of the Quality pages: computing an audit, and opening uncertain pairs for one more assessor."""

import json
from typing import Any

import pandas as pd
from django.db import transaction
from django.db.models import Q

from analysis.llm_loading import list_model_sets
from analysis.models import Audit
from analysis.quality.assessors import assessors
from analysis.quality.confusion import count_confusions
from analysis.quality.queues import CONFIDENCE_THRESHOLDS, MAX_QUEUE_LENGTH
from analysis.stats import PAIR
from analysis.stats.agreement import compute_disagreement
from annotation.aggregation.study import aggregate_study
from annotation.judging import slots
from annotation.models import HitKind, HitStatus, Judgment, LabelSet, Study, View
from annotation.models.judgments import STEP_TIME_FIELDS
from jobs import attempts
from jobs.progress import Progress

_COLUMNS = ["member", "pair", "kind", "served_as", "uts_label", "utsb_label", "benefit", *STEP_TIME_FIELDS]


def compute_audit(progress: Progress, study_id: int) -> dict[str, int]:
    """Store the study's `Audit`, and return the counts of assessors, flagged assessors and disputes."""
    study = Study.objects.get(pk=study_id)
    progress("Reading judgments")
    judgments, pairs = _load_judgments(study), _load_graded_pairs(study)
    progress("Comparing assessors")
    # Practice must not count against an assessor, even where the answer became a label.
    assessed = judgments[judgments["served_as"] != HitKind.PRACTICE]
    table = assessors(assessed, pass_mark=study.pass_mark, one_step=study.is_one_step)
    graded = assessed[assessed["kind"] == HitKind.STUDY].merge(pairs[["grade", "is_ruled"]].reset_index())
    confusions = count_confusions(graded, len(study.grades))
    table["confusion"] = pd.Series(
        [confusions.get(assessor) for assessor in table.index], table.index, object
    )

    unruled = pairs[~pairs["is_ruled"]]
    is_counted = (judgments["kind"] == HitKind.STUDY) & ~judgments["excluded"]
    counted = judgments[is_counted & judgments["pair"].isin(unruled.index)]
    disagreements = compute_disagreement(counted, ["pair"])
    disagreements = disagreements[disagreements > 1e-9].round(3).sort_values(ascending=False, kind="stable")
    confidences = _select_extendable_pairs(study, unruled)[["grade", "confidence"]]
    uncertain = {limit: _select_uncertain_pairs(confidences, limit) for limit in CONFIDENCE_THRESHOLDS}
    fields = {
        "revision": study.revision,
        "assessors": json.loads(table.reset_index().to_json(orient="records")),
        "disputed": len(disagreements),
        "disputes": list(disagreements.head(MAX_QUEUE_LENGTH).items()),
        "uncertain": list(uncertain[max(uncertain)].head(MAX_QUEUE_LENGTH).itertuples(name=None)),
        "uncertain_counts": {threshold: len(rows) for threshold, rows in uncertain.items()},
        "model_disputes": {
            label_set.pk: _find_model_disputes(label_set, unruled, counted)
            for label_set in list_model_sets(study)
        },
    }
    with transaction.atomic():
        attempts.confirm()
        Audit.objects.update_or_create(study=study, defaults=fields)
    flagged_count = sum(map(bool, table["flags"]))
    return {"assessors": len(table), "flagged": flagged_count, "disputed": len(disagreements)}


def request_extra_judgments(progress: Progress, study_id: int, threshold: int) -> dict[str, int]:
    """Open each pair whose confidence is below `threshold` per cent for one more assessor; count them."""
    study = Study.objects.get(pk=study_id)
    progress("Finding uncertain pairs")
    pairs = _select_uncertain_pairs(_select_extendable_pairs(study, _load_graded_pairs(study)), threshold)
    opened_count = slots.request_extra_judgment(study, pairs.index.tolist())
    compute_audit(progress, study_id)
    return {"opened": opened_count}


def _load_graded_pairs(study: Study) -> pd.DataFrame:
    """Return the keys, UTSB `grade`, `confidence` and `is_ruled` of each pair that has a grade, by its pk."""
    grades = aggregate_study(study, View.UTSB)
    pairs = study.pairs.order_by("pk").values_list("pk", "query__key", "document__key", "adjudication")
    rows = [
        (pk, query, doc, *grades[query, doc], ruling_id is not None)
        for pk, query, doc, ruling_id in pairs
        if (query, doc) in grades
    ]
    types = {"pair": "int64"} | dict.fromkeys(PAIR, "str")
    types |= {"grade": "int64", "confidence": "float64", "is_ruled": "bool"}
    return pd.DataFrame(rows, columns=list(types)).astype(types).set_index("pair")


def _select_extendable_pairs(study: Study, pairs: pd.DataFrame) -> pd.DataFrame:
    """Return the `pairs` that can be assigned and await no judgment, so that a second request adds none."""
    is_unavailable = Q(open_slots__gt=0) | Q(skips__gte=slots.SKIP_LIMIT) | slots.match_missing_content(study)
    leased = study.judgments.filter(lease_until__isnull=False).values_list("pair", flat=True)
    unavailable = study.pairs.filter(is_unavailable).values_list("pk", flat=True)
    return pairs[~pairs.index.isin([*unavailable, *leased])]


def _select_uncertain_pairs(pairs: pd.DataFrame, threshold: int) -> pd.DataFrame:
    return pairs[pairs["confidence"] < threshold / 100].sort_values("confidence", kind="stable")


def _find_model_disputes(label_set: LabelSet, pairs: pd.DataFrame, judgments: pd.DataFrame) -> dict[str, Any]:
    """Return the `count` of `pairs` that the model grades differently, and the top `pairs` with its grade.

    They are sorted by the distance from the assessors' mean label, and then by the number of assessors.
    """
    labels = label_set.labels.filter(view=View.UTSB).values_list("query_key", "doc_key", "grade")
    model_grades = pd.DataFrame(list(labels), columns=[*PAIR, "model"]).astype(dict.fromkeys(PAIR, "str"))
    summary = judgments["utsb_label"].astype(float).groupby(judgments["pair"]).agg(["mean", "size"])
    rows = pairs.join(summary).reset_index(names="pair").merge(model_grades)
    rows["distance"] = (rows["model"] - rows["mean"]).abs()
    rows = rows[rows["model"] != rows["grade"]]
    top = rows.sort_values(["distance", "size"], ascending=False).head(MAX_QUEUE_LENGTH)
    return {"count": len(rows), "pairs": top[["pair", "model"]].to_numpy().tolist()}


def _load_judgments(study: Study) -> pd.DataFrame:
    finished = Judgment.objects.filter(study=study, status=HitStatus.FINISHED)
    rows = finished.filter(Q(kind=HitKind.STUDY, late=False) | Q(kind=HitKind.GOLD)).values_list(*_COLUMNS)
    # A gold answer that also counts as a study label has a row of each kind.
    gold_columns = ["served_as" if column == "kind" else column for column in _COLUMNS]
    counted_gold = finished.filter(served_as=HitKind.GOLD).values_list(*gold_columns)
    table = pd.DataFrame.from_records([*rows, *counted_gold], columns=_COLUMNS)
    checks = {check.pair_id: check for check in study.checks.all()}
    gold = table[(table["kind"] == HitKind.GOLD) & table["pair"].isin(checks)]
    labels = gold[["pair", "uts_label", "utsb_label"]].itertuples(index=False)
    answers = [(checks[pair], uts, utsb) for pair, uts, utsb in labels]
    return table.assign(
        assessor=table["member"],
        query_id=0,
        doc_id=table["pair"],
        excluded=table["member"].isin(list(study.members.filter(excluded=True).values_list("pk", flat=True))),
        seconds=table[STEP_TIME_FIELDS].astype(float).sum(axis=1, min_count=1) / 1000,
        correct=pd.Series(
            [check.accepts_labels(uts, utsb) for check, uts, utsb in answers], gold.index, float
        ),
        misled=pd.Series(
            [uts not in [None, *check.utsb_accepted] for check, uts, _ in answers], gold.index, float
        ),
    )
