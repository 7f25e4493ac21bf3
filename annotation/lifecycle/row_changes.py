"""Restoring the values that an import replaced, from its `RowChange` rows."""

from collections.abc import Sequence
from itertools import batched
from typing import Any

from django.apps import apps
from django.db.models import Q, QuerySet

from annotation.importers.changed_results import RESULT_CHANGE, list_recorded_judgments, restore_judgments
from annotation.judging import slots
from annotation.lifecycle import derived
from annotation.lifecycle.chunks import PAIRS_PER_CHUNK, iterate_chunks, list_ids, write_chunk
from annotation.lifecycle.queries import WAS_SHOWN, generate_snippets, store_snippets
from annotation.models import Batch, Judgment, LabelSet, Pair, RowChange, Study
from jobs.progress import Progress

_CHANGES_PER_CHUNK = 20
_PAIR_LOOKUPS = {"query": "query", "document": "document", "pair": "pk", "check": "pk"}
_FROZEN_FIELDS = {"text", "description", "url", "digest", "title", "snippet", "check_only"}
_FROZEN_FIELDS |= {"fields", "image", "picture"}
_PAGE_FIELDS = ("body", "snapshot")  # a change records no new value for these; `digest` identifies it


def revert_changes(study: Study, batch_ids: Sequence[int], progress: Progress) -> int:
    """Revert the changes of `batch_ids`, newest first. Return how many had to be kept."""
    changes = RowChange.objects.filter(batch__in=batch_ids).exclude(model_name="adjudication")
    change_ids, kept_count = list_ids(changes.exclude(model_name=RESULT_CHANGE))[::-1], 0
    for chunk in iterate_chunks(change_ids, _CHANGES_PER_CHUNK, progress, "Restoring earlier values"):
        affected_ids: set[int] = set()
        with write_chunk(study):
            study.refresh_from_db(fields=["overlap", "overlap_share"])
            pending = RowChange.objects.filter(pk__in=chunk).order_by("-pk")
            kept_count += sum(not _revert_change(study, change, affected_ids) for change in pending)
            pending.delete()
        for pair_ids in batched(affected_ids, PAIRS_PER_CHUNK):
            if snippets := generate_snippets(Pair.stored.filter(pk__in=pair_ids)):
                with write_chunk(study):
                    store_snippets(snippets)
    result_change_ids = list_ids(changes.filter(model_name=RESULT_CHANGE))[::-1]
    for chunk in iterate_chunks(result_change_ids, _CHANGES_PER_CHUNK, progress, "Restoring judgments"):
        with write_chunk(study):
            pending = RowChange.objects.filter(pk__in=chunk).order_by("-pk")
            for change in pending:
                restore_judgments(study, change)
            pending.delete()
    return kept_count


def _revert_change(study: Study, change: RowChange, affected_ids: set[int]) -> bool:
    """Return False if the row must keep its values. Add to `affected_ids` the pairs whose text changes."""
    manager = apps.get_model("annotation", change.model_name)._base_manager
    if change.new_values is None:
        if change.old_values and _has_owners(change.old_values):
            manager.bulk_create([manager.model(**change.old_values)], ignore_conflicts=True)
        return True
    row = manager.filter(**{change.key_field: change.key})
    expected = {name: value for name, value in change.new_values.items() if name not in _PAGE_FIELDS}
    if (current := row.values(*expected).first()) is None:
        return True
    lookup = _PAIR_LOOKUPS.get(change.model_name)
    pairs = Pair.stored.filter(**{lookup: change.key}) if lookup else Pair.stored.none()
    is_shown = not _FROZEN_FIELDS.isdisjoint(expected)
    if current != expected or (is_shown and _is_in_use(change, pairs)):
        return False
    if change.old_values is None:
        row.delete()
    else:
        row.update(**change.old_values)
    if is_shown:
        derived.delete_scores_and_llm_labels(study, pairs)
        affected_ids.update(pairs.values_list("pk", flat=True))
    if lookup:
        slots.update_open_slots(study, pairs)
    return True


def _has_owners(label: dict[str, Any]) -> bool:
    """Return whether the batch and the set of a deleted `Label` still exist."""
    has_batch = Batch.objects.filter(pk=label["batch_id"]).exists()
    return has_batch and LabelSet.objects.filter(pk=label["label_set_id"]).exists()


def _is_in_use(change: RowChange, pairs: QuerySet[Pair]) -> bool:
    """Return whether someone has been shown the new values, or assessors need them to judge `pairs`."""
    old_values: dict[str, Any] = change.old_values or {}
    if old_values.get("text") == "" and pairs.exclude(document__digest="").exists():
        return True
    judgments = Judgment.stored.filter(WAS_SHOWN, pair__in=pairs.values("pk"))
    judgments = judgments.exclude(pk__in=list_recorded_judgments(change.batch_id, pairs))
    return judgments.filter(Q(batch=None) | Q(batch__gt=change.batch_id)).exists()
