"""A study and its settings."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import ClassVar

from django.db import connection, models, transaction
from django.db.models import Q

from annotation import wording

DRAFT_PREFIX = "~"  # starts the slug of a study that an import has not published yet; no user can type it
DELETED_PREFIX = (
    f"{DRAFT_PREFIX}deleted-"  # starts the slug of a deleted study until its rows have been purged
)


class StudyState(models.TextChoices):
    OPEN = "open"
    PAUSED = "paused"
    CLOSED = "closed"


class StudyProtocol(models.TextChoices):
    TWO_STEP = "two-step", "Two steps: the snippet, then the page"
    ONE_STEP = "one-step", "One step: a single label"


def get_default_page_views() -> list[str]:
    """Return the default of `Study.page_views`."""
    return ["reader", "original"]


class _PublishedStudyManager(models.Manager["Study"]):
    def get_queryset(self) -> models.QuerySet[Study]:
        return super().get_queryset().exclude(slug__startswith=DRAFT_PREFIX)


class Study(models.Model):
    slug = models.SlugField(max_length=60, unique=True)
    title = models.CharField(max_length=200)
    state = models.CharField(max_length=10, choices=StudyState, default=StudyState.OPEN)
    created_at = models.DateTimeField(auto_now_add=True)
    archived_at = models.DateTimeField(null=True, blank=True)  # an archived study is also closed
    # Incremented by every change to a report's input, so that stale reports can be detected.
    revision = models.PositiveBigIntegerField(default=0)

    protocol = models.CharField(max_length=10, choices=StudyProtocol, default=StudyProtocol.TWO_STEP)
    result_fields = models.JSONField(default=list, blank=True)  # the fields of a result's card, in order
    page_views = models.JSONField(default=get_default_page_views)  # the first one opens first
    grades = models.JSONField(default=wording.default_grades)  # a wording.Grade for each label, worst first
    instructions = models.TextField(default=wording.INSTRUCTIONS)
    instructions_version = models.PositiveIntegerField(default=1)
    consent = models.TextField(default=wording.CONSENT, blank=True)
    consent_version = models.PositiveIntegerField(default=1)

    overlap = models.PositiveSmallIntegerField(default=3)
    overlap_share = models.FloatField(default=1.0)  # the pairs outside this sample get one assessor
    assessor_cap = models.PositiveIntegerField(null=True, blank=True)  # HITs per assessor
    query_cap = models.PositiveIntegerField(null=True, blank=True)  # HITs per assessor on one query
    lease_minutes = models.PositiveIntegerField(default=15)
    allow_seen = models.BooleanField(default=False)  # assign pairs whose body the assessor has seen
    gold_share = models.FloatField(default=0.1)  # of an assessor's HITs, while gold pairs last
    pass_mark = models.FloatField(default=0.7)  # the share of the qualification round to get right
    join_limit = models.PositiveIntegerField(default=100)  # arrivals from one address in an hour

    objects = _PublishedStudyManager()
    stored: ClassVar[models.Manager[Study]] = models.Manager()

    class Meta:
        constraints = [
            models.CheckConstraint(name="study_has_overlap", condition=Q(overlap__gte=1)),
            models.CheckConstraint(
                name="study_shares_are_fractions",
                condition=Q(overlap_share__range=(0, 1), gold_share__range=(0, 1), pass_mark__range=(0, 1)),
            ),
        ]

    def __str__(self) -> str:
        return self.title

    @property
    def top_grade(self) -> int:
        return len(self.grades) - 1

    @property
    def is_one_step(self) -> bool:
        return self.protocol == StudyProtocol.ONE_STEP

    @property
    def owner_key(self) -> str:
        """The value of `Job.owner` for this study's jobs."""
        return f"study:{self.pk}"

    @contextmanager
    def lock_for_write(self, *, changes_results: bool = True) -> Iterator[None]:
        """Open a transaction that holds the study's write lock, on PostgreSQL as on SQLite. Keep it short."""
        with transaction.atomic(), connection.cursor() as cursor:
            cursor.execute(
                "UPDATE annotation_study SET revision = revision + %s WHERE id = %s",
                [int(changes_results), self.pk],
            )
            yield


class FormerSlug(models.Model):
    """A renamed study's earlier slug. Its URLs keep working unless another study takes the slug."""

    study = models.ForeignKey(Study, models.CASCADE, related_name="former_slugs")
    slug = models.SlugField(max_length=60, unique=True)


class TextKind(models.TextChoices):
    INSTRUCTIONS = "instructions"
    CONSENT = "consent"


class PastText(models.Model):
    """A version of the instructions or the consent that has been replaced. The study holds the current."""

    study = models.ForeignKey(Study, models.CASCADE, related_name="past_texts", db_index=False)
    kind = models.CharField(max_length=15, choices=TextKind)
    version = models.PositiveIntegerField()
    text = models.TextField(blank=True)
    grades = models.JSONField(default=list)  # part of the instructions
    replaced_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(name="one_text_per_version", fields=["study", "kind", "version"])
        ]
