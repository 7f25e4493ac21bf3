"""The importers that turn a live search, or saved responses, into a run."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from annotation.formats.errors import quote_value
from annotation.formats.options import get_read_options
from annotation.importers.pair_keys import load_query_texts
from annotation.importers.summary import ImportSummary
from annotation.models import Study
from annotation.search.engines import ENGINE_NAMES
from annotation.search.engines.client import EngineClient
from annotation.search.engines.results import QueryHits, store_search
from annotation.search.engines.saved import parse_saved_responses
from annotation.search.engines.templates import RequestTemplate
from annotation.search.queries import QueryColumns, read_queries
from jobs.errors import InputError
from jobs.progress import Progress

PREVIEW_QUERY_COUNT = 3


def search_index(
    study: Study,
    progress: Progress,
    *,
    engine: str,
    address: str,
    template: str,
    name: str,
    depth: int,
    field: Sequence[str] = (),
    file: Path | None = None,
    queries: str = "",
    if_changed: str = "",
    preview: bool = False,
) -> ImportSummary:
    """Send the queries of `file`, the lines of `queries`, or else the study's queries, and store the run.

    `template` is the text of the request body, and `field` holds the entries of a `FieldMapping`. If any
    query fails, nothing is stored.
    """
    client = EngineClient(engine, address, RequestTemplate(engine, template), depth)
    topics, repeat_count = read_queries(file or queries) if file or queries else (_load_topics(study), 0)
    get_read_options().check_columns_applied()
    sent_topics = topics[:PREVIEW_QUERY_COUNT] if preview else topics

    def fetch_results() -> Iterator[QueryHits]:
        for done, topic in enumerate(sent_topics):
            progress(f"Querying {ENGINE_NAMES[engine]}", done, len(sent_topics))
            location = f"{ENGINE_NAMES[engine]}, query {quote_value(topic['query'])}"
            try:
                yield QueryHits(location, topic, client.fetch_hits(topic["query"]))
            except InputError as error:
                raise InputError(f"{location}: {str(error).rstrip('.')}. Nothing was stored.") from error

    settings = {"engine": engine, "address": address, "template": template, "depth": depth}
    summary = store_search(
        study,
        fetch_results(),
        name=name,
        fields=field,
        settings=settings,
        if_changed=if_changed,
        progress=progress,
        preview=preview,
    )
    if len(sent_topics) < len(topics):
        summary.counts = {"queries_to_send": len(topics)}
        summary.notes.insert(0, f"Only the first {len(sent_topics)} queries were sent, as a trial.")
    if repeat_count:
        summary.notes.append(f"Repeated queries left out: {repeat_count:,}.")
    return summary


def import_saved_search(
    study: Study,
    progress: Progress,
    payloads: Iterable[tuple[str, dict[str, Any]]],
    *,
    name: str,
    fields: Sequence[str],
    queries: Path | None,
    depth: int | None,
    preview: bool,
) -> ImportSummary:
    """Store saved responses, each with its location, as one run, down to rank `depth`."""
    if not name:
        raise InputError("Responses of OpenSearch, Elasticsearch and Solr make a run. Name it with --name.")
    topics, repeat_count = read_queries(queries) if queries else (None, 0)
    if repeat_count:
        raise InputError("--queries repeats a query, so its lines cannot be matched with the responses.")
    results = (
        result._replace(hits=result.hits[:depth]) for result in parse_saved_responses(payloads, topics)
    )
    return store_search(
        study, results, name=name, fields=fields, settings={}, progress=progress, preview=preview
    )


def _load_topics(study: Study) -> list[QueryColumns]:
    texts = sorted(load_query_texts(study).items())
    if not (topics := [{"query_id": key, "query": text} for key, text in texts if text]):
        raise InputError(f"Study {study.slug} has no queries yet. Give a file of them.")
    return topics
