"""A result's card: its URL, title, snippet, structured fields and picture."""

from typing import Any

from django.http import Http404, HttpRequest
from django.http.response import HttpResponseBase
from django.urls import reverse
from django.views.decorators.http import require_safe

from annotation.assets.serving import build_asset_response
from annotation.judging import markup
from annotation.judging.hits import Hit
from annotation.models import Member, Pair, Role, Study
from annotation.permissions import require_role
from annotation.text.fields import list_fields


def build_card_context(study: Study, hit: Hit, body: str = "") -> dict[str, Any]:
    """Return the `result` variable of parts/result.html. One step omits a snippet that repeats `body`."""
    repeats_body = hit.is_one_step and body and (hit.snippet_made or hit.snippet == body)
    snippet = "" if repeats_body else hit.snippet
    fields = list_fields(hit.fields, study.result_fields)
    return markup.build_result_context(hit.query, hit.url, hit.title, snippet) | {
        "fields": [(label, markup.mark_query_terms(value, hit.query)) for label, value in fields],
        "picture_url": hit.picture and reverse("picture", args=[study.slug, hit.picture]),
    }


def build_pair_card_context(study: Study, pair: Pair) -> dict[str, Any]:
    """Return `build_card_context` for a pair outside a HIT."""
    return build_card_context(study, Hit.from_pair(study, pair))


@require_role(Role.ASSESSOR)
@require_safe
def serve_picture(request: HttpRequest, member: Member, digest: str) -> HttpResponseBase:
    """Serve a picture of the study's results. It is part of the card, so it needs no locked label."""
    picture = member.study.pictures.filter(asset=digest).select_related("asset").first()
    if picture is None:
        raise Http404
    return build_asset_response(picture.asset)
