"""Executing a planned removal, which deletes rows or undoes an import.

Every transaction leaves a consistent study, so an interrupted removal is finished by running it again.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import batched

from django.db.models import Count, Exists, F, OuterRef, QuerySet, Subquery
from django.db.models.functions import Greatest

from annotation.formats.errors import format_count
from annotation.importers.transactions import discard_unpublished, lock_imports
from annotation.judging import slots
from annotation.judging.completion import FINISHED_BATCH_HIT
from annotation.label_sets.loading import select_labels
from annotation.lifecycle import derived, exports
from annotation.lifecycle.chunks import (
    PAIRS_PER_CHUNK,
    delete_in_chunks,
    iterate_chunks,
    list_ids,
    write_chunk,
)
from annotation.lifecycle.plans import HAS_LABEL, RemovalPlan, plan_removal
from annotation.lifecycle.row_changes import revert_changes
from annotation.models import Adjudication, HitStatus, Judgment, Member, Payment, Study, Submission
from annotation.models.content import Batch, Document, Pair, Query
from annotation.models.labels import Label, LabelSet
from annotation.models.lifecycle import DeletedJudgment, DeletionExport, RowChange
from annotation.models.llm import LlmJudgment
from annotation.models.runs import RankedList, Run, Score
from annotation.studies import require_unarchived
from jobs.errors import InputError
from jobs.models import Job
from jobs.progress import Progress, ignore_progress

_ANSWER_FIELDS = (
    "pk",
    "status",
    "uts_label",
    "utsb_label",
    "benefit",
    "highlights",
    "marked_images",
    "reason",
    "note",
)


@dataclass
class RemovalResult:
    description: str
    counts: dict[str, int]
    export: DeletionExport | None = None
    notes: list[str] = field(default_factory=list)


def remove_data(
    study: Study, kind: str, target_id: int, *, typed_name: str = "", progress: Progress = ignore_progress
) -> RemovalResult:
    """Undo an import, or remove a query, pair, run or label set. Labels are exported first."""
    with lock_imports(progress):
        study.refresh_from_db()
        require_unarchived(study)
        plan = plan_removal(study, kind, target_id)
        label_hashes = _hash_labels(plan.pair_ids)  # before the count, which must cover every hashed label
        plan.require_confirmation(typed_name)
        result = RemovalResult(plan.description, plan.counts)
        if plan.label_count:
            result.export = exports.write_export(plan, progress, None)
        had_judged_set = study.label_sets.filter(counts_as_judged=True).exists()
        try:
            _delete_imported_labels(plan, progress)
            _delete_pairs(plan, label_hashes, result, progress, is_confirmed=bool(typed_name))
            _delete_runs(study, plan.run_ids, progress)
            _delete_queries(plan)
            if plan.batch_ids:
                if kept_count := revert_changes(study, plan.batch_ids, progress):
                    changes = format_count(kept_count, "change")
                    result.notes.append(f"Kept {changes} to rows that have been judged or edited since.")
                _delete_batches(study, plan.batch_ids)
            _delete_label_sets(study, plan.label_set_ids)
            if had_judged_set and (plan.batch_ids or plan.label_set_ids):
                slots.recount_slots(study)
        finally:
            derived.invalidate_results(study)
    return result


def _hash_labels(pair_ids: Sequence[int]) -> dict[int, int]:
    """Return a hash of the answers and the ruling of each pair that has any."""
    hashes: dict[int, int] = {}
    for chunk in batched(pair_ids, PAIRS_PER_CHUNK):
        answers = Judgment.stored.filter(HAS_LABEL, pair__in=chunk).values_list("pair", *_ANSWER_FIELDS)
        rulings = Adjudication.objects.filter(pair__in=chunk).values_list("pair", "utsb_label", "note")
        for pair_id, *values in [*answers, *rulings]:
            hashes[pair_id] = hashes.get(pair_id, 0) ^ hash(repr(values))
    return hashes


def _delete_imported_labels(plan: RemovalPlan, progress: Progress) -> None:
    """Delete the import's judgments and rulings on the pairs that stay, and reopen those pairs."""
    ruling_pair_ids = set(plan.ruling_pair_ids)
    for chunk in iterate_chunks(plan.relabelled_pair_ids, PAIRS_PER_CHUNK, progress, "Deleting labels"):
        rows = Judgment.stored.filter(pair__in=chunk).values_list("pk", "batch")
        judgment_ids = [pk for pk, batch_id in rows if batch_id in plan.batch_ids]
        with write_chunk(plan.study):
            Adjudication.objects.filter(pair__in=ruling_pair_ids.intersection(chunk)).delete()
            _delete_judgments(Judgment.stored.filter(pk__in=judgment_ids))
            slots.update_open_slots(plan.study, Pair.stored.filter(pk__in=chunk))


