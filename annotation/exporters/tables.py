"""The rows of the labels, highlights and pairs exports.

Each batch is read in its own query, so a slow download holds no lock and no snapshot. The SQL is raw
because the ORM's conversions would dominate the time.
"""

import json
from collections.abc import Collection, Iterable, Iterator
from itertools import chain
from typing import Any, NamedTuple

from django.db import connection
from django.db.models import Max
from django.db.models.functions import Length

from annotation.formats.columns import BOOLEAN_COLUMNS, DATETIME_COLUMNS, FIELD_PREFIX, INTEGER_COLUMNS
from annotation.formats.writers import batch_by_size
from annotation.models import Document, Study
lazy from annotation.judging import sql
lazy from annotation.judging.slots import SKIP_LIMIT

_JUDGMENTS = """annotation_judgment t
    JOIN annotation_member m ON m.id = t.member_id JOIN annotation_pair p ON p.id = t.pair_id
    JOIN annotation_query q ON q.id = p.query_id JOIN annotation_document d ON d.id = p.document_id"""
_PAIRS = """annotation_pair t
    JOIN annotation_query q ON q.id = t.query_id JOIN annotation_document d ON d.id = t.document_id"""
_RULING_JOIN = """ LEFT JOIN annotation_adjudication a ON a.pair_id = {}.id
    LEFT JOIN annotation_member am ON am.id = a.member_id"""
_RULED_JUDGMENTS, _RULED_PAIRS = _JUDGMENTS + _RULING_JOIN.format("p"), _PAIRS + _RULING_JOIN.format("t")
_ANSWERED = "t.status <> 'leased'"
_UNANSWERED = """a.id IS NOT NULL AND NOT EXISTS (SELECT 1 FROM annotation_judgment j
    WHERE j.pair_id = t.id AND j.status <> 'leased' AND COALESCE(j.batch_id, 0) <= %(newest)s)"""
_COUNTED = "t.status = 'finished' AND t.kind = 'study' AND NOT (t.late OR m.excluded OR p.check_only)"
_FEATURES = ("description", "navigational", "question", "popularity", "performance")


class ExportTable(NamedTuple):
    columns: list[str]
    rows: Iterator[tuple[Any, ...]]


def build_labels_table(
    study: Study, *, identities: bool, nested: bool, pair_ids: Collection[int] | None = None
) -> ExportTable:
    """Return a row for every judgment, with the flags that say whether it counts.

    `nested` gives highlights as lists. `pair_ids` restricts the rows to those pairs.
    """
    columns = _get_id_columns(identities) | _qualify_columns("uts_label", "utsb_label", "benefit", "reason")
    columns |= _get_flag_columns() | _qualify_columns("skip_cause", "note")
    columns |= {"highlights": "CAST(t.highlights AS TEXT)", "body_digest": "d.digest"}
    columns |= _qualify_columns(*INTEGER_COLUMNS)
    columns |= {name: _format_timestamp_sql(f"t.{name}") for name in DATETIME_COLUMNS}
    columns["grades"] = str(len(study.grades))
    ruling = {"ruling": "a.utsb_label", "ruling_note": "a.note", "adjudicator": "am.pseudonym"}
    ruling["ruled_at"] = _format_timestamp_sql("a.decided_at")
    columns |= ruling | _get_shown_query(study)
    if study.judgments.filter(shown_result__isnull=False).exists():
        columns |= {"shown_result": "CAST(t.shown_result AS TEXT)"} | _qualify_columns("superseded")
    columns |= _get_view_columns(study)
    # A ruling on a pair with no judgment needs a row of its own.
    pair_columns = {name: columns[name] for name in ("query_id", "doc_id", "body_digest", "grades", *ruling)}
    ruling_only = dict.fromkeys(columns, "NULL") | pair_columns | {"counted": _cast_boolean("FALSE")}
    judged = _fetch_batches(study, columns, _RULED_JUDGMENTS, _ANSWERED, only=("t.pair_id", pair_ids))
    unjudged = _fetch_batches(study, ruling_only, _RULED_PAIRS, _UNANSWERED, only=("t.id", pair_ids))
    rows: Iterator[tuple[Any, ...]] = chain.from_iterable(chain(judged, unjudged))
    for index, name in enumerate(columns):
        if nested and name in ("highlights", "marked_images"):
            rows = _parse_json_column(rows, index)
    return ExportTable(list(columns), rows)


def build_highlights_table(study: Study, *, identities: bool, bodies: bool) -> ExportTable:
    """Return a row for each highlight, whose `text` is `body[start:end]`."""
    ids = _get_id_columns(identities)
    details = _qualify_columns("uts_label", "utsb_label", "benefit") | _get_flag_columns()
    details |= {"body_digest": "d.digest"} | _get_shown_query(study)
    columns = {"document": "d.id", "highlights": "CAST(t.highlights AS TEXT)"} | ids | details

    def generate_rows() -> Iterator[tuple[Any, ...]]:
        batches = _fetch_batches(study, columns, _JUDGMENTS, "t.highlights IS NOT NULL", size=200)
        for (spans, *cells), (body,) in _join_texts(batches, ["body"]):
            after = (*cells[len(ids) :], *[body] * bodies)
            for start, end in json.loads(spans):
                yield (*cells[: len(ids)], start, end, body[start:end], *after)

    return ExportTable([*ids, "start", "end", "text", *details, *["body"] * bodies], generate_rows())


