"""The pairs whose aggregated grade is uncertain, and requests for one more judgment of them."""

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_POST

from analysis.quality import queues, views
from analysis.quality.adjudication_views import PAIRS_PER_PAGE, build_pair_rows, list_ruled_pairs
from annotation.models import Member, Role
from annotation.permissions import render_study_page, require_role
from jobs import queue


@require_role(Role.RESEARCHER)
def list_uncertain_pairs(request: HttpRequest, member: Member) -> HttpResponse:
    """Show the pairs of least confidence, and how many are below each threshold."""
    study = member.study
    context = views.get_audit_context(study)
    audit, ruled = context["audit"], set(list_ruled_pairs(study))
    entries = {entry[0]: entry for entry in (audit.uncertain if audit else []) if entry[0] not in ruled}
    page = Paginator(list(entries), PAIRS_PER_PAGE).get_page(request.GET.get("page"))
    rows = build_pair_rows(study, list(page))
    for row in rows:
        _, grade, confidence = entries[row["pk"]]
        row |= {"grade": study.grades[grade]["name"], "confidence": int(100 * confidence)}
    counts = audit.uncertain_counts if audit else {}
    context |= {
        "page": page,
        "rows": rows,
        "queue_name": queues.UNCERTAIN_QUEUE,
        "counts": {threshold: counts.get(str(threshold), 0) for threshold in queues.CONFIDENCE_THRESHOLDS},
        "default_threshold": queues.DEFAULT_THRESHOLD,
        "is_truncated": max(counts.values(), default=0) > queues.MAX_QUEUE_LENGTH,
    }
    return render_study_page(request, member, "quality/uncertain.html", **context)


@require_role(Role.ADMIN)
@require_POST
def request_judgments(request: HttpRequest, member: Member) -> HttpResponse:
    """Queue the job that opens each pair below `threshold` for one more assessor."""
    study, threshold = member.study, request.POST.get("threshold", "")
    if threshold in map(str, queues.CONFIDENCE_THRESHOLDS):
        arguments = {"study_id": study.pk, "threshold": int(threshold)}
        queue.start(
            views.REQUEST_JOB, owner=study.owner_key, title="Open uncertain pairs", arguments=arguments
        )
        messages.success(request, f"Each pair below {threshold}% confidence will go to one more assessor.")
    else:
        messages.error(request, "Choose one of the listed thresholds of confidence.")
    return redirect("uncertain-pairs", study.slug)
