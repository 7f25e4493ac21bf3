"""Move each imported run's rows from Score to RankedList, and hash the packed form."""

import hashlib
import struct
from itertools import batched, groupby
from operator import itemgetter
from typing import Any

from django.db import migrations


def pack_imported_runs(apps: Any, schema_editor: Any) -> None:
    list_model = apps.get_model("annotation", "RankedList")
    for run in apps.get_model("annotation", "Run").objects.filter(view="", scores__isnull=False).distinct():
        rows = run.scores.order_by("query_key").values_list("query_key", "score", "doc_key")
        ranked_lists = []
        for query_key, group in groupby(rows.iterator(), itemgetter(0)):
            _, scores, doc_keys = zip(*sorted(group, reverse=True), strict=True)
            packed = {
                "doc_keys": "\0".join(doc_keys).encode(),
                "scores": struct.pack(f"<{len(scores)}d", *scores),
            }
            ranked_lists.append(list_model(run=run, query_key=query_key, size=len(scores), **packed))
        for chunk in batched(ranked_lists, 200):
            list_model.objects.bulk_create(chunk)
        if run.fingerprint:
            run.fingerprint = _compute_fingerprint(ranked_lists)
            run.save(update_fields=["fingerprint"])
        schema_editor.execute("DELETE FROM annotation_score WHERE run_id = %s", [run.pk])


def _compute_fingerprint(ranked_lists: list[Any]) -> str:
    fingerprint = hashlib.sha256()
    for row in sorted(ranked_lists, key=lambda row: row.query_key):
        for part in (row.query_key.encode(), row.doc_keys, row.scores):
            fingerprint.update(len(part).to_bytes(8) + part)
    return fingerprint.hexdigest()


class Migration(migrations.Migration):
    dependencies = [("annotation", "0015_drop_layout_image_count")]
    operations = [migrations.RunPython(pack_imported_runs)]
