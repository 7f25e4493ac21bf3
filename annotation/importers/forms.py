"""The upload forms. Their fields are the arguments of an importer."""

from typing import Any

from django import forms
from django.core.files.uploadedfile import UploadedFile

from annotation.formats import limits
from annotation.formats.options import parse_column_mapping
from annotation.formats.result_fields import parse_field_names
from annotation.importers.changed_results import KEEP, REFUSE, REJUDGE
from annotation.importers.collections import DEFAULT_POOL_DEPTH, MAX_POOL_DEPTH
from annotation.models.labels import MAX_SET_GRADES, LabelSource
from jobs.errors import InputError

_ENCODINGS = {
    "utf-8": "UTF-8",
    "utf-16-le": "UTF-16",
    "cp1252": "Western European (Windows-1252)",
    "mac-roman": "Western European (Mac)",
    "cp850": "Western European (DOS)",
    "cp1250": "Central European (Windows-1250)",
    "iso8859-2": "Central European (ISO 8859-2)",
    "cp1257": "Baltic (Windows-1257)",
    "cp1251": "Cyrillic (Windows-1251)",
    "koi8-r": "Cyrillic (KOI8-R)",
    "cp1253": "Greek (Windows-1253)",
    "cp1254": "Turkish (Windows-1254)",
    "cp1255": "Hebrew (Windows-1255)",
    "cp1256": "Arabic (Windows-1256)",
    "cp874": "Thai (Windows-874)",
    "cp1258": "Vietnamese (Windows-1258)",
    "cp932": "Japanese (Shift-JIS)",
    "euc-jp": "Japanese (EUC-JP)",
    "gb18030": "Simplified Chinese (GBK, GB18030)",
    "big5hkscs": "Traditional Chinese (Big5)",
    "cp949": "Korean (EUC-KR, Windows-949)",
}


def _validate_upload_size(file: UploadedFile[Any]) -> None:
    if (file.size or 0) > limits.MAX_UPLOAD_BYTES:
        raise forms.ValidationError(f"{file.name} is too large to upload. Gzip it, or use the command.")


class UploadField(forms.FileField):
    default_validators = [_validate_upload_size]


class _MultipleFileInput(forms.FileInput):
    allow_multiple_selected = True


class MultipleUploadField(UploadField):
    """A file field whose value is a list."""

    widget = _MultipleFileInput

    def clean(self, data: Any, initial: Any = None) -> Any:
        if initial and not data:
            return initial
        clean_one = super().clean
        return [file for file in (clean_one(upload) for upload in data or [None]) if file]


class _ColumnsField(forms.Field):
    """NAME=SOURCE strings, from one <select> for each column of the file."""

    widget = forms.MultipleHiddenInput

    def to_python(self, value: Any) -> list[str]:
        try:
            return [mapping for mapping in value or () if mapping and parse_column_mapping(mapping)]
        except InputError:
            raise forms.ValidationError("Choose each column's name from its list.") from None


class ReadOptionsForm(forms.Form):
    """The arguments of `options.use_read_options`, which every upload shares."""

    encoding = forms.ChoiceField(
        required=False, choices={"": "Detect", **_ENCODINGS}, help_text="For text files that are not UTF-8."
    )
    columns = _ColumnsField(required=False)


def _make_grade_count_field(label: str) -> forms.IntegerField:
    hint = "4 for labels from 0 to 3. Needed only if the file's top label is not the study's."
    return forms.IntegerField(
        label=label, required=False, min_value=2, max_value=MAX_SET_GRADES, help_text=hint
    )


def make_change_field() -> forms.ChoiceField:
    """Return the form field for `--if-changed`."""
    return forms.ChoiceField(
        label="If a judged result has changed",
        required=False,
        choices={REFUSE: "Refuse the import", KEEP: "Keep its labels", REJUDGE: "Judge it again"},
        help_text="What each assessor saw stays on record.",
    )


