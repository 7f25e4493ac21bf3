"""Copying a study's settings and checks into a new study."""

from collections.abc import Iterator
from itertools import batched
from typing import Any

from django.contrib.auth.models import User
from django.db import models

from annotation.assets.copying import copy_layouts
from annotation.importers.staging import StagedImport, stage_import
from annotation.importers.summary import ImportSummary
from annotation.importers.transactions import SQL_BATCH_SIZE
from annotation.judging import slots
from annotation.lifecycle.chunks import PAIRS_PER_CHUNK
from annotation.models import Check, Document, Pair, Query, Rates, Study
from annotation.models.content import Picture
from annotation.studies import require_free_slug
from jobs.progress import Progress, ignore_progress

_IDENTITY_FIELDS = {"id", "slug", "title", "created_at"}
_STATE_FIELDS = {"state", "archived_at", "revision"}
_UNCOPIED_FIELDS = {*_IDENTITY_FIELDS, *_STATE_FIELDS, "instructions_version", "consent_version"}


def clone_study(
    source: Study,
    slug: str,
    *,
    title: str = "",
    with_pairs: bool = False,
    creator: User | None = None,
    progress: Progress = ignore_progress,
) -> dict[str, int]:
    """Create the study `slug` with the settings, texts, pay rates and checks of `source`; return row counts.

    The pairs of the checks only test assessors, unless `with_pairs` copies every pair as it is.
    """
    require_free_slug(slug)
    settings = Study.objects.values(*_list_columns(Study, _UNCOPIED_FIELDS)).get(pk=source.pk)
    clone = Study(slug=slug, title=title or slug, **settings)
    with stage_import(clone, f"clone of {source.slug}", progress) as staging:
        require_free_slug(slug)  # again, since waiting for the import lock takes time
        staging.creator = creator
        copy = _StudyCopy(staging, source, with_pairs=with_pairs)
        return staging.commit_parts([copy], preview=False).counts


class _StudyCopy:
    """The `staging.Part` that copies rows from `source`."""

    has_work = True

    def __init__(self, staging: StagedImport, source: Study, *, with_pairs: bool) -> None:
        self._staging, self._source, self._with_pairs = staging, source, with_pairs
        self._checks = list(source.checks.order_by("pk"))
        pairs = source.pairs.all() if with_pairs else source.pairs.filter(quality_check__isnull=False)
        rows = pairs.values_list("pk", "query", "document")
        self._pairs = {pk: (query, document) for pk, query, document in rows}
        self.summary = ImportSummary({"pairs": len(self._pairs), "checks": len(self._checks)})

    def write(self) -> None:
        staging = self._staging
        study = staging.batch.study  # saves the draft study, even if there is no row to copy
        query_ids = self._copy_keyed_rows(Query, {query for query, _ in self._pairs.values()})
        document_ids = self._copy_keyed_rows(Document, {document for _, document in self._pairs.values()})
        copy_layouts(document_ids)
        reset = {"skips": 0, "open_slots": 0, "queued": False, "extra_overlap": 0}
        reset |= {} if self._with_pairs else {"check_only": True}
        new_ids = {"query_id": query_ids, "document_id": document_ids}
        rows = (
            row | reset | {column: ids[row[column]] for column, ids in new_ids.items()}
            for row in _read_rows(Pair, sorted(self._pairs))
        )
        staging.insert_rows(Pair, rows, len(self._pairs))
        copies = Pair.stored.filter(study=study).values_list("pk", "query", "document")
        pair_ids = {(query, document): pk for pk, query, document in copies}
        checks = [check for check in self._checks if check.pair_id in self._pairs]
        for check in checks:
            query, document = self._pairs[check.pair_id]
            check.pk, check.study = None, study
            check.pair_id = pair_ids[query_ids[query], document_ids[document]]
        for chunk in batched(checks, SQL_BATCH_SIZE):
            Check.objects.bulk_create(chunk)
        for rows_chunk in batched(
            list(self._source.pictures.values("url_digest", "asset_id")), SQL_BATCH_SIZE
        ):
            Picture.objects.bulk_create(Picture(study=study, **row) for row in rows_chunk)
        slots.recount_slots(study)

    def publish(self) -> None:
        if rates := Rates.objects.filter(study=self._source).first():
            rates.pk, rates.study = None, self._staging.study
            rates.save(force_insert=True)
        if not self._pairs:
            self._staging.batch.delete()

    def _copy_keyed_rows(self, model: type[Query | Document], source_ids: set[int]) -> dict[int, int]:
        """Copy the rows `source_ids`, and return the primary key of each copy by that of its original."""
        self._staging.insert_rows(model, _read_rows(model, sorted(source_ids)), len(source_ids))
        copy_ids = dict(model.stored.filter(study=self._staging.study).values_list("key", "pk"))
        originals = model.stored.filter(study=self._source).values_list("pk", "key")
        return {pk: copy_ids[key] for pk, key in originals if pk in source_ids}


def _list_columns(model: type[models.Model], excluded: set[str]) -> list[str]:
    return [field.attname for field in model._meta.concrete_fields if field.name not in excluded]


def _read_rows(model: type[models.Model], row_ids: list[int]) -> Iterator[dict[str, Any]]:
    names = _list_columns(model, {"id", "study", "batch"})
    for chunk in batched(row_ids, PAIRS_PER_CHUNK):
        yield from model._base_manager.filter(pk__in=chunk).order_by("pk").values(*names)
