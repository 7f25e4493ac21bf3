"""Choosing the model-labelled set that is compared with the assessors, and loading it."""

lazy import pandas as pd

from annotation.label_sets.loading import list_stored_sets
from annotation.llm.loading import list_llm_label_sets, load_llm_judgments
from annotation.models import LabelSet, Study
from jobs.errors import InputError
lazy from analysis.stats.llm_judge import LlmJudge


def list_model_sets(study: Study) -> list[LabelSet]:
    """Return the non-empty model-labelled sets on the study's scale: `judge`'s first, newest first."""
    label_sets = [
        label_set
        for label_set in reversed(list_stored_sets(study))
        if label_set.is_model_labelled and label_set.grade_count == len(study.grades)
    ]
    return sorted(label_sets, key=lambda label_set: not label_set.details)


def load_llm_judge(study: Study, name: str = "") -> LlmJudge | None:
    """Return the set `name`, by default the first of `list_model_sets`; None if there is none."""
    matches = (label_set for label_set in list_model_sets(study) if name in ("", label_set.name))
    label_set = next(matches, None)
    if label_set is None:
        if name:
            raise InputError(f"The study has no model-labelled set {name!r} on its scale. Choose it again.")
        return None
    if label_set in list_llm_label_sets(study):
        return LlmJudge(
            label_set.name, pd.DataFrame(load_llm_judgments(label_set)), label_set.details["model"]
        )
    labels = label_set.labels.values_list("query_key", "doc_key", "view", "grade")
    rows = pd.DataFrame(list(labels), columns=["query_id", "doc_id", "view", "grade"])
    by_view = rows.pivot(index=["query_id", "doc_id"], columns="view", values="grade")
    return LlmJudge(label_set.name, by_view.add_suffix("_label").reset_index())
