"""Choosing the labels and predictions of an estimate, and aligning a sample with a frame."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from analysis.stats.gain_prediction import GainPredictor, ModelOutput
from analysis.stats.measure_specs import Measure
from analysis.stats.sample_design import Floats, Mask
from analysis.stats.sample_estimates import LabelledSample
from analysis.systems.sampling.frame import SampleFrame
from analysis.systems.sampling.predictions import Predictions, load_predictions
from annotation.models import Study, View
from jobs.errors import InputError


@dataclass(frozen=True)
class SampleState:
    """The sample after some wave. Each array has an entry for each pair of a frame."""

    probabilities: Floats
    is_drawn: Mask
    grades: Floats  # NaN unless the pair is drawn and labelled

    @classmethod
    def from_frame(
        cls,
        frame: SampleFrame,
        probabilities: Mapping[int, float],
        drawn_ids: Collection[int],
        grades: Floats,
    ) -> SampleState:
        """Return the state. A labelled pair that no wave could have drawn is included with probability 1."""
        aligned = np.array([probabilities.get(pair_id, 0.0) for pair_id in frame.pair_ids])
        is_prelabelled = (aligned == 0) & ~np.isnan(grades)
        is_drawn = is_prelabelled | [pair_id in drawn_ids for pair_id in frame.pair_ids]
        return cls(np.where(is_prelabelled, 1.0, aligned), is_drawn, np.where(is_drawn, grades, np.nan))

    def build_sample(
        self, measure: Measure, top_grade: int, predictor: GainPredictor, output: ModelOutput | None
    ) -> LabelledSample:
        """Return the gains under `measure`, with their predictions."""
        gains = np.where(np.isnan(self.grades), np.nan, measure.compute_gains(self.grades, top_grade))
        top_gain = float(measure.compute_gains(top_grade, top_grade))
        categories = output.categories if output else np.zeros(len(gains), dtype=np.int64)
        predictions = predictor.predict_gains(gains, top_gain)
        return LabelledSample(self.probabilities, self.is_drawn, gains, predictions, categories, top_gain)


def resolve_predictions(study: Study, name: str, view: str = View.UTSB) -> Predictions | None:
    """Load the predictions `name`. The default is those of the last wave, if the study still has them."""
    if name:
        return load_predictions(study, name, view)
    details = study.sample_waves.values_list("details", flat=True).last() or {}
    with suppress(InputError):
        return load_predictions(study, details["predictions"], view) if details.get("predictions") else None
    return None
