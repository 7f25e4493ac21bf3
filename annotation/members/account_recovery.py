"""Recovery links for assessors who have lost their browser session.

A link transfers one membership to the visitor and never signs in to the previous account. So neither a
study's admin nor the holder of a Prolific link can reach that account's other studies.
"""

from datetime import timedelta

from django.contrib.auth.decorators import login_not_required
from django.core import signing
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.cache import never_cache

from annotation.accounts.guests import delete_if_unused, get_optional_user, get_or_create_guest, start_session
from annotation.accounts.views import render_invalid_link
from annotation.members import admission
from annotation.models import Member, Role

LINK_MAX_AGE = timedelta(days=3)
_SALT = "annotation.recruiting.way_back"  # changing it invalidates the links that were handed out
_INVALID_LINK_ADVICE = "It works once, within three days. Ask whoever runs your study for a new one."


def build_recovery_path(member: Member) -> str | None:
    """Return a signed single-use path, or None if `member` is staff or has no account."""
    if member.user_id is None or member.is_researcher:
        return None
    return reverse("way-back", args=[signing.dumps([member.pk, member.user_id], salt=_SALT)])


def transfer_membership(request: HttpRequest, member: Member) -> HttpResponse:
    """Assign `member` to the visitor, sign them in and redirect. Requires `Study.lock_for_write`."""
    previous_user = member.user
    member.user = get_optional_user(request) or get_or_create_guest(request)
    member.save(update_fields=["user"])
    delete_if_unused(previous_user)
    return start_session(request, member.user, reverse("judge", args=[member.study.slug]))


@login_not_required
@never_cache
def recover_account(request: HttpRequest, token: str) -> HttpResponse:
    """Ask for confirmation, and on POST transfer the membership that `token` names."""
    try:
        pk, user_id = signing.loads(token, salt=_SALT, max_age=LINK_MAX_AGE)
    except signing.BadSignature:
        return render_invalid_link(request, _INVALID_LINK_ADVICE)
    unclaimed = Member.objects.filter(pk=pk, user=user_id, role=Role.ASSESSOR)
    if (member := unclaimed.first()) is None:
        return render_invalid_link(request, _INVALID_LINK_ADVICE)
    if request.user.pk == user_id:
        return redirect("judge", member.study.slug)
    if member.study.members.filter(user=request.user.pk or 0).exists():
        return admission.refuse_other_user(request)
    if request.method != "POST":
        return render(request, "members/account_recovery.html", {"study": member.study})
    with member.study.lock_for_write(changes_results=False):
        if not unclaimed.exists():
            return render_invalid_link(request, _INVALID_LINK_ADVICE)
        return transfer_membership(request, member)
