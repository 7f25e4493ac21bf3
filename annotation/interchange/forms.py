"""The upload forms for files of Quepid and of the Workbench."""

from django import forms

from annotation.importers.forms import UploadField
from annotation.models import LabelSource
from annotation.search.engines.forms import FieldMappingField, LinesField


class WorkbenchUploadForm(forms.Form):
    file = UploadField(label="Query set or judgment list", help_text="JSON, as you upload or retrieve it.")
    name = forms.CharField(label="Label set", required=False, help_text="Empty: the tool's name.")
    source = forms.ChoiceField(
        label="Who rated",
        required=False,
        choices={"": "People, unless the file says", LabelSource.MODEL: "A model"},
    )
    scale = forms.CharField(
        label="Possible ratings",
        required=False,
        help_text="Worst first, such as 1,2,3,4. Needed unless the ratings span the study's grades.",
    )
    round = forms.BooleanField(label="Round other ratings to the nearest", required=False)
    replace = forms.BooleanField(label="Replace the set's stored labels", required=False)


class QuepidUploadForm(WorkbenchUploadForm):
    file = UploadField(label="Ratings, judgements or a book", help_text="CSV, or JSON for a book.")
    model_judge = LinesField(
        label="AI judges",
        help_text="For judgements in CSV: the title of each model's column, one on each line.",
    )
    field = FieldMappingField(default_text="all fields of a book's documents")
