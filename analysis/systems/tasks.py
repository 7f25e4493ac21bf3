"""The job that compares a study's systems for the Systems page."""

from typing import Any

from analysis.systems.config import ComparisonOptions
from analysis.systems.store import update_comparison
from annotation.models import Study
from jobs.progress import Progress


def run_comparison(progress: Progress, *, study_id: int, options: dict[str, Any]) -> dict[str, int]:
    """Cache the comparison for `options`, and return how many systems and queries it has."""
    result = update_comparison(Study.objects.get(pk=study_id), ComparisonOptions.from_json(options), progress)
    return {"systems": len(result["systems"]), "queries": result["query_count"]}
