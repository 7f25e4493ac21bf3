"""The import lock, and short transactions that do not block assessors' writes."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from django.db import connection, models, transaction
from django.utils import timezone

from annotation.models import (
    Batch,
    Document,
    Judgment,
    Label,
    LabelSet,
    Pair,
    Query,
    RankedList,
    RowChange,
    Run,
    Study,
    StudyState,
)
from annotation.models.assets import PageLayout
from annotation.models.studies import DELETED_PREFIX, DRAFT_PREFIX
from jobs.locks import hold_lock
from jobs.progress import Progress

SQL_BATCH_SIZE = 500  # the most ids in one statement


@contextmanager
def lock_imports(progress: Progress) -> Iterator[None]:
    """Exclude other imports and deletions, and discard the rows of any import that was killed."""
    with hold_lock("import", lambda: progress("Waiting for other imports")):
        discard_unpublished()
        yield


@contextmanager
def open_short_transaction() -> Iterator[None]:
    """Run a transaction. On SQLite, then sleep as long, so that queued submits can take the lock."""
    with transaction.atomic():
        start = time.monotonic()
        yield
    if connection.vendor == "sqlite" and has_active_leases():
        time.sleep(time.monotonic() - start)


def has_active_leases() -> bool:
    """Return whether an assessor holds a lease in any open study."""
    open_studies = Study.objects.filter(state=StudyState.OPEN).values("pk")
    return Judgment.stored.filter(study__in=open_studies, lease_until__gt=timezone.now()).exists()


def discard_unpublished() -> None:
    """Delete unpublished batches with their rows, and draft studies."""
    for batch in Batch.objects.filter(published=False):
        for run in Run.objects.filter(study=batch.study_id, details__batch=batch.pk):
            delete_rows(RankedList, "run_id", run.pk)
            run.delete()
        for label_set in LabelSet.stored.filter(batch=batch):
            _delete_labels(label_set)
        PageLayout.objects.filter(document__batch=batch).only("pk").delete()  # of an interrupted clone
        batch_models: Sequence[type[models.Model]] = [
            RowChange,
            Judgment,
            Label,
            Pair,
            Document,
            Query,
        ]
        for model in batch_models:
            delete_rows(model, "batch_id", batch.pk)
        batch.delete()
    for draft in Study.stored.filter(slug__startswith=DRAFT_PREFIX).exclude(slug__startswith=DELETED_PREFIX):
        draft.delete()


def _delete_labels(label_set: LabelSet) -> None:
    """Delete the set's labels and whatever cascades from them, in short transactions."""
    labels = Label.stored.filter(label_set=label_set)
    while label_ids := list(labels.values_list("pk", flat=True)[:SQL_BATCH_SIZE]):
        with open_short_transaction():
            Label.stored.filter(pk__in=label_ids).delete()


def delete_rows(model: type[models.Model], column: str, value: int) -> None:
    """Delete the rows whose `column` equals `value` in short transactions, without cascading."""
    table = model._meta.db_table
    sql = f"DELETE FROM {table} WHERE id IN (SELECT id FROM {table} WHERE {column} = %s LIMIT 500)"
    while True:
        with open_short_transaction(), connection.cursor() as cursor:
            cursor.execute(sql, [value])
            if not cursor.rowcount:
                return
