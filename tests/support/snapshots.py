"""A study's stored data in a form that can be compared, without primary keys."""

import json

from annotation.exporters import files
from annotation.models import Document, Label, LabelSet, Pair, Query
from tests.support.rankings import list_results


def read_labels(study):
    """Return the rows of the labels export, sorted."""
    if not study.judgments.exclude(status="leased").exists():
        return []
    lines = b"".join(files.build_export(study, "labels", format="jsonl").chunks).splitlines()
    return sorted(map(json.loads, lines), key=lambda row: (row["query_id"], row["doc_id"], row["assessor"]))


def take_snapshot(study):
    study.refresh_from_db()
    pair_keys = ("pair__query__key", "pair__document__key")
    pair_fields = ("title", "snippet", "snippet_made", "rank", "check_only", "open_slots")
    tables = {
        "queries": Query.stored.filter(study=study).values_list("key", "text", "description"),
        "documents": Document.stored.filter(study=study).values_list(
            "key", "url", "digest", "body", "snapshot"
        ),
        "pairs": Pair.stored.filter(study=study).values_list("query__key", "document__key", *pair_fields),
        "label_sets": LabelSet.stored.filter(study=study).values_list("name", "source", "grade_count"),
        "set_labels": Label.stored.filter(label_set__study=study).values_list(
            "label_set__name", "query_key", "doc_key", "view", "grade"
        ),
        "runs": study.runs.values_list("name", "view", "published"),
        "scores": list_results(study=study),
        "checks": study.checks.values_list(*pair_keys, "kind", "uts_accepted", "utsb_accepted", "feedback"),
        "members": study.members.values_list("pseudonym", "name"),
        "imports": study.batches.values_list("source"),
    }
    snapshot = {name: sorted(rows) for name, rows in tables.items()}
    return snapshot | {"labels": read_labels(study)}
