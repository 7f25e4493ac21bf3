"""Images and stylesheets, each stored once, and the page layouts that use them."""

from django.db import models
from django.utils import timezone

from annotation.models.content import Document
from annotation.models.studies import Study


class PageView(models.TextChoices):
    """The values in `Study.page_views` and `Judgment.views_used`."""

    TEXT = "text"  # the reader view, with placeholders instead of images
    READER = "reader"
    ORIGINAL = "original"


def keeps_layouts(study: Study) -> bool:
    """Return whether the study offers a view that shows a page's images."""
    return PageView.TEXT not in study.page_views


class Asset(models.Model):
    """A file in Django's storage, shared by all studies. It is deleted once no foreign key refers to it."""

    digest = models.CharField(max_length=64, primary_key=True)  # see `formats.assets.AssetFile`
    media_type = models.CharField(max_length=30)
    size = models.PositiveIntegerField()  # in bytes
    stored_at = models.DateTimeField(default=timezone.now)  # renewed whenever it is stored again

    @property
    def storage_name(self) -> str:
        return f"assets/{self.digest[:2]}/{self.digest}"


class PageLayout(models.Model):
    """A document's page as it looked. It applies while the document's digest equals `body_digest`."""

    document = models.ForeignKey(Document, models.CASCADE, related_name="layouts", db_index=False)
    body_digest = models.CharField(max_length=32)
    html = models.ForeignKey(Asset, models.PROTECT, related_name="+")  # the sanitised page
    assets = models.ManyToManyField(Asset, related_name="+")  # all that `html` and `snapshot` load
    missing_count = models.PositiveIntegerField()  # of the images and stylesheets that could not be kept
    snapshot = models.TextField()  # the document's snapshot, with images instead of their placeholders

    class Meta:
        constraints = [
            models.UniqueConstraint(name="one_layout_per_body", fields=["document", "body_digest"])
        ]
