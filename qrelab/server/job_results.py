"""The page that shows each kind of job's result."""

from collections.abc import Iterator
from typing import Any

from django.db.models import QuerySet
from django.urls import reverse

from annotation.importers import tasks
from annotation.lifecycle.tasks import CLONE, REMOVE
from annotation.models import Study
from jobs.models import Job
from ranking.models import Experiment, InterventionReport, Probing, Training

# By job path: the route of a page that needs only the study.
_ROUTES = {
    "analysis.tasks.generate_report": "results",
    "analysis.systems.tasks.run_comparison": "systems",
    "analysis.quality.tasks.compute_audit": "quality",
    "ranking.study.cross_validation.run_experiment": "trained-rankers",
    "annotation.search.tasks.resume_search": "data",
    "annotation.pages.tasks.fetch_pages": "fetch",
    "ranking.study.tasks.score_shared_chunks": "rankers",
    "ranking.study.tasks.rank_study": "rankers",
    "ranking.experts.tasks.study.predict_study_levels": "bloom-levels",
}
# By job path: the route of a page that needs the job's id.
_JOB_ROUTES = {
    tasks.IMPORT_JOB_PATH: "import",
    CLONE: "lifecycle-job",
    REMOVE: "lifecycle-job",
    "ranking.experts.tasks.study.search_study": "expertise-search",
}


def find_result_url(job: Job, study: Study) -> str | None:
    """Return the URL in `study` of the page that shows the result of `job`, or None if no page does."""
    route, rows = _select_result_rows(job)
    if rows is not None and (row := rows.only("pk").order_by("pk").last()):
        return reverse(route, args=[study.slug, row.pk])
    if job.owner != study.owner_key:
        return None
    if job.path in _JOB_ROUTES:
        return reverse(_JOB_ROUTES[job.path], args=[study.slug, job.pk])
    return reverse(_ROUTES[job.path], args=[study.slug]) if job.path in _ROUTES else None


def _select_result_rows(job: Job) -> tuple[str, QuerySet[Any] | None]:
    """For a job that stores its result in a row, return that row's route and a query for it."""
    match job.path, job.result:
        case "ranking.interventions.tasks.run_interventions", {"report": report_id}:
            return "intervention", InterventionReport.objects.filter(pk=report_id)
        case "ranking.probing.tasks.run_probes", {"probing": probing_id}:
            return "probing", Probing.objects.filter(pk=probing_id)
        case "ranking.study.cross_validation.run_experiment", {"experiment": experiment_id}:
            return "experiment-result", Experiment.objects.filter(pk=experiment_id).exclude(uts_run=None)
        case "ranking.training.tasks.train_ranker", _:
            return "trained-ranker", Training.objects.filter(folder=job.arguments["out"])
    return "", None


def flatten_result(value: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[str, str]]:
    """Yield each leaf of the JSON `value` as text, with the keys and 1-based indexes that lead to it."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from flatten_result(item, (*path, key.replace("_", " ")))
    elif isinstance(value, list):
        for number, item in enumerate(value, 1):
            yield from flatten_result(item, (*path, str(number)))
    elif value is not None:
        yield " › ".join(path) or "result", f"{value:.6g}" if isinstance(value, float) else str(value)
