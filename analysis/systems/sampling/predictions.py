"""Sources of predictions: a label set, or the scores of a run."""

from dataclasses import dataclass

lazy import numpy as np

from analysis.systems.runs import list_systems
from annotation.formats.errors import format_list, quote_value
from annotation.label_sets.loading import PairKey, list_stored_sets, load_labels
from annotation.models import Study, View
from jobs.errors import InputError
lazy from analysis.stats.gain_prediction import ModelOutput
lazy from analysis.stats.sample_design import Floats

_SCORE_CATEGORIES = 5


@dataclass(frozen=True)
class Predictions:
    name: str
    title: str
    values: dict[PairKey, float]
    grade_count: int | None  # None for a run's scores

    def build_output(self, values: Floats) -> ModelOutput:
        """Return the regression's input for `values`. Scores become percentiles, whatever their scale."""
        is_present = ~np.isnan(values)
        if not is_present.any():
            raise InputError(f"The predictions {self.title} cover none of the pairs that the runs rank.")
        if self.grade_count and self.grade_count <= 2 * _SCORE_CATEGORIES:
            return ModelOutput(values, np.where(is_present, values, self.grade_count).astype(np.int64))
        percentiles = np.searchsorted(np.sort(values[is_present]), values) / is_present.sum()
        categories = np.where(is_present, percentiles * _SCORE_CATEGORIES, _SCORE_CATEGORIES)
        return ModelOutput(np.where(is_present, percentiles, np.nan), categories.astype(np.int64))


def list_prediction_choices(study: Study) -> list[tuple[str, str]]:
    """Return the name and title of each stored label set, and of each run of a ranker."""
    label_sets = {item.name: item.title for view in View for item in list_stored_sets(study, view)}
    rankers = [system.name for system in list_systems(study) if system.run and system.run.view]
    return [*label_sets.items(), *((name, f"scores of {name}") for name in rankers if name not in label_sets)]


def load_predictions(study: Study, name: str, view: str = View.UTSB) -> Predictions:
    """Return the label set, run or ranker `name`. Each view stands in for the other where that is missing.

    Raises:
        InputError: The study has nothing of that name.
    """
    if study.label_sets.filter(name=name).exists():
        other, labels = (load_labels(study, [name], view=item) for item in sorted(View, key=view.__eq__))
        return Predictions(name, labels.title, {**other.grades, **labels.grades}, labels.grade_count)
    systems = list_systems(study)
    matches = [system for system in systems if system.name == name]
    matches += [
        system for system in systems if system.run and (system.run.name, system.run.view) == (name, view)
    ]
    if not matches:
        known = format_list([name for name, _ in list_prediction_choices(study)], 20) or "none yet"
        raise InputError(
            f"Study {study.slug} has no label set or run named {quote_value(name)} to take predictions from. "
            f"Its label sets and rankers: {known}."
        )
    ranking = matches[0].load_ranking()
    scores = {(query, doc): score for query, results in ranking.items() for doc, score in results}
    return Predictions(matches[0].name, f"scores of {matches[0].name}", scores, None)
