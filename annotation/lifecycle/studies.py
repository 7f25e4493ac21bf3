"""Renaming, archiving and deleting a study."""

from django.contrib.auth.models import User
from django.db import transaction
from django.utils import timezone

from annotation import models
from annotation.accounts.guests import delete_if_unused
from annotation.formats.errors import format_count, format_list
from annotation.importers import tasks
from annotation.importers.transactions import lock_imports
from annotation.lifecycle import derived, exports
from annotation.lifecycle.chunks import delete_in_chunks
from annotation.lifecycle.plans import plan_removal
from annotation.lifecycle.removal import RemovalResult
from annotation.models import DeletionExport, FormerSlug, Prolific, Role, Study, StudyState, Submission
from annotation.models.assets import PageLayout
from annotation.models.llm import LlmAnswer, LlmJudgment
from annotation.models.prolific import SUBMISSION_TIMEOUT
from annotation.models.studies import DELETED_PREFIX
from annotation.payments import sheet
from annotation.studies import require_free_slug
from jobs import attempts, queue
from jobs.errors import InputError
from jobs.models import SITE_OWNER, Job, State
from jobs.progress import Progress, ignore_progress

_EXPORT_ATTEMPTS = 3


def rename_study(study: Study, slug: str) -> None:
    """Change the slug. URLs with the former slug keep working, and so do imports that are queued."""
    with study.lock_for_write():
        study.refresh_from_db()
        if slug == study.slug:
            return
        require_free_slug(slug, renamed=study)
        FormerSlug.objects.update_or_create(slug=study.slug, defaults={"study": study})
        if study.title == study.slug:
            study.title = slug
        study.slug = slug
        study.save(update_fields=["slug", "title"])
        for job in Job.objects.filter(owner=study.owner_key, path=tasks.IMPORT_JOB_PATH):
            job.arguments["study"]["slug"] = slug
            job.save(update_fields=["arguments"])


def set_archived(study: Study, *, archived: bool) -> None:
    """Archive and close the study, or unarchive it and leave it closed."""
    with study.lock_for_write(changes_results=False):
        study.refresh_from_db()
        if archived:
            study.state, study.archived_at = StudyState.CLOSED, study.archived_at or timezone.now()
        else:
            study.archived_at = None
        study.save(update_fields=["state", "archived_at"])


def require_deletable(study: Study) -> None:
    """Raise if deleting `study` would lose someone's pay, or remove the data under a running job."""
    if amounts := [row.due for row in sheet.build_payment_sheet(study) if row.due]:
        raise InputError(
            f"Study {study.slug} still owes {sum(amounts)} to {format_count(len(amounts), 'assessor')}. "
            "Pay them and record it under Members > Payment first."
        )
    unfinished = Submission.objects.filter(
        prolific__study=study, outcome="", arrived_at__gt=timezone.now() - SUBMISSION_TIMEOUT
    )
    if submission_count := sum(submission.is_open for submission in unfinished):
        raise InputError(
            f"Study {study.slug} has {format_count(submission_count, 'Prolific submission')} from the last "
            "24 hours with no completion code yet. Close the study, and delete it once they end."
        )
    current_job = attempts.get_current_job()
    running = Job.objects.filter(owner=study.owner_key, state__in=[State.RUNNING, State.STOPPING])
    if titles := format_list(job.title for job in running if job != current_job):
        raise InputError(f"Study {study.slug} has running jobs: {titles}. Cancel them or wait first.")


def delete_study(study: Study, *, typed_name: str, progress: Progress = ignore_progress) -> RemovalResult:
    """Export the study's labels, hide it in one transaction, then purge its rows and files."""
    with lock_imports(progress):
        study.refresh_from_db()
        plan_removal(study, "study", study.pk).require_confirmation(typed_name)
        require_deletable(study)
        row, previous_state = Study.objects.filter(pk=study.pk), study.state
        row.update(state=StudyState.CLOSED)
        try:
            result = _export_and_hide(study, typed_name, progress)
        finally:
            row.update(state=previous_state)  # matches nothing once the study is hidden
        _purge_study(study, progress)
    return result


