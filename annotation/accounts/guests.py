"""Guests: the passwordless accounts that are created when assessors join."""

import secrets
from datetime import timedelta

from axes.utils import reset
from django.conf import settings
from django.contrib.auth import SESSION_KEY, login
from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponseRedirect
from django.utils import timezone
from django.utils.crypto import salted_hmac

from annotation.models import Member, Role, Study

GUEST_PREFIX = "guest:"  # username validation rejects a colon
RESUBMISSION_WINDOW = timedelta(minutes=2)
_SIGN_IN_KEY = "sign_in_form"


def create_guest() -> User:
    """Create and return a guest with a random username."""
    return User.objects.create_user(GUEST_PREFIX + secrets.token_hex(8))


def get_or_create_guest(request: HttpRequest) -> User:
    """Create a guest, or return the one that the same form created within `RESUBMISSION_WINDOW`.

    A double click posts the form twice before the browser has a session. The masked CSRF token differs on
    each rendering, so it serves as an idempotency key. Requires the study's write lock.
    """
    if not (form_token := _get_form_token(request)):
        return create_guest()
    digest = salted_hmac("qrelab.guest", f"{request.path}:{form_token}", algorithm="sha256").hexdigest()
    username = GUEST_PREFIX + digest[:16]
    user = User.objects.filter(username=username).first() or User.objects.create_user(username)
    return user if user.date_joined > timezone.now() - RESUBMISSION_WINDOW else create_guest()


def is_guest(user: User) -> bool:
    """Return whether `user` is a guest."""
    return user.username.startswith(GUEST_PREFIX)


def is_staff(user: User) -> bool:
    """Return whether `user` is a site admin, or has a role above assessor in any study."""
    return user.is_superuser or user.memberships.filter(role__gt=Role.ASSESSOR).exists()


def delete_if_unused(user: User | None) -> None:
    """Delete a non-admin account that has no membership, since no study's admin could erase it later."""
    if user and not user.is_superuser and not user.memberships.exists():
        reset(username=user.username)
        user.delete()


def get_optional_user(request: HttpRequest) -> User | None:
    """Return the signed-in user, or None for an anonymous request."""
    return request.user if isinstance(request.user, User) else None


def find_removed_member(request: HttpRequest, study: Study) -> Member | None:
    """Return the membership of `study` from which this session's user was removed, if any."""
    user_id = request.session.get(SESSION_KEY)  # still set after the account is deleted
    return study.members.filter(removed_user_id=user_id).first() if user_id else None


def start_session(request: HttpRequest, user: User, redirect_url: str) -> HttpResponseRedirect:
    """Sign `user` in and redirect to `redirect_url`."""
    login(request, user, backend=settings.AUTHENTICATION_BACKENDS[-1])
    record_sign_in_form(request, redirect_url)
    return HttpResponseRedirect(redirect_url)


def record_sign_in_form(request: HttpRequest, redirect_url: str) -> None:
    """Store the response to the form that signed this session in, for `get_resubmission_url`."""
    if form_token := _get_form_token(request):
        request.session[_SIGN_IN_KEY] = [request.path, form_token, redirect_url]


def get_resubmission_url(request: HttpRequest) -> str | None:
    """Return the original redirect URL if `request` repeats the form that signed this session in."""
    path, form_token, redirect_url = request.session.get(_SIGN_IN_KEY, [None, None, None])
    return redirect_url if (path, form_token) == (request.path, _get_form_token(request)) else None


def _get_form_token(request: HttpRequest) -> str:
    return request.POST.get("csrfmiddlewaretoken", "")