def _delete_pairs(
    plan: RemovalPlan, hashes: dict[int, int], result: RemovalResult, progress: Progress, is_confirmed: bool
) -> None:
    """Delete each pair only while its labels match `hashes`, which describes what has been exported."""
    study, pending_ids = plan.study, plan.pair_ids
    while True:
        changed_ids: list[int] = []
        for chunk in iterate_chunks(pending_ids, PAIRS_PER_CHUNK, progress, "Deleting pairs"):
            with write_chunk(study):
                current_hashes = _hash_labels(chunk)
                changed = {pk for pk in chunk if current_hashes.get(pk) != hashes.get(pk)}
                _delete_pair_rows(study, [pk for pk in chunk if pk not in changed])
            changed_ids += sorted(changed)
        if not changed_ids:
            return
        if not is_confirmed:
            raise InputError(
                f"Kept {format_count(len(changed_ids), 'pair')} that someone judged during the removal, and "
                "deleted the others. Start the removal again to see and confirm their labels."
            )
        pending_ids, hashes = changed_ids, _hash_labels(changed_ids)
        changed_plan = RemovalPlan(study, plan.description, changed_ids)
        result.export = exports.write_export(changed_plan, progress, result.export)
        result.notes = ["Labels that were given during the removal were also exported and deleted."]


def _delete_pair_rows(study: Study, pair_ids: list[int]) -> None:
    pairs = Pair.stored.filter(pk__in=pair_ids)
    document_ids = list(pairs.values_list("document", flat=True))
    Adjudication.objects.filter(pair__in=pair_ids).delete()
    _delete_judgments(Judgment.stored.filter(pair__in=pair_ids))
    derived.delete_scores_and_llm_labels(study, pairs)
    pairs.only("pk").delete()
    Document.stored.filter(pk__in=document_ids, pairs=None).only("pk").delete()


def _delete_judgments(judgments: QuerySet[Judgment]) -> None:
    """Delete `judgments`, but keep the record from which work done on this site is paid."""
    kept_fields = [field.attname for field in DeletedJudgment._meta.concrete_fields if not field.primary_key]
    local_rows = judgments.filter(batch=None).exclude(status=HitStatus.LEASED).values(*kept_fields)
    DeletedJudgment.objects.bulk_create(DeletedJudgment(**row) for row in local_rows)
    # `allowance` bounds a count of stored judgments, so a paid batch would otherwise get longer.
    batch_hits = judgments.filter(FINISHED_BATCH_HIT, member__allowance__isnull=False)
    for member_id, hit_count in batch_hits.values_list("member").annotate(Count("pk")):
        Member.objects.filter(pk=member_id).update(allowance=Greatest(F("allowance") - hit_count, 0))
    imported_member_ids = set(judgments.exclude(batch=None).values_list("member", flat=True))
    judgments.delete()
    unused_members = Member.objects.filter(pk__in=imported_member_ids, user=None)
    for model in (Judgment, DeletedJudgment, Payment, Submission):
        unused_members = unused_members.exclude(Exists(model._base_manager.filter(member=OuterRef("pk"))))
    unused_members.delete()


def _delete_runs(study: Study, run_ids: Sequence[int], progress: Progress) -> None:
    runs = Run.objects.filter(pk__in=run_ids)
    if run_ids:
        progress("Deleting runs")
        with write_chunk(study):
            runs.update(published=False, fingerprint="")
        delete_in_chunks(study, Score.objects.filter(run__in=run_ids))
        delete_in_chunks(study, RankedList.objects.filter(run__in=run_ids))
        delete_in_chunks(study, runs)


