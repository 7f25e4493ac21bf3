"""An LLM's judgments, compared with assessors' judgments of the same pairs."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
import pandas as pd

from analysis.stats import PAIR, Lacking
from analysis.stats.data import Data
from analysis.stats.highlights import Spans
from analysis.stats.significance import ClusteredSample, Floats, bootstrap_queries

_COLUMN_TYPES = dict.fromkeys([*PAIR, "benefit"], "str") | {"highlights": "object"}
_COLUMN_TYPES |= dict.fromkeys(["uts_label", "utsb_label", "unmatched_quotes", "truncated"], "float")
AGREEMENT_MEASURES = ["equal", "kappa", "weighted"]


@dataclass(frozen=True, eq=False)
class LlmJudge:
    """A model's labels, on the study's scale.

    `judgments` has a row for each pair, with query_id, doc_id and utsb_label. It may have uts_label, benefit,
    highlights (a list of disjoint [start, end]), unmatched_quotes (a count) and truncated.
    """

    name: str
    judgments: pd.DataFrame
    model: str = ""


class JudgeComparison:
    """An LLM's judgments of the pairs in `data`, beside the assessors'."""

    def __init__(self, data: Data, judge: LlmJudge) -> None:
        self.data, self.judge = data, judge
        rows = judge.judgments.reindex(columns=list(_COLUMN_TYPES)).astype(_COLUMN_TYPES)
        rows = data.pairs[PAIR].merge(rows.dropna(subset="utsb_label").fillna({"benefit": ""}))
        if rows.empty:
            raise Lacking(f"“{judge.name}” has a label for none of the study's pairs.")
        rows["change"] = np.sign(rows["utsb_label"] - rows["uts_label"])
        rows.loc[rows["change"].abs() > 0, "benefit"] = "revised"
        self.judgments = rows

    @cached_property
    def changes(self) -> pd.DataFrame:
        """The LLM's judgments that have both labels."""
        rows = self.judgments.dropna(subset="change")
        if rows.empty:
            raise Lacking("This needs the model's labels from the snippet too, which an LLM judge stores.")
        return rows

    @cached_property
    def human_changes(self) -> pd.DataFrame:
        """The assessors' judgments with both labels, on the pairs of `changes`, plus `llm_change`."""
        both = self.data.judgments.dropna(subset="uts_label")
        both = both.assign(change=np.sign(both["utsb_label"] - both["uts_label"]))
        return both.merge(self.changes[PAIR].assign(llm_change=self.changes["change"]))

    def compare_agreement(self, view: str) -> pd.DataFrame:
        """Return the AGREEMENT_MEASURES of the labels in `view`, with pairs weighted equally.

        The `comparison` "all" is the LLM against an assessor. On the pairs with overlap, "llm" is the same,
        "people" is one assessor against another, and "difference" is the first minus the second.
        """
        column, identity = f"{view}_label", np.eye(len(self.data.grades))
        llm = self.judgments[PAIR].assign(llm=self.judgments[column]).dropna()
        rows = self.data.judgments[[*PAIR, column]].dropna().merge(llm)
        if rows.empty:
            return pd.DataFrame()
        pairs = rows.drop_duplicates(PAIR)
        counts = np.zeros((len(pairs), len(identity)))
        np.add.at(counts, (rows.groupby(PAIR, sort=False).ngroup(), rows[column].to_numpy(int)), 1)
        sizes = counts.sum(axis=1)[:, None, None]
        with_llm = counts[:, :, None] * identity[pairs["llm"].to_numpy(int)][:, None, :] / sizes
        between_assessors = (
            counts[:, :, None] * (counts[:, None, :] - identity) / np.maximum(sizes**2 - sizes, 1)
        )
        has_overlap = counts.sum(axis=1) > 1
        comparisons = {"all": (np.ones(len(pairs), bool), [with_llm])}
        if has_overlap.any():
            comparisons |= {"llm": (has_overlap, [with_llm]), "people": (has_overlap, [between_assessors])}
            comparisons["difference"] = has_overlap, [with_llm, between_assessors]
        return pd.DataFrame(
            {"view": view, "comparison": name}
            | _estimate_agreement(pairs["query_id"][mask], np.stack(tables, axis=1)[mask])
            for name, (mask, tables) in comparisons.items()
        )

    @cached_property
    def quote_overlaps(self) -> pd.DataFrame:
        """For each pair with quotes and highlights, the means of `measure_overlap` over its assessors.

        The columns that start with `people_` compare two assessors, and are NaN if only one highlighted.
        """
        quoted = self.judgments.loc[self.judgments["highlights"].notna(), [*PAIR, "highlights"]]
        quoted = quoted.merge(self.data.pairs[[*PAIR, "body_length"]])
        spans: dict[tuple[str, str], dict[str, list[tuple[int, int]]]] = {}
        for query, doc, assessor, start, end in self.data.highlights[
            [*PAIR, "assessor", "start", "end"]
        ].to_numpy():
            spans.setdefault((query, doc), {}).setdefault(assessor, []).append((start, end))
        rows = []
        for query, doc, quotes, length in quoted.to_numpy():
            if quotes and (highlights := list(spans.get((query, doc), {}).values())):
                llm_overlaps = [measure_overlap(quotes, highlight, length) for highlight in highlights]
                human_overlaps = [
                    measure_overlap(first, second, length) for first, second in combinations(highlights, 2)
                ]
                human_means = np.mean(human_overlaps, axis=0) if human_overlaps else np.full(3, np.nan)
                rows.append([query, doc, *np.mean(llm_overlaps, axis=0), *human_means])
        if not rows:
            raise Lacking("This needs a page that the model quoted and an assessor highlighted.")
        measures = ["touching", "overlap", "chance"]
        return pd.DataFrame(rows, columns=[*PAIR, *measures, *(f"people_{name}" for name in measures)])


