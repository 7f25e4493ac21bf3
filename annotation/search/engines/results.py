"""Store the results of one search: a dated run, and the pairs that the study lacks."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from django.db.models import QuerySet
from django.utils import timezone

from annotation.formats.errors import format_list, quote_value
from annotation.formats.tables import Row
from annotation.formats.trec import Ranking
from annotation.formats.values import parse_id
from annotation.importers.runs import RunImport, RunPool
from annotation.importers.spool import Spool, open_spool
from annotation.importers.staging import StagedImport, stage_import
from annotation.importers.summary import ImportSummary
from annotation.models import Pair, Run, Study
from annotation.search.engines.hits import Hit
from annotation.search.engines.mapping import FieldMapping
from annotation.search.queries import QueryColumns
from annotation.search.unseen import UnseenPairs
from jobs.errors import InputError
from jobs.progress import Progress


class QueryHits(NamedTuple):
    location: str  # for messages
    topic: QueryColumns
    hits: list[Hit]


def list_engine_runs(study: Study) -> QuerySet[Run]:
    """Return the study's published runs of search engines, newest first."""
    runs = Run.objects.filter(study=study.pk or 0, published=True).exclude(configuration="")
    return runs.order_by("-created_at", "-pk")


def list_configurations(study: Study) -> list[str]:
    """Return the names of the study's search configurations, the most recently searched first."""
    return list(dict.fromkeys(list_engine_runs(study).values_list("configuration", flat=True)))


def store_search(
    study: Study,
    results: Iterable[QueryHits],
    *,
    name: str,
    fields: Sequence[str],
    settings: dict[str, Any],
    progress: Progress,
    preview: bool,
    if_changed: str = "",
) -> ImportSummary:
    """Store `results` atomically as a run of the configuration `name`, with `settings` in its details.

    Without `fields`, the mapping of the study's last search applies, so that new pairs look like old ones.
    """
    if Run.objects.filter(study=study.pk or 0, name=name, configuration="").exists():
        raise InputError(f"The study has another kind of run named {name}. Give another --name.")
    if not fields and (last_run := list_engine_runs(study).first()):
        fields = last_run.details.get("fields", [])
    mapping = FieldMapping(fields)
    with open_spool() as spool:
        search = _Search(UnseenPairs(study, spool, if_changed), mapping)
        search.pairs.add_rows(search.read_rows(results))
        missing_sources = mapping.describe_missing_sources()
        if not preview:  # whose few queries prove nothing
            if not search.ranking:
                raise InputError(
                    f"The engine has no results for any query: {format_list(search.empty.values())}."
                )
            if missing_sources:
                raise InputError(missing_sources)
            search.pairs.fetch_pictures(progress)
        details = {
            "fields": list(fields),
            "empty_queries": list(search.empty),
            "indexes": sorted(search.indexes),
        }
        with stage_import(study, f"Search: {name}", progress) as staging:
            run = _DatedRunImport(staging, spool, name, search.ranking, settings | details)
            summary = search.pairs.commit(staging, [run], preview=preview)
    counts = {
        "queries": len(search.ranking) + len(search.empty),
        "results": sum(map(len, search.ranking.values())),
    }
    summary.counts = counts | summary.counts
    if not preview:
        open_pairs = Pair.objects.filter(batch=staging.batch, open_slots__gt=0)
        summary.counts["new_pairs_to_judge"] = open_pairs.count()
    summary.notes[:0] = filter(None, [mapping.describe(), missing_sources])
    summary.add_count_note(search.repeat_count, "result", "left out for repeating a doc_id of its query")
    if search.empty:
        summary.notes.append(
            f"No results for {format_list(search.empty.values())}. "
            "Such a query scores 0 once it has a label, and is not scored until then."
        )
    advice = " To update them, search with --if-changed keep or rejudge." * bool(settings)
    summary.notes += [note + advice for note in search.pairs.describe_changed_documents()]
    return summary


class _Search:
    def __init__(self, pairs: UnseenPairs, mapping: FieldMapping) -> None:
        self.pairs, self._mapping = pairs, mapping
        self.indexes: set[str] = set()
        self.ranking: Ranking = {}
        self.empty: dict[str, str] = {}  # by id, the quoted text of each query that has no results
        self.repeat_count = 0

    def read_rows(self, results: Iterable[QueryHits]) -> Iterator[Row]:
        """Yield a row for each distinct result, and fill `ranking` and `empty`."""
        for location, topic, hits in results:
            query_id = self.pairs.add_query(topic)
            if query_id in self.ranking or query_id in self.empty:
                raise InputError(f"Query {quote_value(topic['query'])} has two responses. A run takes one.")
            doc_ids: dict[str, None] = {}
            for rank, hit in enumerate(hits, 1):
                row = Row(f"{location}, result {rank}", self._mapping.map_document(hit.fields, hit.id_field))
                if not (doc_id := parse_id(row, "doc_id", required=False)):
                    advice = (
                        f"Name its field with --field doc_id=SOURCE. {self._mapping.describe_available()}"
                    )
                    raise InputError(f"{row.location}: it has no id. {advice}")
                self.indexes |= {hit.index_name} - {""}
                if doc_id not in doc_ids:
                    doc_ids[doc_id] = None
                    yield Row(row.location, row | {"query_id": query_id, "rank": str(len(doc_ids))})
            self.repeat_count += len(hits) - len(doc_ids)
            if doc_ids:
                # The engine's own scores may tie or be absent, and evaluation would then reorder results.
                self.ranking[query_id] = [
                    (key, float(len(doc_ids) - index)) for index, key in enumerate(doc_ids)
                ]
            else:
                self.empty[query_id] = quote_value(topic["query"])


class _DatedRunImport(RunImport):
    def __init__(
        self,
        staging: StagedImport,
        spool: Spool,
        configuration: str,
        ranking: Ranking,
        details: dict[str, Any],
    ) -> None:
        pool = RunPool(spool, staging.study, dict.fromkeys(ranking, ""))
        pool.add(f"{configuration}@{timezone.now():%Y-%m-%dT%H%M%SZ}", ranking)
        super().__init__(staging, pool)
        self._configuration, self._details = configuration, details

    def publish(self) -> None:
        super().publish()
        for run in Run.objects.filter(study=self._staging.study, details__batch=self._staging.batch.pk):
            run.configuration, run.details = self._configuration, run.details | self._details
            run.save(update_fields=["configuration", "details"])
