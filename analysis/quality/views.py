"""The Quality page: assessor statistics, flags and exclusion. Viewing it refreshes a stale audit."""

from collections.abc import Callable
from datetime import timedelta
from typing import Any

from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import Count
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.utils import timezone
from django.views.decorators.http import require_POST

from analysis.models import Audit
from annotation.judging import slots
from annotation.models import HitStatus, Judgment, Member, Role, Study
from annotation.permissions import render_study_page, require_role
from jobs import queue
from jobs.models import Job, State

_ASSESSORS_PER_PAGE = 100
_MATRICES_PER_PAGE = 24
_AUDIT_PAGE_NAMES = ["confusion-matrices", "review", "uncertain-pairs"]
_ROW_FILTERS: dict[str, Callable[[dict[str, Any]], bool]] = {
    "all": lambda row: True,
    "flagged": lambda row: bool(row["flags"]) and not row["person"].excluded,
    "excluded": lambda row: row["person"].excluded,
}


@require_role(Role.RESEARCHER)
def list_assessors(request: HttpRequest, member: Member) -> HttpResponse:
    """Show each assessor's statistics and flags."""
    study = member.study
    audit_context = get_audit_context(study)
    audit = audit_context["audit"]
    stats = {row["assessor"]: row for row in audit.assessors} if audit else {}
    skipped = Judgment.stored.filter(member__in=study.members.all(), status=HitStatus.SKIPPED)
    skips = dict(skipped.values_list("member").annotate(Count("pk")))
    rows = [
        stats.get(person.pk, {"flags": [], "judgments": 0})
        | {"person": person, "skips": skips.get(person.pk)}
        for person in study.members.order_by("pk")
        if person.pk in stats or person.pk in skips or person.excluded or person.qualified is not None
    ]
    rows.sort(key=lambda row: (not _ROW_FILTERS["flagged"](row), -row["judgments"]))
    lists = {name: list(filter(predicate, rows)) for name, predicate in _ROW_FILTERS.items()}
    show = name if (name := request.GET.get("show", "")) in lists else "all"
    page = Paginator(lists[show], _ASSESSORS_PER_PAGE).get_page(request.GET.get("page"))
    for row in page:
        row["reasons"] = [describe_flag(flag, row, study) for flag in row["flags"]]
    context: dict[str, Any] = {"lists": lists, "show": show, "page": page} | audit_context
    return render_study_page(request, member, "quality/assessors.html", **context)


@require_role(Role.RESEARCHER)
def list_confusion_matrices(request: HttpRequest, member: Member) -> HttpResponse:
    """Show the confusion matrix of each assessor or, with `assessor`, of that one."""
    study = member.study
    context = get_audit_context(study)
    audit, members, selected = context["audit"], study.members.in_bulk(), request.GET.get("assessor", "")
    rows = (
        [row for row in audit.assessors if row["confusion"] and row["assessor"] in members] if audit else []
    )
    rows = [row for row in rows if selected in ("", str(row["assessor"]))]
    rows.sort(key=lambda row: -row["judgments"])
    page = Paginator(rows, _MATRICES_PER_PAGE).get_page(request.GET.get("page"))
    matrices = [
        _format_confusion(study, row["confusion"]) | {"person": members[row["assessor"]]} for row in page
    ]
    context |= {"page": page, "matrices": matrices, "selected": selected}
    return render_study_page(request, member, "quality/confusion.html", **context)


def _format_confusion(study: Study, counts: list[list[int]]) -> dict[str, Any]:
    """Return the named `rows` of `counts`, and the counts of `lower`, `equal` and `higher` labels."""
    return {
        "rows": [(grade["name"], row) for grade, row in zip(study.grades, counts, strict=False)],
        "total": sum(map(sum, counts)),
        "lower": sum(sum(row[:grade]) for grade, row in enumerate(counts)),
        "equal": sum(row[grade] for grade, row in enumerate(counts)),
        "higher": sum(sum(row[grade + 1 :]) for grade, row in enumerate(counts)),
    }


@require_role(Role.RESEARCHER)
@require_POST
def refresh_audit(request: HttpRequest, member: Member) -> HttpResponse:
    """Queue an audit now."""
    start_audit(member.study)
    page_name = next((name for name in _AUDIT_PAGE_NAMES if name in request.POST), "quality")
    return redirect(page_name, member.study.slug)


@require_role(Role.ADMIN)
@require_POST
def set_exclusion(request: HttpRequest, member: Member, member_id: int) -> HttpResponse:
    """Exclude an assessor or, with `undo`, include them again."""
    person = get_object_or_404(member.study.members, pk=member_id)
    excluded = "undo" not in request.POST
    slots.set_excluded(person, excluded=excluded)
    start_audit(member.study)
    message = "is excluded. Their labels are kept but left out, and their pairs are open again"
    messages.success(request, f"{person.name or person} {message if excluded else 'counts again'}.")
    return redirect("quality", member.study.slug)


AUDIT_JOB = "analysis.quality.tasks.compute_audit"
REQUEST_JOB = "analysis.quality.tasks.request_extra_judgments"  # it also computes the audit
# The page reloads when the job ends. During judging, each reload would otherwise queue another job.
_MIN_REFRESH_INTERVAL = timedelta(seconds=30)


def start_audit(study: Study) -> Job:
    """Queue an audit job and return it."""
    arguments = {"study_id": study.pk}
    return queue.start(
        AUDIT_JOB, owner=study.owner_key, title="Check quality", arguments=arguments, restricted=False
    )


def get_audit_context(study: Study) -> dict[str, Any]:
    """Return the `audit`, whether it is `stale`, and any active or failed `job`; queue one if it is due."""
    audit = Audit.objects.filter(study=study).first()
    stale = audit.revision != study.revision if audit else study.judgments.exists()
    job = queue.get_latest_job(study.owner_key, AUDIT_JOB, REQUEST_JOB)
    if stale and (job is None or (job.ended_at and timezone.now() - job.ended_at > _MIN_REFRESH_INTERVAL)):
        job = start_audit(study)
    shows_job = job and (job.active or (job.state != State.FINISHED and (stale or job.path == REQUEST_JOB)))
    return {"audit": audit, "stale": stale, "job": job if shows_job else None}


def describe_flag(flag: str, row: dict[str, Any], study: Study) -> tuple[str, str]:
    """Return the flag's title, and a sentence with the statistics that raised it."""
    match flag:
        case "rushing":
            return "Rushing", f"A typical HIT took {row['seconds']:.1f} s."
        case "one_answer":
            grade = study.grades[int(row["favourite"])]["name"]
            others = _format_peer_share(row["others_favourite_share"])
            labels = "labels" if study.is_one_step else "page labels"
            return "One answer", f"{row['favourite_share']:.0%} of {labels} are {grade}{others}."
        case "cheapest_path":
            gold = f", and on {row['missed']} of {row['misleading']} gold pairs whose snippet misled them"
            prefix = f"Said “Not needed” in {row['not_needed']:.0%} of HITs"
            return "Cheapest path", f"{prefix}{gold if row['missed'] else ''}."
        case "guessing":
            return "Guessing", f"On {row['shared']:,} shared pairs, their labels hardly follow the others'."
        case _:
            others = _format_peer_share(row["others_gold_accuracy"])
            return "Fails gold", f"{row['gold_accuracy']:.0%} right on {row['gold']:,} gold pairs{others}."


def _format_peer_share(share: float | None) -> str:
    return "" if share is None else f", against {share:.0%} for the others"
