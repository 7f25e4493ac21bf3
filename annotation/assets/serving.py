"""The HTTP response for an asset. The caller decides who may see it."""

from django.core.files.storage import default_storage
from django.http import Http404, HttpResponse

from annotation.models.assets import Asset

# An SVG image is a document when opened by its URL, so it must not run scripts or load anything.
_IMAGE_POLICY = "default-src 'none'; img-src data:; font-src data:; style-src 'unsafe-inline'; sandbox"


def build_asset_response(asset: Asset) -> HttpResponse:
    """Return the content of `asset`, which only the user's browser may cache. Raise Http404 if it is lost."""
    try:
        with default_storage.open(asset.storage_name) as file:
            content = file.read()
    except FileNotFoundError:  # the database was restored without the files
        raise Http404 from None
    charset = "; charset=utf-8" if asset.media_type.startswith("text/") else ""
    headers = {"Content-Security-Policy": _IMAGE_POLICY, "Cache-Control": "private, max-age=3600"}
    return HttpResponse(content, asset.media_type + charset, headers=headers)
