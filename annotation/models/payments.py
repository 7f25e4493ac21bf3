"""Pay rates and recorded payments. Amounts are in the researcher's currency."""

from decimal import Decimal

from django.core.validators import MinValueValidator
from django.db import models
from django.utils import timezone

from annotation.models.people import Member
from annotation.models.studies import Study


def _build_rate_field(decimals: int) -> models.DecimalField[Decimal, Decimal]:
    return models.DecimalField(
        max_digits=5 + decimals, decimal_places=decimals, default=Decimal(), validators=[MinValueValidator(0)]
    )


class Rates(models.Model):
    study = models.OneToOneField(Study, models.CASCADE, related_name="+")
    reward = _build_rate_field(2)  # what Prolific itself pays for a submission
    screen_out_reward = _build_rate_field(
        2
    )  # the fixed reward that Prolific pays for a screened-out submission
    hourly = _build_rate_field(2)  # the minimum pay for an hour of active time
    per_hit = _build_rate_field(3)


class Payment(models.Model):
    """A bonus that an admin has recorded as paid, so that the next sheet leaves it out."""

    member = models.ForeignKey(Member, models.CASCADE, related_name="payments")
    amount = models.DecimalField(max_digits=14, decimal_places=2)
    paid_at = models.DateTimeField(default=timezone.now)  # equal for all payments that were recorded together
