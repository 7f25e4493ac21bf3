"""Import queries, documents and pairs. Every source of pairs goes through `PairImport`."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import batched
from pathlib import Path
from typing import Any

from django.db import connection
from django.db.models import Exists, OuterRef

from annotation.formats import result_fields
from annotation.formats.columns import FIELD_PREFIX
from annotation.formats.errors import format_list, quote_value
from annotation.formats.tables import Row, Table
from annotation.importers.changed_results import KEEP, REFUSE, REJUDGE, record_shown_results
from annotation.importers.pair_changes import PairDiff, PendingUpdate
from annotation.importers.pair_rows import ParsedEntry, ParsedPairs
from annotation.importers.pair_summary import summarise_pairs
from annotation.importers.spool import open_spool
from annotation.importers.staging import StagedImport, stage_import
from annotation.importers.summary import ImportSummary
from annotation.importers.transactions import SQL_BATCH_SIZE
from annotation.judging import slots
from annotation.models import Document, HitStatus, Judgment, Pair, Query, Study
from annotation.models.content import Picture
from annotation.models.llm import LlmJudgment, delete_llm_judgments
from annotation.ranker_scores import delete_ranker_scores
from jobs.errors import InputError
from jobs.progress import Progress, ignore_progress

# `annotation.pages.pictures.attach_pictures`, whose package imports this one.
type PictureFetcher = Callable[[Study, ParsedPairs, Progress], None]

_PAIR_LOOKUPS = [(Query, "query__in"), (Document, "document__in"), (Pair, "pk__in")]
_REQUIRED_COLUMNS = ["query_id|query", "doc_id|url"]


def import_pairs(
    study: Study,
    rows: Iterable[Mapping[str, Any]],
    *,
    source: str,
    progress: Progress = ignore_progress,
    check_only: bool = False,
    group: str = "",
    preview: bool = False,
    if_changed: str = "",
    field_order: Sequence[str] = (),
    attach_pictures: PictureFetcher | None = None,
) -> ImportSummary:
    """Add or update pairs atomically. A blank cell keeps the stored value; a preview stores nothing.

    An unsaved `study` is created. Imports of one `group` are undone as one. A row's key `fields.NAME`
    is a structured field. See `PairImport` for `if_changed` and `field_order`.
    """
    with open_spool() as spool:
        parsed = ParsedPairs(spool)
        parsed.add_rows(rows, check_only=check_only)
        if not parsed.pairs:
            raise InputError(f"{source}: there are no pairs to import.")
        if attach_pictures and not preview:
            attach_pictures(study, parsed, progress)
        with stage_import(study, source, progress, group=group) as staging:
            part = PairImport(staging, parsed, if_changed=if_changed, field_order=field_order)
            return staging.commit_parts([part], preview=preview)


def import_pairs_file(
    study: Study,
    progress: Progress = ignore_progress,
    *,
    file: Path,
    preview: bool = False,
    fields: Sequence[str] = (),
    if_changed: str = REFUSE,
    attach_pictures: PictureFetcher | None = None,
) -> ImportSummary:
    """Import the table of pairs in `file`. `fields` are columns to show, besides the study's own fields."""
    names = result_fields.parse_field_names(fields)
    result_fields.reject_reserved_names(names)
    schema = result_fields.build_pair_schema(file, _REQUIRED_COLUMNS, [*names, *study.result_fields])
    table = Table(file, schema, _REQUIRED_COLUMNS, progress=progress)

    def read_rows() -> Iterator[Row]:
        yield from table
        new_names = result_fields.merge_field_names(study.result_fields, names)[len(study.result_fields) :]
        if missing := [name for name in new_names if FIELD_PREFIX + name not in table.matched_titles]:
            unread = format_list(map(quote_value, table.ignored_titles), 30) or "none"
            cause = f"there is no column for {format_list(map(quote_value, missing))}, which --fields names"
            raise InputError(f"{file.name}: {cause}. Columns not read: {unread}.")

    summary = import_pairs(
        study,
        read_rows(),
        source=file.name,
        progress=progress,
        preview=preview,
        if_changed=if_changed or REFUSE,
        field_order=names,
        attach_pictures=attach_pictures,
    )
    summary.notes.insert(0, table.describe())
    return summary


