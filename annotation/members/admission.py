"""Refusal pages for visitors, and the per-address rate limit on joining."""

from datetime import timedelta
from ipaddress import ip_network
from typing import Any

from axes.helpers import get_client_ip_address
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import timezone
from django.utils.crypto import salted_hmac

from annotation.models import Study

RATE_LIMIT_WINDOW = timedelta(hours=1)
_SALT = "annotation.recruiting.rate"  # stored address hashes depend on it


def render_refusal(
    request: HttpRequest, title: str, advice: str, status: int, **context: Any
) -> HttpResponse:
    """Render the refusal page. `context` may hold `exit_url` or `sign_out`, each of which adds a button."""
    context |= {"title": title, "advice": advice}
    return render(request, "members/refusal.html", context, status=status)


def refuse_rate_limited(request: HttpRequest) -> HttpResponse:
    """Return 429 to an address that has reached `Study.join_limit`."""
    advice = "Try again within the hour, or ask whoever runs the study to raise its limit."
    response = render_refusal(request, "Too many people have joined from your network", advice, status=429)
    response["Retry-After"] = "600"
    return response


def refuse_closed_study(request: HttpRequest, study: Study, exit_url: str | None = None) -> HttpResponse:
    """Return 410 to a new assessor, with a link to `exit_url` if it is given."""
    advice = f"{study.title} takes no new assessors. Thank you for your interest."
    return render_refusal(request, "This study has closed", advice, status=410, exit_url=exit_url)


def refuse_other_user(request: HttpRequest) -> HttpResponse:
    """Return 409 to a browser that is signed in as another member."""
    advice = "This browser is signed in as another person in the same study."
    return render_refusal(request, "Someone else is signed in", advice, status=409, sign_out=True)


def refuse_removed_member(request: HttpRequest, study: Study) -> HttpResponse:
    """Return 403 to a member whom an admin removed."""
    advice = f"An admin removed you from {study.title}, so you cannot join it again."
    return render_refusal(request, "You no longer have access to this study", advice, status=403)


def check_rate_limit(request: HttpRequest, study: Study) -> bool:
    """Record an arrival, or return False if its address is at the limit. Requires `Study.lock_for_write`."""
    address = get_client_ip_address(request) or ""
    if ":" in address and "." not in address:
        address = str(ip_network(f"{address}/64", strict=False))  # one IPv6 customer has a whole /64
    digest = salted_hmac(_SALT, address, algorithm="sha256").hexdigest()
    # The count is in the database so that all web processes share it.
    study.arrivals.filter(at__lt=timezone.now() - RATE_LIMIT_WINDOW).delete()
    if study.arrivals.filter(address=digest).count() >= study.join_limit:
        return False
    study.arrivals.create(address=digest)
    return True
