"""Gold questions and adjudicated labels."""

from django.db import models
from django.db.models import Q

from annotation.models.content import Pair
from annotation.models.judgments import HitKind
from annotation.models.people import Member
from annotation.models.studies import Study
from annotation.wording import MAX_GRADES


class Check(models.Model):
    """A pair with accepted grades, used for practice, for qualification or as gold."""

    study = models.ForeignKey(Study, models.CASCADE, related_name="checks")
    pair = models.OneToOneField(Pair, models.CASCADE, related_name="quality_check")
    kind = models.CharField(max_length=15, choices=HitKind, default=HitKind.GOLD)
    uts_accepted = models.JSONField(default=list, blank=True)  # empty accepts any
    utsb_accepted = models.JSONField(default=list)
    feedback = models.TextField(blank=True)  # shown after a practice item

    class Meta:
        constraints = [
            models.CheckConstraint(name="a_check_is_not_study_work", condition=~Q(kind=HitKind.STUDY))
        ]

    def accepts_labels(self, uts_label: int | None, utsb_label: int | None) -> bool:
        """Return whether both labels are among the accepted grades."""
        return utsb_label in self.utsb_accepted and (not self.uts_accepted or uts_label in self.uts_accepted)


class Adjudication(models.Model):
    """A ruling that replaces the mean of a pair's UTSB labels."""

    pair = models.OneToOneField(Pair, models.PROTECT, related_name="adjudication")
    member = models.ForeignKey(Member, models.SET_NULL, null=True, related_name="+")
    utsb_label = models.PositiveSmallIntegerField()
    note = models.TextField(blank=True)
    decided_at = models.DateTimeField(auto_now=True)

    class Meta:
        constraints = [
            models.CheckConstraint(name="ruling_is_a_grade", condition=Q(utsb_label__lt=MAX_GRADES))
        ]
