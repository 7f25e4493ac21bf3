"""Create label sets, and add labels to them in transactions that do not block assessors."""

import re
from collections.abc import Iterable, Mapping
from itertools import batched
from typing import Any

from annotation.formats.errors import quote_value
from annotation.judging import slots
from annotation.models import Batch, Label, LabelSet, LabelSource, Pair, Study, View
from annotation.models.labels import HUMAN_SET_NAME, MAX_SET_GRADES
from annotation.studies import require_unarchived
from jobs import attempts
from jobs.errors import InputError

_LABELS_PER_TRANSACTION = 200
_NAME_PATTERN = re.compile(r"\w[\w.:@+/-]{0,99}")


def validate_name(name: str) -> None:
    """Raise InputError unless `name` can name a stored label set."""
    if name.casefold() == HUMAN_SET_NAME:
        raise InputError(f"The name {HUMAN_SET_NAME} is reserved for the study's own judgments.")
    if not _NAME_PATTERN.fullmatch(name):
        raise InputError(
            "A label set's name has 1 to 100 letters, digits and the characters _ . : @ + / -, and starts "
            f"with a letter or digit; got {quote_value(name)}."
        )


def require_free_name(study: Study, name: str) -> None:
    """Raise InputError if `name` is invalid, or if `study` has a set of that name."""
    validate_name(name)
    if LabelSet.stored.filter(study=study, name=name).exists():
        raise InputError(f"Study {study.slug} already has a label set named {name}.")


def create_label_set(
    study: Study, name: str, *, source: str, grade_count: int, details: Mapping[str, Any] | None = None
) -> LabelSet:
    """Create an empty set that is visible at once. History lists it as an import, which can be undone.

    Raises:
        InputError: `name` is invalid or taken, or `study` is archived.
    """
    if not 2 <= grade_count <= MAX_SET_GRADES:
        raise InputError(f"grade_count must be from 2 to {MAX_SET_GRADES}; got {grade_count}.")
    label_set = LabelSet(
        study=study,
        name=name,
        source=LabelSource(source),
        grade_count=grade_count,
        details={**(details or {})},
    )
    with study.lock_for_write(changes_results=False):
        require_unarchived(study)
        require_free_name(study, name)
        label_set.batch = Batch.objects.create(
            study=study, source=f"label set {label_set.title}", published=True
        )
        label_set.save()
    return label_set


def add_labels(label_set: LabelSet, grades: Mapping[tuple[str, str], int], view: str = View.UTSB) -> None:
    """Store `grades`, keyed by (query_key, doc_key), replacing any that the set has for them in `view`.

    Inside a caller's transaction, the labels are committed with the caller's other rows.

    Raises:
        InputError: The set has been deleted.
        ValueError: A grade is outside the set's scale.
    """
    if invalid := [grade for grade in grades.values() if grade not in range(label_set.grade_count)]:
        raise ValueError(f"Grades must be from 0 to {label_set.top_grade}; got {invalid[0]!r}.")
    study = label_set.study
    for chunk in batched(grades.items(), _LABELS_PER_TRANSACTION):
        with study.lock_for_write():
            attempts.confirm()
            if not (current := LabelSet.objects.filter(pk=label_set.pk).first()):
                raise InputError(f"The label set {label_set.name} has been deleted.")
            shared = {"label_set": current, "batch_id": current.batch_id, "view": View(view)}
            Label.stored.bulk_create(
                [Label(query_key=query, doc_key=doc, grade=grade, **shared) for (query, doc), grade in chunk],
                update_conflicts=True,
                update_fields=["grade"],
                unique_fields=["label_set", "query_key", "doc_key", "view"],
            )
            if current.counts_as_judged:
                _update_slots(study, (key for key, _ in chunk))


def _update_slots(study: Study, keys: Iterable[tuple[str, str]]) -> None:
    query_keys, doc_keys = map(set, zip(*keys, strict=True))
    study.refresh_from_db(fields=["overlap", "overlap_share"])
    pairs = Pair.stored.filter(query__study=study, query__key__in=query_keys, document__key__in=doc_keys)
    slots.update_open_slots(study, Pair.stored.filter(pk__in=list(pairs.values_list("pk", flat=True))))
