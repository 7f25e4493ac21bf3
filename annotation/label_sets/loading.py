"""Choose a study's label sets by name, and load their grades."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from django.db.models import Exists, OuterRef, QuerySet

from annotation.aggregation import DEFAULT_METHOD
from annotation.formats.errors import format_list, quote_value
from annotation.models import Adjudication, Judgment, Label, LabelSet, Pair, Study, View
from annotation.models.judgments import JudgmentQuerySet
from annotation.models.labels import DEFAULT_SET_NAME, HUMAN_SET_NAME
from jobs.errors import InputError

PairKey = tuple[str, str]  # query_key, doc_key


@dataclass(frozen=True)
class LoadedLabels:
    names: tuple[str, ...]  # in order of priority
    title: str  # for figures, such as "human, then gpt-4o (model-labelled)"
    is_model_labelled: bool  # whether any of the sets is
    grade_count: int
    grades: dict[PairKey, int]
    aggregate: str | None = None  # the method that aggregated `human`, if it is among `names`
    confidences: dict[PairKey, float] = field(default_factory=dict)  # of the grades of `human`


def load_labels(
    study: Study, names: Sequence[str] = (), *, view: str = View.UTSB, aggregate: str | None = None
) -> LoadedLabels:
    """Return the grades of the sets `names`. A pair takes its grade from the first set that has one.

    Args:
        study: The study that owns the sets.
        names: Label sets on one scale, in order of priority. The default is `get_default_name`.
        view: "uts" or "utsb".
        aggregate: How `human` combines a pair's judgments. None selects the default method.

    Raises:
        InputError: A name is unknown, the scales differ, or `names` is empty and there is no default.
    """
    names = tuple(dict.fromkeys(names)) or (get_default_name(study, view),)
    stored = {name: find_label_set(study, name) for name in names if name != HUMAN_SET_NAME}
    scales = {name: stored[name].grade_count if name in stored else len(study.grades) for name in names}
    if len(set(scales.values())) > 1:
        listed = ", ".join(f"{name} has {grade_count} grades" for name, grade_count in scales.items())
        raise InputError(f"Label sets can be combined only on one scale, but {listed}.")
    method = aggregate or DEFAULT_METHOD
    grades: dict[PairKey, int] = {}
    confidences: dict[PairKey, float] = {}
    for name in reversed(names):
        if name in stored:
            rows = stored[name].labels.filter(view=view).values_list("query_key", "doc_key", "grade")
            grades |= {(query, doc): grade for query, doc, grade in rows.iterator()}
        else:
            from annotation.aggregation.study import aggregate_study  # imports numpy

            aggregated = aggregate_study(study, view, method)
            grades |= {key: label.grade for key, label in aggregated.items()}
            confidences = {key: label.confidence for key, label in aggregated.items()}
    title = ", then ".join(stored[name].title if name in stored else get_human_title(study) for name in names)
    is_model_labelled = any(label_set.is_model_labelled for label_set in stored.values())
    applied_method = method if HUMAN_SET_NAME in names else None
    return LoadedLabels(
        names, title, is_model_labelled, scales[names[0]], grades, applied_method, confidences
    )


def get_human_title(study: Study) -> str:
    """Return the name to show beside a figure that uses the study's own judgments."""
    is_simulated = study.members.filter(simulated=True).exists()
    return f"{HUMAN_SET_NAME} (simulated assessors)" if is_simulated else HUMAN_SET_NAME


def find_label_set(study: Study, name: str) -> LabelSet:
    """Return the stored set `name`, or raise InputError that lists the study's sets."""
    if name == HUMAN_SET_NAME:
        raise InputError(f"{name} is the study's own judgments, not a stored label set.")
    label_sets = {label_set.name: label_set for label_set in study.label_sets.order_by("pk")}
    if name not in label_sets:
        known = format_list([HUMAN_SET_NAME, *label_sets], len(label_sets) + 1)
        raise InputError(f"Study {study.slug} has no label set {quote_value(name)}. It has {known}.")
    return label_sets[name]


