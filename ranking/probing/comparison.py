"""A suite's results as tables: scores, changes from the base, and the left and right inputs."""

from collections.abc import Iterator
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from analysis.stats.seeds import compare_over_seeds, compute_pseudovalues
from analysis.stats.significance import SIGNIFICANCE_LEVEL, ClusteredSample, Estimate, run_paired_t_test
from ranking.config import get_model_name
from ranking.probing.catalog import PROBING_TASKS
from ranking.probing.config import RANDOM_MODEL, ProbedModel, ProbeSuite
from ranking.probing.results import LEFT, RIGHT, ProbeResult, SuiteResults
from ranking.words.measures import compute_percentage


class ProbeComparison:
    def __init__(self, suite: ProbeSuite, results: SuiteResults) -> None:
        self.suite, self.results = suite, results
        self.base, *self.rankers = suite.models
        self._files = sorted(suite.tasks, key=lambda files: list(PROBING_TASKS).index(files.task))
        # Each (task, vocabulary), in the paper's order.
        self._keys = [key for files in self._files for key in results.dataset_stats if key[0] == files.task]

    def _iterate_results(self) -> Iterator[tuple[tuple[str, str], str, str, ProbeResult]]:
        for key in self._keys:
            for name in [*(model.name for model in self.suite.models), RANDOM_MODEL]:
                for side in (LEFT, RIGHT):
                    if result := self.results.probe_results.get((*key, name, side)):
                        yield key, name, side, result

    def _describe_key(self, key: tuple[str, str]) -> dict[str, Any]:
        task, collections = PROBING_TASKS[key[0]], [model.vocabulary for model in self.suite.models]
        vocabulary = get_model_name(key[1])
        if len({path for path in collections if get_model_name(path) == vocabulary}) > 1:
            vocabulary += f" of {self.suite.models[collections.index(key[1])].name}"
        return {"task": task.title, "task_name": task.name, "measure": task.measure, "vocabulary": vocabulary}

    @cached_property
    def data(self) -> pd.DataFrame:
        return pd.DataFrame(self._describe_key(key) | self.results.dataset_stats[key] for key in self._keys)

    @cached_property
    def scores(self) -> pd.DataFrame:
        """The test score in the best dev layer, with baselines, for each task, model and side."""
        rows = []
        for key, name, side, result in self._iterate_results():
            random = self.results.probe_results.get((*key, RANDOM_MODEL, LEFT))
            stats, layer = self.results.dataset_stats[key], result.best_layer
            seeds = compute_percentage(result.test[:, layer])
            rows.append(
                self._describe_key(key)
                | {"model": name, "side": side, "layer": layer}
                | _estimate_score(result).to_columns("score")
                | {"seeds": len(seeds), "seed_sd": seeds.std(ddof=1) if len(seeds) > 1 else np.nan}
                | {"majority": stats["majority"], "by_word": stats["by_word"]}
                | {"random": random.score if random else np.nan}
                | {"control": result.control_score, "selectivity": result.score - result.control_score}
                | {"epochs": result.epochs[:, layer].mean(), "settled": result.settled[:, layer].all()}
            )
        return pd.DataFrame(rows)

    @cached_property
    def layers(self) -> pd.DataFrame:
        return pd.DataFrame(
            self._describe_key(key)
            | {"model": name, "side": side, "layer": layer, "chosen": layer == result.best_layer}
            | {"score": score, "dev": dev}
            for key, name, side, result in self._iterate_results()
            for layer, (score, dev) in enumerate(zip(result.layer_scores, result.dev.mean(0), strict=True))
        )

    @cached_property
    def changes(self) -> pd.DataFrame:
        """The paper's Table 2: each ranker against the base."""
        return self._compare(self.base, self.rankers, [LEFT])

    @cached_property
    def between(self) -> pd.DataFrame:
        """The second ranker against the first, if there are exactly two, as for a study."""
        if len(self.rankers) != 2 or self.rankers[0].vocabulary != self.rankers[1].vocabulary:
            return pd.DataFrame()
        return self._compare(self.rankers[0], self.rankers[1:], [LEFT])

    @cached_property
    def sides(self) -> pd.DataFrame:
        """The paper's Figure 2: each ranker against the base, on the left input and on the right."""
        return self._compare(self.base, self.rankers, [LEFT, RIGHT])

    @cached_property
    def trends(self) -> pd.DataFrame:
        """`reverse` where the sides' changes differ in sign; `clear` where both are also significant."""
        if self.sides.empty:
            return pd.DataFrame()
        left, right = (
            self.sides[self.sides["side"] == side].reset_index(drop=True) for side in (LEFT, RIGHT)
        )
        reverse = left["change"].round(9) * right["change"].round(9) < 0  # A tie has no direction.
        table = left[["model", "task", "task_name"]].assign(
            left=left["relative"], right=right["relative"], reverse=reverse
        )
        return table.assign(clear=reverse & left["significant"] & right["significant"])

    def _compare(self, base: ProbedModel, rankers: list[ProbedModel], sides: list[str]) -> pd.DataFrame:
        """Return each ranker's changes on the tasks that have all `sides`, with Bonferroni's correction."""
        results, rows = self.results.probe_results, []
        for ranker, files, side in product(rankers, self._files, sides):
            key = files.task, ranker.vocabulary * files.filter
            if (*key, ranker.name, sides[-1]) in results:
                names = {"model": ranker.name, "against": base.name, "side": side}
                change = compute_change(results[*key, base.name, side], results[*key, ranker.name, side])
                rows.append(self._describe_key(key) | names | change)
        if (table := pd.DataFrame(rows)).empty:
            return table
        adjusted = (table["p"] * table["p"].count()).clip(upper=1)
        return table.assign(p_bonferroni=adjusted, significant=adjusted < SIGNIFICANCE_LEVEL)

    def to_dict(self) -> dict[str, Any]:
        """Return the tables of probes.json. With one task, the first model's scores are also at top level."""
        tables = ["scores", "changes", "between", "sides", "trends", "layers", "data"]
        content: dict[str, Any] = {name: getattr(self, name).to_dict("records") for name in tables}
        if len(self.trends):
            content["reverse_trends"] = self.trends.groupby("model", sort=False)["reverse"].sum().to_dict()
        return (content["scores"][0] if len(self._files) == 1 else {}) | content