def measure_overlap(first: Spans, second: Spans, length: int) -> tuple[bool, float, float]:
    """Return whether two sets of disjoint spans intersect, their F1 by character, and the F1 by chance.

    By chance, each marks as many of the page's `length` characters at random.
    """
    shared = sum(max(min(a[1], b[1]) - max(a[0], b[0]), 0) for a in first for b in second)
    sizes = [sum(end - start for start, end in spans) for spans in (first, second)]
    return shared > 0, 2 * shared / sum(sizes), 2 * sizes[0] * sizes[1] / length / sum(sizes)


def summarise_changes(rows: pd.DataFrame) -> dict[str, float]:
    """Return the count of `pairs`, the shares `changed` and `helped`, and the directions of the changes.

    `helped` is a lower bound where a benefit is unknown, and NaN if none is stated.
    """
    sample, is_changed = ClusteredSample.weight_by_pair(rows), rows["change"] != 0
    benefits = rows.get("benefit", pd.Series("", rows.index))
    is_stated = benefits.isin(["confirmed", "not_needed"]).any() or (benefits == "revised").all()
    helped = sample.estimate_share(benefits.isin(["revised", "confirmed"]), is_stated)
    return (
        {"pairs": len(rows.drop_duplicates(PAIR)), "unknown": int((benefits == "").sum())}
        | sample.estimate_share(is_changed).to_columns("changed")
        | helped.to_columns("helped")
        | sample.estimate_share(rows["change"] < 0, is_changed).to_columns("over")
        | sample.estimate_share(rows["change"] > 0, is_changed).to_columns("under")
        | {"directions_p": sample.test_majority(rows["change"] > 0, is_changed).p}
    )


def _estimate_agreement(query_ids: pd.Series[str], tables: Floats) -> dict[str, float]:
    """Estimate each measure from each pair's contingency table or, given two tables, their difference."""
    codes, queries = pd.factorize(query_ids, sort=True)
    sums = np.zeros((len(queries), *tables.shape[1:]))
    np.add.at(sums, codes, tables)
    signs = np.array([1, -1][: tables.shape[1]])
    row: dict[str, float] = {"pairs": len(tables), "queries": len(queries)}
    for measure in AGREEMENT_MEASURES:

        def compute_statistic(totals: Floats, measure: str = measure) -> Floats:
            return np.asarray(_compute_agreement(totals, measure) @ signs)

        row |= bootstrap_queries(sums, compute_statistic).to_columns(measure)
    return row


def _compute_agreement(tables: Floats, measure: str) -> Floats:
    """Return one of AGREEMENT_MEASURES for a stack of contingency tables."""
    shares = tables / tables.sum(axis=(-2, -1), keepdims=True)
    scale = np.arange(tables.shape[-1])
    distances = np.subtract.outer(scale, scale) ** 2
    weights = distances if measure == "weighted" else distances > 0
    observed = (shares * weights).sum(axis=(-2, -1))
    if measure == "equal":
        return np.asarray(1 - observed)
    expected = shares.sum(axis=-1, keepdims=True) * shares.sum(axis=-2, keepdims=True)
    return np.asarray(1 - observed / (expected * weights).sum(axis=(-2, -1)))
