"""The template filter `fields|list_fields:names`, and the tag `get_picture_url`."""

from django import template
from django.urls import reverse

from annotation.models import Study
from annotation.text.fields import list_fields

register = template.Library()
register.filter(list_fields)


@register.simple_tag
def get_picture_url(study: Study, digest: object) -> str:
    """Return the URL of the picture `digest`, or "" if `study` lacks it, as after an import of labels."""
    picture = study.pictures.filter(asset=str(digest)).first() if digest else None
    return reverse("picture", args=[study.slug, picture.asset_id]) if picture else ""
