"""The comparison of the UTS run with the UTSB run."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from analysis.features import get_feature_names, is_on_unit_scale
from analysis.stats import PAIR, Lacking, significance
from analysis.stats.data import Data, Run
from analysis.stats.holes import bound_ndcg_deltas, bound_rbp_deltas, can_reverse, find_holes
from analysis.stats.rankings import measure_ranking, rank_by_score
from analysis.stats.significance import SIGNIFICANCE_LEVEL, add_significance, run_paired_t_test

VIEWS = ["uts", "utsb"]
_SEGMENTS = [
    ("navigational", "not_navigational", "navigational"),
    ("question", "not_question", "question"),
    ("head", "tail", "popularity"),
    ("long", "short", "query_length"),
]
NO_RUNS = (
    "This needs a UTS run and a UTSB run. Score the study on the Rankers page, "
    "or choose two imported runs in the report options."
)


@dataclass(frozen=True)
class ReportConfig:
    k: tuple[int, ...] = (3, 10)
    p: float = 0.8  # RBP's persistence
    partly_judged: bool = False  # also compare the rankers on queries whose judging is not complete
    unjudged_not_relevant: bool = False  # treat a missing label as grade 0, as sparse qrels intend

    def __post_init__(self) -> None:
        if not (self.k and min(self.k) >= 1 and 0 < self.p < 1):
            raise ValueError(f"k must be >= 1 and persistence in (0, 1); got k={self.k}, p={self.p}.")

    @property
    def depth(self) -> int:
        return max(self.k)

    @property
    def includes_partly_judged(self) -> bool:
        return self.partly_judged or self.unjudged_not_relevant


def segment_queries(pairs: pd.DataFrame) -> dict[str, tuple[str, pd.Index[str]]]:
    """Return the display name and the query ids of each segment."""
    queries = pairs.groupby("query_id")[["navigational", "question", "popularity", "query_length"]].first()
    masks: dict[str, pd.Series[bool]] = {}
    for high_key, low_key, feature in _SEGMENTS:
        values = queries[feature]
        if feature == "query_length" or not is_on_unit_scale(values):
            is_high = values > values.quantile(0.5, interpolation="lower")
        else:
            is_high = values > 0.5 if feature == "question" else values >= 0.5
        masks |= {high_key: is_high, low_key: ~is_high & values.notna()}
    masks["long"] = masks.pop("long")  # listed after "short"
    return {key: (key.replace("_", " ").capitalize(), queries.index[mask]) for key, mask in masks.items()}


def build_engine_run(pairs: pd.DataFrame) -> Run | None:
    """Return the search engine's order as a run, or None if any pair lacks a rank."""
    if pairs["rank"].isna().any():
        return None
    return Run("Search engine", pairs[PAIR].assign(score=-pairs["rank"]))


def select_judged_queries(
    data: Data, gains: pd.DataFrame, runs: list[Run], settings: ReportConfig, *, reference: bool = True
) -> pd.Index[str]:
    """Return the queries that all `runs` rank, and that have no pair within k still to be judged."""
    queries = set(data.pairs["query_id"].unique()) & set(gains["query_id"].unique())
    queries -= data.get_sampled_queries(reference=reference)
    pairs = data.pairs.merge(gains[[*PAIR, "gain"]], how="left")
    # A result without a page, among results with one, will never be judged. It counts towards the residual.
    has_body = pairs["body_length"].notna()
    unjudgeable = ~has_body & has_body.groupby(pairs["query_id"]).transform("any")
    unjudgeable |= pairs["set_aside"] == 1
    pending = pairs.loc[pairs["gain"].isna() & ~unjudgeable, PAIR]
    for run in runs:
        top = run.ranking[run.ranking["position"] <= settings.depth]
        queries &= set(top["query_id"].unique())
        if not settings.includes_partly_judged:
            queries -= set(top.merge(pending)["query_id"].unique())
    index: pd.Index[str] = pd.Index(sorted(queries), dtype="str", name="query_id")
    return index


def find_open_holes(
    runs: list[Run], gains: pd.DataFrame, queries: pd.Index[str], settings: ReportConfig, k: int
) -> pd.DataFrame:
    """Return the holes whose grade is unknown: none if `settings.unjudged_not_relevant`."""
    return find_holes(runs, gains, queries[:0] if settings.unjudged_not_relevant else queries, k)


def compute_rank_changes(pairs: pd.DataFrame, first: Run, second: Run) -> pd.DataFrame:
    """Return each pair's `start` in the first run, and its `move`: +1 if the second ranks it higher."""
    both = pairs[PAIR].merge(first.ranking[[*PAIR, "score"]]).merge(second.ranking[[*PAIR, "score"]], on=PAIR)
    start, end = (rank_by_score(both.assign(score=both[key]))["position"] for key in ["score_x", "score_y"])
    return both[PAIR].assign(start=start, shift=start - end, move=np.sign(start - end))


