"""Store an import atomically without blocking assessors.

New rows are inserted in short transactions under an unpublished batch. A final transaction updates stored
rows and publishes the batch. The next import deletes whatever a killed import left unpublished.
"""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import batched
from typing import Any, Protocol

from django.contrib.auth.models import User
from django.db import DatabaseError, connection, models, transaction

from annotation.formats.options import get_read_options
from annotation.importers import transactions
from annotation.importers.summary import ImportSummary
from annotation.models import Batch, Member, RowChange, Study
from annotation.models.studies import DRAFT_PREFIX
from annotation.studies import add_admins, require_unarchived
from annotation.text.tokens import normalise_text
from jobs import attempts
from jobs.errors import InputError
from jobs.progress import Progress

_CHUNK_ROWS, _CHUNK_CHARACTERS = 1000, 4_000_000
_PUBLISH_SECONDS = 0.4
_CONVERTED_FIELD_TYPES = (models.UUIDField, models.DateTimeField, models.JSONField)


class ImportPart(Protocol):
    """One kind of row in an import. Its constructor validates the input against the study."""

    summary: ImportSummary
    has_work: bool

    def write(self) -> None:
        """Insert the new rows under the unpublished batch."""

    def publish(self) -> None:
        """Update stored rows, in the transaction that publishes the batch."""


class StagedImport:
    def __init__(self, study: Study, source: str, progress: Progress, *, group: str, undoable: bool) -> None:
        self.study, self.source, self._progress = study, source, progress
        self.creator: User | None = None  # the admin of a new study; None for the site's admins
        self._group, self._undoable = group, undoable
        self._slug = study.slug
        self._deadline = 0.0

    @cached_property
    def batch(self) -> Batch:
        if self.study.pk is None:
            self.study.slug = DRAFT_PREFIX + "study"
            self.study.save()
        job_id = job.pk if (job := attempts.get_current_job()) else None
        source = normalise_text(self.source)
        return Batch.objects.create(study=self.study, source=source, group=self._group, job_id=job_id)

    @cached_property
    def draft_member_study(self) -> Study:
        """A hidden study that holds new members until the batch is published."""
        return Study.stored.create(slug=DRAFT_PREFIX + "members")

    def insert_rows(
        self,
        model: type[models.Model],
        rows: Iterable[dict[str, Any]],
        total: int,
        on_chunk: Callable[[list[dict[str, Any]]], None] | None = None,
    ) -> None:
        """Insert `rows`, keyed by column name. `on_chunk` runs in the transaction of each chunk."""
        if not total:
            return
        fields = [field for field in model._meta.concrete_fields if not field.primary_key]
        shared = {"batch_id": self.batch.pk, "study_id": self.study.pk}
        defaults = {field.attname: shared.get(field.attname, field.get_default()) for field in fields}
        factories = {field.attname: field.default for field in fields if field.has_default()}
        factories = {name: default for name, default in factories.items() if callable(default)}
        converted_fields = [field for field in fields if isinstance(field, _CONVERTED_FIELD_TYPES)]
        names = ", ".join(connection.ops.quote_name(str(field.column)) for field in fields)
        sql = f"INSERT INTO {model._meta.db_table} ({names}) VALUES ({', '.join(['%s'] * len(fields))})"
        database = transaction.get_connection()

        def make_parameters(row: dict[str, Any]) -> tuple[Any, ...]:
            full_row = defaults | {name: make() for name, make in factories.items() if name not in row} | row
            for field in converted_fields:
                full_row[field.attname] = field.get_db_prep_save(full_row[field.attname], database)
            return tuple(full_row.values())

        inserted_count = 0
        for chunk in _chunk_by_size(rows):
            self._progress(f"Storing {model._meta.verbose_name} rows", inserted_count, total)
            parameters = list(map(make_parameters, chunk))
            with transactions.open_short_transaction(), connection.cursor() as cursor:
                cursor.executemany(sql, parameters)
                if on_chunk:
                    on_chunk(chunk)
            inserted_count += len(chunk)

    def record_changes(
        self, model: type[models.Model], changes: Mapping[int, dict[str, Any] | None], key_field: str = "id"
    ) -> None:
        """Save the values that `ImportPart.publish` will replace, so that the import can be undone.

        Call it in `ImportPart.write`. `changes` maps each row's `key_field` to its new values, as JSON, or to
        None if the row will be deleted. A row that does not exist yet is recorded as created.
        """
        if self._undoable:
            self.insert_rows(RowChange, _read_row_changes(model, changes, key_field), len(changes))

    def commit_parts(self, parts: Sequence[ImportPart], *, preview: bool) -> ImportSummary:
        """Write and publish `parts` unless `preview`, and return their merged summary."""
        get_read_options().check_columns_applied()
        if not preview and (active_parts := [part for part in parts if part.has_work]):
            for part in active_parts:
                part.write()
            with self.study.lock_for_write():
                self._deadline = time.monotonic() + _PUBLISH_SECONDS
                attempts.confirm()
                self._publish()
                for part in active_parts:
                    part.publish()
        summary = ImportSummary()
        for part in parts:
            summary.counts |= part.summary.counts
            summary.notes += part.summary.notes
            summary.sample = summary.sample or part.summary.sample
        return summary

    def _publish(self) -> None:
        if "batch" in self.__dict__:
            Batch.objects.filter(pk=self.batch.pk).update(published=True)
        if "draft_member_study" in self.__dict__:
            Member.objects.filter(study=self.draft_member_study).update(study=self.study)
        if self.study.slug != self._slug:
            self.study.slug = self._slug
            self.study.save(update_fields=["slug"])
            add_admins(self.study, self.creator)

    def iterate_within_deadline[Item](self, items: Iterable[Item]) -> Iterator[Item]:
        """Yield `items`. Raise InputError if publishing exceeds its deadline while a lease is active."""
        for item in items:
            if time.monotonic() > self._deadline:
                if transactions.has_active_leases():
                    raise InputError(
                        f"{self.source}: it changes too much of what is stored to do so while people are "
                        "judging. Pause the studies that they work on, or import it in parts."
                    )
                self._deadline = float("inf")
            yield item


