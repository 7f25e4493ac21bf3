"""Build the jobs of `ranking.experts.tasks.study`. Does not import torch."""

from typing import Any

from annotation.models import Study
from jobs.models import Queue

SEARCH_JOB, LEVELS_JOB = (
    "ranking.experts.tasks.study.search_study",
    "ranking.experts.tasks.study.predict_study_levels",
)


def build_search_job(study: Study, model: str, query: str) -> dict[str, Any]:
    """Return the arguments of `queue.start` for searching the study's pages."""
    return _build_job(study, SEARCH_JOB, f"Search for “{query[:100]}”", model=model, query=query)


def build_levels_job(study: Study, model: str) -> dict[str, Any]:
    """Return the arguments of `queue.start` for predicting the study's levels."""
    return _build_job(study, LEVELS_JOB, "Predict Bloom levels", model=model)


def _build_job(study: Study, path: str, title: str, **arguments: str) -> dict[str, Any]:
    job = {"path": path, "owner": study.owner_key, "title": title, "queue": Queue.GPU, "restricted": False}
    return job | {"arguments": {"study_id": study.pk, **arguments}}
