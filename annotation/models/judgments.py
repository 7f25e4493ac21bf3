"""A judgment, which is one assessor's work on one pair, and its constraints."""

import uuid
from typing import ClassVar, Self

from django.db import models
from django.db.models import F, Q

from annotation.models.content import Batch, Pair
from annotation.models.people import Member
from annotation.models.studies import Study
from annotation.wording import MAX_GRADES

STEP_TIME_FIELDS = ["uts_ms", "utsb_ms", "benefit_ms", "evidence_ms"]


class HitStatus(models.TextChoices):
    LEASED = "leased"  # assigned, with no answer yet
    LOCKED = "locked"  # has its UTS label, which never changes
    FINISHED = "finished"
    SKIPPED = "skipped"


class HitKind(models.TextChoices):
    STUDY = "study"
    PRACTICE = "practice"
    QUALIFICATION = "qualification"
    GOLD = "gold"


class Benefit(models.TextChoices):
    REVISED = "revised", "Revised"
    CONFIRMED = "confirmed", "Confirmed"
    NOT_NEEDED = "not_needed", "Not needed"


class Reason(models.TextChoices):
    MISSING_TERM = "missing_term", "Missing term"
    VIDEO = "video", "Video or image"
    OTHER = "other", "Other"


class SkipCause(models.TextChoices):
    UNCLEAR_QUERY = "unclear_query", "I don't understand the query"
    BROKEN_PAGE = "broken_page", "The result or page is broken"
    LANGUAGE = "language", "I can't read the language"
    OFFENSIVE = "offensive", "I would rather not read it"
    OTHER = "other", "Something else"


def match_served_kind(kind: HitKind) -> Q:
    """Match the answers to checks of this kind, including those that became study labels."""
    return Q(kind=kind) | Q(served_as=kind)


class JudgmentQuerySet(models.QuerySet["Judgment"]):
    def valid(self) -> Self:
        """Select the finished study judgments that are not late, including those of excluded assessors."""
        return self.filter(status=HitStatus.FINISHED, kind=HitKind.STUDY, late=False)

    def counted(self) -> Self:
        """Select the judgments that results are computed from."""
        return self.valid().filter(member__excluded=False)


class _PublishedJudgmentManager(models.Manager["Judgment"]):
    def get_queryset(self) -> models.QuerySet[Judgment]:
        return super().get_queryset().filter(Q(batch=None) | Q(batch__published=True))


PublishedJudgments = _PublishedJudgmentManager.from_queryset(JudgmentQuerySet)

_IMPORTED = Q(batch__isnull=False)
_BOTH_LABELS = Q(uts_label__isnull=False, utsb_label__isnull=False)
_NO_EVIDENCE = Q(highlights__isnull=True, marked_images__isnull=True, reason="")
_ONE_STEP = Q(uts_label__isnull=True, locked_at__isnull=True, reason="")


