"""Deletion exports: zip archives of labels that are about to be deleted, in the formats that imports read.

They name assessors by pseudonym only. Each JSON Lines member is one table, and erasure rewrites the archive.
"""

import json
import re
import secrets
import tempfile
import zipfile
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import batched, chain
from typing import Any
from urllib.parse import quote

from django.conf import settings
from django.core.files import File
from django.core.files.storage import default_storage
from django.db.models import Q
from django.utils.crypto import salted_hmac

from annotation.exporters import label_sets, tables
from annotation.importers.transactions import SQL_BATCH_SIZE
from annotation.lifecycle.chunks import iterate_chunks
from annotation.lifecycle.plans import RemovalPlan
from annotation.models import Check, DeletionExport, LabelSet, Member, Study
from annotation.models.labels import DEFAULT_SET_NAME
from jobs.progress import Progress

ExportRow = dict[str, Any]
RowFilter = Callable[[ExportRow], ExportRow | None]  # returns the row to write, or None to drop it

_DIRECTORY = "deleted"
_SALT = "qrelab.deletion-export"  # `DeletionExport.assessors` depends on it
_PAIR_COLUMNS = ("query_id", "doc_id", "body_digest", "grades")
_RULING_COLUMNS = (*_PAIR_COLUMNS, "ruling", "ruling_note", "adjudicator", "ruled_at")
_STUDY_FILE = "study.json"
_STUDY_FIELDS = ("slug", "title", "grades", "overlap", "instructions", "consent")


def write_export(plan: RemovalPlan, progress: Progress, export: DeletionExport | None) -> DeletionExport:
    """Export every label on the pairs that `plan` affects. They replace those pairs' rows in `export`."""
    study = plan.study
    export = export or DeletionExport.objects.create(study=study, description=plan.description)
    identities = {member.pseudonym: _hash_identity(member) for member in study.members.all()}
    replaced_keys: set[tuple[str, str]] = set()
    for pair_ids in batched(plan.pair_ids if export.storage_name else [], SQL_BATCH_SIZE):
        replaced_keys.update(study.pairs.filter(pk__in=pair_ids).values_list("query__key", "document__key"))

    def drop_replaced(row: ExportRow) -> ExportRow | None:
        return row if "label_set" in row or (row["query_id"], row["doc_id"]) not in replaced_keys else None

    def read_new_rows() -> dict[str, Iterable[ExportRow]]:
        return {
            "pairs.jsonl": _read_pairs(plan, progress),
            "labels.jsonl": _read_labels(plan, progress),
            "checks.jsonl": _read_checks(plan),
        } | ({} if replaced_keys else _read_label_sets(plan))

    try:
        _rewrite_archive(export, drop_replaced, read_new_rows, identities)
    finally:
        if not export.storage_name:
            delete_export(export)
    # An erasure that ran meanwhile could not yet see this archive.
    exported = identities.keys() & export.assessors.keys()
    if erased := exported - set(study.members.values_list("pseudonym", flat=True)):
        _remove_assessors(export, erased)
    return export


def erase_from_exports(member: Member, name_pattern: re.Pattern[str]) -> None:
    """Remove `member`'s judgments and notes from the exports of their study and of deleted studies.

    Ruling notes that match `name_pattern` are cleared too, even in an export with no row by `member`.
    """
    member.deleted_judgments.all().delete()
    identity = _hash_identity(member)
    for export in DeletionExport.objects.filter(Q(study=member.study_id) | Q(study=None)):
        pseudonyms = {
            pseudonym
            for pseudonym, stored_identity in export.assessors.items()
            if pseudonym == member.pseudonym or (identity and stored_identity == identity)
        }
        is_stored = export.storage_name and default_storage.exists(export.storage_name)
        if is_stored and (pseudonyms or export.study_id):
            _remove_assessors(export, pseudonyms, name_pattern)


