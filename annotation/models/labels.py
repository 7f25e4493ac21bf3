"""Named label sets: imported qrels and models' labels."""

from typing import ClassVar

from django.db import models
from django.db.models import Q

from annotation.models.content import Batch, PublishedManager
from annotation.models.runs import View
from annotation.models.studies import Study

HUMAN_SET_NAME = "human"  # the study's own judgments, aggregated; this set has no rows
DEFAULT_SET_NAME = "reference"  # of qrels that are imported without a name
MAX_SET_GRADES = 101  # a study's own scale has at most `wording.MAX_GRADES`


class LabelSource(models.TextChoices):
    HUMAN = "human", "People"
    MODEL = "model", "A model"


class LabelSet(models.Model):
    study = models.ForeignKey(Study, models.CASCADE, related_name="label_sets", db_index=False)
    batch = models.ForeignKey(Batch, models.CASCADE, related_name="+")  # the set is hidden while this is
    name = models.CharField(max_length=100)
    source = models.CharField(max_length=10, choices=LabelSource, default=LabelSource.HUMAN)
    grade_count = models.PositiveSmallIntegerField()
    counts_as_judged = models.BooleanField(default=False)  # pairs with a UTSB label here are not assigned
    details = models.JSONField(default=dict)  # how `judge` made it; empty for imported qrels
    created_at = models.DateTimeField(auto_now_add=True)

    objects = PublishedManager()
    stored: ClassVar[models.Manager[LabelSet]] = models.Manager()

    class Meta:
        constraints = [
            models.UniqueConstraint(name="one_label_set_per_name", fields=["study", "name"]),
            models.CheckConstraint(name="label_set_name_is_not_reserved", condition=~Q(name=HUMAN_SET_NAME)),
            models.CheckConstraint(name="label_set_has_scale", condition=Q(grade_count__gte=2)),
        ]

    def __str__(self) -> str:
        return self.name

    @property
    def is_model_labelled(self) -> bool:
        return self.source == LabelSource.MODEL

    @property
    def title(self) -> str:
        """The name to show beside a figure."""
        return f"{self.name} (model-labelled)" if self.is_model_labelled else self.name

    @property
    def top_grade(self) -> int:
        return self.grade_count - 1


class Label(models.Model):
    """A grade on its set's scale. It is keyed by the ids in files, and need not match a pair."""

    label_set = models.ForeignKey(LabelSet, models.CASCADE, related_name="labels", db_index=False)
    batch = models.ForeignKey(Batch, models.CASCADE, related_name="+")
    query_key = models.TextField()
    doc_key = models.TextField()
    view = models.CharField(max_length=4, choices=View, default=View.UTSB)
    grade = models.PositiveSmallIntegerField()

    objects = PublishedManager()
    stored: ClassVar[models.Manager[Label]] = models.Manager()

    class Meta:
        constraints = [
            models.UniqueConstraint(
                name="one_label_per_pair_and_view", fields=["label_set", "query_key", "doc_key", "view"]
            )
        ]