class Judgment(models.Model):
    uid = models.UUIDField(default=uuid.uuid4)  # the id in exports
    study = models.ForeignKey(Study, models.PROTECT, related_name="judgments")
    member = models.ForeignKey(Member, models.PROTECT, related_name="judgments", db_index=False)
    pair = models.ForeignKey(Pair, models.PROTECT, related_name="judgments", db_index=False)
    batch = models.ForeignKey(Batch, models.PROTECT, null=True, related_name="+")  # set when imported
    kind = models.CharField(max_length=15, choices=HitKind, default=HitKind.STUDY)
    # The original kind of a check's answer that became a study label: see `slots.convert_check_answers`.
    served_as = models.CharField(max_length=15, choices=HitKind, blank=True, default="", db_default="")
    status = models.CharField(max_length=10, choices=HitStatus, default=HitStatus.LEASED)
    holds_slot = models.BooleanField(default=False)  # counts towards overlap, unless its member is excluded
    lease_until = models.DateTimeField(null=True)  # set only while an unfinished HIT holds a slot

    uts_label = models.PositiveSmallIntegerField(null=True)  # None in one step; an import may lack it
    utsb_label = models.PositiveSmallIntegerField(null=True)
    benefit = models.CharField(max_length=10, choices=Benefit, blank=True)  # empty if an import lacks it
    highlights = models.JSONField(null=True)  # sorted, disjoint [start, end) code points; None for none
    marked_images = models.JSONField(null=True)  # the images marked as evidence; None for none
    views_used = models.CharField(max_length=20, blank=True, default="", db_default="")
    reason = models.CharField(max_length=15, choices=Reason, blank=True)
    skip_cause = models.CharField(max_length=15, choices=SkipCause, blank=True)
    note = models.TextField(blank=True)
    shown_query = models.TextField(null=True)  # the text that was shown, if the query was corrected later
    shown_result = models.JSONField(null=True)  # what was shown, if an import changed the result later
    # 0, or n for this member's nth answer to an earlier version of the result, which is judged again.
    superseded = models.PositiveIntegerField(default=0, db_default=0)

    late = models.BooleanField(default=False)  # finished after its slot went to someone else
    seen_before = models.BooleanField(default=False)  # the body was known when the UTS label was given
    corrected = models.BooleanField(default=False)
    opened_live = models.BooleanField(default=False)
    position = models.PositiveIntegerField(null=True)  # 1 for the assessor's first HIT on this query
    instructions_version = models.PositiveIntegerField(null=True)
    consent_version = models.PositiveIntegerField(null=True)

    uts_ms = models.PositiveIntegerField(null=True)
    utsb_ms = models.PositiveIntegerField(null=True)
    benefit_ms = models.PositiveIntegerField(null=True)
    evidence_ms = models.PositiveIntegerField(null=True)
    started_at = models.DateTimeField(null=True)
    locked_at = models.DateTimeField(null=True)
    finished_at = models.DateTimeField(null=True)

    objects = PublishedJudgments()
    stored: ClassVar[models.Manager[Judgment]] = models.Manager()

    class Meta:
        indexes = [
            models.Index(name="work_by_member", fields=["member", "status", "kind", "id"]),
            models.Index(
                name="converted_checks", fields=["member", "served_as"], condition=Q(served_as__gt="")
            ),
            models.Index(
                name="leases", fields=["study", "lease_until"], condition=Q(lease_until__isnull=False)
            ),
        ]
        constraints = [
            models.UniqueConstraint(
                name="one_judgment_per_assessor", fields=["pair", "member", "superseded"]
            ),
            models.CheckConstraint(
                name="judgment_choices_are_known",
                condition=Q(
                    kind__in=HitKind.values,
                    benefit__in=["", *Benefit.values],
                    reason__in=["", *Reason.values],
                ),
            ),
            models.CheckConstraint(
                name="labels_are_grades", condition=Q(uts_label__lt=MAX_GRADES, utsb_label__lt=MAX_GRADES)
            ),
            models.CheckConstraint(
                name="labels_match_status",
                condition=Q(status=HitStatus.FINISHED, utsb_label__isnull=False)
                & (_BOTH_LABELS | _ONE_STEP | _IMPORTED)
                | Q(_NO_EVIDENCE, utsb_label__isnull=True, benefit="")
                & (
                    Q(status=HitStatus.LEASED, uts_label__isnull=True)
                    | Q(status=HitStatus.LOCKED, uts_label__isnull=False)
                    | Q(status=HitStatus.SKIPPED)
                ),
            ),
            models.CheckConstraint(
                name="revised_exactly_when_labels_differ",
                condition=~_BOTH_LABELS & Q(benefit="")
                | _BOTH_LABELS & ~Q(uts_label=F("utsb_label")) & Q(benefit=Benefit.REVISED)
                | _BOTH_LABELS & Q(uts_label=F("utsb_label")) & ~Q(benefit=Benefit.REVISED),
            ),
            models.CheckConstraint(
                name="evidence_matches_benefit",
                condition=(Q(highlights__isnull=True, marked_images__isnull=True) | Q(reason=""))
                & (~Q(benefit=Benefit.NOT_NEEDED) | _NO_EVIDENCE),
            ),
            models.CheckConstraint(
                name="a_hit_is_finished_whole",
                condition=_IMPORTED
                | _ONE_STEP
                | Q(shown_result__isnull=False)  # its evidence may be missing from the changed page
                | ~Q(status=HitStatus.FINISHED)
                | Q(benefit=Benefit.NOT_NEEDED)
                | ~Q(benefit="") & ~_NO_EVIDENCE,
            ),
            models.CheckConstraint(
                name="only_study_work_holds_a_slot",
                condition=Q(holds_slot=False)
                | Q(kind=HitKind.STUDY, late=False) & ~Q(status=HitStatus.SKIPPED),
            ),
        ]


class Sighting(models.Model):
    """A body that a member has been shown, under whatever document id."""

    member = models.ForeignKey(Member, models.CASCADE, related_name="sightings", db_index=False)
    digest = models.CharField(max_length=32)

    class Meta:
        constraints = [models.UniqueConstraint(name="one_sighting_per_body", fields=["digest", "member"])]
