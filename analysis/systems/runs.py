"""The systems of a study: its imported runs, its rankers' runs, and the search engine's original order."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from django.db.models import QuerySet

from analysis.reports import format_run_title
from annotation import rankings
from annotation.engine_order import ENGINE_NAME, find_ranked_pairs, load_engine_ranking
from annotation.formats.errors import format_list, quote_value
from annotation.formats.trec import Ranking
from annotation.models import Pair, Run, Study
from annotation.models.runs import list_ranker_runs
from jobs.errors import InputError


@dataclass(frozen=True)
class System:
    name: str
    run: Run | None  # None for the engine's original order
    ranked_pairs: QuerySet[Pair] | None = None  # for that order

    def list_query_keys(self) -> list[str]:
        """Return the queries that the system was run on, including those for which it found nothing."""
        if self.run is None:
            return list(self.load_ranking())
        return [*rankings.list_query_keys(self.run), *self.run.details.get("empty_queries", [])]

    def iter_doc_keys(self, depth: int | None = None) -> Iterator[tuple[str, list[str]]]:
        """Yield each query's id with the ids of its first `depth` documents, best first."""
        if self.run:
            return rankings.iter_doc_keys(self.run, depth)
        return (
            (query, [doc for doc, _ in results[:depth]]) for query, results in self.load_ranking().items()
        )

    def load_ranking(self, query_keys: Collection[str] | None = None) -> Ranking:
        """Return the results with their scores, for all queries or for a few `query_keys`."""
        if self.run:
            return rankings.load_ranking(self.run, query_keys)
        assert self.ranked_pairs is not None
        return load_engine_ranking(self.ranked_pairs, query_keys)


def list_systems(study: Study) -> list[System]:
    """Return the study's systems, under distinct names. A configuration is represented by its newest run."""
    imported = list(study.runs.filter(published=True, view="").order_by("created_at", "pk"))
    newest = {run.configuration or run.pk: run for run in imported}
    systems = [System(run.configuration or run.name, run) for run in newest.values()]
    for ranker in list_ranker_runs(study):
        systems += [System(format_run_title(run), run) for run in (ranker.uts, ranker.utsb)]
    if (pairs := find_ranked_pairs(study)) is not None:
        systems.append(System(ENGINE_NAME, None, pairs))
    counts = Counter[str]()
    for index, system in enumerate(systems):
        counts[system.name] += 1
        if counts[system.name] > 1:
            systems[index] = replace(system, name=f"{system.name} ({counts[system.name]})")
    return systems


def select_systems(study: Study, names: Sequence[str] = ()) -> list[System]:
    """Return the systems `names`, or all if it is empty. An engine's older run has its own name."""
    systems = {system.name: system for system in list_systems(study)}
    selected = []
    for name in dict.fromkeys(names or systems):
        if name in systems:
            selected.append(systems[name])
        elif run := study.runs.filter(published=True, view="", name=name).first():
            selected.append(System(name, run))
        else:
            known = format_list(systems, 20) or "none yet"
            raise InputError(f"Study {study.slug} has no run named {quote_value(name)}. Its runs: {known}.")
    return selected
