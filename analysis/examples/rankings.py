"""One query's results and labels, in the order of each run."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from django.db.models import F, Q

from analysis import reports
from analysis.models import Report
from annotation.aggregation import aggregate_labels
from annotation.label_sets.loading import find_fallback_set
from annotation.models import Adjudication, Judgment, LabelSet, Query, Run, Study, View
from annotation.models.labels import HUMAN_SET_NAME
from annotation.rankings import load_ranking

ENGINE_ORDER = (F("rank").asc(nulls_last=True), "pk")


@dataclass
class AggregatedLabel:
    value: float
    name: str


@dataclass
class ResultRow:
    key: str
    pk: int | None = None  # none for a document that an imported run ranked, but that was not pooled
    rank: int | None = None
    title: str = ""
    url: str = ""
    uts: AggregatedLabel | None = None
    utsb: AggregatedLabel | None = None
    set_grade: int | None = None  # in the stored label set that the page shows
    adjudicated: bool = False
    judgments: int = 0
    matches: int = 0


@dataclass
class RankedRow:
    result: ResultRow
    rank_gain: int  # relative to the first run


def get_compared_runs(study: Study, report: Report | None) -> list[Run]:
    """Return the UTS and UTSB runs of `report`, or else the newest."""
    if report and report.uts_run and report.utsb_run:
        return [report.uts_run, report.utsb_run]
    return [run for run in reports.resolve_runs(study, reports.DEFAULT_SETTINGS) if run]


def get_label_set(study: Study, report: Report | None) -> LabelSet | None:
    """Return the stored set on which `report` scores the runs, or None for the study's own judgments."""
    name = report.settings.get("labels", "") if report else ""
    if name == HUMAN_SET_NAME:
        return None
    return study.label_sets.filter(name=name).first() or find_fallback_set(study)


def _get_set_grades(label_set: LabelSet | None, query: Query, doc_keys: Iterable[str]) -> dict[str, int]:
    if label_set is None:
        return {}
    labels = label_set.labels.filter(query_key=query.key, doc_key__in=doc_keys, view=View.UTSB)
    return dict(labels.values_list("doc_key", "grade"))


def list_results(
    query: Query, judgment_filter: Q, pair_filter: Q, label_set: LabelSet | None
) -> list[ResultRow]:
    """Return the pairs that match `pair_filter`, in the engine's order.

    `ResultRow.matches` counts the judgments that match `judgment_filter`.
    """
    grades = query.study.grades
    pairs = query.pairs.filter(pair_filter, check_only=False).order_by(*ENGINE_ORDER)
    rows = list(pairs.values_list("document__key", "pk", "rank", "title", "document__url"))
    doc_keys, pair_ids = [row[0] for row in rows], [row[1] for row in rows]
    judgments = Judgment.objects.counted().filter(pair__in=pair_ids)
    labels = list(judgments.values_list("pair", "uts_label", "utsb_label"))
    rulings = dict(Adjudication.objects.filter(pair__in=pair_ids).values_list("pair", "utsb_label"))
    uts = aggregate_labels((pair, label) for pair, label, _ in labels if label is not None)
    utsb = aggregate_labels(
        ((pair, label) for pair, _, label in labels if label is not None), rulings.items()
    )
    counts = Counter(pair for pair, _, _ in labels)
    matches = Counter(
        judgments.filter(judgment_filter).values_list("pair", flat=True) if judgment_filter else []
    )
    set_grades = _get_set_grades(label_set, query, doc_keys)

    def build_label(value: float | None) -> AggregatedLabel | None:
        if value is None:
            return None
        nearest = sorted({math.ceil(value - 0.5), math.floor(value + 0.5)})  # two grades for a half
        return AggregatedLabel(value, " / ".join(grades[grade]["name"] for grade in nearest))

    return [
        ResultRow(
            key,
            pk,
            rank,
            title,
            url,
            uts=build_label(uts.get(pk)),
            utsb=build_label(utsb.get(pk)),
            set_grade=set_grades.get(key),
            adjudicated=pk in rulings,
            judgments=counts[pk],
            matches=matches[pk],
        )
        for key, pk, rank, title, url in rows
    ]


def rank_documents(query: Query, runs: list[Run]) -> list[list[str]]:
    """Return each run's document ids in the report's order, with ties broken as in trec_eval."""
    ranked = [[key for key, _ in load_ranking(run, [query.key]).get(query.key, [])] for run in runs]
    if len(runs) == 2 and reports.get_run_names(*runs).is_page_effect:
        # Without a body both views are the same input, so our own rankers are not compared on it.
        with_body = query.pairs.filter(check_only=False).exclude(document__digest="")
        compared = set(with_body.values_list("document__key", flat=True)).intersection(ranked[-1])
        return [[key for key in keys if key in compared] for keys in ranked]
    return ranked


def list_top_results(
    query: Query, runs: list[Run], judgment_filter: Q, depth: int, label_set: LabelSet | None
) -> list[list[RankedRow]]:
    """Return the top `depth` results of each run."""
    ranked = rank_documents(query, runs)
    first_indexes = {key: index for index, key in enumerate(ranked[0])} if ranked else {}
    tops = [keys[:depth] for keys in ranked]
    top_keys = {key for top in tops for key in top}
    rows = list_results(query, judgment_filter, Q(document__key__in=top_keys), label_set)
    rows_by_key = {row.key: row for row in rows}
    unpooled = top_keys - rows_by_key.keys()
    grades = _get_set_grades(label_set, query, unpooled)
    rows_by_key |= {key: ResultRow(key, set_grade=grades.get(key)) for key in unpooled}
    return [
        [RankedRow(rows_by_key[key], first_indexes.get(key, index) - index) for index, key in enumerate(top)]
        for top in tops
    ]
