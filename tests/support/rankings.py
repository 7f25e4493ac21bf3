"""Storing and listing the results of runs, whichever table holds them."""

from annotation import rankings
from annotation.formats.trec import sort_by_score
from annotation.models import Run


def add_results(run, scores):
    """Store `scores`, which holds each query's scores by document id."""
    if not run.view:
        for query_key, results in scores.items():
            if results:
                run.ranked_lists.create(**rankings.pack_results(query_key, sort_by_score(results)))
        return
    for query_key, results in scores.items():
        for doc_key, score in results.items():
            run.scores.create(query_key=query_key, doc_key=doc_key, score=score)


def list_results(**filters):
    """Return (run name, query id, document id, score) for the runs that match `filters`, best first."""
    return [
        (run.name, query_key, *result)
        for run in Run.objects.filter(**filters).order_by("pk")
        for query_key, results in rankings.load_ranking(run).items()
        for result in results
    ]
