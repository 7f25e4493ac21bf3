"""Where indexes and a study's levels are stored. Indexes are a cache, and safe to delete."""

import hashlib
from pathlib import Path

from django.conf import settings

from analysis.models import StudyLevels
from annotation.models import Study


def get_index_directory(name: str, identity: str) -> Path:
    """Return the index directory of the collection `identity`, with `name` as a readable prefix."""
    return Path(settings.HOME, "indexes", f"{name[:60]}-{hashlib.sha256(identity.encode()).hexdigest()[:12]}")


def delete_study_levels(study: Study) -> None:
    """Remove the Bloom levels from the study's features."""
    with study.lock_for_write():
        StudyLevels.objects.filter(study=study).delete()
