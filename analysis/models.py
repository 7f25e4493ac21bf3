"""Stored reports, their index of examples, and assessor audits."""

from typing import Any

from django.db import models

from annotation.models import Run, Study


class ReportManager(models.Manager["Report"]):
    def get_current(self, study: Study) -> Report | None:
        """Return the newest published report of `study`, if any."""
        return self.filter(study=study, published=True).select_related("study").order_by("pk").last()


class Report(models.Model):
    study = models.ForeignKey(Study, models.CASCADE, related_name="reports")
    revision = models.PositiveBigIntegerField()  # the study's revision before it was loaded
    published = models.BooleanField(default=False)
    created_at = models.DateTimeField(auto_now_add=True)
    settings = models.JSONField(default=dict)  # as submitted, so that an unset run means the newest
    uts_run = models.ForeignKey(Run, models.SET_NULL, null=True, related_name="+")
    utsb_run = models.ForeignKey(Run, models.SET_NULL, null=True, related_name="+")
    k = models.PositiveSmallIntegerField(default=10)  # the deepest cut-off, by which queries are sorted
    p = models.FloatField(default=0.8)
    archive = models.FileField(upload_to="reports")  # all its files, zipped

    objects = ReportManager()

    @property
    def stale(self) -> bool:
        return self.revision != self.study.revision


class Page(models.Model):
    """One rendered Results page."""

    report = models.ForeignKey(Report, models.CASCADE, related_name="pages", db_index=False)
    slug = models.SlugField(db_index=False)
    tab = models.TextField()
    question = models.TextField()
    answer = models.TextField()
    blocks = models.JSONField()

    class Meta:
        constraints = [models.UniqueConstraint(name="one_page_per_question", fields=["report", "slug"])]

    @property
    def opening(self) -> dict[str, Any] | None:
        """The first block that has a figure."""
        return next((block for block in self.blocks if block["figures"]), None)


class QueryIndex(models.Model):
    """A report's statistics by query, so that listing examples needs no scan of the judgments."""

    report = models.OneToOneField("analysis.Report", models.CASCADE, related_name="+")
    segment_names = models.JSONField()  # [key, name] of each
    segments = models.JSONField()  # {key: query ids}
    figures = models.JSONField()  # {query id: the fields of `search.QueryStats`}
    selections = models.JSONField(default=dict)  # {key: the fields of `QuerySelection`}


class Tally(models.Model):
    """The number of judgments of each query that have one combination of answers."""

    report = models.ForeignKey("analysis.Report", models.CASCADE, related_name="+")
    uts_label = models.PositiveSmallIntegerField(null=True)
    utsb_label = models.PositiveSmallIntegerField()
    benefit = models.CharField(max_length=10, blank=True)
    reason = models.CharField(max_length=15, blank=True)
    counts = models.JSONField()  # {query id: judgments}


class Audit(models.Model):
    study = models.OneToOneField(Study, models.CASCADE, related_name="+")
    revision = models.PositiveBigIntegerField()  # the study's revision before it was loaded
    computed_at = models.DateTimeField(auto_now=True)
    disputed = models.PositiveIntegerField()  # pairs without a ruling; `disputes` has the top ones
    disputes = models.JSONField()  # [pair's pk, disagreement]
    assessors = models.JSONField()  # the rows of `assessors.assessors`, where `assessor` is the member's pk
    uncertain = models.JSONField(default=list)  # [pair's pk, grade, confidence], least confident first
    uncertain_counts = models.JSONField(default=dict)  # pairs below each threshold of confidence, in per cent
    model_disputes = models.JSONField(default=dict)  # by label set's pk: `count`, and `pairs` of [pk, grade]


class StudyLevels(models.Model):
    """The Bloom levels that a study has added to its features."""

    study = models.OneToOneField(Study, models.CASCADE, related_name="+")
    gate = models.TextField()  # the name of the model that predicted them
    fingerprint = models.CharField(max_length=64)
    levels = models.JSONField()  # from 1 to 6, by the digest of a query or a body

    class Meta:
        db_table = "ranking_studylevels"


class Comparison(models.Model):
    """The latest result of `compare_systems` for one set of options. The long keys have their own columns."""

    study = models.ForeignKey(Study, models.CASCADE, related_name="+", db_index=False)
    options_digest = models.CharField(max_length=64)
    inputs_digest = models.CharField(max_length=64)  # of the study's state before it was loaded
    computed_at = models.DateTimeField(auto_now=True)
    summary = models.JSONField()
    decisive_holes = models.JSONField()
    scores = models.JSONField()
    tests = models.JSONField()

    class Meta:
        constraints = [
            models.UniqueConstraint(name="one_comparison_per_options", fields=["study", "options_digest"])
        ]
