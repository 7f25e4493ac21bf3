"""Prolific's study link and status webhook. Nothing is stored about a participant until they consent."""

import base64
import hmac
import json
import math
import re
from datetime import timedelta
from typing import NamedTuple

from django.contrib.auth.decorators import login_not_required
from django.core import signing
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.crypto import constant_time_compare
from django.views.decorators.cache import never_cache
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST

from annotation.accounts.guests import find_removed_member
from annotation.accounts.links import build_absolute_url
from annotation.accounts.views import render_invalid_link
from annotation.judging import hits, slots
from annotation.judging.counts import count_round_items, get_hit_counts
from annotation.members import admission
from annotation.members.account_recovery import transfer_membership
from annotation.members.consent import record_consent, render_declined, withdraw_consent
from annotation.models import Judgment, Member, Prolific, StudyState, Submission
from annotation.models.prolific import OPEN_STATUSES, SubmissionOutcome, SubmissionStatus
lazy from annotation.members.prolific_token import verify_token

URL_PARAMETERS = ["PROLIFIC_PID", "STUDY_ID", "SESSION_ID"]
_ID_PATTERN = re.compile(r"[0-9a-z][0-9a-z_-]{0,63}")
_TICKET_MAX_AGE = timedelta(hours=2)


class ProlificTicket(NamedTuple):
    """An arrival's ids. The consent form holds a signed copy, as Prolific's token lasts two minutes."""

    participant: str
    listing: str
    session: str
    verified: bool


@login_not_required
@never_cache
def handle_arrival(request: HttpRequest, token: str) -> HttpResponse:
    """Show the consent form to a participant from Prolific, and on POST admit them."""
    prolific = Prolific.objects.select_related("study").filter(token=token).first()
    if prolific is None:
        return render_invalid_link(request, "Please tell the researcher, by a message on Prolific.")
    if find_removed_member(request, prolific.study):
        return admission.refuse_removed_member(request, prolific.study)
    try:
        ticket = (_parse_posted_ticket if request.method == "POST" else _parse_link_ticket)(request, prolific)
    except ConnectionError:
        advice = "We could not check your link with Prolific. Please open the study again in a minute."
        return admission.render_refusal(request, "Prolific did not answer", advice, status=503)
    if ticket is None or (prolific.signed and not ticket.verified):
        advice = "It is incomplete or has expired. Please open the study again from Prolific."
        return admission.render_refusal(request, "We could not verify this link", advice, status=403)
    if request.method != "POST":
        return _render_welcome(request, prolific, ticket)
    if "decline" in request.POST:
        return _decline_consent(request, prolific, ticket)
    with prolific.study.lock_for_write(changes_results=False):
        # Refused attempts count too, which limits the rate of guessing a session id.
        if not admission.check_rate_limit(request, prolific.study):
            return admission.refuse_rate_limited(request)
        return _admit_participant(request, prolific, ticket)


def _parse_link_ticket(request: HttpRequest, prolific: Prolific) -> ProlificTicket | None:
    ids = [request.GET.get(name, "").strip().lower() for name in URL_PARAMETERS]
    if not all(map(_ID_PATTERN.fullmatch, ids)):
        return None
    if token := request.GET.get("prolific_token"):
        claims = verify_token(token, build_absolute_url(prolific.path, request)) or {}
        if [str(claims.get(name, "")).lower() for name in URL_PARAMETERS] != ids:
            return None
    participant, listing, session = ids
    return ProlificTicket(participant, listing, session, verified=bool(token))


def _parse_posted_ticket(request: HttpRequest, prolific: Prolific) -> ProlificTicket | None:
    max_age = None if "decline" in request.POST else _TICKET_MAX_AGE
    try:
        fields = signing.loads(request.POST.get("ticket", ""), salt=prolific.token, max_age=max_age)
    except signing.BadSignature:
        return None
    return ProlificTicket(*fields)


def _render_welcome(request: HttpRequest, prolific: Prolific, ticket: ProlificTicket) -> HttpResponse:
    submissions = prolific.submissions.filter(participant=ticket.participant, session=ticket.session)
    if submissions.filter(member__user=request.user.pk or 0).exists():
        return redirect("judge", prolific.study.slug)
    if _is_closed(prolific) and not submissions.exists():
        exit_url = prolific.get_exit_url(SubmissionOutcome.NO_WORK)
        return admission.refuse_closed_study(request, prolific.study, exit_url)
    member = _find_member(prolific, ticket)
    round_counts = get_hit_counts(member).remaining if member else count_round_items(prolific.study)
    context = {
        "study": prolific.study,
        "hit_count": prolific.batch + round_counts.total(),
        "round_counts": round_counts,
        "ticket": signing.dumps(ticket, salt=prolific.token),
    }
    return render(request, "members/join.html", context)


def _find_member(prolific: Prolific, ticket: ProlificTicket) -> Member | None:
    return prolific.study.members.filter(submissions__participant=ticket.participant).first()