def select_counted_judgments(study: Study, view: str) -> JudgmentQuerySet:
    """Return the judgments that `human` aggregates for `view`."""
    judgments: JudgmentQuerySet = Judgment.objects.counted().filter(study=study, pair__check_only=False)
    return judgments.filter(**{f"{view}_label__isnull": False})


def select_rulings(study: Study, view: str) -> QuerySet[Adjudication]:
    """Return the rulings that apply to `view`. Adjudicators see the page, so UTS has none."""
    rulings = Adjudication.objects.filter(pair__study=study, pair__check_only=False)
    return rulings if view == View.UTSB else rulings.none()


def has_human_labels(study: Study, view: str = View.UTSB) -> bool:
    """Return whether `human` has a label in `view`."""
    return select_counted_judgments(study, view).exists() or select_rulings(study, view).exists()


def list_stored_sets(study: Study, view: str = View.UTSB) -> list[LabelSet]:
    """Return the stored sets that have a label in `view`, oldest first."""
    labels = Label.objects.filter(label_set=OuterRef("pk"), view=view)
    return list(study.label_sets.filter(Exists(labels)).order_by("pk"))


def list_label_choices(study: Study, view: str = View.UTSB) -> list[tuple[str, str]]:
    """Return the name and title of each set that has a label in `view`, `human` first."""
    human = [(HUMAN_SET_NAME, get_human_title(study))] if has_human_labels(study, view) else []
    return human + [(label_set.name, label_set.title) for label_set in list_stored_sets(study, view)]


def get_default_name(study: Study, view: str = View.UTSB) -> str:
    """Return the set to score on when the user names none, or raise InputError that lists the sets.

    People's labels take precedence over a model's. `human` takes precedence over imported labels only if it
    has every pair that they have, so that a few judgments never displace a full set of qrels.
    """
    stored = list_stored_sets(study, view)
    imported = [label_set for label_set in stored if not label_set.is_model_labelled]
    if has_human_labels(study, view):
        if not imported or _is_covered_by_human(study, imported, view):
            return HUMAN_SET_NAME
    elif len(candidates := imported or stored) <= 1:
        return candidates[0].name if candidates else HUMAN_SET_NAME
    titles = [title for _, title in list_label_choices(study, view)]
    listed = format_list(titles, len(titles))
    raise InputError(f"Study {study.slug} has several label sets: {listed}. Choose with --labels NAME.")


def find_fallback_set(study: Study, view: str = View.UTSB) -> LabelSet | None:
    """Return the imported set that stands in for an empty `human`: `reference`, or else the oldest.

    Features that are built on the study's own judgments use it. It is never a model's set.
    """
    if has_human_labels(study, view):
        return None
    imported = [label_set for label_set in list_stored_sets(study, view) if not label_set.is_model_labelled]
    return min(imported, key=lambda label_set: label_set.name != DEFAULT_SET_NAME, default=None)


def resolve_label_set(study: Study, name: str) -> LabelSet | None:
    """Return the stored set `name`, or None for `human`. An empty `name` selects `find_fallback_set`."""
    if not name:
        return find_fallback_set(study)
    return None if name == HUMAN_SET_NAME else find_label_set(study, name)


def select_labels(study: Study) -> QuerySet[Label]:
    """Return the labels of all the study's stored sets."""
    return Label.objects.filter(label_set__in=study.label_sets.values("pk"))


def list_pair_labels(pair: Pair) -> list[Label]:
    """Return the labels that the study's stored sets give `pair`, each with its set."""
    labels = select_labels(pair.study).filter(query_key=pair.query.key, doc_key=pair.document.key)
    return list(labels.select_related("label_set").order_by("label_set", "view"))


def _is_covered_by_human(study: Study, label_sets: Sequence[LabelSet], view: str) -> bool:
    key_fields = "pair__query__key", "pair__document__key"
    judged = set(select_counted_judgments(study, view).values_list(*key_fields))
    judged.update(select_rulings(study, view).values_list(*key_fields))
    labels = Label.objects.filter(label_set__in=label_sets, view=view)
    return judged.issuperset(labels.values_list("query_key", "doc_key"))
