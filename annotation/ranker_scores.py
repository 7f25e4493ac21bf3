"""Invalidate the scores that rankers gave to texts that have changed."""

from django.db.models import QuerySet

from annotation.models import Pair, Score, Study


def delete_ranker_scores(study: Study, pairs: QuerySet[Pair]) -> None:
    """Delete the rankers' scores of `pairs`. Imported runs keep theirs: they also rank unpooled documents."""
    if not (run_ids := list(study.runs.exclude(view="").values_list("pk", flat=True))):
        return
    doc_keys: dict[str, list[str]] = {}
    for query_key, doc_key in pairs.values_list("query__key", "document__key"):
        doc_keys.setdefault(query_key, []).append(doc_key)
    for query_key, keys in doc_keys.items():
        Score.objects.filter(run__in=run_ids, query_key=query_key, doc_key__in=keys).delete()
