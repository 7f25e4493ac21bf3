"""The views of the home page, sign-in and the account page."""

import time
from typing import Any

from axes.utils import reset
from django.contrib import messages
from django.contrib.auth import update_session_auth_hash
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.forms import AuthenticationForm
from django.contrib.auth.models import User
from django.contrib.auth.views import LoginView
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.utils.crypto import constant_time_compare
from django.views import csrf
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from annotation.accounts import links
from annotation.accounts.first_admin import claim_orphaned_studies, get_setup_path
from annotation.accounts.forms import NewAccountForm, PasswordForm
from annotation.accounts.guests import get_resubmission_url, is_guest, record_sign_in_form, start_session
from annotation.studies import can_create_studies

PASSWORD_RESET_SECONDS = 3600  # after a one-time link, a new password can be set without the old one


def get_current_user(request: HttpRequest) -> User:
    """Return the signed-in user, or raise Http404."""
    return get_object_or_404(User, pk=request.user.pk)


def render_invalid_link(request: HttpRequest, advice: str) -> HttpResponse:
    """Return a 404 page that shows `advice`."""
    return render(request, "accounts/invalid_link.html", {"advice": advice}, status=404)


def handle_csrf_failure(request: HttpRequest, reason: str = "") -> HttpResponse:
    """Repeat the redirect of a double-submitted sign-in, whose first request rotated the CSRF token."""
    redirect_url = get_resubmission_url(request)
    return redirect(redirect_url) if redirect_url else csrf.csrf_failure(request, reason)


def show_home(request: HttpRequest) -> HttpResponse:
    """List the user's studies."""
    user = get_current_user(request)
    memberships = user.memberships.select_related("study").order_by("-study__created_at")
    context = {"memberships": memberships, "can_create": can_create_studies(user), "guest": is_guest(user)}
    return render(request, "accounts/home.html", context)


class SignInView(LoginView):
    template_name = "accounts/sign_in.html"

    def form_valid(self, form: AuthenticationForm) -> HttpResponse:
        if form.get_user().is_superuser:
            claim_orphaned_studies(form.get_user())
        response = super().form_valid(form)
        record_sign_in_form(self.request, self.get_success_url())
        return response

    def get_context_data(self, **arguments: Any) -> dict[str, Any]:
        return super().get_context_data(**arguments) | {"new_site": get_setup_path() is not None}


@login_not_required
@never_cache
def create_first_admin(request: HttpRequest, token: str) -> HttpResponse:
    """Create the site's first admin from the setup link, and sign them in."""
    if not constant_time_compare(request.path, get_setup_path() or ""):
        return render_invalid_link(request, "It works once, to create the site's first admin.")
    form = NewAccountForm(request.POST or None)
    if not form.is_valid():
        return render(request, "accounts/first_admin.html", {"form": form})
    user = form.save(commit=False)
    user.is_superuser = True
    with transaction.atomic():
        user.save()
        claim_orphaned_studies(user)
    return start_session(request, user, reverse("home"))


@login_not_required
@never_cache
def sign_in_by_one_time_link(request: HttpRequest, user_id: int, token: str) -> HttpResponse:
    """On POST, sign the user in, end their lockout and allow a password reset."""
    user = User.objects.filter(pk=user_id, is_active=True).first()
    if user is None or not links.one_time_tokens.check_token(user, token):
        if request.user.pk == user_id:
            return redirect("home")
        advice = "It works once. Whoever runs the site can make another with sign_in_link."
        return render_invalid_link(request, advice)
    # Only a POST consumes the token, because mail and chat clients prefetch links.
    if request.method != "POST":
        name = "" if is_guest(user) else user.username
        return render(request, "accounts/confirm_sign_in.html", {"name": name})
    reset(username=user.username)
    response = start_session(request, user, reverse("home"))
    request.session["reset_until"] = time.time() + PASSWORD_RESET_SECONDS
    if user.has_usable_password():
        messages.info(request, "For the next hour, the Account page lets you set a new password.")
    return response


@login_not_required
@never_cache
def sign_in_by_personal_link(request: HttpRequest, user_id: int, token: str) -> HttpResponse:
    """On POST, sign a guest in."""
    user = User.objects.filter(pk=user_id, is_active=True).first()
    if user is None or not constant_time_compare(request.path, links.build_personal_path(user) or ""):
        advice = "If you have set a password, sign in. If not, ask whoever runs your study."
        return render_invalid_link(request, advice)
    if request.method != "POST":
        return render(request, "accounts/confirm_sign_in.html")
    return start_session(request, user, reverse("home"))


@never_cache
def edit_account(request: HttpRequest) -> HttpResponse:
    """Show a guest's personal link, and set a new password."""
    user = get_current_user(request)
    personal_path, guest = links.build_personal_path(user), is_guest(user)
    require_old = user.has_usable_password() and request.session.get("reset_until", 0) < time.time()
    form = (
        NewAccountForm(request.POST or None, instance=user)
        if guest
        else PasswordForm(request, user, require_old=require_old)
    )
    if form.is_valid():
        update_session_auth_hash(request, form.save())
        request.session.pop("reset_until", None)
        messages.success(request, "Your password is set. Any other browser has been signed out.")
        return redirect("account")
    link = personal_path and links.build_absolute_url(personal_path, request)
    return render(request, "accounts/account.html", {"form": form, "guest": guest, "link": link})


@require_POST
def replace_personal_link(request: HttpRequest) -> HttpResponse:
    """Revoke a guest's personal link and their other sessions."""
    user = get_current_user(request)
    if is_guest(user):
        user.set_unusable_password()
        user.save(update_fields=["password"])
        update_session_auth_hash(request, user)
        messages.success(request, "The old link no longer works, and any other browser has been signed out.")
    return redirect("account")
