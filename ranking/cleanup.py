"""Delete the files of a deleted study's rankers, results and indexes."""

import shutil
from typing import Any

from django.core.files.storage import default_storage

from analysis.reporting.store import delete_archives
from annotation.models import Study
from ranking.experts.storage import get_index_directory
from ranking.models import ExperimentResult


def delete_study_files(study: Study, **kwargs: Any) -> None:
    """Delete result archives, stored rankers and this machine's indexes. A user's output directory stays."""
    experiment_results = ExperimentResult.objects.filter(experiment__study=study)
    for rows in (study.probings.all(), study.interventions.all(), experiment_results):
        delete_archives(rows)
    for storage_names in study.trainings.values_list("archive", "state"):
        for storage_name in filter(None, storage_names):
            default_storage.delete(storage_name)
    # An index directory's name starts with the slug, which a rename changes, and ends with this suffix.
    suffix = get_index_directory("", study.owner_key)
    for index_directory in suffix.parent.glob(f"*{suffix.name}"):
        shutil.rmtree(index_directory)
