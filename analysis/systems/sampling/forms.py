"""The form that previews and draws a wave."""

from typing import Any

from django import forms

from analysis.systems.runs import list_systems
from analysis.systems.sampling.config import DEFAULT_MEASURE, MAX_BUDGET, MAX_SEED, DrawOptions
from analysis.systems.sampling.predictions import list_prediction_choices
from annotation.models import Study


class DrawForm(forms.Form):
    budget = forms.IntegerField(
        min_value=1,
        max_value=MAX_BUDGET,
        initial=500,
        help_text="The number of pairs that people will judge in this wave.",
    )
    measure = forms.CharField(max_length=100, help_text="DCG, P or RBP, as in DCG@10 or P(rel=2)@10.")
    predictions = forms.ChoiceField(
        required=False, help_text="Good predictions narrow the intervals. Bad ones cannot bias the estimates."
    )
    seed = forms.IntegerField(
        min_value=0,
        max_value=MAX_SEED,
        initial=0,
        help_text="On the same study, the same seed draws the same pairs.",
    )
    runs = forms.MultipleChoiceField(
        required=False, widget=forms.CheckboxSelectMultiple, help_text="Tick none to draw for all."
    )

    def __init__(self, study: Study, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        choices = list_prediction_choices(study)
        measure, details = study.sample_waves.values_list("measure", "details").last() or (
            DEFAULT_MEASURE,
            {},
        )
        previous = details.get("predictions", "")
        self.initial.update(measure=measure, predictions=previous)
        # An empty choice means the last wave's predictions, so it is offered only if there were none.
        choices = choices if previous in dict(choices) else [("", "None"), *choices]
        names = sorted((system.name for system in list_systems(study)), key=str.casefold)
        self.fields["predictions"].choices = choices  # type: ignore[attr-defined]
        self.fields["runs"].choices = [(name, name) for name in names]  # type: ignore[attr-defined]

    def build_options(self) -> DrawOptions:
        """Return the options of a valid form."""
        values: dict[str, Any] = {**self.cleaned_data, "runs": tuple(self.cleaned_data["runs"])}
        return DrawOptions(**values)
