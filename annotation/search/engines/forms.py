"""The form for a search of the team's own engine. The `search` command validates its options with it too."""

from typing import Any

from django import forms

from annotation.importers.changed_results import KEEP, REJUDGE
from annotation.importers.forms import UploadField
from annotation.search.engines import ENGINE_NAMES
from annotation.search.engines.client import build_search_url
from annotation.search.engines.mapping import FieldMapping
from annotation.search.engines.templates import RequestTemplate
from jobs.errors import InputError

DEFAULT_DEPTH = 10
MAX_DEPTH = 200
EXAMPLE_TEMPLATE = '{"query": {"match": {"title": "{{query}}"}}}'


class ConfigurationNameField(forms.RegexField):
    def __init__(self, **options: Any) -> None:
        messages = {"invalid": "Use letters, digits, ., - and _."}
        super().__init__(r"^\w[\w.-]*$", max_length=60, strip=True, error_messages=messages, **options)


class LinesField(forms.Field):
    """An optional list of strings, shown with one on each line."""

    def __init__(self, **options: Any) -> None:
        super().__init__(required=False, widget=forms.Textarea({"rows": 3, "spellcheck": "false"}), **options)

    def prepare_value(self, value: Any) -> Any:
        return "\n".join(value) if isinstance(value, list) else value

    def to_python(self, value: Any) -> list[str]:
        return [line.strip() for line in (self.prepare_value(value) or "").splitlines() if line.strip()]


class FieldMappingField(LinesField):
    """The entries of a `FieldMapping`."""

    def __init__(self, default_text: str = "as in the last search, or else detected") -> None:
        help_text = (
            "NAME=SOURCE on each line. NAME is doc_id, title, url, snippet, body, image, or a further field "
            f"to show, as in price=offer.price. Empty: {default_text}."
        )
        super().__init__(label="Fields", help_text=help_text)

    def validate(self, value: Any) -> None:
        try:
            FieldMapping(value)
        except InputError as error:
            raise forms.ValidationError(str(error).replace("--field must", "Each must")) from None


class IndexSearchForm(forms.Form):
    name = ConfigurationNameField(
        label="Configuration name",
        help_text="Such as baseline. Each search adds a dated run under this name.",
    )
    engine = forms.ChoiceField(choices=ENGINE_NAMES)
    address = forms.CharField(
        label="Address of the index",
        max_length=500,
        help_text="Such as https://search.example.org/products. The operator must allow a private address, "
        "and sets any credentials.",
    )
    template = forms.CharField(
        label="Request template",
        widget=forms.Textarea({"rows": 8, "spellcheck": "false", "placeholder": EXAMPLE_TEMPLATE}),
        help_text='The JSON body of a search request, with "{{query}}" where the query goes.',
    )
    depth = forms.IntegerField(
        label="Results for each query", initial=DEFAULT_DEPTH, min_value=1, max_value=MAX_DEPTH
    )
    field = FieldMappingField()
    if_changed = forms.ChoiceField(
        label="If a known result has changed",
        required=False,
        choices={
            "": "Leave its stored text",
            KEEP: "Update it and keep its labels",
            REJUDGE: "Update it and judge it again",
        },
    )
    queries = forms.CharField(
        required=False,
        widget=forms.Textarea({"rows": 4}),
        help_text="One on each line. With none here and no file, the study's queries are sent.",
    )
    file = UploadField(
        label="Or a file of queries",
        required=False,
        help_text="One on each line, a table, TREC topics, or a Workbench query set.",
    )

    def clean(self) -> dict[str, Any]:
        data = self.cleaned_data
        if data.get("queries") and data.get("file"):
            self.add_error("queries", "Either type queries or choose a file.")
        for name, validate in [("address", build_search_url), ("template", RequestTemplate)]:
            try:
                if "engine" in data and name in data:
                    validate(data["engine"], data[name])
            except InputError as error:
                self.add_error(name, str(error))
        return data
