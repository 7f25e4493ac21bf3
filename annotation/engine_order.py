"""The search engine's original order: the pairs' `rank` column, read as a run."""

from collections.abc import Collection
from itertools import groupby
from operator import itemgetter

from django.db.models import Exists, OuterRef, Q, QuerySet

from annotation.formats.trec import Ranking, sort_by_score
from annotation.models import Pair, Study

ENGINE_NAME = "Search engine"


def find_ranked_pairs(study: Study) -> QuerySet[Pair] | None:
    """Return the pairs of the engine's order, or None unless it covers each query with results to judge.

    Pairs pooled from a run are excluded, since their ranks only repeat that run.
    """
    run_details = study.runs.filter(published=True, view="").values_list("details", flat=True)
    batch_ids = {
        pk for details in run_details for pk in [details.get("batch", 0), *details.get("pool_batches", [])]
    }
    run_batches = study.batches.filter(pk__in=batch_ids)
    pooled = Q(batch__in=run_batches) | Q(batch__group__in=run_batches.exclude(group="").values("group"))
    pairs = Pair.objects.filter(query__study=study, check_only=False, rank__isnull=False).exclude(pooled)
    has_pair = Exists(Pair.objects.filter(query=OuterRef("pk"), check_only=False))
    unranked_queries = study.queries.filter(has_pair, ~Exists(pairs.filter(query=OuterRef("pk"))))
    return pairs if pairs.exists() and not unranked_queries.exists() else None


def load_engine_ranking(pairs: QuerySet[Pair], query_keys: Collection[str] | None = None) -> Ranking:
    """Return `pairs` as results whose score is minus their rank, for all queries or a few `query_keys`."""
    selected = pairs if query_keys is None else pairs.filter(query__key__in=query_keys)
    rows = selected.order_by("query").values_list("query__key", "document__key", "rank")
    return {
        query: sort_by_score({doc: -float(rank or 0) for _, doc, rank in group})
        for query, group in groupby(rows, itemgetter(0))
    }
