"""The records that make imports reversible, and those that outlive deleted labels."""

from django.conf import settings
from django.db import models

from annotation.models.content import Batch
from annotation.models.people import Member
from annotation.models.studies import Study


class RowChange(models.Model):
    """A change that an import made to a row that its batch does not own."""

    batch = models.ForeignKey(Batch, models.CASCADE, related_name="row_changes")
    model_name = models.CharField(max_length=40)  # a model of this app, in lower case
    key_field = models.CharField(max_length=20)  # a unique integer field of that model
    key = models.PositiveBigIntegerField()
    new_values = models.JSONField(null=True)  # by field name; None if the import deleted the row
    old_values = models.JSONField(null=True)  # None if the import created the row


class DeletedJudgment(models.Model):
    """Work done on this site whose judgment an admin deleted. It is still paid, and can be imported again."""

    member = models.ForeignKey(Member, models.CASCADE, related_name="deleted_judgments")
    uid = models.UUIDField(db_index=True)
    kind = models.CharField(max_length=15)
    served_as = models.CharField(max_length=15, blank=True, default="")
    status = models.CharField(max_length=10)
    uts_label = models.PositiveSmallIntegerField(null=True)
    utsb_label = models.PositiveSmallIntegerField(null=True)
    uts_ms = models.PositiveIntegerField(null=True)
    utsb_ms = models.PositiveIntegerField(null=True)
    benefit_ms = models.PositiveIntegerField(null=True)
    evidence_ms = models.PositiveIntegerField(null=True)
    finished_at = models.DateTimeField(null=True)


class DeletionExport(models.Model):
    """A zip archive of labels and their pairs, written before they were deleted."""

    study = models.ForeignKey(Study, models.SET_NULL, null=True, related_name="deletion_exports")
    # Set when the study is deleted. Until then its current admins have access.
    admins = models.ManyToManyField(settings.AUTH_USER_MODEL, related_name="deletion_exports")
    description = models.TextField()
    storage_name = models.TextField()  # in Django's default storage
    label_count = models.PositiveIntegerField(default=0)
    # By pseudonym: a keyed hash of the name of an imported assessor, or "". Erasure matches either.
    assessors = models.JSONField(default=dict)
    created_at = models.DateTimeField(auto_now_add=True)
