"""Invite links: creating one, and joining a study by one."""

from datetime import timedelta

from django.contrib import messages
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.models import User
from django.db.models import F
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils import timezone
from django.views.decorators.cache import never_cache

from annotation.accounts import guests
from annotation.accounts.forms import NewAccountForm
from annotation.accounts.views import render_invalid_link
from annotation.judging.counts import count_round_items
from annotation.members import admission
from annotation.members.consent import get_agreed_version, render_declined, withdraw_consent
from annotation.members.forms import JoinForm
from annotation.members.roles import set_role
from annotation.models import Invitation, Member, Role, Study, StudyState

STAFF_LINK_DAYS = 7
_INVALID_LINK_ADVICE = "It has been revoked, used or mistyped. Ask whoever invited you for a new one."


def create_invitation(study: Study, role: Role = Role.ASSESSOR, *, note: str = "") -> Invitation:
    """Create an invite link. One for staff expires after `STAFF_LINK_DAYS`."""
    expires_at = timezone.now() + timedelta(days=STAFF_LINK_DAYS) if role > Role.ASSESSOR else None
    return study.invitations.create(role=role, note=note, expires_at=expires_at)


def get_or_create_assessor_invitation(study: Study) -> Invitation:
    """Return the newest invite link for assessors, creating one if there is none."""
    return study.invitations.filter(role=Role.ASSESSOR).order_by("pk").last() or create_invitation(study)


def _get_entry_url(member: Member) -> str:
    return reverse("overview" if member.is_researcher else "judge", args=[member.study.slug])


@login_not_required
@never_cache
def join_study(request: HttpRequest, token: str) -> HttpResponse:
    """Show the invitation `token`, and on POST add the visitor to its study."""
    invitation = Invitation.objects.unexpired().select_related("study").filter(token=token).first()
    if invitation is None:
        return render_invalid_link(request, _INVALID_LINK_ADVICE)
    user = guests.get_optional_user(request)
    if user and (member := invitation.study.members.filter(user=user).first()):
        if "decline" in request.POST:
            return withdraw_consent(request, member)
        if member.is_researcher or invitation.for_staff:
            messages.info(request, "You are already in this study, and a link does not change your role.")
        return redirect(_get_entry_url(member))
    return (_join_as_staff if invitation.for_staff else _join_as_assessor)(request, invitation, user)


def _join_as_assessor(request: HttpRequest, invitation: Invitation, user: User | None) -> HttpResponse:
    study = invitation.study
    if guests.find_removed_member(request, study):
        return admission.refuse_removed_member(request, study)
    if study.state == StudyState.CLOSED:
        return admission.refuse_closed_study(request, study)
    if "decline" in request.POST:
        return render_declined(request)
    form = JoinForm(request.POST if request.method == "POST" else None)
    if not form.is_valid():
        context = {"study": study, "form": form, "round_counts": count_round_items(study)}
        return render(request, "members/join.html", context)
    with study.lock_for_write(changes_results=False):
        if not admission.check_rate_limit(request, study):
            return admission.refuse_rate_limited(request)
        user = user or guests.get_or_create_guest(request)
        name = form.cleaned_data["name"] or ("" if guests.is_guest(user) else user.username)
        version = get_agreed_version(request, study)
        defaults = {"name": name, "consent_version": version, "invite_token": invitation.token}
        member, is_new = study.members.get_or_create(user=user, defaults=defaults)
        study.invitations.filter(pk=invitation.pk).update(joined=F("joined") + int(is_new))
        response = guests.start_session(request, user, _get_entry_url(member))
    if guests.is_guest(user):
        messages.info(request, "Welcome. To continue in another browser later, save the link under Account.")
    return response


def _join_as_staff(request: HttpRequest, invitation: Invitation, user: User | None) -> HttpResponse:
    study = invitation.study
    needs_account = user is None or guests.is_guest(user)
    form = NewAccountForm(request.POST or None, instance=user) if needs_account else None
    if request.method != "POST" or (form and not form.is_valid()):
        return render(request, "members/join_staff.html", {"invitation": invitation, "form": form})
    user = form.save(commit=False) if form else user  # hashing is slow, so it stays outside the lock
    assert user is not None
    with study.lock_for_write(changes_results=False):
        if not study.invitations.filter(pk=invitation.pk).delete()[0]:
            return render_invalid_link(request, _INVALID_LINK_ADVICE)
        if form:
            user.save()
        if member := guests.find_removed_member(request, study):  # a new member could judge a pair twice
            member.user, member.removed_user_id = user, None
            member.save(update_fields=["user", "removed_user_id"])
            set_role(member, Role(invitation.role))
        else:
            defaults = {"name": user.username, "role": invitation.role}
            member, _ = study.members.get_or_create(user=user, defaults=defaults)
    return guests.start_session(request, user, _get_entry_url(member))
