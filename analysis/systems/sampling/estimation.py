"""The comparison of systems in a sampled study: estimates of what full judging would give."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from analysis.stats import sample_estimates
from analysis.stats.holes import HOLE_DEPTH
from analysis.stats.measure_specs import Measure
from analysis.stats.sample_design import Floats, Integers
from analysis.stats.sample_estimates import NO_RUN, TOLERANCE, ContrastEstimates, Interval, LabelledSample
from analysis.stats.significance import SIGNIFICANCE_LEVEL, adjust_holm
from analysis.stats.system_comparison import BETTER, NOT_SIGNIFICANT, UNDECIDED, UNTESTED, WORSE, list_pairs
from analysis.systems.config import ComparisonOptions
from analysis.systems.runs import System
from analysis.systems.sampling.config import parse_estimable_measure
from analysis.systems.sampling.frame import SampleFrame, load_frame
from analysis.systems.sampling.inputs import SampleState, resolve_predictions
from analysis.systems.sampling.predictions import load_predictions
from annotation.formats.errors import format_count
from annotation.label_sets.loading import LoadedLabels
from annotation.models import Study
from annotation.models.labels import HUMAN_SET_NAME
from annotation.models.runs import list_ranker_runs
from annotation.sampling import waves
from jobs.errors import InputError
from jobs.progress import Progress

TIED = "tied"

type Columns = dict[str, Any]  # arrays of one length, by name


class IncompleteSampleError(InputError):
    """The first wave is not complete."""


def resolve_measures(study: Study, options: ComparisonOptions, top_grade: int) -> list[Measure]:
    """Return the measures of `options`, or by default the one that the last wave was drawn for."""
    if not options.measures:
        options = replace(
            options, measures=(study.sample_waves.values_list("measure", flat=True).last() or "",)
        )
    return [parse_estimable_measure(measure.name, top_grade) for measure in options.parse_measures()]


def estimate_systems(
    study: Study,
    options: ComparisonOptions,
    labels: LoadedLabels,
    systems: Sequence[System],
    progress: Progress,
) -> dict[str, Any]:
    """Return the figures of `compare_systems` as estimates from the complete waves, with a key `sample`.

    Raises:
        InputError: A measure cannot be estimated, or the first wave is not complete.
    """
    top_grade = labels.grade_count - 1
    measures = resolve_measures(study, options, top_grade)
    predictions = resolve_predictions(study, options.predictions, options.view)
    if predictions is None and (rankers := list_ranker_runs(study)):
        predictions = load_predictions(study, rankers[0].name, options.view)
    all_waves = waves.compute_wave_progress(
        study, labels.grades, uses_assessors=HUMAN_SET_NAME in labels.names
    )
    if not (wave_count := waves.count_complete_waves(all_waves)):
        raise IncompleteSampleError(
            f"There is no estimate until the sample's first wave is judged: {all_waves[0].labelled:,} of its "
            f"{format_count(all_waves[0].drawn, 'pair')} have a label in {labels.title}. A part of a "
            "wave is not a probability sample."
        )
    drawn_ids = {
        pair_id for pair_id, number in waves.load_wave_numbers(study).items() if number <= wave_count
    }
    frame = load_frame(study, systems, measures, progress, labelled_keys=labels.grades, sampled_ids=drawn_ids)
    progress("Estimating scores")
    probabilities = waves.load_probabilities(study, wave_count)
    state = SampleState.from_frame(frame, probabilities, drawn_ids, frame.align_values(labels.grades))
    output = predictions.build_output(frame.align_values(predictions.values)) if predictions else None
    predictor = frame.build_predictor(output)
    samples = [state.build_sample(measure, top_grade, predictor, output) for measure in measures]
    names = [system.name for system in systems]
    pairs = list_pairs(len(names), names.index(options.baseline) if options.baseline else None)
    estimates = [
        _MeasureEstimates.compute(frame, *items, pairs, options)
        for items in zip(measures, samples, strict=True)
    ]
    tests = _serialise_tests(names, pairs, estimates)
    summary = {
        "waves": [asdict(wave) | {"used": wave.number <= wave_count} for wave in all_waves],
        "predictions": predictions and {"name": predictions.name, "title": predictions.title},
        "frame_pairs": len(frame.keys),
        "labelled_pairs": int(samples[0].is_labelled.sum()),
        "skipped_pairs": int((state.is_drawn & ~samples[0].is_labelled).sum()),
        "uncovered_pairs": int((state.probabilities == 0).sum()),
        "holes": frame.hole_ranks.shape[1],
        "comparisons": {
            "total": len(tests),
            "settled": sum(test["settled"] != UNDECIDED for test in tests),
            "significant": sum(test["verdict"] in (BETTER, WORSE) for test in tests),
        },
    }
    rows = _serialise_systems(names, estimates, frame, tests)
    return {
        "measures": [measure.name for measure in measures],
        "query_count": len(frame.query_keys),
        "systems": rows,
        "tests": tests,
        "queries": frame.query_keys,
        "notes": list(_iter_notes(summary, rows, measures, labels, options)),
        "sample": summary,
    }


@dataclass(frozen=True)
class _MeasureEstimates:
    measure: Measure
    contrasts: Integers  # each run alone, and then the pairs of runs
    estimates: ContrastEstimates
    query_scores: Floats

    @classmethod
    def compute(
        cls,
        frame: SampleFrame,
        measure: Measure,
        sample: LabelledSample,
        pairs: Integers,
        options: ComparisonOptions,
    ) -> _MeasureEstimates:
        weights = frame.compute_weights(measure)
        contrasts = np.vstack([[(run, NO_RUN) for run in range(len(weights))], pairs])
        query_scores = sample_estimates.estimate_query_scores(
            weights, frame.query_indexes, len(frame.query_keys), sample
        )
        estimates = sample_estimates.estimate_contrasts(weights, contrasts, sample)
        if not options.unjudged_not_relevant:
            rank_weights = measure.compute_rank_weights(np.arange(1, HOLE_DEPTH + 1)) / len(frame.query_keys)
            estimates = estimates.widen_bounds(
                sample_estimates.bound_hole_effects(
                    frame.hole_ranks, sample.top_gain * rank_weights, contrasts
                )
            )
        return cls(measure, contrasts, estimates, query_scores)

    @property
    def general_uncertainty(self) -> sample_estimates.Uncertainty:
        return sample_estimates.generalise_uncertainty(
            self.query_scores, self.contrasts, self.estimates.uncertainty
        )

    def build_columns(self, prefix: str) -> Columns:
        """Return each contrast's estimate and its bounds, under names that start with `prefix`."""
        estimates = self.estimates
        intervals = {
            ("_low", "_high"): estimates.interval,
            ("_new_queries_low", "_new_queries_high"): self.general_uncertainty.widen_interval(
                estimates.extremes
            ),
            ("_min", "_max"): Interval(*(np.clip(bound, *estimates.limits) for bound in estimates.extremes)),
        }
        columns = {prefix: estimates.value}
        for suffixes, interval in intervals.items():
            columns |= {prefix + suffix: bound for suffix, bound in zip(suffixes, interval, strict=True)}
        return columns

    def test_differences(self) -> Columns:
        """Return each contrast's p-values on these queries and on new ones, whatever the unknown grades."""
        extremes, limits = self.estimates.extremes, self.estimates.limits
        is_certain = (limits.low > TOLERANCE) | (limits.high < -TOLERANCE)
        has_sign = np.abs(self.estimates.value) > TOLERANCE
        p_settled = np.where(has_sign, self.estimates.uncertainty.compute_p_values(extremes), 1)
        return {
            "p": self.general_uncertainty.compute_p_values(extremes),
            "p_settled": np.where(is_certain, 0, p_settled),
            "is_tied": np.maximum(limits.high, -limits.low) <= TOLERANCE,
        }


