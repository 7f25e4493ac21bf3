"""The tables of label sets: a stored set with both views, and qrels with each label's origin."""

from collections.abc import Iterator, Sequence
from itertools import batched
from typing import Any, NamedTuple

from django.db.models import QuerySet

from annotation.exporters.tables import ExportTable
from annotation.label_sets.loading import (
    LoadedLabels,
    PairKey,
    find_label_set,
    select_counted_judgments,
    select_rulings,
)
from annotation.llm.exports import EXTRA_COLUMNS, load_extra_cells
from annotation.models import Label, LabelSet, LabelSource, Study, View
from annotation.models.labels import HUMAN_SET_NAME

_QUERIES_PER_BATCH = 50
_ORIGIN_COLUMNS = ["label_set", "label_source", "grades"]


class LabelOrigin(NamedTuple):
    set_name: str
    source: str  # a `LabelSource`, or "simulated"


def find_origins(study: Study, names: Sequence[str], view: str) -> dict[PairKey, LabelOrigin]:
    """Return the origin of each pair's label: the first of the sets `names` that has the pair."""
    origins: dict[PairKey, LabelOrigin] = {}
    for name in reversed(names):
        if name == HUMAN_SET_NAME:
            key_fields = "pair__query__key", "pair__document__key"
            judgments = select_counted_judgments(study, view)
            for rows, source in [
                (select_rulings(study, view), LabelSource.HUMAN.value),
                (judgments, LabelSource.HUMAN.value),
                (judgments.filter(member__simulated=True), "simulated"),
            ]:
                origins |= dict.fromkeys(rows.values_list(*key_fields).iterator(), LabelOrigin(name, source))
        else:
            label_set = find_label_set(study, name)
            keys = label_set.labels.filter(view=view).values_list("query_key", "doc_key")
            origins |= dict.fromkeys(keys, LabelOrigin(name, label_set.source))
    return origins


def iter_qrels(study: Study, labels: LoadedLabels, view: str) -> Iterator[tuple[PairKey, int, LabelOrigin]]:
    """Yield each label with its origin: in the order of import for `human` alone, and otherwise by id."""
    origins = find_origins(study, labels.names, view)
    if labels.names == (HUMAN_SET_NAME,):
        keys = list(study.pairs.order_by("query", "pk").values_list("query__key", "document__key"))
    else:
        keys = sorted(labels.grades)
    for key in keys:
        if key in labels.grades and key in origins:
            yield key, labels.grades[key], origins[key]


def build_qrels_table(study: Study, labels: LoadedLabels, view: str) -> ExportTable:
    """Return a row for each of `labels`. Those of `human` also have the aggregation's confidence."""
    columns = ["query_id", "doc_id", "label" if view == View.UTSB else "uts_label", *_ORIGIN_COLUMNS]
    rows = (
        (*key, grade, *origin, labels.grade_count)
        + ((labels.aggregate, labels.confidences[key]) if origin.set_name == HUMAN_SET_NAME else (None, None))
        for key, grade, origin in iter_qrels(study, labels, view)
    )
    return ExportTable([*columns, "aggregate", "confidence"], rows)


def build_set_table(label_set: LabelSet, labels: QuerySet[Label] | None = None) -> ExportTable:
    """Return a row for each pair of `labels` (default: the whole set), with its grade in each view.

    There is no `assessor` column, so that an import never takes the rows for people's judgments.
    """
    columns = ["query_id", "doc_id", "uts_label", "utsb_label", *_ORIGIN_COLUMNS]
    columns += ["model", *EXTRA_COLUMNS] if label_set.details else []
    return ExportTable(
        columns, _iter_set_rows(label_set, label_set.labels.all() if labels is None else labels)
    )


def _iter_set_rows(label_set: LabelSet, labels: QuerySet[Label]) -> Iterator[tuple[Any, ...]]:
    origin = label_set.name, label_set.source, label_set.grade_count
    query_keys = sorted(labels.values_list("query_key", flat=True).distinct())
    for chunk in batched(query_keys, _QUERIES_PER_BATCH):
        grades: dict[PairKey, dict[str, int]] = {}
        rows = labels.filter(query_key__in=chunk).values_list("query_key", "doc_key", "view", "grade")
        for query_key, doc_key, view, grade in rows:
            grades.setdefault((query_key, doc_key), {})[view] = grade
        extra_cells = load_extra_cells(label_set, chunk) if label_set.details else {}
        for key in sorted(grades):
            row: tuple[Any, ...] = *key, grades[key].get(View.UTS), grades[key].get(View.UTSB), *origin
            if label_set.details:
                row += label_set.details.get("model"), *extra_cells.get(key, [None] * len(EXTRA_COLUMNS))
            yield row
