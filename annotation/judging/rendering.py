"""Rendering of a HIT, as a full page or as the fragment that hit.js swaps in."""

import json
from functools import lru_cache
from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse

from annotation.judging import cards, hits, layouts, markup
from annotation.judging.announcements import get_announcement
from annotation.judging.assignment import IdleReason
from annotation.judging.completion import get_completion_url
from annotation.judging.counts import ROUND_KINDS, get_hit_counts
from annotation.judging.hits import Hit
from annotation.models import HitKind, HitStatus, Judgment, Member, Reason, SkipCause
from annotation.permissions import render_study_page
from jobs.errors import InputError

_DEFAULT_CONTEXT = {
    "reasons": Reason.choices,
    "skip_causes": SkipCause.choices,
    "preview": False,
    "error": "",
    "values": None,
    # A template takes much longer to find that a variable is missing.
    "page": "",
    "frame_url": "",
}


def is_fragment_request(request: HttpRequest) -> bool:
    """Return whether hit.js sent `request`, and so expects only the fragment."""
    return "HTTP_X_STAGE_ONLY" in request.META


def redirect_to(request: HttpRequest, route: str, *arguments: Any) -> HttpResponse:
    """Redirect to `route`. The script cannot read a redirect's location, so it gets an X-Go-To header."""
    url = reverse(route, args=arguments)
    if is_fragment_request(request):
        return HttpResponse(status=204, headers={"X-Go-To": url})
    return redirect(url)


def render_hit(
    request: HttpRequest, member: Member, state: Hit | IdleReason, /, *, status: int = 200, **extra: Any
) -> HttpResponse:
    """Render the current step of a HIT, or the reason that there is none."""
    # A fragment would leave the old instructions on the page while labels record the new version.
    version = str(member.study.instructions_version)
    if request.META.get("HTTP_X_INSTRUCTIONS", version) != version and not extra.get("preview"):
        messages.warning(request, "The instructions have changed. Please read them again before you go on.")
        return redirect_to(request, "judge", member.study.slug)
    context = {
        "study": member.study,
        "judge_url": _get_judge_url(member.study.slug),
        **_DEFAULT_CONTEXT,
        **_build_state_context(member, state),
        **extra,
    }
    if is_fragment_request(request):
        response = render(request, "judging/hit.html", context, status=status)
    else:
        response = render_study_page(request, member, "judging/page.html", status=status, **context)
    # The back button must reload the page rather than show a completed step.
    response["Cache-Control"] = "no-store"
    return response


def render_error(
    request: HttpRequest, member: Member, hit: Hit, error: InputError, **extra: Any
) -> HttpResponse:
    """Return a 400 response with the validation error, keeping the submitted values."""
    if is_fragment_request(request):
        return HttpResponse(str(error), status=400, content_type="text/plain; charset=utf-8")
    return render_hit(request, member, hit, status=400, error=error, values=request.POST, **extra)


def serialise_answer(judgment: Judgment) -> dict[str, str]:
    """Return the stored answers to steps 2 to 4 as form values."""
    return {
        "utsb_label": str(judgment.utsb_label),
        "benefit": judgment.benefit,
        "highlights": json.dumps(judgment.highlights or []),
        "marked_images": json.dumps(judgment.marked_images or []),
        "reason": judgment.reason,
        "note": judgment.note,
    }


@lru_cache(maxsize=256)
def _get_judge_url(slug: str) -> str:
    return reverse("judge", args=[slug])


def _build_state_context(member: Member, state: Hit | IdleReason) -> dict[str, Any]:
    counts = get_hit_counts(member)
    has_study_answer = counts.finished[HitKind.STUDY] + counts.finished[HitKind.GOLD] > 0
    context = {"counts": counts, "can_correct": has_study_answer and counts.last_kind not in ROUND_KINDS}
    if isinstance(state, IdleReason):
        return context | {
            "announcement": get_announcement(member, counts, None),
            "idle_reason": state.name,
            "should_poll": state in (IdleReason.WAITING, IdleReason.PAUSED),
            "pseudonym": member.pseudonym,
            "completion_url": get_completion_url(member, state),
        }
    is_new = state.id and state.status == HitStatus.LEASED  # a preview has no id
    context |= {
        "announcement": get_announcement(member, counts, state.kind) if is_new else None,
        "round_position": counts.answered[state.kind] + 1,
        "round_size": counts.get_round_size(state.kind),
        "hit": state,
    }
    body, snapshot = hits.load_page(state) if state.is_page_unlocked and state.digest else ("", "")
    return context | {
        "result": cards.build_card_context(member.study, state, body),
        **(layouts.build_page_context(member.study, state, body, snapshot) if body else {}),
        "has_live_page": state.is_page_unlocked and markup.is_http_url(state.url),
    }
