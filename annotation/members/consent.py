"""Recording, declining and withdrawing consent."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from annotation.judging import slots
from annotation.judging.completion import complete_submission
from annotation.models import Judgment, Member, Role, Study, SubmissionOutcome
from annotation.permissions import render_study_page, require_role


def get_agreed_version(request: HttpRequest, study: Study) -> int | None:
    """Return the posted consent version, or None if an admin has since changed or removed the text."""
    is_current = study.consent and request.POST.get("consent_version") == str(study.consent_version)
    return study.consent_version if is_current else None


def render_declined(request: HttpRequest, exit_url: str | None = None) -> HttpResponse:
    """Render the page for a visitor who declines and is not known to be a member."""
    return render(request, "members/declined.html", {"exit_url": exit_url})


def withdraw_consent(request: HttpRequest, member: Member, exit_url: str | None = None) -> HttpResponse:
    """Stop the member's work in every browser and render the confirmation.

    Unless `exit_url` is given, this also sets the outcome of their latest Prolific submission.
    """
    with member.study.lock_for_write(changes_results=False):
        member.consent_version = None
        member.save(update_fields=["consent_version"])
        slots.release_slots(member.study, Judgment.stored.filter(member=member))
        exit_url = exit_url or complete_submission(member, SubmissionOutcome.NO_CONSENT)
    return render(request, "members/withdrawn.html", {"study": member.study, "exit_url": exit_url})


def record_consent(request: HttpRequest, member: Member) -> None:
    """Store the consent version that the posted form showed. Requires `Study.lock_for_write`."""
    member.consent_version = get_agreed_version(request, member.study)
    member.save(update_fields=["consent_version"])
    submission = member.submissions.last()
    if member.consent_version and submission and submission.outcome == SubmissionOutcome.NO_CONSENT:
        member.submissions.filter(pk=submission.pk).update(outcome="")  # it is in progress again


@require_role(Role.ASSESSOR)
def request_consent(request: HttpRequest, member: Member) -> HttpResponse:
    """Show the consent text, and on POST record the member's agreement or withdrawal."""
    study = member.study
    if not study.consent:
        return redirect("judge", study.slug)
    if request.method != "POST":
        return render_study_page(request, member, "members/consent.html")
    if "decline" in request.POST:
        return withdraw_consent(request, member)
    with study.lock_for_write(changes_results=False):
        record_consent(request, member)
    if member.consent_version is None:
        messages.warning(request, "The terms changed while you were reading. Please read them again.")
        return redirect("consent", study.slug)
    return redirect("judge", study.slug)
