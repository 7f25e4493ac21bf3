"""What a study is about: queries, documents, pairs and reference labels."""

import random

from django.db import models
from django.db.models import Q

from annotation.models.studies import Study


class Batch(models.Model):
    """One import. Its rows are written in short transactions, and stay unseen until it is published."""

    study = models.ForeignKey(Study, models.CASCADE, related_name="batches")
    source = models.TextField()
    published = models.BooleanField(default=False)
    group = models.CharField(max_length=32, blank=True, default="")  # shared by the batches of one search
    job_id = models.PositiveBigIntegerField(null=True)  # None if it was imported in the foreground
    created_at = models.DateTimeField(auto_now_add=True)


class PublishedManager[Row: models.Model](models.Manager[Row]):
    def get_queryset(self) -> models.QuerySet[Row]:
        return super().get_queryset().filter(batch__published=True)


class Query(models.Model):
    study = models.ForeignKey(Study, models.CASCADE, related_name="queries", db_index=False)
    batch = models.ForeignKey(Batch, models.CASCADE, related_name="+")
    key = models.TextField()  # query_id in files
    text = models.TextField()
    description = models.TextField(blank=True)
    navigational = models.FloatField(null=True)
    question = models.FloatField(null=True)
    popularity = models.FloatField(null=True)
    performance = models.FloatField(null=True)

    objects = PublishedManager()
    stored = models.Manager()

    class Meta:
        constraints = [models.UniqueConstraint(name="one_query_per_id", fields=["study", "key"])]


class Document(models.Model):
    study = models.ForeignKey(Study, models.CASCADE, related_name="documents", db_index=False)
    batch = models.ForeignKey(Batch, models.CASCADE, related_name="+")
    key = models.TextField()  # doc_id in files
    url = models.TextField(blank=True)
    digest = models.CharField(max_length=32, blank=True)  # text.digest(body), empty without a body
    fetch_error = models.TextField(blank=True)
    # SQLite reads a row from its start, so the long columns come last.
    body = models.TextField(blank=True)
    # Safe markup whose text is exactly the body, or empty for plain text.
    snapshot = models.TextField(blank=True)

    objects = PublishedManager()
    stored = models.Manager()

    class Meta:
        constraints = [models.UniqueConstraint(name="one_document_per_id", fields=["study", "key"])]
        indexes = [models.Index(name="documents_without_body", fields=["study"], condition=Q(digest=""))]


def draw() -> float:
    return random.random()


class Pair(models.Model):
    study = models.ForeignKey(Study, models.CASCADE, related_name="pairs")
    batch = models.ForeignKey(Batch, models.CASCADE, related_name="+")
    query = models.ForeignKey(Query, models.CASCADE, related_name="pairs", db_index=False)
    document = models.ForeignKey(Document, models.CASCADE, related_name="pairs")
    rank = models.PositiveIntegerField(null=True)
    check_only = models.BooleanField(default=False)  # imported to test assessors, and no part of the results
    draw = models.FloatField(default=draw)  # in the overlap sample when below the study's overlap_share
    skips = models.PositiveSmallIntegerField(default=0)
    open_slots = models.PositiveSmallIntegerField(default=0)  # kept by annotation.judging.slots
    snippet_made = models.BooleanField(default=False)  # by Qrelab, and not by a search engine
    title = models.TextField(blank=True)
    snippet = models.TextField(blank=True)

    objects = PublishedManager()
    stored = models.Manager()

    class Meta:
        constraints = [models.UniqueConstraint(name="one_pair_per_result", fields=["query", "document"])]
        indexes = [models.Index(name="open_pairs", fields=["study", "query"], condition=Q(open_slots__gt=0))]


class ReferenceLabel(models.Model):
    """A line of imported qrels, on the scale of `Study.reference_grades`. It need not match a pair."""

    study = models.ForeignKey(Study, models.CASCADE, related_name="reference_labels", db_index=False)
    batch = models.ForeignKey(Batch, models.CASCADE, related_name="+")
    query_key = models.TextField()
    doc_key = models.TextField()
    grade = models.PositiveSmallIntegerField()

    objects = PublishedManager()
    stored = models.Manager()

    class Meta:
        constraints = [
            models.UniqueConstraint(name="one_reference_label", fields=["study", "query_key", "doc_key"])
        ]