def fill_documents(
    study: Study,
    pages: Iterable[tuple[str, tuple[str, str, str]]],
    *,
    source: str,
    progress: Progress = ignore_progress,
    preview: bool = False,
) -> ImportSummary:
    """Store (title, body, snapshot) pages, by document id, in the documents that have no body.

    A document that a one-step HIT has shown without its page gets a `fetch_error` instead.
    """
    empty_documents = Document.objects.filter(study=study, digest="")
    shown = Judgment.stored.filter(batch=None, pair__document=OuterRef("pk")).exclude(
        status=HitStatus.SKIPPED
    )
    shown_documents = empty_documents.filter(Exists(shown))
    with open_spool() as spool:
        parsed = ParsedPairs(spool)
        for key, (title, body, snapshot) in pages:
            if body and key not in parsed.documents and empty_documents.filter(key=key).exists():
                if not shown_documents.filter(key=key).exists():
                    parsed.add_document(source, key, "", title, body, snapshot)
                elif not preview:
                    empty_documents.filter(key=key).update(
                        fetch_error="it was shown to an assessor without its page"
                    )
        with stage_import(study, source, progress, undoable=False) as staging:
            return staging.commit_parts([PairImport(staging, parsed)], preview=preview)


class PairImport:
    """`if_changed` says what a change to a judged result does: see `PairDiff`.

    New fields go after the study's, unless `field_order` lists all of them.
    """

    def __init__(
        self,
        staging: StagedImport,
        parsed: ParsedPairs,
        *,
        if_changed: str = "",
        field_order: Sequence[str] = (),
    ) -> None:
        self._staging, self._study, self._parsed = staging, staging.study, parsed
        repeated_count = parsed.row_count - len(parsed.pairs)  # before `PairDiff` adds stored pairs
        self._diff = PairDiff(staging.study, parsed, if_changed)
        self._rejudge, self._field_names = if_changed == REJUDGE, self._diff.field_names
        if len(field_order) == len(self._field_names):
            self._field_names = [
                result_fields.find_field_name(name, self._field_names) for name in field_order
            ]
        self._keeps_labels = if_changed == KEEP
        self._changes_field_names = self._field_names != self._study.result_fields
        self.summary = summarise_pairs(
            self._study,
            parsed,
            self._diff,
            self._field_names,
            rejudge=self._rejudge,
            repeated_count=repeated_count,
            outdated_count=self._count_pairs_losing_llm_labels(),
        )
        self.has_work = bool(
            self._diff.changes
            or self.summary.counts["new_pairs"]
            or self._changes_field_names
            or parsed.new_pictures
        )

    def write(self) -> None:
        self._diff.record_changes(self._staging)
        parsed, insert = self._parsed, self._staging.insert_rows
        queries = _select_new(parsed.queries)
        insert(Query, ({"key": key, **entry.fields} for key, entry in queries.items()), len(queries))
        documents = _select_new(parsed.documents)
        rows = ({"key": key, **entry.fields, **parsed.load_page(key)} for key, entry in documents.items())
        insert(Document, rows, len(documents))
        self._load_primary_keys(Query, queries)
        self._load_primary_keys(Document, documents)
        self._store_pictures()
        pairs = _select_new(parsed.pairs)
        insert(Pair, map(self._make_pair_row, pairs), len(pairs), self._open_new_pairs)

    def publish(self) -> None:
        study, changes = self._study, self._diff.changes
        study.refresh_from_db(fields=["overlap", "overlap_share"])
        if self._changes_field_names:
            study.result_fields = self._field_names
            study.save(update_fields=["result_fields"])
        iterate = self._staging.iterate_within_deadline
        judged_ids: set[int] = set()
        for chunk in iterate(batched(changes, 100)):
            judged_ids |= self._diff.check_frozen(chunk)  # a lease may have started since the comparison
        for pair_ids in iterate(batched(sorted(judged_ids), 100)):
            record_shown_results(self._staging.batch, pair_ids, self._load_new_body, rejudge=self._rejudge)
        for chunk in iterate(batched(changes, 100)):
            for change in chunk:
                self._apply_update(change)
            for model, lookup in _PAIR_LOOKUPS:
                updates = [change for change in chunk if change.model is model]
                if ids := [change.entry.pk for change in updates if change.columns]:
                    delete_ranker_scores(study, Pair.stored.filter(**{lookup: ids}))
                if ids := [change.entry.pk for change in updates if self._deletes_llm_labels(change)]:
                    delete_llm_judgments(Pair.stored.filter(**{lookup: ids}))
                if ids := [change.entry.pk for change in updates if self._affects_slots(change)]:
                    slots.update_open_slots(study, Pair.stored.filter(**{lookup: ids}))
        for pair_ids in iterate(batched(judged_ids, SQL_BATCH_SIZE)):
            slots.update_open_slots(study, Pair.stored.filter(pk__in=pair_ids))

    def _deletes_llm_labels(self, change: PendingUpdate) -> bool:
        """Return whether `change` replaces text that a model judged, or else asks for new judgments."""
        if self._rejudge:
            return bool(change.columns)
        return change.overwrites and not self._keeps_labels and change.columns != ["image"]

    def _count_pairs_losing_llm_labels(self) -> int:
        pair_ids: set[int] = set()
        changes = list(filter(self._deletes_llm_labels, self._diff.changes))
        for model, lookup in _PAIR_LOOKUPS:
            for ids in batched((each.entry.pk for each in changes if each.model is model), SQL_BATCH_SIZE):
                judgments = LlmJudgment.objects.filter(error="", **{f"pair__{lookup}": ids})
                pair_ids.update(judgments.values_list("pair", flat=True))
        return len(pair_ids)

    def _affects_slots(self, change: PendingUpdate) -> bool:
        """Return whether `change` can make a pair assignable."""
        fills_card = self._study.is_one_step and bool(change.columns or "picture" in change.fields)
        changes_eligibility = "digest" in change.fields or "check_only" in change.fields
        return fills_card or changes_eligibility or self._deletes_llm_labels(change)

    def _load_new_body(self, doc_key: str) -> str:
        return self._parsed.load_page(doc_key)["body"]

    def _store_pictures(self) -> None:
        """Store the fetched pictures. They belong to no batch, since each is only a cache of its URL."""
        for chunk in batched(self._parsed.new_pictures.items(), SQL_BATCH_SIZE):
            study = self._staging.batch.study
            pictures = [Picture(study=study, url_digest=key, asset_id=digest) for key, digest in chunk]
            Picture.objects.bulk_create(pictures, ignore_conflicts=True)

    def _load_primary_keys(self, model: type[Query | Document], entries: dict[str, ParsedEntry]) -> None:
        for keys in batched(entries, SQL_BATCH_SIZE):
            for key, pk in model.stored.filter(study=self._study, key__in=keys).values_list("key", "pk"):
                entries[key].pk = pk

    def _apply_update(self, change: PendingUpdate) -> None:
        fields = change.fields
        if "digest" in fields:
            fields = fields | self._parsed.load_page(change.key) | {"fetch_error": ""}
        if "fields" in fields:
            fields = fields | {"fields": json.dumps(fields["fields"])}
        assignments = ", ".join(f"{connection.ops.quote_name(name)} = %s" for name in fields)
        with connection.cursor() as cursor:
            sql = f"UPDATE {change.model._meta.db_table} SET {assignments} WHERE id = %s"
            cursor.execute(sql, [*fields.values(), change.entry.pk])

    def _make_pair_row(self, key: tuple[str, str]) -> dict[str, Any]:
        parsed = self._parsed
        owners = {"query_id": parsed.queries[key[0]].pk, "document_id": parsed.documents[key[1]].pk}
        return owners | self._diff.fill_pair_fields(key, parsed.pairs[key].fields)

    def _open_new_pairs(self, rows: list[dict[str, Any]]) -> None:
        self._study.refresh_from_db(fields=["overlap", "overlap_share"])
        newest = Pair.stored.filter(batch=self._staging.batch).order_by("-pk").values("pk")[: len(rows)]
        slots.update_open_slots(self._study, Pair.stored.filter(pk__in=newest))


def _select_new(entries: dict[Any, ParsedEntry]) -> dict[Any, ParsedEntry]:
    return {key: entry for key, entry in entries.items() if not entry.pk}
