"""The Results pages. They only read the stored report."""

import zipfile
from io import BytesIO
from pathlib import PurePosixPath
from typing import Any

from django.db.models.fields.files import FieldFile
from django.http import FileResponse, Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_POST

from analysis import reports
from analysis.forms import ReportSettingsForm
from analysis.models import Report
from annotation.label_sets.loading import has_human_labels
from annotation.models import Member, Role
from annotation.permissions import render_study_page, require_role
from jobs import queue
from jobs.models import State


def _render_results(
    request: HttpRequest, member: Member, report: Report | None, name: str, **context: Any
) -> HttpResponse:
    job = queue.get_latest_job(member.study.owner_key, reports.REPORT_JOB)
    is_superseded = job and not job.active and report and report.created_at > job.created_at
    if job and (job.state == State.FINISHED or is_superseded):
        job = None
    pages = report.pages.defer(*[] if name == "summary" else ["blocks"]).order_by("pk") if report else []
    context |= {"report": report, "job": job, "pages": pages}
    return render_study_page(request, member, f"results/{name}.html", **context)


@require_role(Role.RESEARCHER)
def show_summary(request: HttpRequest, member: Member) -> HttpResponse:
    """Show each question's summary and lead figure. A study with only runs and qrels is led to Systems."""
    study = member.study
    has_runs = study.runs.filter(published=True).exists()
    context = {
        "has_only_qrels": has_runs and study.label_sets.exists() and not has_human_labels(study),
        "has_pairs": study.pairs.exists(),
        "has_runs": has_runs,
    }
    return _render_results(request, member, Report.objects.get_current(study), "summary", **context)


@require_role(Role.RESEARCHER)
def show_question(request: HttpRequest, member: Member, key: str) -> HttpResponse:
    """Show the page of one key of report.json."""
    report = Report.objects.get_current(member.study)
    if report is None:
        return redirect("results", member.study.slug)
    page = get_object_or_404(report.pages, slug=key)
    return _render_results(request, member, report, "question", page=page)


@require_role(Role.RESEARCHER)
@require_POST
def update_report(request: HttpRequest, member: Member) -> HttpResponse:
    """Queue a report with the last settings."""
    reports.start_report(member.study)
    return redirect("results", member.study.slug)


@require_role(Role.RESEARCHER)
def edit_settings(request: HttpRequest, member: Member) -> HttpResponse:
    """Show the report options, and queue a report when they are submitted."""
    submitted = request.POST if request.method == "POST" else None
    form = ReportSettingsForm(member.study, submitted, initial=reports.get_last_settings(member.study))
    if form.is_valid():
        reports.start_report(member.study, form.cleaned_data)
        return redirect("results", member.study.slug)
    status = 400 if form.errors else 200
    return render_study_page(request, member, "results/settings.html", form=form, status=status)


@require_role(Role.RESEARCHER)
def download_file(request: HttpRequest, member: Member, path: str) -> FileResponse:
    """Send one of the report's files, or all of them as `report.zip`."""
    report = Report.objects.get_current(member.study)
    if report is None:
        raise Http404
    return send_archive_file(report.archive, path, member.study.slug, "report.zip")


def send_archive_file(archive: FieldFile, path: str, prefix: str, archive_name: str) -> FileResponse:
    """Send the member `path` of a zip archive, or the archive itself if `path` equals `archive_name`."""
    if not archive.storage.exists(str(archive)):
        raise Http404
    name = f"{prefix}-{PurePosixPath(path).name}"
    if path == archive_name:
        return FileResponse(archive.open(), as_attachment=True, filename=name)
    with archive.open() as stored, zipfile.ZipFile(stored) as files:
        if path not in files.namelist():
            raise Http404
        return FileResponse(BytesIO(files.read(path)), as_attachment=True, filename=name)
