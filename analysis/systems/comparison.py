"""The comparison of a study's systems, which the command, the page, the job and the API all call."""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from analysis.stats import label_agreement
from analysis.stats.measure_specs import Measure
from analysis.stats.paired_tests import estimate_means
from analysis.stats.run_scores import Qrels
from analysis.stats.system_comparison import (
    BETTER,
    UNDECIDED,
    WORSE,
    Evaluation,
    PairTests,
    RunReader,
    evaluate_runs,
    list_pairs,
    run_pair_tests,
)
from analysis.systems.config import ComparisonOptions
from analysis.systems.runs import System, list_systems, select_systems
from analysis.systems.sampling.estimation import IncompleteSampleError, estimate_systems
from analysis.systems.sampling.labels import load_compared_labels
from annotation.formats.errors import format_count, format_list
from annotation.label_sets.loading import LoadedLabels, load_labels
from annotation.models import Study
from annotation.sampling.waves import find_unlabelled_pairs
from jobs.errors import InputError
from jobs.progress import Progress, ignore_progress

MAX_TESTS = 200_000


@dataclass(frozen=True)
class _Comparer:
    """Scores and tests one list of systems, on any label set."""

    systems: Sequence[System]
    options: ComparisonOptions
    progress: Progress

    @property
    def names(self) -> list[str]:
        return [system.name for system in self.systems]

    def compare(self, labels: LoadedLabels, query_keys: Collection[str]) -> tuple[Evaluation, PairTests]:
        measures = self.options.parse_measures()
        _check_thresholds(measures, labels)
        readers = [self._make_reader(index) for index in range(len(self.systems))]
        evaluation = evaluate_runs(readers, build_qrels(labels, query_keys), measures)
        self.progress("Testing differences")
        baseline = self.names.index(self.options.baseline) if self.options.baseline else None
        pairs = list_pairs(len(self.systems), baseline)
        flags = {"unjudged_not_relevant": self.options.unjudged_not_relevant}
        return evaluation, run_pair_tests(evaluation, pairs, test=self.options.test, **flags)

    def _make_reader(self, index: int) -> RunReader:
        def read_run(depth: int | None) -> Iterator[tuple[str, list[str]]]:
            self.progress("Scoring runs", index, len(self.systems))
            return self.systems[index].iter_doc_keys(depth)

        return read_run


def compare_systems(
    study: Study,
    options: ComparisonOptions,
    progress: Progress = ignore_progress,
    *,
    systems: Sequence[System] | None = None,
) -> dict[str, Any]:
    """Score the study's systems, test their differences, and return the figures as JSON.

    The queries are those that have a label and that any of the study's systems was run on, so a score does
    not depend on `options.runs`. `systems` replaces the study's. docs/systems.md lists the keys.
    Labels that are only a sample give estimates, with a further key `sample`.

    Raises:
        InputError: An option names something that the study lacks, or there is nothing to compare.
    """
    labels, is_estimated = load_compared_labels(study, options)
    if not labels.grades and not is_estimated:
        raise InputError(
            f"The label set {labels.title} has no {options.view.upper()} labels yet. Judge some pairs, or "
            "add qrels with --qrels."
        )
    selected = _resolve_systems(study, options, systems)
    all_systems = {system.name: system for system in [*(systems or list_systems(study)), *selected]}
    answered = {name: set(system.list_query_keys()) for name, system in all_systems.items()}
    labelled = {query_key for query_key, _ in labels.grades}
    query_keys = labelled & set().union(*answered.values())
    result: dict[str, Any] = {
        "study": study.slug,
        "labels": _describe_labels(labels),
        "options": options.to_json(),
        "measures": [measure.name for measure in options.parse_measures()],
        "query_count": len(query_keys),
        **{"systems": [], "tests": [], "decisive_holes": [], "queries": [], "scores": {}, "notes": []},
    }
    comparer, compared = _Comparer(selected, options, progress), None
    if selected and is_estimated:
        with suppress(*[IncompleteSampleError] * bool(options.against)):  # grades can still be compared
            result |= estimate_systems(study, options, labels, selected, progress)
    elif selected:
        if not query_keys:
            raise InputError(
                f"No run has results for a query of {labels.title} ({format_list(sorted(labelled), 3)})."
            )
        compared = comparer.compare(labels, query_keys)
        result |= _serialise_comparison(comparer.names, *compared)
        result["notes"] = list(_iter_query_notes(labelled, answered, comparer.names))
    if options.against:
        other = load_labels(study, [options.against], view=options.view, aggregate=options.aggregate)
        compared = None if find_unlabelled_pairs(study, other) else compared
        result["against"] = _compare_label_sets(comparer, labels, other, compared)
    return result


