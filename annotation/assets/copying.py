"""Copy page layouts between documents. The copies share their assets."""

from collections.abc import Mapping
from itertools import batched

from django.db import transaction
from django.db.models import F

from annotation.models.assets import PageLayout

_DOCUMENTS_PER_TRANSACTION = 20


def copy_layouts(copy_ids: Mapping[int, int]) -> None:
    """Give each document in the values of `copy_ids` the current layout of the one in its key."""
    for document_ids in batched(copy_ids, _DOCUMENTS_PER_TRANSACTION):
        layouts = PageLayout.objects.filter(document__in=document_ids, body_digest=F("document__digest"))
        if not (copies := [(layout, [*layout.assets.all()]) for layout in layouts]):
            continue
        with transaction.atomic():
            for layout, assets in copies:
                layout.pk, layout.document_id = None, copy_ids[layout.document_id]
                layout.save(force_insert=True)
                layout.assets.set(assets)
