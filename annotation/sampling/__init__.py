"""A probability sample of a study's pairs: its design, its waves and their progress."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from annotation.models import Study


def is_sampled(study: Study) -> bool:
    """Return whether only a sample of the study's pairs is assigned, so that its own labels are partial."""
    return study.sample_waves.exists()