def build_qrels(labels: LoadedLabels, query_keys: Collection[str]) -> Qrels:
    """Return the grades of `query_keys`, with the queries sorted."""
    grades: dict[str, dict[str, int]] = {query_key: {} for query_key in sorted(query_keys)}
    for (query_key, doc_key), grade in labels.grades.items():
        if query_key in grades:
            grades[query_key][doc_key] = grade
    return Qrels(grades, labels.grade_count)


def _resolve_systems(
    study: Study, options: ComparisonOptions, given: Sequence[System] | None
) -> list[System]:
    systems = select_systems(study, options.runs) if given is None else list(given)
    if options.baseline and all(system.name != options.baseline for system in systems):
        systems += select_systems(study, [options.baseline])
    if not (systems or options.against):
        raise InputError(
            f"Study {study.slug} has no runs. Add some with --run-files, or score it with a ranker."
        )
    pair_count = len(systems) - 1 if options.baseline else math.comb(len(systems), 2)
    if (test_count := pair_count * len(options.parse_measures())) > MAX_TESTS:
        raise InputError(
            f"This needs {test_count:,} tests; the limit is {MAX_TESTS:,}. Give --baseline, or fewer runs."
        )
    return systems


def _check_thresholds(measures: Sequence[Measure], labels: LoadedLabels) -> None:
    for measure in measures:
        if (measure.threshold or 0) >= labels.grade_count:
            raise InputError(
                f"{measure.name} counts grades from {measure.threshold} as relevant, but the top grade of "
                f"{labels.title} is {labels.grade_count - 1}."
            )


def _describe_labels(labels: LoadedLabels) -> dict[str, Any]:
    return {
        "names": list(labels.names),
        "title": labels.title,
        "is_model_labelled": labels.is_model_labelled,
        "grade_count": labels.grade_count,
        "label_count": len(labels.grades),
        "aggregate": labels.aggregate,
    }


def _iter_query_notes(
    labelled: set[str], answered: dict[str, set[str]], names: Sequence[str]
) -> Iterator[str]:
    all_answered = set().union(*answered.values())
    if unanswered := labelled - all_answered:
        yield (
            f"Left out: {format_count(len(unanswered), 'labelled topic')} that no run has "
            f"({format_list(sorted(unanswered), 5)})."
        )
    if unlabelled := all_answered - labelled:
        yield (
            f"Left out: {format_count(len(unlabelled), 'topic')} without a label "
            f"({format_list(sorted(unlabelled), 5)})."
        )
    for name in names:
        if missing := labelled & all_answered - answered[name]:
            yield (
                f"“{name}” has no results for {format_count(len(missing), 'topic')} "
                f"({format_list(sorted(missing), 5)}), where it scores 0."
            )


def _to_json(values: Any) -> Any:
    """Return a number or an array as Python floats, with None for NaN."""
    numbers = np.asarray(values, dtype=float)
    return np.where(np.isnan(numbers), None, numbers).tolist()  # type: ignore[call-overload]


def _serialise_comparison(names: Sequence[str], evaluation: Evaluation, tests: PairTests) -> dict[str, Any]:
    order = np.argsort(-evaluation.scores[0].mean(axis=1).round(12), kind="stable")
    rows = _serialise_systems(names, evaluation, tests)
    holes = evaluation.holes
    return {
        "systems": [rows[index] for index in order],
        "tests": _serialise_tests(names, tests),
        "decisive_holes": sorted(list(holes.keys[index]) for index in tests.decisive_holes),
        "queries": evaluation.qrels.query_ids,
        "scores": {
            measure.name: dict(zip(names, scores.tolist(), strict=True))
            for measure, scores in zip(evaluation.measures, evaluation.scores, strict=True)
        },
    }


def add_score_columns(rows: Sequence[dict[str, Any]], evaluation: Evaluation) -> None:
    """Add to each run's row its mean and 95% interval by each measure, and its count of `holes`."""
    for measure, scores in zip(evaluation.measures, evaluation.scores, strict=True):
        mean, low, high, _ = estimate_means(scores)
        columns = {
            "": mean,
            "_low": low.clip(0),
            "_high": high.clip(0, None if measure.family == "DCG" else 1),
        }
        for suffix, values in columns.items():
            for row, value in zip(rows, _to_json(values), strict=True):
                row[measure.name + suffix] = value
    hole_counts = (evaluation.holes.top >= 0).sum(axis=(1, 2)).tolist()
    for row, hole_count in zip(rows, hole_counts, strict=True):
        row["holes"] = hole_count