def _to_rows(columns: Columns) -> list[dict[str, Any]]:
    """Return the rows of `columns` as JSON, with None for NaN."""
    rows = zip(*(np.asarray(values).tolist() for values in columns.values()), strict=True)
    return [
        {key: None if value != value else value for key, value in zip(columns, row, strict=True)}
        for row in rows
    ]


def _serialise_tests(
    names: Sequence[str], pairs: Integers, estimates: Sequence[_MeasureEstimates]
) -> list[dict[str, Any]]:
    """Return a row for each measure and pair of runs. All are one family under Holm's correction."""
    parts = [item.build_columns("difference") | item.test_differences() for item in estimates]
    columns = {key: np.concatenate([part[key][len(names) :] for part in parts]) for key in parts[0]}
    columns["p_holm"], columns["p_settled_holm"] = (
        adjust_holm(columns["p"]),
        adjust_holm(columns["p_settled"]),
    )
    direction = np.where(columns["difference"] > 0, BETTER, WORSE)
    conditions = [columns.pop("is_tied"), columns["p_settled_holm"] < SIGNIFICANCE_LEVEL]
    settled = np.select(conditions, [TIED, direction], UNDECIDED)
    conditions = [np.isnan(columns["p_holm"]), settled == UNDECIDED, columns["p_holm"] < SIGNIFICANCE_LEVEL]
    verdicts = np.select(conditions, [UNTESTED, UNDECIDED, direction], NOT_SIGNIFICANT)
    keys = {
        "measure": [item.measure.name for item in estimates for _ in pairs],
        "run": [names[index] for index in pairs[:, 0]] * len(estimates),
        "other": [names[index] for index in pairs[:, 1]] * len(estimates),
    }
    return _to_rows(keys | columns | {"settled": settled, "verdict": verdicts})


def _serialise_systems(
    names: Sequence[str],
    estimates: Sequence[_MeasureEstimates],
    frame: SampleFrame,
    tests: Sequence[dict[str, Any]],
) -> list[dict[str, Any]]:
    columns: Columns = {"run": names}
    for item in estimates:
        top_score = None if item.measure.family == "DCG" else 1
        for key, values in item.build_columns(item.measure.name).items():
            columns[key] = values[: len(names)].clip(0, top_score)
    rows = {row["run"]: row for row in _to_rows(columns | {"holes": frame.hole_ranks.count_nonzero(axis=1)})}
    for row in rows.values():
        for key in ("settled_above", "better_than", "undecided_with"):
            row[key] = {item.measure.name: [] for item in estimates}
    for test in tests:
        measure, run, other = test["measure"], test["run"], test["other"]
        winner, loser = (run, other) if test["difference"] > 0 else (other, run)
        if test["settled"] in (BETTER, WORSE):
            rows[winner]["settled_above"][measure].append(loser)
        if test["verdict"] in (BETTER, WORSE):
            rows[winner]["better_than"][measure].append(loser)
        if test["settled"] == UNDECIDED:
            rows[run]["undecided_with"][measure].append(other)
            rows[other]["undecided_with"][measure].append(run)
    return sorted(rows.values(), key=lambda row: -round(row[estimates[0].measure.name], 12))


def _iter_notes(
    summary: dict[str, Any],
    rows: Sequence[dict[str, Any]],
    measures: Sequence[Measure],
    labels: LoadedLabels,
    options: ComparisonOptions,
) -> Iterator[str]:
    for wave in summary["waves"]:
        if not wave["used"]:
            counts = f"{wave['labelled']:,} of {wave['drawn']:,}"
            yield f"Wave {wave['number']} is not used yet: {counts} pairs have a label."
    if waiting_count := sum(wave["below_overlap"] for wave in summary["waves"] if wave["used"]):
        yield f"Further assessors may change the label of {format_count(waiting_count, 'sampled pair')}."
    if summary["skipped_pairs"]:
        yield (
            f"The label set {labels.title} has no label for "
            f"{format_count(summary['skipped_pairs'], 'sampled pair')}, skipped or "
            "left unjudged. Intervals and verdicts allow for any grade there."
        )
    if summary["uncovered_pairs"]:
        yield (
            f"No wave so far could draw {format_count(summary['uncovered_pairs'], 'pair')} of these runs and "
            "measures. Intervals and verdicts allow for any grade there. A further wave narrows them."
        )
    if summary["holes"]:
        effect = "" if options.unjudged_not_relevant else " Intervals and verdicts allow for any grade there."
        yield (
            f"The study has no judgeable pair for {format_count(summary['holes'], 'top result')}. Estimates "
            f"count such holes as not relevant.{effect} To cover them, import the runs as a test collection, "
            "with their documents, and add a wave."
        )
    for name in (measure.name for measure in measures):
        shift = max(abs(row[name + end] - row[name]) for row in rows for end in ("_min", "_max"))
        if shift > 1e-9:
            yield f"The unknown grades could move an estimate of {name} by up to {shift:.4f}."