def compute_change(before: ProbeResult, after: ProbeResult) -> dict[str, Any]:
    """Return the change in points and in per cent, with its test. Each model uses its best dev layer."""
    first, second = (
        compute_pseudovalues(result.test[:, result.best_layer].astype(float), before.sources)
        for result in (after, before)
    )
    # A cosine threshold is fitted in zero epochs and without a seed, so only the test texts are a sample.
    is_seeded = before.epochs.any()
    estimate = (
        compare_over_seeds(first - second) if is_seeded else run_paired_t_test(first[:, 0], second[:, 0])
    )
    scale = 100 / before.score if before.score else np.nan
    return (
        {"before": before.score, "layer_before": before.best_layer}
        | {"score": after.score, "layer": after.best_layer}
        | {name: 100 * value for name, value in estimate.to_columns("change").items()}
        | {name: 100 * value * scale for name, value in estimate.to_columns("relative").items()}
        | {"p": estimate.p, "single_seed": bool(is_seeded and first.shape[1] == 1)}
    )


def _estimate_score(result: ProbeResult) -> Estimate:
    sample = ClusteredSample(pd.DataFrame({"query_id": result.sources}))
    ratio = sample.estimate_ratio(*result.test[:, result.best_layer].mean(0))
    bounds = result.score + 100 * (np.array([ratio.low, ratio.high]) - ratio.value)
    return Estimate(result.score, *bounds.clip(0, 100))