def build_pairs_table(
    study: Study, *, markup: bool, simulated: bool, pair_ids: Collection[int] | None = None
) -> ExportTable:
    """Return a row for each pair. `markup` adds the snapshot as `html`; `pair_ids` restricts the rows."""
    before = {"query_id": "q.key", "query": "q.text", "doc_id": "d.key", "url": "d.url"}
    before |= _qualify_columns("title", "snippet")
    after = _qualify_columns("rank") | {name: f"q.{name}" for name in _FEATURES}
    after |= _qualify_columns("snippet_made", "check_only") | {"body_digest": "d.digest"}
    if study.pairs.exclude(image="").exists():
        after |= _qualify_columns("image")
    names = study.result_fields
    set_aside = {"set_aside": _cast_boolean(f"t.skips >= {SKIP_LIMIT}")}
    columns = {"document": "d.id"} | before | after | set_aside | {"fields": "CAST(t.fields AS TEXT)"}
    batches = _fetch_batches(study, columns, _PAIRS, "TRUE", size=200, only=("t.id", pair_ids))
    joined = _join_texts(batches, ["body", *["snapshot"] * markup])
    rows = (
        (
            *cells[: len(before)],
            body,
            *cells[len(before) :],
            *snapshot,
            *[True] * simulated,
            is_set_aside,
            *_list_field_values(fields, names),
        )
        for (*cells, is_set_aside, fields), (body, *snapshot) in joined
    )
    optional = ["html"] * markup + ["simulated_assessors"] * simulated
    return ExportTable(
        [*before, "body", *after, *optional, *set_aside, *(FIELD_PREFIX + name for name in names)], rows
    )


def _list_field_values(fields_json: str | None, names: list[str]) -> list[str]:
    fields = json.loads(fields_json) if fields_json else {}
    return [fields.get(name, "") for name in names]


def _join_texts(
    batches: Iterable[list[tuple[Any, ...]]], fields: list[str]
) -> Iterator[tuple[list[Any], list[str]]]:
    """Yield each row without its first cell, a document's primary key, and that document's `fields`.

    Texts are loaded in batches of bounded size, since one body may hold millions of characters.
    """
    for fetched in batches:
        documents = Document.stored.filter(pk__in={row[0] for row in fetched})
        sizes = {pk: sum(lengths) for pk, *lengths in documents.values_list("pk", *map(Length, fields))}
        for batch in batch_by_size((row, sizes[row[0]]) for row in fetched):
            documents = Document.stored.filter(pk__in={row[0] for row in batch})
            texts = {pk: cells for pk, *cells in documents.values_list("pk", *fields)}
            yield from ((cells, texts[pk]) for pk, *cells in batch)


def _get_shown_query(study: Study) -> dict[str, str]:
    """Return the column `shown_query` if a judged query has been corrected, and else no column."""
    has_corrections = study.judgments.filter(shown_query__isnull=False).exists()
    return _qualify_columns("shown_query") if has_corrections else {}


def _get_view_columns(study: Study) -> dict[str, str]:
    """Return `views_used` and `marked_images` if a page was judged with its images, and else no column."""
    if study.judgments.exclude(views_used__in=["", "text"], marked_images__isnull=True).exists():
        return {"views_used": "t.views_used", "marked_images": "CAST(t.marked_images AS TEXT)"}
    return {}


def _parse_json_column(rows: Iterator[tuple[Any, ...]], index: int) -> Iterator[tuple[Any, ...]]:
    return ((*row[:index], json.loads(row[index] or "null"), *row[index + 1 :]) for row in rows)


def _qualify_columns(*names: str) -> dict[str, str]:
    return {name: f"t.{name}" for name in names}


def _get_id_columns(identities: bool) -> dict[str, str]:
    columns = {"query_id": "q.key", "doc_id": "d.key", "assessor": "m.pseudonym"}
    name_columns = {"assessor": "COALESCE(NULLIF(m.name, ''), m.pseudonym)", "pseudonym": "m.pseudonym"}
    return columns | name_columns if identities else columns


def _get_flag_columns() -> dict[str, str]:
    columns = {"judgment_id": "REPLACE(CAST(t.uid AS TEXT), '-', '')"} | _qualify_columns("status", "kind")
    columns |= {"counted": _cast_boolean(_COUNTED), "excluded": "m.excluded", "simulated": "m.simulated"}
    return columns | _qualify_columns(*BOOLEAN_COLUMNS)


def _format_timestamp_sql(column: str) -> str:
    if connection.vendor == "sqlite":
        return f"SUBSTR(REPLACE({column}, ' ', 'T') || '.000000', 1, 26) || 'Z'"
    return f"""TO_CHAR({column} AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"')"""


def _fetch_batches(
    study: Study,
    columns: dict[str, str],
    source: str,
    where: str,
    size: int = 2000,
    only: tuple[str, Collection[int] | None] = ("", None),
) -> Iterator[list[tuple[Any, ...]]]:
    """Yield batches of `size` rows. `only` is a column and its allowed ids, or None for no restriction."""
    study_column, (only_column, only_ids) = "t.study_id", only
    if only_ids is not None:
        where += f" AND {only_column} IN ({', '.join(f'{pk:d}' for pk in only_ids) or 'NULL'})"
        study_column += " + 0"  # keeps SQLite from choosing the study's index
    # Imports are serialised, so this excludes all rows of one that is published during the export.
    newest = study.batches.filter(published=True).aggregate(pk=Max("pk"))["pk"] or 0
    statement = f"""SELECT t.id, {", ".join(columns.values())} FROM {source}
        WHERE {study_column} = %(study)s AND t.id > %(after)s AND COALESCE(t.batch_id, 0) <= %(newest)s
        AND {where} ORDER BY t.id LIMIT {size}"""
    after = 0
    while fetched := sql.fetch_rows(statement, study=study.pk, after=after, newest=newest):
        yield [row[1:] for row in fetched]
        after = fetched[-1][0]


def _cast_boolean(expression: str) -> str:
    """Return `expression` with a column alias that makes SQLite convert 0 and 1 to booleans."""
    return f'({expression}) AS "mark [bool]"'