def delete_export(export: DeletionExport) -> None:
    """Delete the export's row and files."""
    for storage_name in _list_files(export):
        default_storage.delete(storage_name)
    export.delete()


def _hash_identity(member: Member) -> str:
    """Identify an imported assessor, who gets a new pseudonym if their import is undone and repeated."""
    if member.user_id or not member.name:
        return ""
    return salted_hmac(_SALT, f"{member.study_id}:{member.name}", algorithm="sha256").hexdigest()


def _remove_assessors(
    export: DeletionExport, pseudonyms: Collection[str], name_pattern: re.Pattern[str] | None = None
) -> None:
    """Drop their rows, and the notes of the rulings that they made or that may discuss their answers."""
    with _open_archive(export) as archive:
        discussed_keys = {
            (row["query_id"], row["doc_id"])
            for row in _read_table(archive, "labels.jsonl")
            if row["assessor"] in pseudonyms
            or (name_pattern and name_pattern.search(row.get("ruling_note") or ""))
        }
    if not pseudonyms and not discussed_keys:
        return

    def erase_row(row: ExportRow) -> ExportRow | None:
        if row.get("adjudicator") in pseudonyms:
            row = row | {"adjudicator": None, "ruling_note": ""}
        if row.get("ruling_note") and (row["query_id"], row["doc_id"]) in discussed_keys:
            row = row | {"ruling_note": ""}
        if row.get("assessor") not in pseudonyms:
            return row
        # The row may be the only one that holds someone else's ruling.
        ruling = {name: row.get(name) for name in _RULING_COLUMNS}
        return dict.fromkeys(row) | ruling if row.get("ruling") is not None else None

    _rewrite_archive(export, erase_row, dict, {})


def _rewrite_archive(
    export: DeletionExport,
    row_filter: RowFilter,
    read_new_rows: Callable[[], dict[str, Iterable[ExportRow]]],
    identities: dict[str, str],
) -> None:
    """Replace the archive by its filtered rows plus new ones. Retry if another process replaced it first."""
    while True:
        export.refresh_from_db()
        old_name = export.storage_name
        with tempfile.TemporaryFile(dir=settings.HOME) as file:
            label_count, pseudonyms = _write_archive(file, export, row_filter, read_new_rows())
            file.seek(0)
            outdated_names = _list_files(export)
            file_name = f"{export.pk}-{secrets.token_hex(16)}.zip"
            new_name = default_storage.save(f"{_DIRECTORY}/{file_name}", File(file))
        assessors = {name: (identities | export.assessors).get(name, "") for name in sorted(pseudonyms)}
        row = DeletionExport.objects.filter(pk=export.pk, storage_name=old_name)
        if row.update(storage_name=new_name, label_count=label_count, assessors=assessors):
            break
        default_storage.delete(new_name)
    export.refresh_from_db()
    for storage_name in outdated_names:
        default_storage.delete(storage_name)