def _decline_consent(request: HttpRequest, prolific: Prolific, ticket: ProlificTicket) -> HttpResponse:
    """Withdraw the consent of a participant who has already joined, given the same proof as for admission."""
    exit_url = prolific.get_exit_url(SubmissionOutcome.NO_CONSENT)
    member = _find_member(prolific, ticket)
    if member is None:
        return render_declined(request, exit_url)
    with prolific.study.lock_for_write(changes_results=False):
        same_browser = member.user_id == request.user.pk
        if not (same_browser or admission.check_rate_limit(request, prolific.study)):
            return admission.refuse_rate_limited(request)
        if not _is_identity_proven(member, ticket, same_browser=same_browser):
            return _refuse_duplicate_id(request, prolific)
        # Declining a new submission must not change the outcome of an earlier one.
        latest_session = member.submissions.values_list("session", flat=True).last()
        return withdraw_consent(request, member, None if ticket.session == latest_session else exit_url)


def _is_closed(prolific: Prolific) -> bool:
    return not prolific.accepting or prolific.study.state == StudyState.CLOSED


def _admit_participant(request: HttpRequest, prolific: Prolific, ticket: ProlificTicket) -> HttpResponse:
    study = prolific.study
    current_member = study.members.filter(user=request.user.pk or 0).first()
    member = _find_member(prolific, ticket)
    submission = prolific.submissions.filter(session=ticket.session).first()
    if current_member and current_member != member:
        return admission.refuse_other_user(request)
    if submission and submission.member != member:
        return _refuse_duplicate_id(request, prolific)
    if member and not _is_identity_proven(member, ticket, same_browser=current_member is not None):
        return _refuse_duplicate_id(request, prolific)
    if submission is None and _is_closed(prolific):
        exit_url = prolific.get_exit_url(SubmissionOutcome.NO_WORK)
        return admission.refuse_closed_study(request, prolific.study, exit_url)

    member = member or Member.objects.create(study=study, name=ticket.participant)
    if submission is None:
        prolific.submissions.create(member=member, **ticket._asdict())
        member.allowance = hits.count_finished_hits(member) + prolific.batch
        member.save(update_fields=["allowance"])
    record_consent(request, member)
    return redirect("judge", study.slug) if current_member else transfer_membership(request, member)


def _is_identity_proven(member: Member, ticket: ProlificTicket, *, same_browser: bool) -> bool:
    """Return whether the browser, a signed token or a session id identifies `member`, whose id is public."""
    if member.is_researcher or member.user_id is None:
        return False
    if same_browser or ticket.verified:
        return True
    signed_before = member.submissions.filter(verified=True).exists()
    return not signed_before and member.submissions.filter(session=ticket.session).exists()


def _refuse_duplicate_id(request: HttpRequest, prolific: Prolific) -> HttpResponse:
    title = "This Prolific id is already in the study"
    advice = (
        "Please open this link in the browser that you used before. If you cannot, message the researcher "
        "on Prolific, who can send you a recovery link."
    )
    exit_url = prolific.get_exit_url(SubmissionOutcome.RETURNED)
    return admission.render_refusal(request, title, advice, status=403, exit_url=exit_url)


@login_not_required
@csrf_exempt
@require_POST
def handle_webhook(request: HttpRequest, token: str) -> HttpResponse:
    """Verify a webhook's signature, and record the submission status that it reports."""
    prolific = get_object_or_404(Prolific, token=token)
    signed_timestamp = request.headers.get("X-Prolific-Request-Timestamp", "")
    payload = signed_timestamp.encode() + request.body
    expected = base64.b64encode(hmac.digest(prolific.webhook_secret.encode(), payload, "sha256"))
    signature = request.headers.get("X-Prolific-Request-Signature", "")
    if not (prolific.webhook_secret and constant_time_compare(signature, expected)):
        return HttpResponse(status=403)
    try:
        event = dict(json.loads(request.body))
        timestamp = float(request.headers.get("X-Timestamp", signed_timestamp))
    except TypeError, ValueError:
        return HttpResponse(status=400)
    if not math.isfinite(timestamp):
        return HttpResponse(status=400)
    # A subscription covers a whole workspace, so other studies' events come here too.
    submission = prolific.submissions.filter(session=str(event.get("resource_id")).lower()).first()
    is_status_change = event.get("event_type") == "submission.status.change"
    if submission and is_status_change and event.get("status") in SubmissionStatus.values:
        record_submission_status(submission, SubmissionStatus(event["status"]), timestamp)
    return HttpResponse(status=204)


def record_submission_status(
    submission: Submission, status: SubmissionStatus, timestamp: float | None = None
) -> None:
    """Store `status` unless a later event is stored, so that the order of delivery has no effect.

    An admin's correction has no `timestamp`: it replaces the stored status, and a later event replaces it.
    Any status but RESERVED and ACTIVE ends the batch and releases its leases. Labels are kept.
    """
    member = submission.member
    with member.study.lock_for_write(changes_results=False):
        submission.refresh_from_db(fields=["status", "status_timestamp"])
        if timestamp is None:
            submission.status = status
        else:
            events = [(submission.status_timestamp, submission.status), (timestamp, status)]
            submission.status_timestamp, submission.status = max(events, key=_get_event_order)
        submission.save(update_fields=["status", "status_timestamp"])
        is_latest = member.submissions.last() == submission
        if status not in OPEN_STATUSES and is_latest and not member.is_researcher:
            member.allowance = hits.count_finished_hits(member)
            member.save(update_fields=["allowance"])
            slots.release_slots(member.study, Judgment.stored.filter(member=member))


def _get_event_order(event: tuple[float, str]) -> tuple[float, int]:
    timestamp, status = event
    return timestamp, ["", *SubmissionStatus.values].index(status)
