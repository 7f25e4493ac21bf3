"""Store assets by content hash, and delete those that nothing refers to."""

from collections.abc import Iterable
from datetime import timedelta

from django.core.files.base import ContentFile
from django.core.files.storage import default_storage
from django.db import transaction
from django.db.models import Exists, ManyToOneRel, OuterRef
from django.utils import timezone

from annotation.formats.assets import AssetFile, read_image
from annotation.models import Judgment
from annotation.models.assets import Asset

# An import stores its assets before the rows that refer to them.
UNUSED_RETENTION = timedelta(days=1)


def store_image(content: bytes) -> Asset:
    """Store an image once, or raise InputError if it is not one or exceeds a limit."""
    return store_assets([read_image(content)])[0]


def store_assets(files: Iterable[AssetFile]) -> list[Asset]:
    """Store the distinct `files`. Call it outside a transaction, since a storage may be slow."""
    contents = {file.digest: file for file in files}
    assets = [Asset(digest, file.media_type, len(file.content)) for digest, file in contents.items()]
    # The rows come first: renewing `stored_at` stops `delete_unused_assets`, and no file is left unlisted.
    Asset.objects.bulk_create(
        assets, update_conflicts=True, unique_fields=["digest"], update_fields=["stored_at"]
    )
    for asset in assets:
        name = asset.storage_name
        if default_storage.exists(name):
            if default_storage.size(name) == asset.size:
                continue
            default_storage.delete(name)  # truncated by a crash
        if (saved_name := default_storage.save(name, ContentFile(contents[asset.digest].content))) != name:
            default_storage.delete(saved_name)  # another process stored the same content meanwhile
    return assets


def delete_unused_assets() -> None:
    """Delete each asset that no row refers to and that was last stored over `UNUSED_RETENTION` ago."""
    unused = Asset.objects.filter(stored_at__lt=timezone.now() - UNUSED_RETENTION)
    for relation in Asset._meta.get_fields(include_hidden=True):
        if isinstance(relation, ManyToOneRel) and isinstance(relation.related_model, type):
            rows = relation.related_model._base_manager
            unused = unused.exclude(Exists(rows.filter(**{relation.field.name: OuterRef("pk")})))
    digests = set(unused.values_list("pk", flat=True))
    for digest in digests - _load_marked_digests() if digests else ():
        with transaction.atomic():
            if asset := unused.select_for_update().filter(pk=digest).first():
                default_storage.delete(asset.storage_name)
                asset.delete()


def _load_marked_digests() -> set[str]:
    """Return the images that judgments mark. An imported or restored judgment's page has no layout."""
    marks = Judgment.stored.filter(marked_images__isnull=False).values_list("marked_images", flat=True)
    return {digest for digests in marks.iterator() for digest in digests or ()}
