"""Import a search engine's ranked results as pairs, from a live search or from saved responses."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from annotation.formats.errors import ErrorCollector, format_count, format_list, quote_value
from annotation.formats.files import TextFile
from annotation.formats.records import read_json_objects
from annotation.formats.tables import Row
from annotation.importers.pairs import import_pairs
from annotation.importers.summary import ImportSummary
from annotation.models import Document, Pair, Query, Study
from annotation.search.engines.saved import is_engine_response
from annotation.search.engines.tasks import import_saved_search
from annotation.search.responses import EngineResponse, EngineResult, parse_response
from jobs.errors import InputError
from jobs.progress import Progress

FETCH_PAGES_NOTE = "Results come without their pages. Fetch those next: on the Data tab, or with fetch_pages."
_Payloads = Iterator[tuple[str, dict[str, Any]]]  # JSON objects, each with its location


class EngineRanking(NamedTuple):
    location: str  # for messages
    topic: dict[str, str]  # the query, and its query_id and description where they were given
    results: list[tuple[int, EngineResult]]


def store_rankings(
    study: Study,
    rankings: Iterable[EngineRanking],
    *,
    source: str,
    progress: Progress,
    preview: bool,
    group: str = "",
) -> ImportSummary:
    """Import `rankings`. Known queries and URLs keep their ids; a pair keeps its first text and rank."""
    in_study = {"study": study.pk or 0}
    queries = dict(Query.objects.filter(**in_study).order_by("-pk").values_list("text", "key"))
    documents = dict(Document.objects.filter(**in_study).order_by("-pk").values_list("url", "key"))
    pairs = set(Pair.objects.filter(**in_study).values_list("query__key", "document__url"))
    rows = []
    for location, topic, results in rankings:
        if query_id := topic.get("query_id") or queries.get(topic["query"]):
            topic = topic | {"query_id": query_id}
        for rank, (url, title, snippet) in results:
            cells = topic | {"url": url} | ({"doc_id": documents[url]} if url in documents else {})
            if (pair := (query_id or topic["query"], url)) not in pairs:
                pairs.add(pair)
                cells |= {"title": title, "snippet": snippet, "rank": str(rank)}
            rows.append(Row(f"{location}, result {rank}", cells))
    summary = import_pairs(study, rows, source=source, progress=progress, preview=preview, group=group)
    summary.notes = [FETCH_PAGES_NOTE] if summary.counts["pairs_without_a_body"] else []
    return summary


def find_response_files(paths: list[Path]) -> tuple[list[Path], list[str]]:
    """Expand directories. Return the files to read, and the names of those left out as not JSON."""
    files, ignored_names = [], []
    for path in paths:
        if not path.is_dir():
            files.append(path)
            continue
        entries = sorted(file for file in path.rglob("[!.]*") if file.is_file())
        if not (json_files := [file for file in entries if ".json" in file.name.lower()]):
            raise InputError(f"{path}: the directory has no .json or .jsonl file.")
        files += json_files
        ignored_names += sorted(file.name for file in set(entries).difference(json_files))
    return files, ignored_names


def import_responses(
    study: Study,
    progress: Progress,
    *,
    files: list[Path],
    depth: int | None = None,
    ignored_names: Sequence[str] = (),
    name: str = "",
    field: Sequence[str] = (),
    queries: Path | None = None,
    preview: bool = False,
) -> ImportSummary:
    """Import the results in saved response `files`, down to rank `depth`.

    `name`, `field` and `queries` apply to responses of OpenSearch, Elasticsearch and Solr, which make a run.
    """
    file_notes = [f"Left out as not .json or .jsonl: {format_list(ignored_names)}."] if ignored_names else []
    payloads = _read_payloads(files, progress)
    first_payloads = list(islice(payloads, 1))
    payloads = chain(first_payloads, payloads)
    if name or any(is_engine_response(payload) for _, payload in first_payloads):
        options: dict[str, Any] = {"name": name, "fields": field, "queries": queries, "depth": depth}
        summary = import_saved_search(study, progress, payloads, preview=preview, **options)
        summary.notes += file_notes
        return summary
    if field or queries:
        raise InputError("--field and --queries are for responses of OpenSearch, Elasticsearch and Solr.")
    return _import_web_responses(study, progress, payloads, files, file_notes, depth, preview)


def _import_web_responses(
    study: Study,
    progress: Progress,
    payloads: _Payloads,
    files: list[Path],
    file_notes: list[str],
    depth: int | None,
    preview: bool,
) -> ImportSummary:
    seen_urls: dict[tuple[str, str], set[str]] = defaultdict(set)
    last_ranks: dict[tuple[str, str], int] = defaultdict(int)
    rankings, continued = [], []
    omitted = Counter[str]()
    for location, response in _parse_web_responses(payloads):
        search = response.engine, response.query
        # A response without an offset continues the previous one for its query.
        rank, results = last_ranks[search] if response.offset is None else response.offset, []
        for result in response.results:
            repeated = result.url in seen_urls[search]
            rank += not repeated or response.offset is not None
            if repeated:
                omitted["whose URL an earlier result of the query has"] += 1
            elif depth and rank > depth:
                omitted[f"below rank {depth}"] += 1
            else:
                results.append((rank, result))
            seen_urls[search].add(result.url)
        if results and last_ranks[search] and response.offset is None:
            continued.append(location)
        last_ranks[search] = rank
        rankings.append(EngineRanking(location, {"query": response.query}, results))
    if not any(ranking.results for ranking in rankings):
        reason = f"none has a result down to rank {depth}" if omitted else "none has a web result"
        raise InputError(f"Responses read: {len(rankings):,}, but {reason}.")
    source, engines = format_list(path.name for path in files), dict.fromkeys(name for name, _ in last_ranks)
    summary = store_rankings(study, rankings, source=source, progress=progress, preview=preview)
    result_count = omitted.total() + sum(len(ranking.results) for ranking in rankings)
    summary.notes[:0] = [
        f"Read as responses of {format_list(engines)}: {len(rankings):,} in "
        f"{format_count(len(files), 'file')}, with {format_count(result_count, 'web result')}.",
        *(f"Left out: {format_count(count, 'result')} {reason}." for reason, count in omitted.items()),
        *file_notes,
    ]
    if continued:
        summary.notes.append(f"Read as the next page of an earlier response: {format_list(continued)}.")
    answered = {ranking.topic["query"] for ranking in rankings if ranking.results}
    if empty := list(dict.fromkeys(query for _, query in last_ranks if query not in answered)):
        summary.notes.append(f"No results for {format_list(map(quote_value, empty))}.")
    return summary


def _read_payloads(files: list[Path], progress: Progress) -> _Payloads:
    errors = ErrorCollector()
    for done, file in enumerate(sorted(files, key=_get_natural_sort_key)):
        progress("Reading responses", done, len(files))
        if not (text := TextFile(file)).head.strip():
            errors.add(file.name, "the file is empty.")
        yield from read_json_objects(text, errors)
    errors.raise_if_any()


def _parse_web_responses(payloads: _Payloads) -> Iterator[tuple[str, EngineResponse]]:
    errors = ErrorCollector()
    for location, payload in errors.iterate(payloads):
        with errors.catch(location):
            yield location, parse_response(payload)


def _get_natural_sort_key(file: Path) -> str:
    """Return a key that sorts page2 before page10."""
    return re.sub("[0-9]+", lambda number: number[0].zfill(12), file.name)
