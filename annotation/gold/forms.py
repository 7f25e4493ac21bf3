from typing import Any

from django import forms

from annotation.gold.grades import KIND_CHOICES
from annotation.gold.questions import MAX_QUESTIONS
from annotation.importers.forms import UploadField
from annotation.models import Study
from annotation.stale_forms import MergingForm


class GoldQuestionForm(MergingForm, forms.Form):
    def __init__(self, data: Any, study: Study, initial: dict[str, Any]) -> None:
        super().__init__(data, initial=initial)
        grades = [(label, grade["name"]) for label, grade in enumerate(study.grades)]
        checkboxes: dict[str, Any] = {
            "choices": grades,
            "coerce": int,
            "widget": forms.CheckboxSelectMultiple,
        }
        self.fields |= {
            "kind": forms.ChoiceField(label="Use as", choices=KIND_CHOICES),
            "utsb_accepted": forms.TypedMultipleChoiceField(
                label="Correct grades with the page", **checkboxes
            ),
            "uts_accepted": forms.TypedMultipleChoiceField(
                label="Correct grades from the snippet",
                required=False,
                help_text="Tick none to accept any.",
                **checkboxes,
            ),
            "feedback": forms.CharField(
                required=False,
                max_length=5000,
                widget=forms.Textarea({"rows": 3}),
                help_text="Why those grades are correct. Shown only in practice.",
            ),
        }
        if study.is_one_step:
            del self.fields["uts_accepted"]
            self.fields["utsb_accepted"].label = "Correct grades"

    def clean(self) -> None:
        super().clean()
        for name in {"uts_accepted", "utsb_accepted"} & self.cleaned_data.keys():
            self.cleaned_data[name] = sorted(set(self.cleaned_data[name]))


class GoldPickForm(forms.Form):
    count = forms.IntegerField(label="How many", min_value=1, max_value=MAX_QUESTIONS, initial=10)
    kind = forms.ChoiceField(label="Use as", choices=KIND_CHOICES)
    exact = forms.BooleanField(label="Accept only the agreed grade, not those next to it", required=False)


class GoldImportForm(forms.Form):
    file = UploadField(
        label="Table of gold questions",
        help_text="Columns: query_id, doc_id and utsb_accepted, such as “3 4”. Optional: uts_accepted, kind "
        "and feedback. A pair that is not in the study also needs its query and what assessors are to see.",
    )
    kind = forms.ChoiceField(label="Use rows without a kind as", choices=KIND_CHOICES)