def _serialise_systems(
    names: Sequence[str], evaluation: Evaluation, tests: PairTests
) -> list[dict[str, Any]]:
    rows: list[dict[str, Any]] = [{"run": name} for name in names]
    add_score_columns(rows, evaluation)
    for row in rows:
        row |= {key: {m.name: [] for m in tests.measures} for key in ("better_than", "undecided_with")}
    for measure, verdicts in zip(tests.measures, tests.verdicts.tolist(), strict=True):
        for (first, second), verdict in zip(tests.pairs.tolist(), verdicts, strict=True):
            if verdict in (BETTER, WORSE):
                winner, loser = (first, second) if verdict == BETTER else (second, first)
                rows[winner]["better_than"][measure.name].append(names[loser])
            elif verdict == UNDECIDED:
                rows[first]["undecided_with"][measure.name].append(names[second])
                rows[second]["undecided_with"][measure.name].append(names[first])
    return rows


def _serialise_tests(names: Sequence[str], tests: PairTests) -> list[dict[str, Any]]:
    figures = dict(
        zip(["difference", "difference_low", "difference_high", "p"], tests.differences, strict=True)
    )
    figures |= {"p_holm": tests.p_holm, "difference_min": tests.minimum, "difference_max": tests.maximum}
    columns = {
        "measure": [measure.name for measure in tests.measures for _ in range(len(tests.pairs))],
        "run": [names[index] for index in tests.pairs[:, 0].tolist()] * len(tests.measures),
        "other": [names[index] for index in tests.pairs[:, 1].tolist()] * len(tests.measures),
        **{key: _to_json(values.ravel()) for key, values in figures.items()},
        "verdict": tests.verdicts.ravel().tolist(),
    }
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _compare_label_sets(
    comparer: _Comparer,
    labels: LoadedLabels,
    other: LoadedLabels,
    compared: tuple[Evaluation, PairTests] | None,
) -> dict[str, Any]:
    """Return the agreement of two label sets. Systems are compared on the queries that both sets have."""
    other_queries = {query_key for query_key, _ in other.grades}
    if other_queries.isdisjoint(query_key for query_key, _ in labels.grades):
        raise InputError(f"The label sets {labels.title} and {other.title} have no query in common.")
    agreement = label_agreement.compare_grades(
        labels.grades, other.grades, (labels.grade_count, other.grade_count)
    )
    result = {key: _to_json(value) if isinstance(value, float) else value for key, value in agreement.items()}
    result |= {
        "labels": _describe_labels(other),
        "query_count": 0,
        "measures": [],
        "systems": [],
        "changes": [],
    }
    if compared and (query_keys := other_queries.intersection(compared[0].qrels.query_ids)):
        if len(query_keys) < len(compared[0].qrels.query_ids):
            compared = comparer.compare(labels, query_keys)
        result |= _compare_conclusions(comparer.names, compared, comparer.compare(other, query_keys))
    return result


def _compare_conclusions(
    names: Sequence[str], first: tuple[Evaluation, PairTests], second: tuple[Evaluation, PairTests]
) -> dict[str, Any]:
    changes = [
        {key: test[key] for key in ("measure", "run", "other", "difference", "verdict")}
        | {
            "difference_against": against["difference"],
            "verdict_against": against["verdict"],
            "change": change,
        }
        for test, against in zip(
            *(_serialise_tests(names, tests) for _, tests in (first, second)), strict=True
        )
        if (change := label_agreement.classify_change(test["verdict"], against["verdict"]))
    ]
    counts = Counter((change["measure"], change["change"]) for change in changes)
    summaries, rows = [], [dict[str, Any](run=name) for name in names]
    for index, measure in enumerate(first[0].measures):
        if not measure.is_tested:
            continue
        means = [evaluation.scores[index].mean(axis=1) for evaluation, _ in (first, second)]
        taus = {
            "tau": label_agreement.compute_tau(*means),
            "tau_top": label_agreement.compute_top_tau(*means),
        }
        summaries.append(
            {"measure": measure.name}
            | {key: _to_json(tau) for key, tau in taus.items()}
            | {change: counts[measure.name, change] for change in label_agreement.CHANGES}
        )
        for row, score, other_score in zip(rows, *map(_to_json, means), strict=True):
            row |= {measure.name: score, f"{measure.name}_against": other_score}
    return {
        "query_count": len(first[0].qrels.query_ids),
        "measures": summaries,
        "systems": sorted(rows, key=lambda row: -row[summaries[0]["measure"]]) if summaries else [],
        "changes": [change for change in changes if change["change"] != "kept"],
    }
