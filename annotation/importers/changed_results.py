"""Record what assessors saw of a judged result that an import changes, and keep or supersede their labels.

`Judgment.highlights` always refers to the current body, so the original ranges move to `shown_result`.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Collection
from typing import Any

from django.db.models import QuerySet

from annotation.judging import slots, sql
from annotation.models import Adjudication, Batch, HitKind, HitStatus, Judgment, Pair, RowChange, Study
from annotation.models.labels import Label, LabelSet
from annotation.text.hashing import hash_content
from annotation.text.tokens import compute_body_digest

REFUSE, KEEP, REJUDGE = CHANGE_POLICIES = ("refuse", "keep", "rejudge")
RESULT_CHANGE = "result"  # the `RowChange.model_name` of what `record_shown_results` changed for one pair

_RESULT_COLUMNS = {"url": "document__url", "body_digest": "document__digest"}
_RESULT_COLUMNS |= {name: name for name in ("title", "snippet", "fields", "image", "picture")}
_JUDGMENT_COLUMNS = (
    "shown_result",
    "highlights",
    "status",
    "superseded",
    "late",
    "holds_slot",
)
_LABEL_COLUMNS = ("label_set_id", "batch_id", "query_key", "doc_key", "view", "grade")


def record_shown_results(
    batch: Batch, pair_ids: Collection[int], load_new_body: Callable[[str], str], *, rejudge: bool
) -> None:
    """Update the judgments of `pair_ids`, before the pairs change. Requires the study's write lock.

    `load_new_body` returns the imported body for a doc_id, or "". The caller must recount the slots.
    """
    pairs, judgments = Pair.stored.filter(pk__in=pair_ids), Judgment.stored.filter(pair__in=pair_ids)
    # An unanswered HIT may be open in a browser with the old result, so it must not take an answer.
    judgments.filter(status=HitStatus.LEASED).delete()
    judgments_by_pair = defaultdict(list)
    for row in judgments.order_by("superseded").values("pk", "pair", "member", "kind", *_JUDGMENT_COLUMNS):
        judgments_by_pair[row["pair"]].append(dict(row))
    rulings = Adjudication.objects.filter(pair__in=pair_ids if rejudge else [])
    ruled_grades = dict(rulings.values_list("pair", "utsb_label"))
    deleted_labels = _delete_imported_labels(batch.study, pairs) if rejudge else {}
    results, changes = _load_results(pairs), []
    for pair_id, doc_key, skip_count in pairs.values_list("pk", "document__key", "skips"):
        result, new_body, old_body = results[pair_id], load_new_body(doc_key), None
        if new_body and compute_body_digest(new_body) != result["body_digest"]:
            old_body = pairs.values_list("document__body", flat=True).get(pk=pair_id)
        rows, old_rows = judgments_by_pair[pair_id], {}
        last_versions = {row["member"]: row["superseded"] for row in rows}
        for row in rows:
            columns: dict[str, Any] = {"shown_result": row["shown_result"] or result}
            if old_body is not None:
                columns = _move_evidence(row, columns["shown_result"], old_body, new_body)
            if row["status"] == HitStatus.LOCKED and (rejudge or old_body is not None):
                columns |= {"status": HitStatus.SKIPPED.value, "holds_slot": False}
            if rejudge and not row["superseded"]:
                columns |= {"superseded": last_versions[row["member"]] + 1, "holds_slot": False}
                columns["late"] = row["kind"] == HitKind.STUDY
                if pair_id in ruled_grades:
                    columns["shown_result"] = columns["shown_result"] | {"ruling": ruled_grades[pair_id]}
            # A locked HIT resumes after an undo, and takes a slot again if there is one.
            row["holds_slot"] &= row["status"] != HitStatus.LOCKED or "status" not in columns
            old_rows[row["pk"]] = {name: row[name] for name in columns}
            sql.update_judgment(row["pk"], **_serialise_columns(columns))
        old_values: dict[str, Any] = {
            "judgments": old_rows,
            "ruling": ruled_grades.get(pair_id),
            "skips": skip_count,
        }
        old_values["labels"] = deleted_labels.get(pair_id, [])
        changes.append((pair_id, old_values, {"digest": hash_content(result)}))
    RowChange.objects.bulk_create(
        RowChange(
            batch=batch, model_name=RESULT_CHANGE, key_field="id", key=key, old_values=old, new_values=new
        )
        for key, old, new in changes
    )
    judgments.filter(holds_slot=False).exclude(lease_until=None).update(lease_until=None)
    if rejudge:
        rulings.delete()
        pairs.update(skips=0)


def list_recorded_judgments(batch_id: int, pairs: QuerySet[Pair]) -> list[int]:
    """Return the ids of the judgments on `pairs` that were made before the changes of the batch."""
    changes = RowChange.objects.filter(batch=batch_id, model_name=RESULT_CHANGE, key__in=pairs.values("pk"))
    old_values = changes.values_list("old_values", flat=True)
    return [int(pk) for values in old_values if values for pk in values["judgments"]]


def restore_judgments(study: Study, change: RowChange) -> None:
    """Revert `record_shown_results` for one pair, provided that its earlier result has been restored."""
    pairs = Pair.stored.filter(pk=change.key)
    if {"digest": hash_content(_load_results(pairs).get(change.key))} != change.new_values:
        return
    old_values: dict[str, Any] = change.old_values or {}
    judgments = Judgment.stored.filter(pair=change.key)
    for pk, columns in old_values["judgments"].items():
        if columns.get("superseded") == 0:
            member = judgments.filter(pk=pk).values("member")
            later = judgments.filter(member__in=member, superseded=0)
            later.filter(status=HitStatus.SKIPPED, uts_label=None).delete()
            if later.exists():
                continue
        sql.update_judgment(int(pk), **_serialise_columns(columns))
    if old_values["ruling"] is not None:
        Adjudication.objects.get_or_create(pair_id=change.key, defaults={"utsb_label": old_values["ruling"]})
    _restore_labels(old_values["labels"])
    pairs.filter(skips__lt=old_values["skips"]).update(skips=old_values["skips"])
    slots.update_open_slots(study, pairs)


def relocate_highlights(highlights: list[list[int]], old_body: str, new_body: str) -> list[list[int]]:
    """Return the ranges of the same quotes in `new_body`, without those that are absent or ambiguous."""
    ranges = []
    for start, end in highlights:
        quote = old_body[start:end]
        if old_body[:end] == new_body[:end]:
            ranges.append([start, end])
        elif 0 <= (index := new_body.find(quote)) == new_body.rfind(quote):
            ranges.append([index, index + len(quote)])
    disjoint: list[list[int]] = []
    for bounds in sorted(ranges):
        if not disjoint or disjoint[-1][1] <= bounds[0]:
            disjoint.append(bounds)
    return disjoint


def _delete_imported_labels(study: Study, pairs: QuerySet[Pair]) -> dict[int, list[dict[str, Any]]]:
    """Delete the labels of `pairs` in imported sets that count as judged, and return them by pair id."""
    keys = pairs.values_list("pk", "query__key", "document__key")
    pair_ids = {(query_key, doc_key): pk for pk, query_key, doc_key in keys}
    candidates = Label.stored.filter(
        label_set__in=LabelSet.objects.filter(study=study, counts_as_judged=True, details={}),
        query_key__in={query_key for query_key, _ in pair_ids},
        doc_key__in={doc_key for _, doc_key in pair_ids},
    )
    labels_by_pair, label_ids = defaultdict(list), []
    for row in map(dict, candidates.values("pk", *_LABEL_COLUMNS, "label_set__grade_count")):
        if pair_id := pair_ids.get((row["query_key"], row["doc_key"])):
            label_ids.append(row.pop("pk"))
            labels_by_pair[pair_id].append(row)
    Label.stored.filter(pk__in=label_ids).delete()
    return labels_by_pair


def _restore_labels(rows: list[dict[str, Any]]) -> None:
    """Recreate each of `rows` whose import and set still exist, unless the set has another scale now."""
    for row in rows:
        label_set = LabelSet.objects.filter(pk=row["label_set_id"], grade_count=row["label_set__grade_count"])
        if label_set.exists() and Batch.objects.filter(pk=row["batch_id"]).exists():
            label = Label(**{name: row[name] for name in _LABEL_COLUMNS})
            Label.stored.bulk_create([label], ignore_conflicts=True)


def _move_evidence(
    row: dict[str, Any], shown: dict[str, Any], old_body: str, new_body: str
) -> dict[str, Any]:
    """Return a judgment's columns after its body changes. `shown` keeps the first body that it was given."""
    original = {"body": old_body, "highlights": row["highlights"]}
    # Imported highlights may precede the body that they refer to.
    highlights = relocate_highlights(row["highlights"] or [], old_body or new_body, new_body)
    return {"shown_result": original | shown, "highlights": highlights or None}


def _load_results(pairs: QuerySet[Pair]) -> dict[int, dict[str, Any]]:
    rows = pairs.values_list("pk", *_RESULT_COLUMNS.values())
    return {pk: dict(zip(_RESULT_COLUMNS, values, strict=True)) for pk, *values in rows}


def _serialise_columns(columns: dict[str, Any]) -> dict[str, Any]:
    return {
        name: json.dumps(value) if isinstance(value, dict | list) else value
        for name, value in columns.items()
    }
