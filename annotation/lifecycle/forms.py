"""The forms that remove or correct data, and that rename or clone a study."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django import forms

from annotation.formats import limits
from annotation.models import Study
from annotation.stale_forms import MergingForm
from jobs.errors import InputError


@contextmanager
def catch_input_error(form: forms.Form, field: str | None = None) -> Iterator[None]:
    """Add the message of an InputError to the errors of `form`, instead of raising it."""
    try:
        yield
    except InputError as error:
        form.add_error(field, str(error))


class ConfirmationForm(forms.Form):
    def __init__(self, data: Any, study: Study, *, is_required: bool) -> None:
        super().__init__(data)
        if is_required:
            self.fields["confirm"] = forms.CharField(
                label=f"Type {study.slug} to confirm",
                widget=forms.TextInput({"autocomplete": "off", "autocapitalize": "none"}),
            )


class QueryForm(MergingForm, forms.Form):
    text = forms.CharField(
        label="Query", max_length=limits.MAX_TEXT_LENGTH, widget=forms.Textarea({"rows": 2, "dir": "auto"})
    )
    reopen = forms.BooleanField(
        label="Judge its pairs again",
        required=False,
        initial=False,
        help_text="For a change of meaning. Judgments given for an earlier text are kept and paid, but "
        "marked late and left out of the results. Each pair then needs assessors who have not judged it.",
    )


class RenameForm(forms.Form):
    slug = forms.SlugField(label="Short name", max_length=60, help_text="Its former URLs keep working.")


class CloneForm(forms.Form):
    title = forms.CharField(label="Title of the clone", max_length=200)
    slug = forms.SlugField(label="Short name of the clone", max_length=60)
    with_pairs = forms.BooleanField(label="Copy all its pairs too", required=False)
