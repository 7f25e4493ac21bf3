"""The token pages, and one route for the whole API."""

from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest
from django.http.response import HttpResponseBase
from django.urls import path, re_path
from django.views.decorators.csrf import csrf_exempt

from qrelab.api import token_views
lazy from qrelab.api import dispatch


@login_not_required
@csrf_exempt  # the API reads no cookie
def handle_api_request(request: HttpRequest) -> HttpResponseBase:
    """Load the API on its first request, so that other pages and commands never import django-ninja."""
    return dispatch.dispatch_request(request)


urlpatterns = [
    path("studies/<slug:slug>/tokens/", token_views.manage_tokens, name="api-tokens"),
    path("studies/<slug:slug>/tokens/<int:token_id>/revoke/", token_views.revoke_token, name="revoke-token"),
    re_path(r"^api/v1/", handle_api_request, name="api"),
]