@contextmanager
def stage_import(
    study: Study, source: str, progress: Progress, *, group: str = "", undoable: bool = True
) -> Iterator[StagedImport]:
    """Take the import lock and yield a `StagedImport`. An unsaved `study` is created on publishing.

    Imports with the same non-empty `group` are listed and undone as one. With `undoable=False`, changes to
    stored rows are not recorded.
    """
    with transactions.lock_imports(progress):
        if study.pk is None and (existing := Study.objects.filter(slug=study.slug).first()):
            if len({(len(each.grades), each.overlap, each.protocol) for each in (existing, study)}) > 1:
                raise InputError(f"Study {study.slug} has just been made, with other settings.")
            study.pk, study._state.adding = existing.pk, False
        if study.pk:
            if not Study.objects.filter(pk=study.pk).exists():
                raise InputError(f"Study {study.slug} has been deleted.")
            study.refresh_from_db()
            require_unarchived(study)
        try:
            yield StagedImport(study, source, progress, group=group, undoable=undoable)
        finally:
            with suppress(DatabaseError):  # for example a full disk; the next import cleans up
                transactions.discard_unpublished()


def _read_row_changes(
    model: type[models.Model], changes: Mapping[int, dict[str, Any] | None], key_field: str
) -> Iterator[dict[str, Any]]:
    """Yield the fields of a `RowChange` for each entry of `changes`."""
    all_fields = [field.attname for field in model._meta.concrete_fields]
    for keys in batched(changes, 100):
        fields = {key: list(changes[key] or all_fields) for key in keys}
        stored_rows = model._base_manager.filter(**{f"{key_field}__in": keys})
        selected = {key_field}.union(*fields.values())
        rows_by_key = {row[key_field]: row for row in stored_rows.values(*selected)}
        for key in keys:
            row = rows_by_key.get(key)
            yield {
                "model_name": model._meta.model_name,
                "key_field": key_field,
                "key": key,
                "new_values": changes[key],
                "old_values": row and {name: row[name] for name in fields[key]},
            }


def _chunk_by_size(rows: Iterable[dict[str, Any]]) -> Iterator[list[dict[str, Any]]]:
    chunk, size = [], 0
    for row in rows:
        chunk.append(row)
        texts = row.get("old_values") or row
        size += len(texts.get("body", "")) + len(texts.get("snapshot", ""))
        if len(chunk) == _CHUNK_ROWS or size > _CHUNK_CHARACTERS:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk
