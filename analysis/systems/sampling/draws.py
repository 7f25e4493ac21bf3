"""Planning and drawing a wave, which the command and the page both call."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from analysis.stats import sample_design
from analysis.stats.gain_prediction import ModelOutput
from analysis.stats.measure_specs import Measure
from analysis.stats.sample_design import Floats, Integers
from analysis.stats.significance import SIGNIFICANCE_LEVEL
from analysis.systems.runs import select_systems
from analysis.systems.sampling.config import DEFAULT_MEASURE, MAX_BUDGET, DrawOptions, parse_estimable_measure
from analysis.systems.sampling.frame import NO_PAIR, SampleFrame, load_frame
from analysis.systems.sampling.inputs import SampleState, resolve_predictions
from analysis.systems.sampling.labels import list_own_label_names
from annotation.judging import slots
from annotation.label_sets.loading import load_labels
from annotation.models import Study
from annotation.models.samples import SampleWave
from annotation.sampling import waves
from annotation.studies import require_unarchived
from jobs.errors import InputError
from jobs.progress import Progress, ignore_progress

MIN_MEASURED_LABELS = 30
_FORECAST_FACTORS = (0.5, 1, 2, 4)
# The residuals' standard deviation as a share of the top gain, until a wave has measured it.
_ASSUMED_DEVIATION = {"graded": 0.27, "binary": 0.36}


@dataclass(frozen=True)
class WaveDesign:
    """All that the next wave depends on, except its budget and seed."""

    frame: SampleFrame
    measure: Measure
    top_grade: int
    output: ModelOutput | None
    state: SampleState  # before the wave

    @cached_property
    def weights(self) -> Floats:
        return self.frame.compute_weights(self.measure)

    @cached_property
    def deviation_factors(self) -> Floats:
        """Each pair's assumed standard deviation, relative to the usual one."""
        if self.output is None:
            return np.ones(len(self.frame.keys))
        return np.where(self.output.categories == 0, sample_design.LOWEST_GRADE_FACTOR, 1.0)

    @cached_property
    def importance(self) -> Floats:
        return (
            sample_design.compute_importance(self.weights, self.deviation_factors) * ~self.frame.is_set_aside
        )

    @property
    def candidate_count(self) -> int:
        return int(((self.importance > 0) & ~self.state.is_drawn).sum())

    def compute_probabilities(self, budget: int) -> Floats:
        """Return the inclusion probabilities after a wave of `budget` pairs."""
        state = self.state
        return sample_design.compute_probabilities(
            self.importance, budget, state.probabilities, state.is_drawn
        )

    def draw_indexes(self, probabilities: Floats, rng: np.random.Generator) -> Integers:
        """Return the wave's pairs, stratified by query and by predicted grade."""
        strata = self.frame.query_indexes
        if self.output:
            strata = strata * (self.output.categories.max() + 1) + self.output.categories
        return sample_design.draw_pairs(
            probabilities, self.state.probabilities, self.state.is_drawn, strata, rng
        )

    @property
    def is_deviation_measured(self) -> bool:
        return bool((~np.isnan(self.state.grades)).sum() >= MIN_MEASURED_LABELS)

    @cached_property
    def residual_variances(self) -> Floats:
        if self.is_deviation_measured:
            predictor = self.frame.build_predictor(self.output)
            return self.state.build_sample(
                self.measure, self.top_grade, predictor, self.output
            ).residual_variances
        top_gain = self.measure.compute_gains(self.top_grade, self.top_grade)
        is_binary = self.measure.threshold or self.top_grade == 1
        return np.square(
            _ASSUMED_DEVIATION["binary" if is_binary else "graded"] * top_gain * self.deviation_factors
        )

    def forecast_precision(self, budget: int) -> dict[str, Any]:
        """Return the median half-width of the 95% intervals that a wave of `budget` pairs should give."""
        probabilities = self.compute_probabilities(budget)
        errors = sample_design.forecast_standard_errors(self.weights, probabilities, self.residual_variances)
        quantile = float(special.ndtri(1 - SIGNIFICANCE_LEVEL / 2))
        score, difference = (None if error is None else quantile * error for error in errors)
        return {"budget": budget, "score_margin": score, "difference_margin": difference}


def design_wave(
    study: Study, options: DrawOptions, progress: Progress = ignore_progress
) -> tuple[WaveDesign, SampleWave]:
    """Return the design of the next wave, and its unsaved row, which has no probabilities yet.

    Raises:
        InputError: An option names something that the study lacks, or no pair is left to draw.
    """
    last = study.sample_waves.defer("probabilities").last()
    measure_name = options.measure or (last.measure if last else DEFAULT_MEASURE)
    measure = parse_estimable_measure(measure_name, study.top_grade)
    if not (systems := select_systems(study, options.runs)):
        raise InputError(
            f"Study {study.slug} has no runs to draw for. Import runs, or score it with a ranker."
        )
    predictions = resolve_predictions(study, options.predictions)
    labels = load_labels(study, list_own_label_names(study))
    drawn_ids = waves.load_wave_numbers(study)
    frame = load_frame(
        study, systems, [measure], progress, labelled_keys=labels.grades, sampled_ids=drawn_ids
    )
    number = last.number if last else 0
    probabilities = waves.load_probabilities(study, number)
    # A set on another scale closes its pairs too, although it gives no grade here.
    for pair_id in study.pairs.filter(slots.match_already_judged(study)).values_list("pk", flat=True):
        if pair_id not in probabilities:
            probabilities[pair_id], drawn_ids[pair_id] = 1.0, number + 1
    design = WaveDesign(
        frame,
        measure,
        study.top_grade,
        predictions.build_output(frame.align_values(predictions.values)) if predictions else None,
        SampleState.from_frame(frame, probabilities, drawn_ids, frame.align_values(labels.grades)),
    )
    if not design.candidate_count:
        raise InputError(
            f"No pair is left to draw: all that bear on {measure.name} are labelled or in the sample."
        )
    details = {
        "runs": [system.name for system in systems],
        "predictions": predictions.name if predictions else "",
    }
    wave = SampleWave(
        study=study,
        number=number + 1,
        budget=options.budget,
        measure=measure.name,
        seed=options.seed,
        details=details,
    )
    return design, wave


def preview_wave(study: Study, options: DrawOptions, progress: Progress = ignore_progress) -> dict[str, Any]:
    """Return, as JSON, what `draw_wave` would draw from and the precision that it should buy."""
    return _describe_design(*design_wave(study, options, progress))


def draw_wave(study: Study, options: DrawOptions, progress: Progress = ignore_progress) -> dict[str, Any]:
    """Add at most `options.budget` pairs to the study's sample, and return what `preview_wave` does."""
    require_unarchived(study)
    design, wave = design_wave(study, options, progress)
    probabilities = design.compute_probabilities(options.budget)
    indexes = design.draw_indexes(probabilities, np.random.default_rng([options.seed, wave.number]))
    pair_ids, sampled_ids = np.array(design.frame.pair_ids), waves.load_wave_numbers(study)
    is_stored = (probabilities > 0) & (pair_ids != NO_PAIR)
    updated = dict(zip(pair_ids[is_stored].tolist(), probabilities[is_stored].tolist(), strict=True))
    wave.probabilities = sorted((waves.load_probabilities(study, wave.number - 1) | updated).items())
    prelabelled_ids = set(pair_ids[design.state.is_drawn & is_stored].tolist()).difference(sampled_ids)
    description = _describe_design(design, wave)
    waves.store_wave(wave, pair_ids[indexes].tolist(), sorted(prelabelled_ids))
    return description


def _describe_design(design: WaveDesign, wave: SampleWave) -> dict[str, Any]:
    candidate_count = design.candidate_count
    limit = min(candidate_count, MAX_BUDGET)
    budgets = {min(max(round(factor * wave.budget), 1), limit) for factor in _FORECAST_FACTORS}
    study = wave.study
    top_gain = design.measure.compute_gains(design.top_grade, design.top_grade)
    return {
        "study": study.slug,
        "wave": wave.number,
        "measure": wave.measure,
        "seed": wave.seed,
        **wave.details,
        "query_count": len(design.frame.query_keys),
        "candidate_pairs": candidate_count,
        "known_pairs": int(design.state.is_drawn.sum()),
        "drawn_pairs": min(wave.budget, candidate_count),
        "judgments_per_pair": 1 + (study.overlap - 1) * study.overlap_share,
        "holes": design.frame.hole_ranks.shape[1],
        "max_score": float(top_gain * design.weights.sum(axis=1).max()),
        "deviation_measured": design.is_deviation_measured,
        "forecast": [design.forecast_precision(budget) for budget in sorted(budgets)],
    }