def _delete_queries(plan: RemovalPlan) -> None:
    """Delete the queries that have no pairs left, with their sets' labels and imported scores."""
    study = plan.study
    run_ids = list_ids(study.runs.all())
    for chunk in batched(plan.query_keys, PAIRS_PER_CHUNK):
        keys = [plan.query_keys[pk] for pk in chunk]
        ranked_lists = RankedList.objects.filter(run__in=run_ids, query_key__in=keys)
        if shortened_ids := set(ranked_lists.values_list("run", flat=True).distinct()):
            # The fingerprint identifies an imported run's contents; with it, a re-import would be skipped.
            with write_chunk(study):
                Run.objects.filter(pk__in=shortened_ids).update(fingerprint="")
        delete_in_chunks(study, ranked_lists)
        delete_in_chunks(study, Score.objects.filter(run__in=run_ids, query_key__in=keys))
        delete_in_chunks(study, select_labels(study).filter(query_key__in=keys))
        delete_in_chunks(study, Query.stored.filter(pk__in=chunk))
    if plan.pair_ids:
        runs = study.runs.filter(published=True)
        empty_ids = [run.pk for run in runs if not (run.scores.exists() or run.ranked_lists.exists())]
        delete_in_chunks(study, Run.objects.filter(pk__in=empty_ids))


def _delete_batches(study: Study, batch_ids: Sequence[int]) -> None:
    """Delete the batches, moving queries and documents that other pairs use to those pairs' import."""
    for model, pair_field in [(Query, "query"), (Document, "document")]:
        pairs = Pair.stored.filter(**{pair_field: OuterRef("pk")}).order_by("pk")
        rows = model._base_manager.filter(batch__in=batch_ids)
        delete_in_chunks(study, rows.filter(pairs=None))
        for chunk in batched(list_ids(rows), PAIRS_PER_CHUNK):
            with write_chunk(study):
                model._base_manager.filter(pk__in=chunk).update(batch=Subquery(pairs.values("batch")[:1]))
    _delete_set_labels(study, batch_ids)
    delete_in_chunks(study, RowChange.objects.filter(batch__in=batch_ids))
    batches = Batch.objects.filter(pk__in=batch_ids)
    jobs = Job.objects.filter(owner=study.owner_key)
    import_jobs = list(jobs.filter(pk__in=batches.values("job_id")))
    preview_jobs = jobs.filter(pk__in=[job.arguments.get("after") for job in import_jobs])
    derived.delete_jobs([*import_jobs, *preview_jobs])
    delete_in_chunks(study, batches)


def _delete_label_sets(study: Study, set_ids: Sequence[int]) -> None:
    """Hide each set in one transaction, by moving it to an unpublished batch, and then purge its rows."""
    for set_id in set_ids:
        with write_chunk(study):
            LabelSet.stored.filter(pk=set_id).update(batch=Batch.objects.create(study=study))
        replacements = RowChange.objects.filter(batch__study=study, model_name="labelset", key=set_id)
        batch_ids = list(replacements.values_list("batch", flat=True))
        delete_in_chunks(
            study, RowChange.objects.filter(batch__in=batch_ids, model_name__in=["label", "labelset"])
        )
        delete_in_chunks(study, LlmJudgment.objects.filter(label_set=set_id))
        discard_unpublished()


def _delete_set_labels(study: Study, batch_ids: Sequence[int]) -> None:
    """Delete the batches' labels. A set that they created moves to the next import that changed it."""
    delete_in_chunks(study, LlmJudgment.objects.filter(label_set__batch__in=batch_ids))
    delete_in_chunks(study, Label.stored.filter(batch__in=batch_ids))
    for label_set in LabelSet.stored.filter(batch__in=batch_ids):
        changes = RowChange.objects.filter(batch__study=study, model_name="labelset", key=label_set.pk)
        other_ids = {*label_set.labels.values_list("batch", flat=True).distinct()}
        other_ids.update(changes.values_list("batch", flat=True))
        if other_ids := other_ids.difference(batch_ids):
            with write_chunk(study):
                LabelSet.stored.filter(pk=label_set.pk).update(batch=min(other_ids))