def _write_archive(
    file: Any, export: DeletionExport, row_filter: RowFilter, new_rows: dict[str, Iterable[ExportRow]]
) -> tuple[int, set[str]]:
    """Write the archive to `file`, and return the number of its labels and the pseudonyms in it."""
    judgment_count, ruled_pairs, pseudonyms = 0, set[tuple[str, str]](), set[str]()
    with (
        _open_archive(export) as old_archive,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        archive.writestr(_STUDY_FILE, old_archive.read(_STUDY_FILE) if old_archive else _dump_study(export))
        old_names = [name for name in old_archive.namelist() if name != _STUDY_FILE] if old_archive else []
        for table_name in dict.fromkeys([*old_names, *new_rows]):
            old_rows = map(row_filter, _read_table(old_archive, table_name))
            rows = chain(filter(None, old_rows), new_rows.get(table_name, ()))
            if (first_row := next(rows, None)) is None:
                continue
            with archive.open(table_name, "w", force_zip64=True) as table_file:
                for row in chain([first_row], rows):
                    table_file.write(f"{json.dumps(row)}\n".encode())
                    pseudonyms.update(filter(None, [row.get("assessor"), row.get("adjudicator")]))
                    judgment_count += row.get("uts_label") is not None or row.get("utsb_label") is not None
                    if row.get("ruling") is not None:
                        ruled_pairs.add((row["query_id"], row["doc_id"]))
    return judgment_count + len(ruled_pairs), pseudonyms


@contextmanager
def _open_archive(export: DeletionExport) -> Iterator[zipfile.ZipFile | None]:
    """Yield the stored archive, or None if it has not been written yet."""
    if not export.storage_name:
        yield None
        return
    with default_storage.open(export.storage_name) as file, zipfile.ZipFile(file) as archive:
        yield archive


def _dump_study(export: DeletionExport) -> str:
    return json.dumps(Study.stored.values(*_STUDY_FIELDS).get(pk=export.study_id), indent=2)


def _read_table(archive: zipfile.ZipFile | None, table_name: str) -> Iterator[ExportRow]:
    if archive and table_name in archive.namelist():
        with archive.open(table_name) as table_file:
            yield from map(json.loads, table_file)


def _list_files(export: DeletionExport) -> list[str]:
    """Return the export's file, and any that a killed process left beside it."""
    with suppress(FileNotFoundError):
        file_names = default_storage.listdir(_DIRECTORY)[1]
        return [f"{_DIRECTORY}/{name}" for name in file_names if name.startswith(f"{export.pk}-")]
    return []


def _read_pairs(plan: RemovalPlan, progress: Progress) -> Iterator[ExportRow]:
    for ids in iterate_chunks(plan.pair_ids, SQL_BATCH_SIZE, progress, "Exporting pairs"):
        columns, rows = tables.build_pairs_table(plan.study, markup=True, simulated=False, pair_ids=ids)
        yield from (dict(zip(columns, row, strict=True)) for row in rows)


def _read_labels(plan: RemovalPlan, progress: Progress) -> Iterator[ExportRow]:
    affected_ids = [*plan.pair_ids, *plan.relabelled_pair_ids]
    for ids in iterate_chunks(affected_ids, SQL_BATCH_SIZE, progress, "Exporting labels"):
        columns, rows = tables.build_labels_table(plan.study, identities=False, nested=True, pair_ids=ids)
        yield from (dict(zip(columns, row, strict=True)) for row in rows)


def _read_checks(plan: RemovalPlan) -> Iterator[ExportRow]:
    columns = ("query_id", "doc_id", "kind", "feedback", "uts_accepted", "utsb_accepted")
    for pair_ids in batched(plan.pair_ids, SQL_BATCH_SIZE):
        checks = Check.objects.filter(pair__in=pair_ids).order_by("pk")
        for *cells, uts, utsb in checks.values_list("pair__query__key", "pair__document__key", *columns[2:]):
            accepted = [" ".join(map(str, grades)) for grades in (uts, utsb)]
            yield dict(zip(columns, [*cells, *accepted], strict=True))


def _read_label_sets(plan: RemovalPlan) -> dict[str, Iterable[ExportRow]]:
    """Return the rows to delete from each label set, by the name of their table in the archive."""
    names = {DEFAULT_SET_NAME: f"{DEFAULT_SET_NAME}.jsonl"}
    return {
        names.get(label_set.name, f"label-sets/{quote(label_set.name, safe='')}.jsonl"): _read_set(
            plan, label_set
        )
        for label_set in plan.study.label_sets.order_by("pk")
    }


def _read_set(plan: RemovalPlan, label_set: LabelSet) -> Iterator[ExportRow]:
    for labels in plan.select_set_labels(label_set):
        columns, rows = label_sets.build_set_table(label_set, labels)
        yield from (dict(zip(columns, row, strict=True)) for row in rows)
