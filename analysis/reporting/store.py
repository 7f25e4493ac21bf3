"""The store for reports, probes, interventions and experiments: each is a row with a zip of its files."""

import uuid
from collections.abc import Callable, Iterable
from typing import Any

from django.core.files.base import ContentFile
from django.core.files.storage import default_storage
from django.db import transaction
from django.db.models import QuerySet

from jobs import attempts
lazy from analysis.reporting.archive import build_zip


def save_result(
    row: Any, files: Iterable[tuple[str, bytes]], *, fill: Callable[[], None] | None = None
) -> None:
    """Save `row` with `files` zipped into `row.archive`. If the job is cancelled or fails, keep neither.

    `fill` writes dependent rows, outside any transaction; `row.published` is set once it has returned.
    """
    row.archive.save(f"{uuid.uuid4().hex}.zip", ContentFile(build_zip(files)), save=False)
    try:
        if fill:
            row.save()
            fill()
            row.published = True
        with row.study.lock_for_write(changes_results=False) if fill else transaction.atomic():
            attempts.confirm()
            row.save(update_fields=["published"] if fill else None)
    except BaseException:
        delete_result(row)
        raise


def delete_result(row: Any) -> None:
    """Delete `row`, if it was saved, and its archive."""
    row.archive.delete(save=False)
    type(row).objects.filter(pk=row.pk).delete()


def delete_archives(rows: QuerySet[Any]) -> None:
    """Delete the archives of `rows`, and leave the rows."""
    for storage_name in filter(None, rows.values_list("archive", flat=True)):
        default_storage.delete(storage_name)
