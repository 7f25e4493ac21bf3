"""List a study's label sets, rename one, or count it as already judged."""

from dataclasses import dataclass

from django.db.models import Count

from annotation.judging import slots
from annotation.label_sets import loading
from annotation.label_sets.storing import require_free_name
from annotation.models import LabelSet, LabelSource, Study, View
from annotation.models.labels import HUMAN_SET_NAME
from annotation.studies import require_unarchived


@dataclass(frozen=True)
class LabelSetSummary:
    name: str
    title: str
    source: str  # a `LabelSource`
    grades: int  # the size of the scale
    uts_labels: int
    utsb_labels: int
    queries: int  # that have a label
    counts_as_judged: bool
    id: int | None  # None for `human`


def summarise_label_sets(study: Study) -> list[LabelSetSummary]:
    """Return the size and settings of `human`, then of each stored set, oldest first."""
    return [_summarise_human(study), *map(summarise_label_set, study.label_sets.order_by("pk"))]


def summarise_label_set(label_set: LabelSet) -> LabelSetSummary:
    """Return the size and settings of a stored set."""
    counts = dict(label_set.labels.values_list("view").annotate(Count("pk")))
    return LabelSetSummary(
        label_set.name,
        label_set.title,
        label_set.source,
        label_set.grade_count,
        uts_labels=counts.get(View.UTS, 0),
        utsb_labels=counts.get(View.UTSB, 0),
        queries=label_set.labels.values("query_key").distinct().count(),
        counts_as_judged=label_set.counts_as_judged,
        id=label_set.pk,
    )


def _summarise_human(study: Study) -> LabelSetSummary:
    uts_pairs, utsb_pairs = (
        set(loading.select_counted_judgments(study, view).values_list("pair__query", "pair").distinct())
        | set(loading.select_rulings(study, view).values_list("pair__query", "pair"))
        for view in (View.UTS, View.UTSB)
    )
    return LabelSetSummary(
        HUMAN_SET_NAME,
        loading.get_human_title(study),
        LabelSource.HUMAN.value,
        len(study.grades),
        uts_labels=len(uts_pairs),
        utsb_labels=len(utsb_pairs),
        queries=len({query_id for query_id, _ in uts_pairs | utsb_pairs}),
        counts_as_judged=False,
        id=None,
    )


def rename_label_set(label_set: LabelSet, name: str) -> None:
    """Give the set the new `name`. Raise InputError if it is invalid or taken."""
    if name == label_set.name:
        return
    study = label_set.study
    require_unarchived(study)
    with study.lock_for_write():
        require_free_name(study, name)
        LabelSet.objects.filter(pk=label_set.pk).update(name=name)
    label_set.name = name


def set_counts_as_judged(label_set: LabelSet, *, counts_as_judged: bool) -> int:
    """Close or reopen the pairs that have a UTSB label in the set. Return how many pairs are then open."""
    study = label_set.study
    require_unarchived(study)
    with study.lock_for_write(changes_results=False):
        LabelSet.objects.filter(pk=label_set.pk).update(counts_as_judged=counts_as_judged)
    label_set.counts_as_judged = counts_as_judged
    slots.recount_slots(study)
    return study.pairs.filter(open_slots__gt=0).count()
