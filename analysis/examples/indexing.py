"""Building a report's index of examples."""

from collections.abc import Iterable, Mapping

import pandas as pd

from analysis.examples.search import QueryStats
from analysis.models import QueryIndex, Report, Tally
from analysis.stats.agreement import compute_disagreement
from analysis.study_report.question import QuerySelection

_ANSWER_COLUMNS = ["uts_label", "utsb_label", "benefit", "reason"]


def store_query_index(
    report: Report,
    judgments: pd.DataFrame,
    queries: pd.DataFrame,
    segments: Mapping[str, tuple[str, Iterable[str]]],
    selections: Mapping[str, QuerySelection] | None = None,
) -> None:
    """Store the `QueryIndex` and `Tally` rows of an unpublished report.

    `judgments` are the counted ones, with query_id, doc_id and _ANSWER_COLUMNS. `queries` has each compared
    query's RBP as `uts` and `utsb`, and its nDCG as `uts_ndcg` and `utsb_ndcg`. `segments` gives each
    segment's name and query ids. `selections` are the values of the filter `figure`.
    """
    measures = queries.reindex(columns=["uts", "utsb", "uts_ndcg", "utsb_ndcg"])
    stats = _compute_query_stats(judgments).join(measures, how="outer")
    stats = stats[list(QueryStats._fields)].astype(object).where(stats.notna(), None)
    QueryIndex.objects.create(
        report=report,
        segment_names=[[key, name] for key, (name, _) in segments.items()],
        segments={key: list(ids) for key, (_, ids) in segments.items()},
        figures=dict(zip(stats.index, stats.to_numpy().tolist(), strict=True)),
        selections={key: vars(selection) for key, selection in (selections or {}).items()},
    )
    tallies = []
    for answers, group in judgments.groupby(_ANSWER_COLUMNS, dropna=False, observed=True)["query_id"]:
        fields = {key: value for key, value in zip(_ANSWER_COLUMNS, answers, strict=True) if pd.notna(value)}
        counts = group.astype(object).value_counts().to_dict()
        tallies.append(Tally(report=report, counts=counts, **fields))
    Tally.objects.bulk_create(tallies)


def _compute_query_stats(judgments: pd.DataFrame) -> pd.DataFrame:
    """Return each query's judgment count, share revised and disagreement, with pairs weighted equally."""
    keys = ["query_id", "doc_id"]
    change = judgments["utsb_label"].astype(float) - judgments["uts_label"].astype(float)
    by_pair = judgments.assign(changed=change.abs().clip(upper=1)).groupby(keys, observed=True)
    pairs = by_pair[["changed"]].mean().assign(disagreement=compute_disagreement(judgments, keys))
    stats = pairs.groupby("query_id", observed=True).mean().round(3)
    stats["judgments"] = judgments.groupby("query_id", observed=True).size()
    return stats.set_axis(stats.index.astype(object))
