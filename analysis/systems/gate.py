"""A CI gate: whether runs are significantly worse than a baseline, or below a threshold."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from analysis.reporting.tables import format_value
from analysis.stats.hole_bounds import HoleEffects
from analysis.stats.paired_tests import MeanEstimates, estimate_means
from analysis.stats.run_scores import Scorer
from analysis.stats.significance import MIN_QUERIES, SIGNIFICANCE_LEVEL
from analysis.stats.system_comparison import (
    BETTER,
    NOT_SIGNIFICANT,
    UNTESTED,
    WORSE,
    RunReader,
    evaluate_runs,
)
from analysis.systems.comparison import build_qrels, compare_systems
from analysis.systems.config import DEFAULT_MEASURES, ComparisonOptions
from analysis.systems.gate_config import EXIT_STATUSES, FAILED, PASSED, UNDECIDED, GateConditions
from analysis.systems.runs import System, select_systems
from analysis.systems.sampling.estimation import IncompleteSampleError
from analysis.systems.sampling.labels import load_compared_labels
from annotation.formats.errors import format_count
from annotation.label_sets.loading import LoadedLabels
from annotation.models import Study
from jobs.errors import InputError
from jobs.progress import Progress, ignore_progress

_EPSILON = 1e-9
_DIFFERENCE_OUTCOMES = {
    BETTER: (PASSED, "is significantly better than {}"),
    NOT_SIGNIFICANT: (PASSED, "is not significantly worse than {}"),
    WORSE: (FAILED, "is significantly worse than {}"),
    UNDECIDED: (UNDECIDED, "may be significantly worse than {}"),
    UNTESTED: (UNDECIDED, f"cannot be tested against {{}} on fewer than {MIN_QUERIES} labelled queries"),
}
Check = dict[str, Any]  # run, measure, condition, status and reason


def run_gate(
    study: Study, options: ComparisonOptions, conditions: GateConditions, progress: Progress = ignore_progress
) -> dict[str, Any]:
    """Return the result of `compare_systems` with the key `gate`: its `status`, `exit_status` and `checks`.

    Every selected run but the baseline is checked. One failed check fails the gate.

    Raises:
        InputError: The conditions would check nothing, or two searches sent different queries.
    """
    if conditions.fail_if_worse and not options.baseline:
        raise InputError("--fail-if-worse needs --baseline RUN.")
    threshold_options = replace(options, measures=tuple(name for name, _ in conditions.fail_below))
    if conditions.fail_if_worse:  # a threshold's measure is not tested, so it adds no way to fail
        if not any(measure.is_tested for measure in options.parse_measures()):
            raise InputError("--fail-if-worse needs a measure other than Judged.")
    else:
        options = replace(options, measures=(*options.measures, *threshold_options.measures))
    systems = select_systems(
        study, [*options.runs, *filter(None, [options.baseline])] if options.runs else []
    )
    if options.baseline and options.baseline not in [system.name for system in systems]:
        systems += select_systems(study, [options.baseline])
    if all(system.name == options.baseline for system in systems):
        raise InputError("The gate has no run to check, other than the baseline.")
    query_keys = _list_common_queries(systems)
    thresholds = [
        (system.name, replace(options, measures=(name,)).parse_measures()[0].name, minimum)
        for name, minimum in conditions.fail_below
        for system in systems
        if system.name != options.baseline
    ]
    labels, is_estimated = load_compared_labels(study, options)
    if not (is_estimated or any(query_key in query_keys for query_key, _ in labels.grades)):
        reason = f"No query of the runs has a label in {labels.title} yet."
        return _build_unjudged_result(study, options, labels, reason)
    try:
        result = compare_systems(study, options, progress, systems=systems)
    except IncompleteSampleError as error:
        return _build_unjudged_result(study, options, labels, str(error))
    if "sample" in result:
        checks = list(map(_check_estimated_difference, result["tests"] if conditions.fail_if_worse else []))
        scored = result
        if any(measure not in result["measures"] for _, measure, _ in thresholds):
            scored = compare_systems(study, threshold_options, progress, systems=systems)
        rows = {row["run"]: row for row in scored["systems"]}
        checks += [
            _check_estimated_score(rows[run], measure, minimum) for run, measure, minimum in thresholds
        ]
    else:
        unlabelled = set[str]() if options.unjudged_not_relevant else _list_queries_with_results(systems)
        if unlabelled := unlabelled.difference(result["queries"]):
            result["notes"].append(
                f"The gate also covers {format_count(len(unlabelled), 'topic')} with results but no label "
                "yet, and counts all those results as holes."
            )
        options = replace(
            options, measures=(*(options.measures or DEFAULT_MEASURES), *threshold_options.measures)
        )
        bounds = _HoleBounds(labels, options, systems, unlabelled.union(result["queries"]))
        checks = list(_check_differences(result, bounds)) if conditions.fail_if_worse else []
        checks += [_check_score(*threshold, bounds) for threshold in thresholds]
    return _attach_gate(result, checks)


def _attach_gate(result: dict[str, Any], checks: list[Check]) -> dict[str, Any]:
    statuses = {check["status"] for check in checks}
    status = next((status for status in (FAILED, UNDECIDED) if status in statuses), PASSED)
    return result | {"gate": {"status": status, "exit_status": EXIT_STATUSES[status], "checks": checks}}


def _build_unjudged_result(
    study: Study, options: ComparisonOptions, labels: LoadedLabels, reason: str
) -> dict[str, Any]:
    """Return an undecided result without scores. `reason` says which labels are missing."""
    result = {
        "study": study.slug,
        "labels": {"names": list(labels.names), "title": labels.title},
        "options": options.to_json(),
        "query_count": 0,
        **{key: [] for key in ("measures", "systems", "tests", "decisive_holes", "queries", "notes")},
        "scores": {},
    }
    check = {"run": "", "measure": "", "condition": "labels", "status": UNDECIDED, "reason": reason}
    return _attach_gate(result, [check])


def _list_queries_with_results(systems: Sequence[System]) -> set[str]:
    """Return the queries that have a result to judge. Any other can never get a label."""
    return {query_key for system in systems for query_key, doc_keys in system.iter_doc_keys(1) if doc_keys}


def _list_common_queries(systems: Sequence[System]) -> set[str]:
    """Return the systems' queries. A search that lacks one would score 0 on it, and so decide the gate."""
    answered = [set(system.list_query_keys()) for system in systems]
    query_keys = set[str]().union(*answered)
    for system, keys in zip(systems, answered, strict=True):
        if system.run and system.run.configuration and keys != query_keys:
            raise InputError(
                f"The search {system.name} lacks {len(query_keys - keys):,} of the {len(query_keys):,} "
                "queries of the compared runs. Search again with all of them, or choose runs with --runs."
            )
    return query_keys


