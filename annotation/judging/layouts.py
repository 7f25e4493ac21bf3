"""A page's images and original layout: who may load them, and which views a HIT offers.

The frame's document is at `.../page/`, and it refers to each asset by the relative URL `DIGEST`.
"""

from typing import Any

from django.http import Http404, HttpRequest, HttpResponse
from django.templatetags.static import static
from django.urls import reverse
from django.views.decorators.clickjacking import xframe_options_sameorigin
from django.views.decorators.http import require_safe

from annotation.assets.serving import build_asset_response
from annotation.judging import hits, markup
from annotation.judging.hits import Hit
from annotation.models import Member, Pair, Role, Sighting, Study
from annotation.models.assets import Asset, PageLayout, PageView, keeps_layouts
from annotation.permissions import require_role

# `allow-same-origin` lets the HIT's script read the selection. Without `allow-scripts`, nothing runs inside.
_FRAME_POLICY = (
    "default-src 'none'; img-src 'self' data:; font-src 'self' data:; "
    "style-src 'self' data: 'unsafe-inline'; form-action 'none'; base-uri 'none'; "
    "frame-ancestors 'self'; sandbox allow-same-origin"
)


def build_page_context(study: Study, hit: Hit, body: str, snapshot: str) -> dict[str, Any]:
    """Return the `page` of an unlocked HIT and, if it has a layout, its `page_views` and `frame_url`."""
    if not (hit.layout_id and keeps_layouts(study)):
        return {"page": markup.render_page_body(body, snapshot, hit.query)}
    route, pk = ("frame", hit.id) if hit.id else ("pair-frame", hit.pair_id)
    frame_url = reverse(route, args=[study.slug, pk])
    snapshot = PageLayout.objects.values_list("snapshot", flat=True).get(pk=hit.layout_id)
    # Text is escaped, so only the tags of `capture_layout` match.
    snapshot = snapshot.replace('<img src="', f'<img src="{frame_url}')
    page = markup.render_page_body(body, snapshot, hit.query)
    return {"page": page, "page_views": study.page_views, "frame_url": frame_url}


def build_pair_page_context(study: Study, pair: Pair) -> dict[str, Any]:
    """Return `build_page_context` for staff, outside a HIT."""
    return build_page_context(study, Hit.from_pair(study, pair), pair.document.body, pair.document.snapshot)


@require_role(Role.ASSESSOR)
@require_safe
@xframe_options_sameorigin
def serve_hit_layout(request: HttpRequest, member: Member, pk: int, digest: str = "") -> HttpResponse:
    """Serve the frame of the member's HIT `pk`, or its asset `digest`, once the page is unlocked."""
    hit = hits.load_hit(member, pk)
    if not hit.is_page_unlocked:
        raise Http404
    return _build_response(member.study, hit.layout_id, digest)


@require_role(Role.RESEARCHER)
@require_safe
@xframe_options_sameorigin
def serve_pair_layout(request: HttpRequest, member: Member, pk: int, digest: str = "") -> HttpResponse:
    """Serve the layout of the pair `pk` to staff, who may also judge, only after they were shown its body."""
    study = member.study
    document = study.pairs.filter(pk=min(pk, 2**63 - 1)).values_list("document", "document__digest").first()
    if document is None:
        raise Http404
    if not (study.is_one_step or Sighting.objects.filter(member=member, digest=document[1]).exists()):
        raise Http404
    return _build_response(study, hits.find_layout_id(*document), digest)


def _build_response(study: Study, layout_id: int | None, digest: str) -> HttpResponse:
    if layout_id is None or not (keeps_layouts(study) if digest else PageView.ORIGINAL in study.page_views):
        raise Http404
    layout = PageLayout.objects.filter(pk=layout_id)
    if digest:
        asset = PageLayout(pk=layout_id).assets.filter(pk=digest).first()
    else:
        asset = Asset.objects.filter(pk__in=layout.values("html")).first()
    if asset is None:
        raise Http404
    response = build_asset_response(asset)
    if not digest:
        head = f'<head><link rel="stylesheet" href="{static("css/frame.css")}">'
        response.content = response.content.replace(b"<head>", head.encode(), 1)
        response["Content-Security-Policy"] = _FRAME_POLICY
        response["X-DNS-Prefetch-Control"] = "off"
        response["Cache-Control"] = "no-store"
    return response
