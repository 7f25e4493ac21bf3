"""The payment sheet: how long each assessor worked, and what they are owed."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from decimal import ROUND_CEILING, Decimal

from django.db.models import Count, Q, Sum
from django.db.models.functions import Coalesce
from django.utils import timezone

from annotation.judging.completion import FINISHED_BATCH_HIT
from annotation.models import DeletedJudgment, Member, Payment, Rates, Role, RoleChange, Study
from annotation.models.judgments import STEP_TIME_FIELDS, HitStatus, Judgment

CENT = Decimal("0.01")
_AMOUNT_COLUMNS = ["active_minutes", "rewards", "bonus", "hourly_rate", "paid", "due"]
COLUMNS = ["assessor", "name", "prolific_id", "excluded", "hits", *_AMOUNT_COLUMNS]
_HOUR_MS = 3_600_000


@dataclass(frozen=True)
class PaymentRow:
    member: Member
    participant: str  # the Prolific id, or empty
    hits: int
    active_ms: int
    rewards: Decimal
    bonus: Decimal  # the total, paid or not
    paid: Decimal

    @property
    def minutes(self) -> Decimal:
        return (Decimal(self.active_ms) / 60_000).quantize(CENT)

    @property
    def due(self) -> Decimal:
        return max(self.bonus - self.paid, Decimal()).quantize(CENT)

    @property
    def hourly_rate(self) -> Decimal | None:
        """Rewards and bonus per active hour."""
        earned = self.rewards + max(self.bonus, self.paid)
        return (earned * _HOUR_MS / self.active_ms).quantize(CENT) if self.active_ms else None


def get_rates(study: Study) -> Rates:
    """Return the study's pay rates, which are zero and unsaved until an admin sets them."""
    return Rates.objects.filter(study=study).first() or Rates(study=study)


def build_payment_sheet(study: Study) -> list[PaymentRow]:
    """Return a row for each member who has worked here as an assessor or has a Prolific submission."""
    rates, paid = get_rates(study), _sum_payments(study)
    work = _sum_payable_work(study)
    was_assessor = Q(role=Role.ASSESSOR) | Q(pk__in=RoleChange.objects.values("member"))
    assessors = study.members.filter(was_assessor, simulated=False, erased=False).order_by("pk")
    rows = []
    for member in assessors.prefetch_related("submissions__prolific"):
        submissions = list(member.submissions.all())
        if member.pk in work or submissions or member.retaken_ms:
            hits, active_ms = work.get(member.pk, (0, 0))
            active_ms += member.retaken_ms or 0
            screen_out_count = sum(submission.earns_screen_out_reward for submission in submissions)
            rewards = rates.reward * sum(submission.earns_reward for submission in submissions)
            rewards += rates.screen_out_reward * screen_out_count
            bonus = compute_bonus(rates, member, hits, active_ms, rewards)
            participant = submissions[0].participant if submissions else ""
            rows.append(PaymentRow(member, participant, hits, active_ms, rewards, bonus, paid[member.pk]))
    return rows


def compute_bonus(rates: Rates, member: Member, hit_count: int, active_ms: int, rewards: Decimal) -> Decimal:
    """Return the pay per HIT, or what raises `rewards` to the minimum hourly rate if that is more."""
    hit_pay = rates.per_hit * (0 if member.excluded else hit_count)
    return max(hit_pay, rates.hourly * active_ms / _HOUR_MS - rewards).quantize(CENT, ROUND_CEILING)


def _sum_payable_work(study: Study) -> dict[int, tuple[int, int]]:
    """Return each member's HIT count and active milliseconds, including judgments that an admin deleted."""
    stored = Judgment.stored.filter(study=study, batch=None).exclude(status=HitStatus.LEASED)
    deleted = DeletedJudgment.objects.filter(member__study=study)
    staff_work = _build_staff_work_filter(study)
    step_totals = {f"total_{name}": Sum(name, default=0) for name in STEP_TIME_FIELDS}
    work: dict[int, tuple[int, int]] = {}
    for rows in (
        stored.alias(worked_at=Coalesce("finished_at", "started_at", "member__joined_at")),
        deleted.alias(worked_at=Coalesce("finished_at", "member__joined_at")),
    ):
        by_member = rows.exclude(staff_work).values_list("member")
        sums = by_member.annotate(hit_count=Count("pk", filter=FINISHED_BATCH_HIT), **step_totals)
        for pk, hit_count, *step_times in sums:
            earlier_hit_count, earlier_ms = work.get(pk, (0, 0))
            work[pk] = earlier_hit_count + hit_count, earlier_ms + sum(step_times)
    return work


def _build_staff_work_filter(study: Study) -> Q:
    """Match rows whose `worked_at` lies in a period in which a promoted or demoted member was staff."""
    closed_periods = []
    open_periods: dict[int, Q] = {}
    for change in RoleChange.objects.filter(member__study=study):
        if change.was_staff:
            period = open_periods.pop(change.member_id, Q(member=change.member_id))
            closed_periods.append(period & Q(worked_at__lt=change.changed_at))
        else:
            open_periods[change.member_id] = Q(member=change.member_id, worked_at__gte=change.changed_at)
    return Q(*closed_periods, *open_periods.values(), _connector=Q.OR)


def format_row(row: PaymentRow) -> list[object]:
    """Return the row's cells in the order of `COLUMNS`."""
    member = row.member
    amounts = [row.minutes, row.rewards, row.bonus, row.hourly_rate, row.paid, row.due]
    rounded = [None if amount is None else amount.quantize(CENT) for amount in amounts]
    return [member.pseudonym, member.name, row.participant, member.excluded, row.hits, *rounded]


def format_bulk_bonuses(rows: list[PaymentRow]) -> str:
    """Return the `participant_id,amount` lines for Prolific's bulk bonus payment."""
    return "".join(f"{row.participant},{row.due}\n" for row in rows if row.participant and row.due)


def record_payments(study: Study, totals: Mapping[int, Decimal]) -> Decimal:
    """Raise each member's payments to `totals[pk]`, and return the sum added. The call is idempotent."""
    with study.lock_for_write(changes_results=False):
        paid, now = _sum_payments(study), timezone.now()
        payments = [
            Payment(member_id=pk, amount=totals[pk] - paid[pk], paid_at=now)
            for pk in study.members.values_list("pk", flat=True)
            if totals.get(pk, 0) > paid[pk]
        ]
        Payment.objects.bulk_create(payments)
    return sum((payment.amount for payment in payments), Decimal())


def list_recorded_payments(study: Study) -> list[tuple[datetime, int, Decimal]]:
    """Return the time, member count and total of each `record_payments` call, newest first."""
    payments = Payment.objects.filter(member__study=study).values_list("paid_at")
    return list(payments.annotate(Count("member"), Sum("amount")).order_by("-paid_at"))


def undo_payments(study: Study, paid_at: datetime) -> Decimal:
    """Delete the payments recorded at `paid_at` and return their total, which is 0 on a repeated call."""
    with study.lock_for_write(changes_results=False):
        payments = Payment.objects.filter(member__study=study, paid_at=paid_at)
        total = sum(payments.values_list("amount", flat=True), Decimal())
        payments.delete()
    return total


def _sum_payments(study: Study) -> defaultdict[int, Decimal]:
    sums = Payment.objects.filter(member__study=study).values_list("member").annotate(Sum("amount"))
    return defaultdict(Decimal, {pk: amount.quantize(CENT) for pk, amount in sums})
