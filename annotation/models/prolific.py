"""A study's Prolific settings and submissions."""

from datetime import timedelta
from urllib.parse import urlencode

from django.db import models
from django.urls import reverse
from django.utils import timezone

from annotation.models.people import Member
from annotation.models.recruiting import new_token
from annotation.models.studies import Study

SUBMISSION_TIMEOUT = timedelta(hours=24)  # after which an unfinished submission counts as abandoned
_SUBMISSIONS_URL = "https://app.prolific.com/submissions"


class SubmissionOutcome(models.TextChoices):
    COMPLETED = "completed"
    NO_CONSENT = "no_consent"
    SCREENED_OUT = "screened_out"
    NO_WORK = "no_work"
    RETURNED = "returned"


class SubmissionStatus(models.TextChoices):
    """Prolific's submission statuses. Of two events with equal timestamps, the one defined later wins."""

    RESERVED = "RESERVED", "Reserved"
    ACTIVE = "ACTIVE", "Active"
    TIMED_OUT = "TIMED-OUT", "Timed out"
    AWAITING_REVIEW = "AWAITING REVIEW", "Awaiting review"
    REJECTED = "REJECTED", "Rejected"
    RETURNED = "RETURNED", "Returned"
    SCREENED_OUT = "SCREENED OUT", "Screened out"
    APPROVED = "APPROVED", "Approved"


OPEN_STATUSES = ("", SubmissionStatus.RESERVED, SubmissionStatus.ACTIVE)
UNPAID_STATUSES = (SubmissionStatus.TIMED_OUT, SubmissionStatus.REJECTED, SubmissionStatus.RETURNED)


class Prolific(models.Model):
    study = models.OneToOneField(Study, models.CASCADE, related_name="prolific")
    token = models.CharField(max_length=32, unique=True, default=new_token)
    accepting = models.BooleanField(default=True)
    batch = models.PositiveIntegerField(default=20)  # HITs in one submission
    completed_code = models.CharField(max_length=100)
    no_consent_code = models.CharField(max_length=100, blank=True)
    screened_out_code = models.CharField(max_length=100, blank=True)
    no_work_code = models.CharField(max_length=100, blank=True)
    signed = models.BooleanField(default=False)  # every arrival must carry Prolific's token
    webhook_secret = models.CharField(max_length=500, blank=True)

    @property
    def path(self) -> str:
        return reverse("prolific", args=[self.token])

    def get_exit_url(self, outcome: str) -> str:
        """Return the completion URL of `outcome` or, without a code, the URL of the submissions list."""
        codes: dict[str, str] = {
            SubmissionOutcome.COMPLETED: self.completed_code,
            SubmissionOutcome.NO_CONSENT: self.no_consent_code,
            SubmissionOutcome.SCREENED_OUT: self.screened_out_code,
            SubmissionOutcome.NO_WORK: self.no_work_code or self.completed_code,
        }
        code = codes.get(outcome)
        return f"{_SUBMISSIONS_URL}/complete?{urlencode({'cc': code})}" if code else _SUBMISSIONS_URL


class Submission(models.Model):
    """One participant's submission on Prolific, which corresponds to one batch of HITs."""

    prolific = models.ForeignKey(Prolific, models.CASCADE, related_name="submissions", db_index=False)
    member = models.ForeignKey(Member, models.CASCADE, related_name="submissions")
    participant = models.CharField(max_length=64)  # PROLIFIC_PID
    session = models.CharField(max_length=64)  # SESSION_ID
    listing = models.CharField(max_length=64)  # STUDY_ID
    verified = models.BooleanField(default=False)  # came with Prolific's signed token
    arrived_at = models.DateTimeField(default=timezone.now)
    outcome = models.CharField(max_length=15, choices=SubmissionOutcome, blank=True)  # last offered
    status = models.CharField(max_length=20, choices=SubmissionStatus, blank=True)  # empty until one is known
    status_timestamp = models.FloatField(default=0)  # X-Timestamp of the latest event, in Unix seconds

    class Meta:
        ordering = ["pk"]
        constraints = [
            models.UniqueConstraint(name="one_submission_per_session", fields=["prolific", "session"])
        ]

    @property
    def is_open(self) -> bool:
        """Whether the participant can still submit a completion code, as far as is known."""
        return self.status in OPEN_STATUSES

    @property
    def earns_reward(self) -> bool:
        """Whether Prolific pays the full reward, assuming that one in progress or in review is approved."""
        if not self.is_open:
            return self.status in (SubmissionStatus.AWAITING_REVIEW, SubmissionStatus.APPROVED)
        no_work_completes = self.outcome == SubmissionOutcome.NO_WORK and not self.prolific.no_work_code
        return self.outcome in ("", SubmissionOutcome.COMPLETED) or no_work_completes

    @property
    def earns_screen_out_reward(self) -> bool:
        """Whether Prolific pays the fixed reward of the screen-out code."""
        if not self.is_open:
            return self.status == SubmissionStatus.SCREENED_OUT
        return self.outcome == SubmissionOutcome.SCREENED_OUT and bool(self.prolific.screened_out_code)
