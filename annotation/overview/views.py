"""The overview page, and the lists of pairs that need an admin's action."""

from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import Prefetch, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_POST, require_safe

from annotation.models import HitStatus, Judgment, Member, Pair, Role
from annotation.overview import progress, status
from annotation.permissions import render_study_page, require_role

# Pairs are assigned in order, so the unfinishable ones accumulate at the start of the pool.
_SCAN_LIMIT = 1000
_PAGE_SIZE = 50


@require_role(Role.ASSESSOR)
@require_safe
def redirect_by_role(request: HttpRequest, member: Member) -> HttpResponse:
    """Redirect staff to the overview and assessors to the HIT."""
    return redirect("overview" if member.is_researcher else "judge", member.study.slug)


@require_role(Role.RESEARCHER)
@require_safe
def show_overview(request: HttpRequest, member: Member) -> HttpResponse:
    """Show the study's progress and pace and, to admins, its cost."""
    study = member.study
    has_unfinishable = (
        member.is_admin and progress.select_unfinishable_pairs(study, scan_limit=_SCAN_LIMIT).exists()
    )
    counts = progress.compute_progress(study)
    pace = status.compute_pace(study, counts.remaining)
    return render_study_page(
        request,
        member,
        "overview/overview.html",
        progress=counts,
        has_unfinishable=has_unfinishable,
        pace=pace,
        time_left=status.format_hours(pace.hours_to_finish),
        work_left=status.format_hours(pace.work_hours_to_finish),
        cost=status.compute_cost(study, counts.remaining) if member.is_admin else None,
    )


@require_role(Role.ADMIN)
@require_safe
def list_set_aside_pairs(request: HttpRequest, member: Member) -> HttpResponse:
    """List the pairs that were set aside, with the causes of their skips."""
    skips = Prefetch("judgments", Judgment.stored.filter(status=HitStatus.SKIPPED), to_attr="skipped")
    pairs = progress.select_set_aside_pairs(member.study).prefetch_related(skips)
    return _render_pair_list(request, member, "set_aside", pairs)


@require_role(Role.ADMIN)
@require_POST
def restore_pair(request: HttpRequest, member: Member, pair_id: int) -> HttpResponse:
    """Reopen a pair that was set aside."""
    progress.restore_pairs(member.study, progress.select_set_aside_pairs(member.study).filter(pk=pair_id))
    messages.success(request, "The pair is on offer again, to those who have not skipped it.")
    return redirect("set-aside", member.study.slug)


@require_role(Role.ADMIN)
def list_unfinishable_pairs(request: HttpRequest, member: Member) -> HttpResponse:
    """List the pairs that current assessors cannot finish. On POST, set `allow_seen`."""
    study = member.study
    if request.method != "POST":
        return _render_pair_list(request, member, "unfinishable", progress.select_unfinishable_pairs(study))
    study.allow_seen = True
    study.save(update_fields=["allow_seen"])
    messages.success(
        request, "Assessors may now be given pages that they have seen. Such judgments are marked."
    )
    return redirect("overview", study.slug)


def _render_pair_list(request: HttpRequest, member: Member, name: str, pairs: QuerySet[Pair]) -> HttpResponse:
    pairs = pairs.select_related("query", "document").defer("document__body", "document__snapshot")
    page = Paginator(pairs, _PAGE_SIZE).get_page(request.GET.get("page"))
    return render_study_page(request, member, f"overview/{name}.html", page=page)