class _HoleBounds:
    """The extremes of scores and differences over the grades of the holes.

    The comparison leaves out a query that has no label. Here all its results are holes, so that a study which
    is partly judged cannot pass on its first few queries.
    """

    def __init__(
        self,
        labels: LoadedLabels,
        options: ComparisonOptions,
        systems: Sequence[System],
        query_keys: Collection[str],
    ) -> None:
        self._indexes = {system.name: index for index, system in enumerate(systems)}
        # A last, empty run scores 0, so a difference from it is a score.
        readers: list[RunReader] = [*(system.iter_doc_keys for system in systems), lambda depth: []]
        self._evaluation = evaluate_runs(readers, build_qrels(labels, query_keys), options.parse_measures())
        self._ignores_holes = options.unjudged_not_relevant

    def bound_difference(
        self, measure_name: str, run: str, other: str = ""
    ) -> tuple[MeanEstimates, MeanEstimates]:
        """Return the lowest and highest mean of `run` minus `other`, or of `run` alone."""
        evaluation, first, second = (
            self._evaluation,
            self._indexes[run],
            self._indexes.get(other, len(self._indexes)),
        )
        index = [measure.name for measure in evaluation.measures].index(measure_name)
        measure, scores = evaluation.measures[index], evaluation.scores[index]
        low = high = scores[[first]] - scores[[second]]
        if evaluation.holes.keys and measure.is_tested and not self._ignores_holes:
            effects = HoleEffects(
                Scorer(measure, evaluation.qrels), evaluation.holes, evaluation.runs, scores
            )
            low, high, *_ = effects.bound_deltas(first, np.array([second]))
        return estimate_means(low), estimate_means(high)


