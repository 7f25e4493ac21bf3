"""Starting reports, resolving their settings and runs, and deleting stale ones."""

from typing import Any

from django.db.models import Q

from analysis.models import Audit, Report
from annotation.models import Run, Study, View
from annotation.models.runs import list_ranker_runs
from jobs import queue
from jobs.errors import InputError
from jobs.models import Job
lazy from analysis.llm_loading import list_model_sets
lazy from analysis.reporting.store import delete_archives, delete_result
lazy from analysis.stats.run_names import RunNames, validate_run_view
lazy from annotation.label_sets.loading import list_label_choices

REPORT_JOB = "analysis.tasks.generate_report"
DEFAULT_SETTINGS: dict[str, Any] = {
    "k": [3, 10],
    "p": 0.8,
    "partly_judged": False,
    "unjudged_not_relevant": False,
    "uts_run": None,
    "utsb_run": None,
    "labels": "",
    "llm": "",
}


def start_report(study: Study, settings: dict[str, Any] | None = None) -> Job:
    """Queue a report job and return it. `settings` defaults to those of the last report."""
    arguments = {"study_id": study.pk} | ({"settings": settings} if settings else {})
    return queue.start(
        REPORT_JOB, owner=study.owner_key, title="Report", arguments=arguments, restricted=False
    )


def get_last_settings(study: Study) -> dict[str, Any]:
    """Return the last report's settings, with a replaced run updated to its successor or else unset."""
    report = Report.objects.get_current(study)
    settings = DEFAULT_SETTINGS | (report.settings if report else {})
    if settings["labels"] not in dict(list_label_choices(study)):
        settings["labels"] = ""
    if settings["llm"] not in [label_set.name for label_set in list_model_sets(study)]:
        settings["llm"] = ""
    for view in ["uts_run", "utsb_run"]:
        if old_run := study.runs.filter(pk=settings[view], published=False).first():
            successors = study.runs.filter(published=True, name=old_run.name, view=old_run.view)
            settings[view] = successors.order_by("pk").values_list("pk", flat=True).first()
    # Version 0.2.0 could store a run in the other view's position.
    is_valid = Q(pk=settings["uts_run"], view__in=["", View.UTS])
    is_valid |= Q(pk=settings["utsb_run"], view__in=["", View.UTSB])
    valid_count = study.runs.filter(is_valid, published=True).count()
    return settings if valid_count == 2 else settings | {"uts_run": None, "utsb_run": None}


def resolve_runs(study: Study, settings: dict[str, Any]) -> tuple[Run | None, Run | None]:
    """Return the UTS and UTSB runs that `settings` names, or else those of the newest ranking."""
    if not settings["uts_run"]:
        return next(((ranking.uts, ranking.utsb) for ranking in list_ranker_runs(study)), (None, None))
    runs = study.runs.filter(published=True).in_bulk([settings["uts_run"], settings["utsb_run"]])
    if len(runs) < 2:
        raise InputError("A run that this report was to compare has been replaced. Choose the runs again.")
    uts, utsb = runs[settings["uts_run"]], runs[settings["utsb_run"]]
    try:
        validate_run_view(format_run_title(uts), uts.view, View.UTS)
        validate_run_view(format_run_title(utsb), utsb.view, View.UTSB)
    except ValueError as error:
        raise InputError(str(error)) from error
    return uts, utsb


def get_run_names(uts: Run | None, utsb: Run | None) -> RunNames:
    """Return the display names of two compared runs."""
    if not (uts and utsb):
        return RunNames()
    if (uts.view, utsb.view, uts.name) == (View.UTS, View.UTSB, utsb.name):
        return RunNames(is_trained_per_view=uts.model != utsb.model)
    return RunNames(format_run_title(uts), format_run_title(utsb), is_page_effect=False)


def format_run_title(run: Run) -> str:
    """Return the run's name with its view, which distinguishes the runs of one ranking."""
    view = run.view.upper() + ", second seed" * ("replicate_of" in run.details)
    return f"{view}: {run.name}" if view else run.name


def invalidate_results(study: Study, **kwargs: Any) -> None:
    """Delete the study's reports and audit. If it had a report, queue a new one with the same settings."""
    had_report = Report.objects.get_current(study) is not None
    report_settings = get_last_settings(study)
    Audit.objects.filter(study=study).delete()
    for report in study.reports.filter(published=True):
        delete_result(report)
    if had_report and study.pairs.filter(check_only=False).exists():
        start_report(study, report_settings)


def delete_report_files(study: Study, **kwargs: Any) -> None:
    """Delete the archives of a deleted study's reports."""
    delete_archives(study.reports.all())
