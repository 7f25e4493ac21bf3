"""The queues of disputed pairs, and their adjudication."""

from collections import defaultdict
from typing import Any
from urllib.parse import urlencode

from django import forms
from django.contrib import messages
from django.core.paginator import Paginator
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import reverse
from django.views.decorators.http import require_POST

from analysis.llm_loading import list_model_sets
from analysis.models import Audit
from analysis.quality import queues, views
from annotation.models import Adjudication, Judgment, LabelSet, Member, Pair, Role, Study
from annotation.models.llm import LlmJudgment
from annotation.permissions import render_study_page, require_role

PAIRS_PER_PAGE = 25


class AdjudicationForm(forms.Form):
    note = forms.CharField(required=False, max_length=2000)

    def __init__(self, data: Any, study: Study) -> None:
        super().__init__(data)
        self.fields["utsb_label"] = forms.IntegerField(min_value=0, max_value=study.top_grade)


@require_role(Role.RESEARCHER)
def list_disputes(request: HttpRequest, member: Member) -> HttpResponse:
    """Show the pairs that assessors dispute, those that the set `model` disputes, or the `decided` ones."""
    study = member.study
    context = views.get_audit_context(study)
    audit, ruled, decided = context["audit"], list_ruled_pairs(study), "decided" in request.GET
    model_sets = {str(label_set.pk): label_set for label_set in list_model_sets(study)}
    queue_name = name if (name := request.GET.get("model", "")) in model_sets and not decided else ""
    waiting = {name: _list_pending_pairs(audit, name, ruled) for name in ["", *model_sets]}
    page = Paginator(ruled if decided else waiting[queue_name], PAIRS_PER_PAGE).get_page(
        request.GET.get("page")
    )
    rows, total_count = build_pair_rows(study, list(page)), audit.disputed if audit else 0
    if queue_name:
        disputes = audit.model_disputes.get(queue_name, {}) if audit else {}
        total_count = disputes.get("count", 0)
        _add_model_answers(study, rows, model_sets[queue_name], dict(disputes.get("pairs", [])))
    context |= {"page": page, "rows": rows, "decided": decided, "queue_name": queue_name}
    context |= {"waiting": len(waiting[""]), "ruled": len(ruled), "model_set": model_sets.get(queue_name)}
    context["model_queues"] = [(label_set, len(waiting[name])) for name, label_set in model_sets.items()]
    context["total_count"] = total_count if total_count > queues.MAX_QUEUE_LENGTH and not decided else None
    return render_study_page(request, member, "quality/review.html", **context)


@require_role(Role.ADMIN)
@require_POST
def adjudicate_pair(request: HttpRequest, member: Member, pair_id: int) -> HttpResponse:
    """Store or withdraw a pair's ruling, unless it has changed since the form was loaded."""
    study = member.study
    pair = get_object_or_404(study.pairs, pk=pair_id, check_only=False)
    form = AdjudicationForm(request.POST, study)
    review_query = _format_review_query(request.POST["review"]) if "review" in request.POST else ""
    pair_url = reverse("pair", args=[study.slug, pair.pk]) + review_query
    is_withdrawal = "withdraw" in request.POST
    if not (is_withdrawal or form.is_valid()):
        messages.error(request, "Choose one of the study's grades, with a note of up to 2,000 characters.")
        return redirect(pair_url)
    with study.lock_for_write():
        rulings = Adjudication.objects.filter(pair=pair)
        stored_version = next((ruling.decided_at.isoformat() for ruling in rulings), "")
        if request.POST.get("version", stored_version) != stored_version:
            transaction.set_rollback(True)  # keeps the study's revision
            messages.error(
                request, "The ruling changed while this page was open. Check it, then submit again."
            )
            return redirect(pair_url)
        if is_withdrawal:
            rulings.delete()
        else:
            rulings.update_or_create(pair=pair, defaults=form.cleaned_data | {"member": member})
    if is_withdrawal:
        messages.success(request, "The ruling is withdrawn, so the assessors' labels count again.")
    else:
        grade = study.grades[form.cleaned_data["utsb_label"]]["name"]
        messages.success(request, f"Ruled {grade} on {pair.title or pair.document.key}.")
        if review_query:
            return redirect(reverse("next-dispute", args=[study.slug, pair.pk]) + review_query)
    return redirect(pair_url)


@require_role(Role.RESEARCHER)
def show_next_dispute(request: HttpRequest, member: Member, pair_id: int) -> HttpResponse:
    """Redirect to the next pair without a ruling in the queue `review`, or else to that queue's page."""
    study, queue_name = member.study, request.GET.get("review", "")
    audit = Audit.objects.filter(study=study).first()
    queued = queues.list_queued_pairs(audit, queue_name)
    passed = queued[: queued.index(pair_id) + 1] if pair_id in queued else []
    if pending := _list_pending_pairs(audit, queue_name, [*passed, *list_ruled_pairs(study)]):
        return redirect(reverse("pair", args=[study.slug, pending[0]]) + _format_review_query(queue_name))
    return redirect(queues.build_queue_url(study, queue_name))


def list_ruled_pairs(study: Study) -> list[int]:
    """Return the ids of the pairs that have a ruling, newest first."""
    rulings = Adjudication.objects.filter(pair__study=study).order_by("-decided_at", "-pk")
    return list(rulings.values_list("pair", flat=True))


def _format_review_query(queue_name: str) -> str:
    return f"?{urlencode({'review': queue_name})}" if queue_name else "?review"


def _list_pending_pairs(audit: Audit | None, queue_name: str, skipped_ids: list[int]) -> list[int]:
    skipped = set(skipped_ids)
    return [pair for pair in queues.list_queued_pairs(audit, queue_name) if pair not in skipped]


def _add_model_answers(
    study: Study, rows: list[dict[str, Any]], label_set: LabelSet, grades: dict[int, int]
) -> None:
    """Add the model's `grade` and `explanation` to each of `rows`. `grades` is keyed by pair id."""
    judgments = LlmJudgment.objects.filter(label_set=label_set, pair__in=[row["pk"] for row in rows])
    explanations = dict(judgments.values_list("pair", "explanation"))
    for row in rows:
        row |= {
            "grade": study.grades[grades[row["pk"]]]["name"],
            "explanation": explanations.get(row["pk"], ""),
        }


def build_pair_rows(study: Study, pair_ids: list[int]) -> list[dict[str, Any]]:
    """Return the title, query, counted `labels` and `ruling` of each of `pair_ids` that still exists."""
    labels = defaultdict(list)
    counted = Judgment.objects.counted().filter(pair__in=pair_ids).order_by("utsb_label")
    for pair, label in counted.values_list("pair", "utsb_label"):
        labels[pair].append(study.grades[label]["name"])
    columns = ["title", "query__text", "document__key", "adjudication__utsb_label", "adjudication__note"]
    pairs = Pair.objects.filter(pk__in=pair_ids).values("pk", *columns)
    rows: dict[int, dict[str, Any]] = {row["pk"]: row for row in pairs}
    for pk, row in rows.items():
        ruling = row["adjudication__utsb_label"]
        row |= {"labels": labels[pk], "ruling": None if ruling is None else study.grades[ruling]["name"]}
    return [rows[pk] for pk in pair_ids if pk in rows]
