"""Jobs that send queries to a search engine in short rounds, storing the results of each round."""

import json
import secrets
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from django.core.files.base import ContentFile
from django.core.files.storage import default_storage
from django.db import transaction
from django.db.models import QuerySet

from annotation.formats.errors import format_count, format_list, quote_value
from annotation.formats.options import get_read_options
from annotation.importers.summary import ImportSummary
from annotation.models import Pair, Study
from annotation.search.clients import CLIENTS
from annotation.search.importing import EngineRanking, store_rankings
from annotation.search.queries import QueryColumns, read_queries
from jobs import attempts, queue
from jobs.errors import InputError
from jobs.progress import Progress

RESUME_SEARCH = "annotation.search.tasks.resume_search"
ROUND_SECONDS = 20.0


def run_search(
    study: Study,
    progress: Progress,
    *,
    file: Path | None = None,
    queries: str = "",
    preview: bool = False,
    **options: Any,
) -> ImportSummary:
    """Search with `options` (engine, address, language, depth). A preview sends only the first query."""
    options["group"] = secrets.token_hex(16)  # all rounds are undone as one import
    runner = _SearchRunner(study, progress, options)
    topics, repeat_count = read_queries(file or queries, runner.client.validate_query)
    get_read_options().check_columns_applied()  # before any request is paid for
    pending = runner.filter_pending(topics)
    summary = runner.run_rounds(pending[:1] if preview else pending, preview=preview)
    if preview:
        summary.counts = {"queries_to_send": len(pending)}
        if pending:
            summary.notes.insert(0, f"Only the first query was sent to {runner.client.name}, as a trial.")
    if len(pending) < len(topics):
        summary.counts["queries_answered_before"] = len(topics) - len(pending)
    if repeat_count:
        summary.notes.append(f"Repeated queries left out: {repeat_count:,}.")
    return summary


def resume_search(progress: Progress, study: int, topics: str, options: dict[str, Any]) -> dict[str, Any]:
    """Run a later round, on the pending queries in the stored file `topics`."""
    runner = _SearchRunner(Study.objects.get(pk=study), progress, options)
    if not default_storage.exists(topics):  # an earlier attempt got as far as the next round
        return ImportSummary().to_json()
    with default_storage.open(topics) as stored:
        pending = runner.filter_pending(json.load(stored))
    summary = runner.run_rounds(pending)
    default_storage.delete(topics)
    return summary.to_json()


class _SearchRunner:
    def __init__(self, study: Study, progress: Progress, options: dict[str, Any]) -> None:
        self._study, self._progress, self._options = study, progress, options
        self.client = CLIENTS[options["engine"]](options["address"], options["language"])
        language = f" in {options['language']}" if options["language"] else ""
        self._source = f"{self.client.name}, top {options['depth']}{language}"
        self._summary, self._counts = ImportSummary(), Counter[str]()

    def _get_stored_pairs(self) -> QuerySet[Pair]:
        """Return the pairs from this engine, depth and language, whichever round or job stored them."""
        return Pair.objects.filter(study=self._study.pk or 0, batch__source=self._source)

    def filter_pending(self, topics: list[QueryColumns]) -> list[QueryColumns]:
        """Return the topics that have no stored results from this search."""
        done = set(self._get_stored_pairs().values_list("query__key", "query__text").distinct())
        done |= {("", text) for _, text in done}
        return [topic for topic in topics if (topic.get("query_id", ""), topic["query"]) not in done]

    def run_rounds(self, topics: list[QueryColumns], *, preview: bool = False) -> ImportSummary:
        """Run all rounds or, as a job, run one and queue the next, so that other jobs can run between."""
        done, empty = 0, []
        while done < len(topics):
            rankings: list[EngineRanking] = []
            try:
                try:
                    rankings.extend(self._run_round(topics, done))
                finally:  # paid-for results are stored even if the round fails
                    self._store_round(rankings, preview)
            except InputError as error:
                if stored_count := self._get_stored_pairs().count():
                    kept = f"The results so far are kept ({format_count(stored_count, 'pair')})"
                    raise InputError(f"{error} {kept}, and the same search resumes from here.") from error
                raise
            done += len(rankings)
            empty += [ranking.topic["query"] for ranking in rankings if not ranking.results]
            if attempts.get_current_job() and self._study.pk and done < len(topics):
                self._queue_next_round(topics[done:])
                break
        name, empty_list = self.client.name, format_list(map(quote_value, empty))
        if len(empty) == len(topics) > 0 and not (preview or self._get_stored_pairs().exists()):
            raise InputError(f"{name} has no results for any query: {empty_list}.")
        self._summary.counts = {"queries_sent": done, **self._counts}
        if empty:
            self._summary.notes.append(f"No results for {empty_list}.")
        if unresponsive := sorted(self.client.unresponsive):
            self._summary.notes.append(f"At times {name} had no response from {format_list(unresponsive)}.")
        return self._summary

    def _run_round(self, topics: list[QueryColumns], start: int) -> Iterator[EngineRanking]:
        end = time.monotonic() + ROUND_SECONDS
        for done, topic in enumerate(topics[start:], start):
            self._progress(f"Querying {self.client.name}", done, len(topics))
            location = f"{self.client.name}, query {quote_value(topic['query'])}"
            try:
                results = self.client.fetch_results(topic["query"], self._options["depth"])
            except InputError as error:
                raise InputError(f"{location}: {str(error).rstrip('.')}.") from error
            yield EngineRanking(location, topic, list(enumerate(results, 1)))
            if time.monotonic() > end:
                return

    def _store_round(self, rankings: list[EngineRanking], preview: bool) -> None:
        if any(ranking.results for ranking in rankings):
            stored = store_rankings(
                self._study,
                rankings,
                source=self._source,
                progress=self._progress,
                preview=preview,
                group=self._options.get("group", ""),
            )
            self._counts.update({name: stored.counts[name] for name in ("new_pairs", "pairs_without_a_body")})
            self._summary = ImportSummary({}, stored.notes, self._summary.sample or stored.sample)

    def _queue_next_round(self, topics: list[QueryColumns]) -> None:
        self.client.wait_for_rate_limit()
        pending = f"{len(topics):,} more {'query' if len(topics) == 1 else 'queries'}"
        content, owner = ContentFile(json.dumps(topics).encode()), self._study.owner_key
        name = default_storage.save(f"searches/{secrets.token_hex()}", content)
        arguments = {"study": self._study.pk, "topics": name, "options": self._options}
        with transaction.atomic():
            attempts.confirm()
            queue.start(RESUME_SEARCH, owner=owner, title=f"Search: {pending}", arguments=arguments)
        self._summary.notes.insert(0, f"The search continues with {pending}. Follow it on the Jobs tab.")