def _summarise_queries(queries: pd.DataFrame) -> dict[str, Any]:
    """Return the means and the paired test of some rows of `RunComparison.compare_queries`.

    `withheld` is "reversible" if holes could change the sign of the mean delta, "underestimated" if they
    could make it significant, "seed_noise" if a significant delta is no larger than a second training
    seed's, and otherwise empty.
    """
    delta = queries["delta"]
    test = run_paired_t_test(delta, 0)
    means = {name: queries[name].mean() for name in ["uts", "utsb", "delta_min", "delta_max"]}
    withheld = ""
    if hole_count := int(queries["unjudged"].sum()):
        if can_reverse(test.value, means["delta_min"], means["delta_max"]):
            withheld = "reversible"
        elif test.p >= SIGNIFICANCE_LEVEL and any(
            run_paired_t_test(queries[end], 0).p < SIGNIFICANCE_LEVEL for end in ["delta_min", "delta_max"]
        ):
            withheld = "underestimated"
    if not withheld and test.p < SIGNIFICANCE_LEVEL and abs(queries["seed_delta"].mean()) >= abs(test.value):
        withheld = "seed_noise"
    return (
        {"queries": len(delta)}
        | means
        | test.to_columns("delta")
        | {"p": test.p, "improved": (delta > 0).mean(), "degraded": (delta < 0).mean()}
        | {"unjudged": hole_count, "withheld": withheld}
    )


def _add_verdicts(summaries: list[dict[str, Any]]) -> pd.DataFrame:
    """Apply Holm's correction, then remove the test and the interval of each withheld row."""
    rows = add_significance(pd.DataFrame(summaries))
    is_withheld = rows["withheld"] != ""
    rows.loc[is_withheld, ["delta_low", "delta_high", "p", "p_holm"]] = np.nan
    return rows.assign(significant=rows["significant"] & ~is_withheld)


