"""The intervention pages. Only a command starts a run, since its data are files on the server."""

from django.contrib import messages
from django.http import FileResponse, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_POST

from analysis.reporting.store import delete_result
from analysis.views import send_archive_file
from annotation.models import Member, Role
from annotation.permissions import filter_visible, render_study_page, require_role
from ranking.history import list_history
from ranking.interventions.scheduling import INTERVENTION_JOB, describe_intervention
from ranking.models import InterventionReport


@require_role(Role.RESEARCHER)
def list_reports(request: HttpRequest, member: Member) -> HttpResponse:
    """List the study's intervention runs."""
    reports = filter_visible(InterventionReport.objects, member).defer("blocks")
    dated_reports = ((report.made_at, report) for report in reports)
    entries = list_history(member, dated_reports, INTERVENTION_JOB, describe_intervention)
    return render_study_page(request, member, "interventions/list.html", entries=entries)


@require_role(Role.RESEARCHER)
def show_report(request: HttpRequest, member: Member, report_id: int) -> HttpResponse:
    """Show a stored intervention report."""
    report = get_object_or_404(filter_visible(InterventionReport.objects, member), pk=report_id)
    return render_study_page(request, member, "interventions/report.html", report=report)


@require_role(Role.RESEARCHER)
def download_file(request: HttpRequest, member: Member, report_id: int, path: str) -> FileResponse:
    """Send one file of a report, or its whole archive."""
    report = get_object_or_404(filter_visible(InterventionReport.objects, member), pk=report_id)
    return send_archive_file(report.archive, path, member.study.slug, "interventions.zip")


@require_role(Role.ADMIN)
@require_POST
def delete_report(request: HttpRequest, member: Member, report_id: int) -> HttpResponse:
    """Delete a report and its archive, but not its output directory."""
    report = get_object_or_404(filter_visible(InterventionReport.objects, member), pk=report_id)
    delete_result(report)
    messages.success(request, f"{report.title} is deleted. Its output directory is unchanged.")
    return redirect("interventions", member.study.slug)
