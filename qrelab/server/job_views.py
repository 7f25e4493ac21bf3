"""The views of a study's jobs, for its researchers and admins."""

from django.core.exceptions import PermissionDenied
from django.core.paginator import Paginator
from django.db.models import Case, When
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from annotation.models import Member, Role
from annotation.permissions import render_study_page, require_role, select_visible_jobs
from jobs import queue
from jobs.models import ACTIVE_STATES, Job, State
from qrelab.server.job_results import find_result_url, flatten_result

PAGE_SIZE = 25


@require_role(Role.RESEARCHER)
def list_jobs(request: HttpRequest, member: Member) -> HttpResponse:
    """Show a page of the study's jobs, active ones first."""
    jobs = select_visible_jobs(member).defer("arguments", "result")
    active_first = jobs.order_by(Case(When(state__in=ACTIVE_STATES, then=0), default=1), "-pk")
    page = Paginator(active_first, PAGE_SIZE).get_page(request.GET.get("page"))
    return render_study_page(request, member, "jobs/list.html", page=page)


@never_cache
@require_role(Role.RESEARCHER)
def show_job_status(request: HttpRequest, member: Member, job_id: int) -> HttpResponse:
    """Render one job's status fragment, which pages poll."""
    job = get_object_or_404(select_visible_jobs(member), pk=job_id)
    return render(request, "jobs/status.html", {"job": job, "member": member})


@require_role(Role.RESEARCHER)
def show_job_result(request: HttpRequest, member: Member, job_id: int) -> HttpResponse:
    """Redirect to the page of a finished job's result or, if it has none, show what the job returned."""
    job = _get_permitted_job(member, pk=job_id, state=State.FINISHED)
    if url := find_result_url(job, member.study):
        return redirect(url)
    context = {"job": job, "rows": list(flatten_result(job.result)), "output_path": job.arguments.get("out")}
    return render_study_page(request, member, "jobs/result.html", **context)


@require_role(Role.RESEARCHER)
@require_POST
def cancel_job(request: HttpRequest, member: Member, job_id: int) -> HttpResponse:
    """Cancel the job, and redirect to the page that showed it."""
    queue.cancel_job(_get_permitted_job(member, pk=job_id))
    return _redirect_to_next(request, member)


@require_role(Role.RESEARCHER)
@require_POST
def retry_job(request: HttpRequest, member: Member, job_id: int) -> HttpResponse:
    """Requeue the job, and redirect to the page that showed it."""
    queue.retry_job(_get_permitted_job(member, pk=job_id))
    return _redirect_to_next(request, member)


def _get_permitted_job(member: Member, **filters: object) -> Job:
    job = get_object_or_404(select_visible_jobs(member), **filters)
    if job.restricted and not member.is_admin:
        raise PermissionDenied
    return job


def _redirect_to_next(request: HttpRequest, member: Member) -> HttpResponse:
    next_url = request.POST.get("next", "")
    is_local = next_url.startswith("/") and url_has_allowed_host_and_scheme(next_url, allowed_hosts=None)
    return redirect(next_url) if is_local else redirect("jobs", member.study.slug)