class RunComparison:
    """Two runs on the queries that both rank. Raises Lacking without two runs or without such queries."""

    def __init__(self, data: Data, settings: ReportConfig = ReportConfig()) -> None:
        if data.uts is None or data.utsb is None:
            raise Lacking(NO_RUNS)
        self.data, self.settings, self.pairs = data, settings, data.pairs
        self.uts, self.utsb, self.replicate = data.uts, data.utsb, data.replicate
        self.names = data.run_names
        if self.names.is_page_effect:
            # Without a body both views are the same input, and would move only because others did.
            self.pairs = data.pairs[data.pairs["body_length"].notna()].merge(self.utsb.ranking[PAIR])
            self.uts, self.utsb = self.uts.restrict_to(self.pairs), self.utsb.restrict_to(self.pairs)
            self.replicate = self.replicate and self.replicate.restrict_to(self.pairs)
            if self.pairs.empty:
                raise Lacking("The two runs share no result with a page. Add pages, or choose other runs.")
        self.gains = {view: data.compute_gains(view) for view in VIEWS}
        self.queries = {
            view: select_judged_queries(data, gains, [self.uts, self.utsb], settings)
            for view, gains in self.gains.items()
        }
        self._measured: dict[tuple[Run, str, int], pd.DataFrame] = {}

    @cached_property
    def rank_changes(self) -> pd.DataFrame:
        rows = compute_rank_changes(self.pairs, self.uts, self.utsb)
        if rows.empty:
            raise Lacking("The two runs have none of the study's results in common.")
        return rows

    def measure_run(self, run: Run, view: str = "utsb", k: int | None = None) -> pd.DataFrame:
        """Return a run's measures on the compared queries, by default under UTSB labels at the largest k."""
        if self.queries["utsb"].empty and self.data.get_sampled_queries():
            raise Lacking(
                "People judge only a sample of this study's pairs, so plain scores would be too low. "
                "The Systems page estimates the scores from the sample."
            )
        if self.gains["utsb"].empty:
            raise Lacking("This needs labels to measure the runs by. Invite assessors, or import qrels.")
        if self.queries["utsb"].empty:
            raise Lacking(
                "No query that both runs rank is fully judged yet. "
                "Finish one, or choose to include partly judged queries in the report options."
            )
        key = run, view, k or self.settings.depth
        if key not in self._measured:
            measured = measure_ranking(run.ranking, self.gains[view], k=key[2], persistence=self.settings.p)
            self._measured[key] = measured.reindex(self.queries[view])
        return self._measured[key]

    def find_holes(self, view: str = "utsb", k: int | None = None, second: Run | None = None) -> pd.DataFrame:
        """Return the holes of the UTS run and `second` (default: the UTSB run) on the compared queries."""
        runs, k = [self.uts, second or self.utsb], k or self.settings.depth
        return find_open_holes(runs, self.gains[view], self.queries[view], self.settings, k)

    def compare_queries(
        self, name: str = "rbp", view: str = "utsb", k: int | None = None, second: Run | None = None
    ) -> pd.DataFrame:
        """Return each compared query's measure in both runs, its `delta`, and what holes could make of it."""
        before, after = (self.measure_run(run, view, k)[name] for run in (self.uts, second or self.utsb))
        holes = self.find_holes(view, k, second)
        if name == "rbp":
            bounds = bound_rbp_deltas(after - before, holes, self.settings.p)
        else:
            bounds = bound_ndcg_deltas(after - before, holes, self.gains[view], k or self.settings.depth)
        # Sums of the same gains in another order differ in their last bits.
        deltas = bounds.add_prefix("delta_").assign(delta=after - before).round(9)
        hole_counts = holes.groupby("query_id").size().reindex(before.index, fill_value=0)
        deltas["seed_delta"] = np.nan
        if self.replicate and self.names.is_page_effect and not second:
            deltas["seed_delta"] = (self.measure_run(self.replicate, view, k)[name] - before).round(9)
        return deltas.assign(uts=before, utsb=after, unjudged=hole_counts)

    @cached_property
    def by_query(self) -> pd.DataFrame:
        return self.compare_queries()

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The comparison of RBP at the deepest k under UTSB labels, without Holm's correction."""
        return _summarise_queries(self.by_query)

    @cached_property
    def decided_queries(self) -> pd.DataFrame:
        """The rows of `by_query` that are improved or degraded whatever the grades of their holes."""
        return self.by_query.query("delta_min > 0 or delta_max < 0")

    def compare_measure(self, name: str) -> pd.DataFrame:
        """Return the tests of `name`, "rbp" or "ndcg", under each view's labels and at each k."""
        rows, engine = [], build_engine_run(self.pairs)
        for view in [view for view in VIEWS if view == "utsb" or len(self.queries[view])]:
            for k in sorted(set(self.settings.k)):
                row = {"truth": view, "k": k} | _summarise_queries(self.compare_queries(name, view, k))
                row["engine"] = self.measure_run(engine, view, k)[name].mean() if engine else np.nan
                if name == "rbp":
                    row["uts_residual"] = self.measure_run(self.uts, view, k)["residual"].mean()
                    row["utsb_residual"] = self.measure_run(self.utsb, view, k)["residual"].mean()
                rows.append(row)
        return _add_verdicts(rows)

    def compare_segments(self) -> pd.DataFrame:
        """Return the test of RBP within each segment of queries."""
        rows = []
        for key, (name, queries) in segment_queries(self.data.pairs).items():
            segment_rows = self.by_query[self.by_query.index.isin(queries)]
            rows.append({"segment": key, "name": name} | _summarise_queries(segment_rows))
        return _add_verdicts(rows)

    def compare_features(self) -> pd.DataFrame:
        """Compare the features of improved queries with those of degraded ones."""
        delta = self.pairs["query_id"].map(self.decided_queries["delta"])
        if not ((delta > 0).any() and (delta < 0).any()):
            cause = "the page" if self.names.is_page_only else f"the change {self.names.transition}"
            raise Lacking(
                f"This needs some queries that {cause} improved and some that it degraded"
                + ", whatever the grades of their unjudged results" * bool(self.summary["unjudged"])
                + "."
            )
        changed = delta.abs() > 0
        features = list(get_feature_names(self.pairs))
        return significance.compare_features(self.pairs[changed], delta[changed] > 0, features)

    def compare_seeds(self) -> pd.DataFrame:
        """Return the changes due to the UTSB ranker, and those due to a second seed of the UTS ranker."""
        if not self.names.is_page_effect:
            raise Lacking(f"A second seed applies only to the views of one ranking. {self.names.mismatch}")
        if self.replicate is None and self.names.is_trained_per_view:
            raise Lacking("This needs the UTS ranker trained with a second seed: `experiment --second-seed`.")
        if self.replicate is None:
            raise Lacking(
                "This needs the UTS ranker trained a second time, with another seed. "
                "One model given two inputs has no such noise: its ranks move only by the page."
            )
        rows = []
        for name, run in [("UTSB ranker", self.utsb), ("Another seed", self.replicate)]:
            shifts = compute_rank_changes(self.pairs, self.uts, run)["shift"].abs()
            summary = _add_verdicts([_summarise_queries(self.compare_queries(second=run))]).iloc[0]
            change = summary[["delta", "delta_low", "delta_high"]].to_dict()
            rows.append({"change": name, "moved": (shifts > 0).mean(), "places": shifts.mean()} | change)
        return pd.DataFrame(rows)
