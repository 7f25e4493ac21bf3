"""Parse the ranked hits of a search response. A response that may lack hits is an error."""

from typing import Any, NamedTuple

from annotation.formats.records import format_cell
from jobs.errors import InputError

_SOLR_PARTIAL_FLAGS = ("partialResults", "segmentTerminatedEarly", "maxHitsTerminatedEarly")
_MAX_REASON_LENGTH = 300


class Hit(NamedTuple):
    """A hit's stored fields. Those of OpenSearch and Elasticsearch include `_id`."""

    fields: dict[str, Any]
    id_field: str  # the field that identifies it by default
    index_name: str = ""  # in OpenSearch and Elasticsearch, the index behind any alias


def parse_hits(payload: Any) -> list[Hit]:
    """Return the hits of an OpenSearch, Elasticsearch or Solr response, in the engine's order.

    Raise InputError if the response reports an error, a timeout or partial results.
    """
    if reason := get_error_reason(payload):
        raise InputError(f"the engine reported an error: {reason}.")
    if isinstance(hits := _get_object(payload, "hits").get("hits"), list):
        _require_complete_dsl_response(payload)
        return [
            Hit(_collect_dsl_fields(hit), "_id", format_cell(hit.get("_index")))
            for hit in _require_objects(hits)
        ]
    _require_complete_solr_response(_get_object(payload, "responseHeader"))
    if isinstance(documents := _get_object(payload, "response").get("docs"), list):
        if payload["response"].get("start"):
            raise InputError("the response is a later page (start is not 0), but a run starts at rank 1.")
        return [Hit(document, "id") for document in _require_objects(documents)]
    raise InputError("the response has neither hits.hits nor response.docs.")


def get_error_reason(payload: Any) -> str:
    """Return the engine's explanation in an error response, or "" for any other response."""
    error = payload.get("error") if isinstance(payload, dict) else None
    if isinstance(error, dict):
        causes = error.get("root_cause")
        cause = causes[0] if isinstance(causes, list) and causes and isinstance(causes[0], dict) else error
        error = cause.get("reason") or cause.get("msg") or cause.get("type") or "no reason given"
    return " ".join(format_cell(error or "").split())[:_MAX_REASON_LENGTH].rstrip(".")


def _require_complete_dsl_response(payload: dict[str, Any]) -> None:
    shards, clusters = _get_object(payload, "_shards"), _get_object(payload, "_clusters")
    if payload.get("timed_out"):
        cause = "the search timed out"
    elif payload.get("terminated_early"):
        cause = "the search terminated early"
    # An unassigned shard is neither successful nor failed. Skipped shards count as successful.
    elif shards.get("failed") or shards.get("successful") != shards.get("total"):
        cause = f"only {shards.get('successful')} of {shards.get('total')} shards responded"
    elif any(clusters.get(state) for state in ("skipped", "partial", "failed", "running")):
        cause = "a remote cluster did not respond in full"
    else:
        return
    raise InputError(f"{cause}, so the ranking may be incomplete.")


def _require_complete_solr_response(header: dict[str, Any]) -> None:
    if header.get("status"):
        raise InputError(f"Solr reported status {header['status']}.")
    for flag in _SOLR_PARTIAL_FLAGS:
        if header.get(flag) not in (None, False, "false"):
            raise InputError(f"Solr reported {flag}, so the ranking may be incomplete.")


def _collect_dsl_fields(hit: dict[str, Any]) -> dict[str, Any]:
    return _get_object(hit, "fields") | _get_object(hit, "_source") | {"_id": hit.get("_id")}


def _get_object(value: Any, key: str) -> dict[str, Any]:
    item = value.get(key) if isinstance(value, dict) else None
    return item if isinstance(item, dict) else {}


def _require_objects(items: list[Any]) -> list[dict[str, Any]]:
    if not all(isinstance(item, dict) for item in items):
        raise InputError("a hit of the response is not a JSON object.")
    return items
