"""Responses in the shapes that the reference manuals of Elasticsearch and Solr show."""

import json

from tests.support.web import build_response


def build_dsl_response(documents, **overrides):
    """Return Elasticsearch's response, with tied scores, for `documents` by id."""
    hits = [
        {"_index": "products-v2", "_id": key, "_score": 1.0, "_source": source}
        for key, source in documents.items()
    ]
    return {
        "took": 5,
        "timed_out": False,
        "_shards": {"total": 2, "successful": 2, "skipped": 1, "failed": 0},
        "hits": {"total": {"value": len(hits), "relation": "eq"}, "max_score": 1.0, "hits": hits},
    } | overrides


def build_solr_response(documents, **header):
    """Return Solr's response for `documents` by id."""
    docs = [{"id": key, **source, "_version_": 1} for key, source in documents.items()]
    return {
        "responseHeader": {"zkConnected": True, "status": 0, "QTime": 3} | header,
        "response": {"numFound": len(docs), "start": 0, "numFoundExact": True, "docs": docs},
    }


def respond_with_rankings(rankings, **fields):
    """Return a handler for `match` queries on any field. `rankings` lists document ids by query."""

    def respond(request):
        (query,) = json.loads(request.body)["query"]["match"].values()
        documents = {
            key: {"title": f"Product {key}", "description": f"About {key}."} | fields
            for key in rankings[query]
        }
        return build_response(build_dsl_response(documents))

    return respond
