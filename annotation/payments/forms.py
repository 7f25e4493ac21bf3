from decimal import Decimal
from typing import Any

from django import forms

from annotation.models import Rates
from annotation.stale_forms import MergingForm


class RatesForm(MergingForm, forms.ModelForm):  # type: ignore[type-arg]
    class Meta:
        model = Rates
        fields = ["reward", "screen_out_reward", "hourly", "per_hit"]
        labels = {
            "reward": "Reward per submission",
            "screen_out_reward": "Screen-out reward",
            "hourly": "Minimum hourly rate",
            "per_hit": "Bonus per HIT",
        }
        help_texts = {
            "reward": "What Prolific itself pays.",
            "screen_out_reward": "Fixed in the screen-out code.",
            "hourly": "The bonus raises pay to this rate.",
            "per_hit": "Not for excluded assessors.",
        }

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["screen_out_reward"].required = False

    def clean_screen_out_reward(self) -> Decimal:
        return self.cleaned_data["screen_out_reward"] or Decimal()


class UndoPaymentForm(forms.Form):
    paid_at = forms.DateTimeField()
