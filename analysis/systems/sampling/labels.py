"""Which labels a sampled study is compared on, and whether they call for estimates."""

from analysis.systems.config import ComparisonOptions
from annotation.label_sets import loading
from annotation.label_sets.loading import LoadedLabels
from annotation.models import Study
from annotation.models.labels import HUMAN_SET_NAME
from annotation.sampling import is_sampled, waves
from jobs.errors import InputError


def list_own_label_names(study: Study) -> tuple[str, ...]:
    """Return `human`, then the sets on its scale that count as judged, whose pairs it will never have."""
    judged_sets = study.label_sets.filter(counts_as_judged=True, grade_count=len(study.grades)).order_by("pk")
    return HUMAN_SET_NAME, *judged_sets.values_list("name", flat=True)


def get_default_label_name(study: Study, options: ComparisonOptions) -> str:
    """Return `get_default_name`, except that a sampled study prefers `human` and skips models' sets."""
    if not is_sampled(study):
        return loading.get_default_name(study, options.view)
    stored_sets = loading.list_stored_sets(study, options.view)
    if loading.has_human_labels(study, options.view) or all(item.is_model_labelled for item in stored_sets):
        return HUMAN_SET_NAME
    name = loading.get_default_name(study, options.view)
    return HUMAN_SET_NAME if name == options.predictions else name


def load_compared_labels(study: Study, options: ComparisonOptions) -> tuple[LoadedLabels, bool]:
    """Return the labels of `options`, and whether scores must be estimated from them.

    Raises:
        InputError: `options.predictions` is set, but there is no sample or the labels are not people's.
    """
    names = options.labels or (get_default_label_name(study, options),)
    if not is_sampled(study) and options.predictions:
        raise InputError(
            f"Predictions need a probability sample of labels, and study {study.slug} has none. Draw one "
            f"with `sample {study.slug} --budget N`."
        )
    if is_sampled(study) and names == (HUMAN_SET_NAME,):
        names = list_own_label_names(study)
    labels = loading.load_labels(study, names, view=options.view, aggregate=options.aggregate)
    if options.predictions and (labels.is_model_labelled or options.predictions in labels.names):
        raise InputError(
            f"An estimate corrects predictions by people's labels, so its labels cannot be {labels.title}. "
            "Name the labels of the sample with --labels."
        )
    return labels, bool(options.predictions or waves.find_unlabelled_pairs(study, labels))
