"""The views of the HIT, and its preview for staff."""

from collections.abc import Callable
from dataclasses import replace

from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_POST, require_safe

from annotation.judging import answers, assignment, cards, hits, markup, rendering, seen_documents, sql, steps
from annotation.judging.answers import FormData
from annotation.judging.counts import get_hit_counts
from annotation.judging.hits import Hit
from annotation.models import HitKind, HitStatus, Judgment, Member, Role
from annotation.models.judgments import match_served_kind
from annotation.permissions import render_study_page, require_role
from jobs.errors import InputError


@require_role(Role.ASSESSOR)
@require_safe
def show_hit(request: HttpRequest, member: Member) -> HttpResponse:
    """Show the member's current HIT, assigning one if necessary."""
    if _must_consent(member):
        return rendering.redirect_to(request, "consent", member.study.slug)
    return rendering.render_hit(request, member, assignment.get_next_hit(member))


@require_role(Role.ASSESSOR)
@require_safe
def edit_last_answer(request: HttpRequest, member: Member) -> HttpResponse:
    """Show the member's last finished HIT for correction."""
    judgment = steps.find_correctable(member)
    if judgment is None:
        messages.info(request, "You have no finished result to correct.")
        return redirect("judge", member.study.slug)
    hit = hits.load_hit(member, judgment.pk)
    return rendering.render_hit(request, member, hit, values=rendering.serialise_answer(judgment))


@require_role(Role.ASSESSOR)
@require_POST
def renew_hit(request: HttpRequest, member: Member, pk: int) -> HttpResponse:
    """Extend the lease of the HIT `pk`."""
    if not _must_consent(member):
        with member.study.lock_for_write(changes_results=False):
            assignment.renew_lease(member, hits.load_hit(member, pk))
    return HttpResponse(status=204)


@require_role(Role.ASSESSOR)
@require_safe
def open_live_page(request: HttpRequest, member: Member, pk: int) -> HttpResponse:
    """Record that the live page was opened, and redirect to it."""
    hit = hits.load_hit(member, pk)
    if not hit.is_page_unlocked or not markup.is_http_url(hit.url):
        raise Http404
    with member.study.lock_for_write():
        sql.update_judgment(hit.id, opened_live=True)
    return HttpResponseRedirect(hit.url)


@require_role(Role.ASSESSOR)
@require_safe
def show_feedback(request: HttpRequest, member: Member, pk: int) -> HttpResponse:
    """Show the accepted grades of a finished practice HIT."""
    practice = Judgment.stored.filter(match_served_kind(HitKind.PRACTICE), member=member)
    judgment = get_object_or_404(practice, pk=pk, status=HitStatus.FINISHED, batch=None)
    check = member.study.checks.filter(pair=judgment.pair_id, kind=HitKind.PRACTICE).first()
    if check is None:
        return redirect("judge", member.study.slug)
    hit, names = hits.load_hit(member, pk), dict(enumerate(grade["name"] for grade in member.study.grades))
    return render_study_page(
        request,
        member,
        "judging/feedback.html",
        round_position=practice.filter(pk__lte=pk).count(),
        round_size=get_hit_counts(member).get_round_size(HitKind.PRACTICE),
        hit=hit,
        result=cards.build_card_context(member.study, hit),
        is_correct=check.accepts_labels(judgment.uts_label, judgment.utsb_label),
        feedback=check.feedback,
        grades=[
            (step, names[label], [names[grade] for grade in accepted])
            for step, label, accepted in [
                ("From the snippet", judgment.uts_label, check.uts_accepted),
                (
                    "The result" if hit.is_one_step else "From the page",
                    judgment.utsb_label,
                    check.utsb_accepted,
                ),
            ]
            if label is not None
        ],
    )


@require_role(Role.ASSESSOR)
@require_safe
def show_instructions(request: HttpRequest, member: Member) -> HttpResponse:
    """Show the study's instructions."""
    return render_study_page(request, member, "judging/instructions.html")


@require_role(Role.ASSESSOR)
@require_POST
def submit_step(
    request: HttpRequest, member: Member, pk: int, step: Callable[[Member, Hit, FormData], Hit | None]
) -> HttpResponse:
    """Store one step. For a fragment request, the same transaction also leases the next HIT."""
    slug = member.study.slug
    # Accept an answer under an older consent version, but not after consent was withdrawn.
    if _must_consent(member) and member.consent_version is None:
        return rendering.redirect_to(request, "consent", slug)
    try:
        with member.study.lock_for_write():
            hit = hits.load_hit(member, pk)
            continued_hit = step(member, hit, request.POST)
            if step is steps.finish_hit and hit.kind == HitKind.PRACTICE:
                return rendering.redirect_to(request, "feedback", slug, pk)
            if not rendering.is_fragment_request(request) or _must_consent(member):
                return rendering.redirect_to(request, "judge", slug)
            state = continued_hit or assignment.assign_hit(member)
    except steps.AlreadyAnsweredError as error:
        messages.warning(request, str(error))
        return rendering.redirect_to(request, "judge", slug)
    except InputError as error:
        return rendering.render_error(request, member, hit, error)
    return rendering.render_hit(request, member, state)


@require_role(Role.RESEARCHER)
def preview_hit(request: HttpRequest, member: Member) -> HttpResponse:
    """Show the study's first pair as a HIT, and validate the answers without storing them."""
    study = member.study
    pairs = study.pairs.all() if study.is_one_step else study.pairs.exclude(document__digest="")
    pair = pairs.order_by("pk").first()
    if pair is None:
        requirement = "a pair" if study.is_one_step else "a pair with a page"
        messages.info(request, f"A preview needs {requirement}. Import one first.")
        return redirect("overview", study.slug)
    hit = Hit.from_pair(study, pair)
    if request.method != "POST":
        return rendering.render_hit(request, member, hit, preview=True)
    try:
        if not hit.is_one_step:
            label = answers.parse_grade(request.POST, "uts_label", study)
            hit = replace(hit, status=HitStatus.LOCKED, uts_label=label)
            seen_documents.mark_seen(member, hit.digest)
            if "page_shown" not in request.POST:
                return rendering.render_hit(request, member, hit, preview=True)
        answers.parse_answer(request.POST, hit, study)
    except InputError as error:
        return rendering.render_error(request, member, hit, error, preview=True)
    messages.success(request, "That is the whole task. Your answers were not stored.")
    return rendering.redirect_to(request, "overview", study.slug)


def _must_consent(member: Member) -> bool:
    return bool(member.study.consent) and member.consent_version != member.study.consent_version
