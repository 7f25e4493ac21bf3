"""A study's progress, pace and cost, and a forecast of the time and cost to finish it."""

import math
from dataclasses import asdict, dataclass
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any

from django.db.models import Q
from django.utils import timezone

from annotation.judging import hits
from annotation.models import DeletedJudgment, HitKind, HitStatus, Judgment, Payment, Rates, Study, StudyState
from annotation.models.judgments import STEP_TIME_FIELDS
from annotation.models.prolific import SUBMISSION_TIMEOUT
from annotation.overview import progress
from annotation.payments import sheet

PACE_WINDOW = timedelta(days=7)
PACE_SAMPLE_SIZE = 500
MIN_SAMPLE_SIZE = 5  # judgments; fewer give no pace and no forecast


@dataclass(frozen=True)
class JudgingPace:
    judgments_per_hour: float | None = None  # of wall-clock time, idle periods included
    seconds_per_judgment: float | None = None  # of an assessor's active time
    hours_to_finish: float | None = None  # wall-clock; None unless the study is open
    work_hours_to_finish: float | None = None  # active time, summed over assessors
    finishes_at: datetime | None = None


@dataclass(frozen=True)
class StudyCost:
    cost_so_far: Decimal | None = None  # None if the study has no pay rates
    cost_to_finish: Decimal | None = None


def compute_pace(study: Study, remaining_count: int) -> JudgingPace:
    """Measure the latest `PACE_SAMPLE_SIZE` counted judgments that were made on this site."""
    now = timezone.now()
    judgments = Judgment.objects.counted().filter(study=study, batch=None).order_by("-pk")
    sample = list(judgments.values_list("finished_at", *STEP_TIME_FIELDS)[:PACE_SAMPLE_SIZE])
    if len(sample) < MIN_SAMPLE_SIZE:
        return JudgingPace()
    seconds = sum(ms or 0 for _, *step_times in sample for ms in step_times) / len(sample) / 1000
    recent_times = [time for time, *_ in sample if time and time > now - PACE_WINDOW]
    rate = hours = finishes_at = None
    if len(recent_times) >= MIN_SAMPLE_SIZE:
        # The earliest judgment starts the interval, so it is not one of the judgments made in it.
        interval = max(now - min(recent_times), timedelta(seconds=1))
        rate = (len(recent_times) - 1) / (interval / timedelta(hours=1))
    if not remaining_count:
        hours = 0.0
    elif rate and study.state == StudyState.OPEN:
        hours = remaining_count / rate
        finishes_at = now + timedelta(hours=min(hours, 1e7))  # a larger offset could overflow `datetime`
    return JudgingPace(rate, seconds, hours, remaining_count * seconds / 3600, finishes_at)


def compute_cost(study: Study, remaining_count: int) -> StudyCost:
    """Total the payment sheet, and price the remaining judgments at its cost per counted judgment."""
    rates = sheet.get_rates(study)
    has_rates = rates.reward or rates.hourly or rates.per_hit
    if not has_rates and not Payment.objects.filter(member__study=study).exists():
        return StudyCost()
    rows = sheet.build_payment_sheet(study)
    total = sum((row.rewards + max(row.bonus, row.paid) for row in rows), Decimal()).quantize(sheet.CENT)
    if not remaining_count:
        return StudyCost(total, Decimal("0.00"))
    paid_ids = [row.member.pk for row in rows]
    # Work that an admin deleted or reopened counted when it was paid for, and does not raise the unit cost.
    finished = Q(member__in=paid_ids, member__excluded=False, status=HitStatus.FINISHED, kind=HitKind.STUDY)
    was_counted = Q(late=False) | Q(shown_query__isnull=False) | Q(superseded__gt=0)
    stored = Judgment.stored.filter(finished, was_counted, batch=None)
    paid_count = stored.count() + DeletedJudgment.objects.filter(finished).count()
    if paid_count < MIN_SAMPLE_SIZE:
        return StudyCost(total)
    earned = sum((_compute_earned_pay(row, rates) for row in rows), Decimal())
    final_cost = earned * (paid_count + remaining_count) / paid_count
    return StudyCost(total, max(final_cost - total, rates.per_hit * remaining_count).quantize(sheet.CENT))


def _compute_earned_pay(row: sheet.PaymentRow, rates: Rates) -> Decimal:
    """Return the row's pay, with the reward of a submission in progress prorated by its finished HITs."""
    member, rewards = row.member, row.rewards
    latest = max(member.submissions.all(), key=lambda submission: submission.pk, default=None)
    if (
        latest
        and latest.is_open
        and not latest.outcome
        and latest.arrived_at > timezone.now() - SUBMISSION_TIMEOUT
        and member.allowance is not None
    ):
        batch_size = latest.prolific.batch
        unfinished_count = min(max(member.allowance - hits.count_finished_hits(member), 0), batch_size)
        rewards -= rates.reward * unfinished_count / batch_size
    return rewards + max(sheet.compute_bonus(rates, member, row.hits, row.active_ms, rewards), row.paid)


def get_status(study: Study) -> dict[str, Any]:
    """Return the JSON object that `status --json` prints."""
    counts = progress.compute_progress(study)
    pace, cost = compute_pace(study, counts.remaining), compute_cost(study, counts.remaining)
    return {
        "study": study.slug,
        "title": study.title,
        "state": "archived" if study.archived_at else study.state,
        "queries": counts.queries,
        "pairs": counts.pairs,
        "complete_pairs": counts.complete,
        "pairs_without_a_body": counts.without_body,
        "pairs_set_aside": counts.set_aside,
        "pairs_already_judged": counts.already_judged,
        "pairs_outside_sample": counts.outside_sample,
        "pairs_queued": counts.queued,
        "assessors": counts.assessors,
        "judgments_needed": counts.required,
        "judgments_done": counts.filled,
        "judgments_remaining": counts.remaining,
        **asdict(pace),
        "finishes_at": pace.finishes_at and pace.finishes_at.isoformat(timespec="seconds"),
        **{name: None if amount is None else float(amount) for name, amount in asdict(cost).items()},
    }


def format_hours(hours: float | None) -> str:
    """Format a duration in the largest unit of which it has at least two, and None as a dash."""
    if hours is None:
        return "–"
    if hours >= 48:
        return f"{round(hours / 24):,} days"
    return f"{round(hours)} hours" if hours >= 2 else f"{math.ceil(round(hours * 60, 6))} min"
