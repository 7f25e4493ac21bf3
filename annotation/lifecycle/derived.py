"""Deleting what was computed from a study's data.

`analysis` and `ranking` are layers above this package, so they connect to its signals (see their `apps`).
"""

from collections.abc import Iterable, Iterator
from typing import Any

from django.core.files.storage import default_storage
from django.db.models import QuerySet
from django.dispatch import Signal

from annotation import ranker_scores
from annotation.models import Pair, Study
from annotation.models.llm import delete_llm_judgments
from jobs.models import Job

_UPLOAD_PREFIXES = ("uploads/", "searches/")

results_invalidated = Signal()
study_deleted = Signal()  # receivers delete the files of the study's reports, rankers and indexes


def invalidate_results(study: Study) -> None:
    """Delete the study's reports and quality figures, and queue a new report if it had one."""
    results_invalidated.send(Study, study=study)


def delete_scores_and_llm_labels(study: Study, pairs: QuerySet[Pair]) -> None:
    """Delete the rankers' scores of `pairs`, and the labels that `judge` gave them.

    Imported runs and label sets keep theirs: they also cover unpooled documents.
    """
    delete_llm_judgments(pairs)
    ranker_scores.delete_ranker_scores(study, pairs)


def delete_jobs(jobs: Iterable[Job], *, include_active_uploads: bool = False) -> None:
    """Delete those of `jobs` that have ended, with the uploads that their arguments name."""
    for job in jobs:
        if include_active_uploads or not job.active:
            for storage_name in _find_upload_names(job.arguments):
                default_storage.delete(storage_name)
        if not job.active:
            job.delete()


def _find_upload_names(arguments: Any, *, holds_names: bool = False) -> Iterator[str]:
    """Yield the storage names under the keys `keys` (see `store_upload`) and `topics` (a queued search)."""
    if isinstance(arguments, dict):
        for key, value in arguments.items():
            yield from _find_upload_names(value, holds_names=holds_names or key in ("keys", "topics"))
    elif isinstance(arguments, list):
        for value in arguments:
            yield from _find_upload_names(value)
    elif holds_names and isinstance(arguments, str) and arguments.startswith(_UPLOAD_PREFIXES):
        yield arguments
