"""Prolific completion codes: the outcome of a submission, and the URL that reports it."""

from django.db.models import Q

from annotation.judging import hits
from annotation.judging.assignment import IdleReason
from annotation.models import DeletedJudgment, HitKind, HitStatus, Judgment, Member, StudyState
from annotation.models.prolific import OPEN_STATUSES, UNPAID_STATUSES, Submission, SubmissionOutcome

# Practice and qualification answers do not match, even after their conversion to study labels.
FINISHED_BATCH_HIT = Q(
    status=HitStatus.FINISHED, kind__in=[HitKind.STUDY, HitKind.GOLD], served_as__in=["", HitKind.GOLD]
)
# A participant who received the Completed code has its reward, which a bonus must not pay again.
_FINAL_OUTCOMES = [SubmissionOutcome.COMPLETED, SubmissionOutcome.RETURNED]


def get_completion_url(member: Member, reason: IdleReason) -> str | None:
    """Return the Prolific URL for a member who has no HIT, or None if they have no submission."""
    is_screened_out = reason in (IdleReason.EXCLUDED, IdleReason.UNQUALIFIED) or member.qualified is False
    cause = SubmissionOutcome.SCREENED_OUT if is_screened_out else SubmissionOutcome.NO_WORK
    return complete_submission(member, cause)


def complete_submission(member: Member, cause: SubmissionOutcome) -> str | None:
    """Store the outcome of the member's latest submission and return its Prolific URL, if there is one."""
    submission = member.submissions.select_related("prolific").last()
    if submission is None:
        return None
    if submission.is_open and (outcome := _choose_outcome(member, submission, cause)) != submission.outcome:
        pending = member.submissions.filter(status__in=OPEN_STATUSES).exclude(outcome__in=_FINAL_OUTCOMES)
        pending.filter(pk=submission.pk).update(outcome=outcome)
        submission.refresh_from_db(fields=["outcome", "status"])
    is_unpaid = submission.status in UNPAID_STATUSES
    return submission.prolific.get_exit_url(SubmissionOutcome.RETURNED if is_unpaid else submission.outcome)


def _choose_outcome(member: Member, submission: Submission, cause: SubmissionOutcome) -> str:
    """Return the outcome whose code to offer, or "". A full batch completes, as does all available work."""
    if member.allowance is not None and hits.count_finished_hits(member) >= member.allowance:
        return SubmissionOutcome.COMPLETED
    if cause != SubmissionOutcome.NO_WORK:
        return cause
    in_batch = FINISHED_BATCH_HIT & Q(member=member, finished_at__gte=submission.arrived_at)
    if Judgment.stored.filter(in_batch).exists() or DeletedJudgment.objects.filter(in_batch).exists():
        return SubmissionOutcome.COMPLETED
    # Without its own code NO_WORK uses the Completed code, which a temporary pause must not disclose.
    if member.study.state == StudyState.PAUSED and not submission.prolific.no_work_code:
        return ""
    return SubmissionOutcome.NO_WORK
