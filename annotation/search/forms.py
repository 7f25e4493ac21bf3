"""Forms for searches and saved responses. The `search` command validates its options with the same form."""

from typing import Any

from django import forms

from annotation.importers.forms import MultipleUploadField, UploadField
from annotation.search.engines.forms import (
    DEFAULT_DEPTH,
    MAX_DEPTH,
    ConfigurationNameField,
    FieldMappingField,
)


class SearchEngineForm(forms.Form):
    engine = forms.ChoiceField(
        choices=[("searxng", "SearXNG"), ("brave", "Brave")],
        help_text="Brave needs the operator to set QRELAB_BRAVE_KEY, and a plan that allows storing results.",
    )
    address = forms.CharField(
        label="Address of the SearXNG instance",
        required=False,
        max_length=500,
        help_text="Such as https://search.example.org. The operator must allow a private address.",
    )
    depth = forms.IntegerField(
        label="Results for each query", initial=DEFAULT_DEPTH, min_value=1, max_value=MAX_DEPTH
    )
    language = forms.RegexField(
        r"^[A-Za-z]{2,3}(-[A-Za-z]{2,4})?$", required=False, help_text="Optional: a code such as en or de."
    )

    def clean_address(self) -> str:
        address: str = self.cleaned_data["address"] if self.cleaned_data.get("engine") == "searxng" else ""
        if "@" in address or "?" in address:
            raise forms.ValidationError("Leave out any password or parameter, since the address is stored.")
        if self.cleaned_data.get("engine") == "searxng" and not address.startswith(("http://", "https://")):
            raise forms.ValidationError("SearXNG needs its instance's address, with http:// or https://.")
        return address


class SearchForm(SearchEngineForm):
    queries = forms.CharField(
        required=False, widget=forms.Textarea({"rows": 6}), help_text="One on each line."
    )
    file = UploadField(
        label="Or a file of queries",
        required=False,
        help_text="One on each line, TREC topics, or a table with query, and perhaps query_id.",
    )
    field_order = ["queries", "file"]

    def clean(self) -> dict[str, Any]:
        if bool(self.cleaned_data.get("queries")) == bool(self.cleaned_data.get("file")) and not self.errors:
            self.add_error("queries", "Either type queries or choose a file.")
        return self.cleaned_data


class SavedResponsesForm(forms.Form):
    reads_tables = False
    files = MultipleUploadField(  # type: ignore[assignment]
        label="Responses", help_text="JSON as the engine sent it, or JSON Lines of many responses."
    )
    depth = forms.IntegerField(
        label="Last rank to keep", required=False, min_value=1, help_text="Leave it empty to keep all."
    )
    name = ConfigurationNameField(
        label="Configuration name", required=False, help_text="The responses become a dated run of this name."
    )
    field = FieldMappingField()
    queries = UploadField(
        required=False, help_text="In the order of the responses. Needed unless each has a key “query”."
    )

    def get_sections(self) -> list[tuple[str, list[forms.BoundField]]]:
        """Return the title and fields of each section of the page."""
        return [
            ("Files", [self["files"], self["depth"]]),
            ("For OpenSearch, Elasticsearch and Solr", [self["name"], self["field"], self["queries"]]),
        ]
