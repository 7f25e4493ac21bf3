"""Filtering and sorting the Queries page."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from analysis.examples.forms import QueryFilterForm
from analysis.models import QueryIndex, Tally
from annotation.models import Study


class QueryStats(NamedTuple):
    judgments: int | None = None
    changed: float | None = None
    disagreement: float | None = None
    uts: float | None = None
    utsb: float | None = None
    uts_ndcg: float | None = None
    utsb_ndcg: float | None = None

    def select_measure(self, measure: str | None) -> QueryStats:
        """Return figures whose `uts` and `utsb` are nDCG if `measure` is "ndcg", and otherwise RBP."""
        return self._replace(uts=self.uts_ndcg, utsb=self.utsb_ndcg) if measure == "ndcg" else self

    @property
    def delta(self) -> float | None:
        return None if self.uts is None or self.utsb is None else round(self.utsb - self.uts, 9)

    @property
    def outcome(self) -> str:
        if (delta := self.delta) is None:
            return ""
        return "improved" if delta > 0 else "degraded" if delta < 0 else "unchanged"


class QueryRow(NamedTuple):
    pk: int
    key: str
    text: str
    figures: QueryStats
    matches: int


_SORT_KEYS: dict[str, Callable[[QueryStats], float | None]] = {
    "gain": lambda figures: figures.delta,
    "loss": lambda figures: figures.delta and -figures.delta,
    "changed": lambda figures: figures.changed,
    "disagreement": lambda figures: figures.disagreement,
}


def search_queries(study: Study, index: QueryIndex | None, filters: QueryFilterForm) -> list[QueryRow]:
    """Return the queries that match valid `filters`, by default those with the most matches first."""
    values = filters.cleaned_data
    hidden = set(_list_check_only_queries(study))
    queries = study.queries.order_by("pk").values_list("pk", "key", "text")
    rows = [row for row in queries if row[0] not in hidden]
    for word in values["q"].casefold().split():
        rows = [row for row in rows if word in row[2].casefold() or word == row[1].casefold()]
    if index and values["segment"]:
        segment = set(index.segments[values["segment"]])
        rows = [row for row in rows if row[1] in segment]
    matches: Counter[str] = Counter()
    if judgment_filter := filters.build_judgment_filter():
        tallies = Tally.objects.filter(judgment_filter, report=index.report_id if index else None)
        for counts in tallies.values_list("counts", flat=True):
            matches.update(counts)
        rows = [row for row in rows if row[1] in matches]
    if selection := filters.get_selection():
        if not judgment_filter:
            matches.update(selection["counts"])
        rows = [row for row in rows if row[1] in selection["counts"]]
    stats, measure = index.figures if index else {}, values["measure"]
    query_rows = [
        QueryRow(pk, key, text, QueryStats(*stats.get(key, ())).select_measure(measure), matches[key])
        for pk, key, text in sorted(rows, key=lambda row: -matches[row[1]])
    ]
    if values["outcome"] == "compared":
        query_rows = [query for query in query_rows if query.figures.outcome]
    elif values["outcome"]:
        query_rows = [query for query in query_rows if query.figures.outcome == values["outcome"]]
    if values["sort"]:
        sort_key = _SORT_KEYS[values["sort"]]
        query_rows.sort(key=lambda query: ((value := sort_key(query.figures)) is None, -(value or 0)))
    return query_rows


def _list_check_only_queries(study: Study) -> list[int]:
    """Return the ids of the queries that were imported only for checks."""
    queries = study.queries.filter(pk__in=study.checks.filter(pair__check_only=True).values("pair__query"))
    return list(queries.exclude(pairs__check_only=False).values_list("pk", flat=True))