def _export_and_hide(study: Study, typed_name: str, progress: Progress) -> RemovalResult:
    """Repeat the export until `revision` is stable, since a closed study still accepts HITs in progress."""
    for _ in range(_EXPORT_ATTEMPTS):
        study.refresh_from_db()
        plan = plan_removal(study, "study", study.pk)
        plan.require_confirmation(typed_name)
        export = exports.write_export(plan, progress, None) if plan.label_count else None
        is_hidden = False
        try:
            require_deletable(study)
            is_hidden = _hide_if_unchanged(study)
        finally:
            if export and not is_hidden:
                exports.delete_export(export)
        if is_hidden:
            return RemovalResult(plan.description, plan.counts, export)
    raise InputError(f"Study {study.slug} kept changing during its export. Close it and retry in a minute.")


def _hide_if_unchanged(study: Study) -> bool:
    """Make the study unreachable and free its slug, unless its revision is newer than `study.revision`."""
    with transaction.atomic():
        unchanged = Study.objects.filter(pk=study.pk, revision=study.revision)
        if not unchanged.update(slug=f"{DELETED_PREFIX}{study.pk}"):
            return False
        attempts.confirm()
        admins = list(User.objects.filter(memberships__study=study, memberships__role=Role.ADMIN))
        other_users = list(User.objects.filter(memberships__study=study, memberships__role__lt=Role.ADMIN))
        for export in study.deletion_exports.all():
            export.admins.set(admins)
        study.deletion_exports.update(study=None)
        study.members.update(user=None)
        study.invitations.all().delete()
        study.former_slugs.all().delete()
        Prolific.objects.filter(study=study).delete()
        for job in Job.objects.filter(owner=study.owner_key, state=State.QUEUED):
            queue.cancel_job(job)
    for user in other_users:
        delete_if_unused(user)
    return True


def _purge_study(study: Study, progress: Progress) -> None:
    derived.study_deleted.send(Study, study=study)
    derived.delete_jobs(Job.objects.filter(owner=study.owner_key))
    # The large tables go first, in chunks, so that the final cascade is short.
    for model, study_lookup in [
        (models.Judgment, "study"),
        (models.Adjudication, "pair__study"),
        (models.DeletedJudgment, "member__study"),
        (models.Sighting, "member__study"),
        (models.Score, "run__study"),
        (models.RankedList, "run__study"),
        (models.RowChange, "batch__study"),
        (LlmJudgment, "label_set__study"),
        (LlmAnswer, "study"),
        (models.Label, "label_set__study"),
        (models.Pair, "study"),
        (PageLayout, "document__study"),
        (models.Document, "study"),
        (models.Query, "study"),
    ]:
        progress(f"Deleting {model._meta.verbose_name} rows")
        delete_in_chunks(study, model._base_manager.filter(**{study_lookup: study}))
    Study.stored.filter(pk=study.pk).delete()


def purge_deleted_studies(progress: Progress) -> None:
    """Finish each deletion that was interrupted, and discard any export that was never completed."""
    with lock_imports(progress):
        for study in Study.stored.filter(slug__startswith=DELETED_PREFIX):
            _purge_study(study, progress)
        for export in DeletionExport.objects.filter(storage_name=""):
            exports.delete_export(export)


def queue_pending_purge() -> None:
    """Queue `purge_deleted_studies` if there may be work for it."""
    has_hidden_study = Study.stored.filter(slug__startswith=DELETED_PREFIX).exists()
    if has_hidden_study or DeletionExport.objects.filter(storage_name="").exists():
        queue.start(f"{__name__}.purge_deleted_studies", owner=SITE_OWNER, title="Purge deleted studies")