class NameListField(forms.CharField):
    """Field names, separated by commas. Its value is a list."""

    def prepare_value(self, value: Any) -> Any:
        return ", ".join(value) if isinstance(value, list) else value

    def clean(self, value: Any) -> Any:
        try:
            return parse_field_names([super().clean(self.prepare_value(value))])
        except InputError as error:
            raise forms.ValidationError(str(error)) from error


class PairsUploadForm(forms.Form):
    file = UploadField(
        label="Table of pairs", help_text="CSV, TSV, Excel, JSON or JSON Lines, gzipped or not."
    )
    fields = NameListField(  # type: ignore[assignment]
        label="Further columns to show",
        required=False,
        help_text="In order, such as: price, brand. A column named image is the URL of the result's picture.",
    )
    if_changed = make_change_field()


class LabelsUploadForm(forms.Form):
    file = UploadField(label="Table of labels, or TREC qrels")
    name = forms.CharField(
        label="Label set",
        required=False,
        help_text="For qrels: a new or stored set. The default is reference.",
    )
    source = forms.ChoiceField(
        label="Labelled by",
        required=False,
        choices=[("", "People, unless the file or the stored set says otherwise"), *LabelSource.choices],
    )
    grades = _make_grade_count_field("Grades on the file's scale")
    missing = forms.CharField(label="Value that means no label", required=False, help_text="Such as -1.")
    add_pairs = forms.BooleanField(label="Add pairs that the study lacks, without text", required=False)
    skip_unknown = forms.BooleanField(label="Skip labels of pairs that the study lacks", required=False)
    replace = forms.BooleanField(label="Replace the set's stored labels", required=False)


class _RunOptionsForm(forms.Form):
    order_by = forms.ChoiceField(
        label="Order results by",
        required=False,
        choices={
            "": "Score, unless the ranks contradict it",
            "score": "Score, highest first",
            "rank": "Rank",
        },
        help_text="Choose the rank where the scores are distances.",
    )
    keep_own_id = forms.BooleanField(
        label="Keep a query's own document",
        required=False,
        help_text="In ArguAna a query is also a document. By default that result is left out, as in BEIR.",
    )


class CollectionUploadForm(_RunOptionsForm):
    topics = UploadField(required=False, help_text="TREC topics, or a table of ids and queries.")
    documents = MultipleUploadField(
        required=False, help_text="JSON Lines, a table or TREC text. Only pooled ones are kept."
    )
    qrels = UploadField(required=False, help_text="Optional. They become the label set reference.")
    qrels_grades = _make_grade_count_field("Grades on the qrels' scale")
    beir = UploadField(label="Zip archive", required=False)
    split = forms.RegexField(r"^[\w-]+$", initial="test", help_text="Its qrels select the queries.")
    ir_dataset = forms.CharField(
        label="Name", required=False, help_text="Such as cranfield. The worker downloads it."
    )
    runs = MultipleUploadField(
        label="Runs", required=False, help_text="TREC runs or tables. With none, the built-in BM25 makes one."
    )
    depth = forms.IntegerField(
        initial=DEFAULT_POOL_DEPTH,
        min_value=1,
        max_value=MAX_POOL_DEPTH,
        help_text="Results for each query of a run.",
    )

    def get_sections(self) -> list[tuple[str, list[forms.BoundField]]]:
        """Return the title and fields of each section of the page."""
        names = {
            "Topics and documents": ["topics", "documents", "qrels", "qrels_grades"],
            "Or a BEIR collection": ["beir", "split"],
            "Or one from ir_datasets": ["ir_dataset"],
            "The pool": ["runs", "depth", "order_by", "keep_own_id"],
        }
        return [(title, [self[name] for name in fields]) for title, fields in names.items()]


class RunsUploadForm(_RunOptionsForm):
    runs = MultipleUploadField(label="Runs", help_text="TREC runs or tables. Each is named after its file.")
    qrels = UploadField(required=False, help_text="TREC qrels or a table, unless the study has its labels.")
    qrels_grades = _make_grade_count_field("Grades on the qrels' scale")
    field_order = ["runs", "qrels", "qrels_grades"]
