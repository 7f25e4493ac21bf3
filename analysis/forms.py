"""The form for a report's options, used by both the page and the command."""

import re
from typing import Any

from django import forms

from analysis.llm_loading import list_model_sets
from analysis.reports import DEFAULT_SETTINGS, format_run_title
from analysis.stats.run_names import validate_run_view
from annotation.label_sets.loading import list_label_choices
from annotation.models import Study
from annotation.stale_forms import MergingForm
from jobs.errors import InputError

MAX_CUTOFF_COUNT, MAX_CUTOFF = 4, 1000


class CutoffsField(forms.CharField):
    def prepare_value(self, value: Any) -> Any:
        return ", ".join(map(str, value)) if isinstance(value, list) else value


class ReportSettingsForm(MergingForm, forms.Form):
    k = CutoffsField(label="Cut-offs (k)", help_text="Such as 3, 10. Summaries quote the largest.")
    p = forms.FloatField(
        label="RBP persistence",
        help_text="The probability that the reader in rank-biased precision goes on to the next result.",
        widget=forms.NumberInput({"step": "any"}),
    )
    uts_run = forms.TypedChoiceField(
        label="UTS run (URL, title, snippet)", coerce=int, empty_value=None, required=False
    )
    utsb_run = forms.TypedChoiceField(
        label="UTSB run (the same, plus the body)",
        help_text="Imported runs can be compared too. Unless the two are the views of one ranking, the "
        "report names both and says nothing about the page.",
        coerce=int,
        empty_value=None,
        required=False,
    )
    labels = forms.ChoiceField(
        label="Label set",
        help_text="Runs are scored on this set alone. The other sections are about the study's judgments.",
        required=False,
    )
    llm = forms.ChoiceField(
        label="LLM judge",
        help_text="The model-labelled set to compare with the assessors. It needs the study's scale.",
        required=False,
    )
    partly_judged = forms.BooleanField(
        label="Include partly judged queries",
        help_text="Unjudged results gain nothing. A difference that they could reverse gets no verdict.",
        required=False,
    )
    unjudged_not_relevant = forms.BooleanField(
        label="Unjudged means not relevant",
        help_text="For sparse qrels that list only relevant results. Unjudged results withhold no verdict.",
        required=False,
    )

    def __init__(self, study: Study, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        runs = study.runs.filter(published=True).order_by("-pk")
        self.runs = {run.pk: format_run_title(run) for run in runs}
        self._run_views = {run.pk: run.view for run in runs}
        for name in ["uts_run", "utsb_run"]:
            field = self.fields[name]
            assert isinstance(field, forms.ChoiceField)
            field.choices = [("", "The newest ranking's"), *self.runs.items()]
        label_choices = list_label_choices(study)
        self._offer_sets("labels", "label set", "The study's judgments, or else its qrels", label_choices)
        model_choices = [(label_set.name, label_set.title) for label_set in list_model_sets(study)]
        self._offer_sets("llm", "model-labelled set", "The newest", model_choices)

    def _offer_sets(self, name: str, noun: str, default_title: str, choices: list[tuple[str, str]]) -> None:
        field = self.fields[name]
        assert isinstance(field, forms.ChoiceField)
        field.choices = [("", default_title), *choices]
        names = ", ".join(set_name for set_name, _ in choices) or "none yet"
        field.error_messages["invalid_choice"] = f"No {noun} named %(value)s has labels. Sets: {names}."

    def clean_k(self) -> list[int]:
        words = re.split(r"[\s,;]+", self.cleaned_data["k"].strip(" ,;"))
        cutoffs = sorted({int(word) if re.fullmatch("[0-9]{1,9}", word) else 0 for word in words})
        if cutoffs[0] < 1 or cutoffs[-1] > MAX_CUTOFF or len(cutoffs) > MAX_CUTOFF_COUNT:
            raise forms.ValidationError(
                f"Give up to {MAX_CUTOFF_COUNT} whole numbers from 1 to {MAX_CUTOFF}, such as 3, 10."
            )
        return cutoffs

    def clean_p(self) -> float:
        if not 0 < self.cleaned_data["p"] < 1:
            raise forms.ValidationError("Give a number between 0 and 1, such as 0.8.")
        return float(self.cleaned_data["p"])

    def clean(self) -> None:
        super().clean()
        first, second = self.cleaned_data.get("uts_run"), self.cleaned_data.get("utsb_run")
        if not self.errors and (bool(first) != bool(second) or (first and first == second)):
            raise forms.ValidationError("Choose two different runs, or leave both to the newest ranking.")
        for position, run_id in [("uts", first), ("utsb", second)]:
            if run_id:
                try:
                    validate_run_view(self.runs[run_id], self._run_views[run_id], position)
                except ValueError as error:
                    self.add_error(f"{position}_run", str(error))


def parse_report_settings(study: Study, options: dict[str, Any]) -> dict[str, Any]:
    """Return a report's settings from the options of the command or the API, which give runs by name."""
    fields = {name: options[name] for name in DEFAULT_SETTINGS}
    fields["k"] = " ".join(map(str, options["k"]))
    for view in ["uts", "utsb"]:
        if name := fields[f"{view}_run"]:
            fields[f"{view}_run"] = _find_run(study, name, view)
    form = ReportSettingsForm(study, fields)
    if not form.is_valid():
        field, errors = next(iter(form.errors.items()))
        raise InputError(f"{'' if field == '__all__' else f'--{field.replace("_", "-")}: '}{errors[0]}")
    return form.cleaned_data


def _find_run(study: Study, name: str, view: str) -> int:
    runs = study.runs.filter(published=True).order_by("pk")
    matches = [run for run in runs if format_run_title(run) == name]
    matches += runs.filter(name=name, view=view)
    if not matches:
        titles = ", ".join(repr(format_run_title(run)) for run in runs) or "none yet"
        raise InputError(f"The study has no run named {name!r}. Its runs: {titles}.")
    return matches[0].pk