def _check_differences(result: dict[str, Any], bounds: _HoleBounds) -> Iterator[Check]:
    tests = result["tests"]
    significant = [test["p_holm"] is not None and test["p_holm"] < SIGNIFICANCE_LEVEL for test in tests]
    next_level = SIGNIFICANCE_LEVEL / max(significant.count(False), 1)  # Holm's next step
    for test, is_significant in zip(tests, significant, strict=True):
        low, high = bounds.bound_difference(test["measure"], test["run"], test["other"])
        hole_range = _describe_hole_range(low, high, "+.4f")
        is_worse = is_significant and test["difference"] < 0
        if test["p_holm"] is None:
            verdict = UNTESTED
        elif is_worse and high.mean[0] < 0:
            verdict = WORSE
        elif is_worse or (hole_range and low.mean[0] < 0 and low.p[0] < next_level):
            verdict = UNDECIDED
        else:
            verdict = BETTER if is_significant and low.mean[0] > 0 else NOT_SIGNIFICANT
        yield _build_difference_check(test, verdict, hole_range)


def _check_estimated_difference(test: dict[str, Any]) -> Check:
    return _build_difference_check(test, test["verdict"], "estimated from a sample")


def _build_difference_check(test: dict[str, Any], verdict: str, remark: str) -> Check:
    status, finding = _DIFFERENCE_OUTCOMES[verdict]
    figures = f"{test['measure']} {format_value(test['difference'], '+.4f')}"
    if test["p_holm"] is not None:
        figures += f", p {'= ' * (test['p_holm'] >= 0.001)}{format_value(test['p_holm'], 'p')}"
    reason = f"{test['run']} {finding.format(test['other'])} ({'; '.join(filter(None, [figures, remark]))})."
    return {
        "run": test["run"],
        "measure": test["measure"],
        "condition": "worse",
        "status": status,
        "reason": reason,
    }


def _check_score(run: str, measure: str, minimum: float, bounds: _HoleBounds) -> Check:
    low, high = bounds.bound_difference(measure, run)
    figures = _describe_hole_range(low, high, ".4f") or format_value(low.mean[0], ".4f")
    return _build_threshold_check(run, measure, minimum, (low.mean[0], high.mean[0]), figures)


def _check_estimated_score(row: dict[str, Any], measure: str, minimum: float) -> Check:
    low, high = row[f"{measure}_low"], row[f"{measure}_high"]
    figures = f"{format_value(low, '.4f')} to {format_value(high, '.4f')}, estimated from a sample"
    return _build_threshold_check(row["run"], measure, minimum, (low, high), figures)


def _build_threshold_check(
    run: str, measure: str, minimum: float, extremes: tuple[float, float], figures: str
) -> Check:
    if extremes[0] >= minimum - _EPSILON:
        status, finding = PASSED, "reaches"
    elif extremes[1] < minimum - _EPSILON:
        status, finding = FAILED, "is below"
    else:
        status, finding = UNDECIDED, "may be below"
    reason = f"{run} {finding} the minimum {measure} of {minimum:g} ({figures})."
    return {"run": run, "measure": measure, "condition": "below", "status": status, "reason": reason}


def _describe_hole_range(low: MeanEstimates, high: MeanEstimates, format_spec: str) -> str:
    """Return the range that holes leave open, or "" if they leave none."""
    if high.mean[0] - low.mean[0] <= _EPSILON:
        return ""
    start, end = (format_value(extreme.mean[0], format_spec) for extreme in (low, high))
    return f"{start} to {end} once holes are judged"
