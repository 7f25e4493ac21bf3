"""The probing pages, which start jobs and read stored results."""

from functools import partial
from typing import cast

from django.contrib import messages
from django.http import FileResponse, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_POST

from analysis.reporting.store import delete_result
from analysis.views import send_archive_file
from annotation.importers.submission import UploadSubmission
from annotation.models import Member, Role
from annotation.permissions import filter_visible, render_study_page, require_role
from jobs import queue
from jobs.errors import InputError
from ranking.history import list_history
from ranking.models import Probing
from ranking.probing.forms import ProbeForm
from ranking.probing.scheduling import PROBE_JOB, describe_probe


@require_role(Role.RESEARCHER)
def list_probe_results(request: HttpRequest, member: Member) -> HttpResponse:
    """List the study's probing runs, and start one on POST."""
    form_class = cast(type[ProbeForm], partial(ProbeForm, member.study))
    submission = UploadSubmission.from_request(member.study, form_class, request)
    form = cast(ProbeForm, submission.form)
    if form.is_valid():
        try:
            queue.start(**form.build_job())
            return redirect("probes", member.study.slug)
        except InputError as error:
            form.add_error(None, str(error))
    if form.errors:
        submission.store_files()
    probings = filter_visible(Probing.objects, member).defer("blocks")
    return render_study_page(
        request,
        member,
        "probing/probes.html",
        status=400 if form.errors else 200,
        form=form,
        kept_files=submission.get_kept_files(),
        entries=list_history(member, ((row.created_at, row) for row in probings), PROBE_JOB, describe_probe),
    )


@require_role(Role.RESEARCHER)
def show_probe_result(request: HttpRequest, member: Member, probing_id: int) -> HttpResponse:
    """Show a stored probing report."""
    probing = get_object_or_404(filter_visible(Probing.objects, member), pk=probing_id)
    return render_study_page(request, member, "probing/probing.html", probing=probing)


@require_role(Role.RESEARCHER)
def download_probe_file(request: HttpRequest, member: Member, probing_id: int, path: str) -> FileResponse:
    """Send one file of a report, or its whole archive."""
    probing = get_object_or_404(filter_visible(Probing.objects, member).defer("blocks"), pk=probing_id)
    return send_archive_file(probing.archive, path, member.study.slug, "probes.zip")


@require_role(Role.ADMIN)
@require_POST
def delete_probe_result(request: HttpRequest, member: Member, probing_id: int) -> HttpResponse:
    """Delete a report and its archive."""
    probing = get_object_or_404(filter_visible(Probing.objects, member).defer("blocks"), pk=probing_id)
    delete_result(probing)
    messages.success(request, "Those results are deleted.")
    return redirect("probes", member.study.slug)
