"""The options of the Systems pages, which live in the URL."""

from collections.abc import Sequence
from typing import Any

from django import forms
from django.http import QueryDict

from analysis.stats.measure_specs import FAMILIES, split_measures
from analysis.systems.config import DEFAULT_MEASURES, TEST_TITLES, ComparisonOptions
from analysis.systems.runs import System
from analysis.systems.sampling.predictions import list_prediction_choices
from annotation.aggregation import DEFAULT_METHOD, METHODS
from annotation.label_sets.loading import list_label_choices
from annotation.models import Study
from annotation.models.labels import HUMAN_SET_NAME
from annotation.sampling import is_sampled
from jobs.errors import InputError


class ComparisonForm(forms.Form):
    """Its `cleaned_data` has `options`. Names of sets and runs are validated by `compare_systems`."""

    data: QueryDict  # a mutable copy, so that a view can select a default

    labels = forms.CharField(required=False, widget=forms.Select)
    fallback = forms.CharField(
        label="Where those have no label",
        required=False,
        widget=forms.Select,
        help_text="A set on the same scale.",
    )
    measures = forms.CharField(
        required=False, help_text=f"{', '.join(FAMILIES)}, with a cut-off such as @10."
    )
    baseline = forms.CharField(required=False, widget=forms.Select)
    against = forms.CharField(label="Second label set", required=False, widget=forms.Select)
    predictions = forms.CharField(required=False, widget=forms.Select)
    test = forms.ChoiceField(
        choices={key: title.capitalize() for key, title in TEST_TITLES.items()}, required=False
    )
    threshold = forms.IntegerField(
        label="Lowest relevant grade", min_value=1, required=False, help_text="For AP, RR, P, R and Bpref."
    )
    gain = forms.ChoiceField(
        choices={"linear": "Linear", "exponential": "Exponential"},
        required=False,
        help_text="For nDCG and DCG.",
    )
    view = forms.ChoiceField(
        label="Labels given from",
        choices={"utsb": "The page (UTSB)", "uts": "URL, title and snippet (UTS)"},
        required=False,
    )
    aggregate = forms.ChoiceField(
        label="Aggregate judgments by",
        choices={"": f"{DEFAULT_METHOD} (default)"} | {method: method for method in METHODS},
        required=False,
    )
    unjudged_not_relevant = forms.BooleanField(
        label="Unjudged means not relevant",
        required=False,
        help_text="For sparse qrels. No verdict is withheld.",
    )
    runs = forms.Field(
        required=False, widget=forms.CheckboxSelectMultiple, help_text="Tick none to compare all."
    )

    def __init__(self, study: Study, data: QueryDict, systems: Sequence[System]) -> None:
        super().__init__(data.copy())
        self.label_choices = list_label_choices(study, "uts" if data.get("view") == "uts" else "utsb")
        names = [(name, name) for name in sorted((system.name for system in systems), key=str.casefold)]
        self.is_sampled = is_sampled(study)
        self._offers_views = not study.is_one_step or bool(list_label_choices(study, "uts"))
        choices = {
            "predictions": [("", "Default"), *(list_prediction_choices(study) if self.is_sampled else [])],
            "labels": self.label_choices,
            "fallback": [("", "Leave a hole"), *self.label_choices],
            "against": [("", "Choose a set"), *self.label_choices],
            "baseline": [("", "None: test all pairs"), *names],
            "runs": names,
        }
        for name, field_choices in choices.items():
            self.fields[name].widget.choices = field_choices
        self.fields["measures"].widget.attrs["placeholder"] = study.sample_waves.values_list(
            "measure", flat=True
        ).last() or " ".join(DEFAULT_MEASURES)
        self.fields["threshold"].widget.attrs["placeholder"] = "1"

    def clean(self) -> dict[str, Any]:
        fields = dict(self.cleaned_data)
        names = [fields.get("labels"), fields.pop("fallback", "")]
        fields["labels"] = list(dict.fromkeys(filter(None, names)))
        fields["measures"] = split_measures(fields.get("measures", ""))
        try:
            return self.cleaned_data | {"options": ComparisonOptions.from_json(fields)}
        except InputError as error:
            raise forms.ValidationError(str(error)) from error

    def format_errors(self) -> str:
        """Return the messages of all fields as one paragraph."""
        return " ".join(str(error) for errors in self.errors.values() for error in errors)

    def has_advanced_options(self) -> bool:
        """Return whether a collapsed field is set, and the table would not show that."""
        return bool(
            self.data.get("runs") or self.data.get("fallback") or self.data.get("unjudged_not_relevant")
        )

    def get_advanced_fields(self) -> list[forms.BoundField]:
        """Return the fields that are collapsed initially, without those that the study has no use for."""
        names = ["test", "threshold", "gain", *["fallback"] * (len(self.label_choices) > 1)]
        if self.data.get("view") == "uts" or HUMAN_SET_NAME in dict(self.label_choices):
            names += [*["view"] * self._offers_views, "aggregate"]
        return [self[name] for name in [*names, "unjudged_not_relevant"]]
