"""The forms that create and set up a study."""

from typing import Any

from django import forms
from django.utils.text import slugify

from annotation.formats.result_fields import find_field_name
from annotation.importers.forms import NameListField
from annotation.models import Study
from annotation.models.studies import StudyProtocol
from annotation.stale_forms import MergingForm
from annotation.studies import MAX_OVERLAP, require_free_slug
from annotation.study_settings.texts import are_grade_names_frozen, has_answers, is_protocol_frozen
from annotation.wording import MAX_GRADES, MIN_GRADES, Grade
from jobs.errors import InputError

MAX_COUNT = 1_000_000
_OVERLAP_HELP = "How many assessors judge each pair."
_PAGE_VIEWS = {
    "reader,original": "Reader view and original layout",
    "original,reader": "Original layout and reader view",
    "reader": "Reader view, with images",
    "original": "Original layout only",
    "text": "Text only, without images",
}


class PercentField(forms.FloatField):
    """A fraction that is displayed and entered as a percentage."""

    def __init__(self, **options: Any) -> None:
        super().__init__(min_value=0, max_value=100, **options)

    def prepare_value(self, value: Any) -> Any:
        return f"{value * 100:.10g}" if isinstance(value, int | float) else value

    def clean(self, value: Any) -> float:
        return float(super().clean(value)) / 100


class TextareaField(forms.CharField):
    """A multi-line text field that normalises CRLF to LF."""

    def __init__(self, *, rows: int, **options: Any) -> None:
        super().__init__(widget=forms.Textarea({"rows": rows, "dir": "auto"}), **options)

    def to_python(self, value: Any) -> str:
        return (super().to_python(value) or "").replace("\r\n", "\n")


def _build_count_field(label: str, help_text: str, limit: int = MAX_COUNT, **options: Any) -> forms.Field:
    return forms.IntegerField(label=label, help_text=help_text, min_value=1, max_value=limit, **options)


def _build_protocol_field() -> forms.Field:
    return forms.ChoiceField(
        required=False,
        choices=StudyProtocol.choices,
        help_text="One step suits passages and products. It is fixed once there are labels.",
    )


class PageViewsField(forms.ChoiceField):
    """One select for `Study.page_views`, whose value is a list."""

    def prepare_value(self, value: Any) -> Any:
        return ",".join(value) if isinstance(value, list) else value

    def clean(self, value: Any) -> list[str]:
        return str(super().clean(self.prepare_value(value))).split(",")


class ScaleForm(forms.Form):
    grades = forms.IntegerField(
        label="Number of grades",
        min_value=MIN_GRADES,
        max_value=MAX_GRADES,
        initial=5,
        help_text=f"From {MIN_GRADES} to {MAX_GRADES}. It is fixed once there are labels.",
    )


class NewStudyForm(ScaleForm):
    title = forms.CharField(max_length=200, help_text="Assessors see it.")
    slug = forms.SlugField(
        label="Short name (optional)",
        max_length=60,
        required=False,
        help_text="For URLs and commands. It is made from the title unless you give one.",
    )
    overlap = _build_count_field("Overlap", _OVERLAP_HELP, MAX_OVERLAP, initial=3)
    protocol = _build_protocol_field()
    field_order = ["title", "slug", "protocol"]

    def clean_protocol(self) -> str:
        return str(self.cleaned_data["protocol"] or StudyProtocol.TWO_STEP)

    def clean_slug(self) -> str:
        slug: str = self.cleaned_data["slug"] or slugify(self.cleaned_data.get("title", ""))[:60]
        if not slug and "title" in self.cleaned_data:
            raise forms.ValidationError("This title has no Latin letters or digits, so give a short name.")
        if slug:
            try:
                require_free_slug(slug)
            except InputError as error:
                raise forms.ValidationError(str(error)) from error
        return slug


class StudySettingsForm(MergingForm, forms.ModelForm):  # type: ignore[type-arg]
    protocol = _build_protocol_field()
    page_views = PageViewsField(
        choices=_PAGE_VIEWS,
        help_text="For fetched and saved pages. Pages added while it is Text only keep no images or layout.",
    )
    result_fields = NameListField(
        label="Fields on a result's card",
        required=False,
        help_text="In order, separated by commas. Once there are labels, only the order can change.",
    )
    overlap = _build_count_field("Overlap", _OVERLAP_HELP, MAX_OVERLAP, initial=3)
    overlap_share = PercentField(
        label="Pairs with that overlap (%)", help_text="A random sample. The other pairs get one assessor."
    )
    assessor_cap = _build_count_field("Maximum HITs per assessor", "Empty for no cap.", required=False)
    query_cap = _build_count_field("Maximum HITs per assessor and query", "Empty for no cap.", required=False)
    lease_minutes = _build_count_field(
        "Lease (minutes)", "The time until an idle HIT is reassigned.", 24 * 60
    )
    allow_seen = forms.BooleanField(
        label="Assign pairs whose page the assessor has already seen",
        required=False,
        help_text="It lets more pairs be finished, but those snippet labels are not blind. They are marked.",
    )
    gold_share = PercentField(
        label="Gold questions (% of HITs)", help_text="Mixed in unmarked, while any remain."
    )
    pass_mark = PercentField(label="Pass mark (%)", help_text="For the qualification round, if there is one.")
    join_limit = _build_count_field("Joins per hour and IP address", "Raise it for a class on one network.")

    class Meta:
        model = Study
        fields = [
            "title",
            "overlap",
            "overlap_share",
            "assessor_cap",
            "query_cap",
            "lease_minutes",
            "allow_seen",
            "gold_share",
            "pass_mark",
            "join_limit",
            "protocol",
            "page_views",
            "result_fields",
        ]

    def __init__(self, data: Any = None, *, instance: Study) -> None:
        super().__init__(data, instance=instance)
        # A disabled field keeps its stored value.
        for name in ("protocol", "page_views", "result_fields"):
            self.fields[name].disabled = self.is_bound and name not in data
        if not self.is_bound:
            self.fields["protocol"].disabled = is_protocol_frozen(instance)

    def clean_protocol(self) -> str:
        protocol: str = self.cleaned_data["protocol"] or self.instance.protocol
        if protocol != self.instance.protocol and is_protocol_frozen(self.instance):
            raise forms.ValidationError(
                f"The study has {self.instance.protocol} labels, so it stays that way."
            )
        return protocol

    def clean_result_fields(self) -> list[str]:
        study = self.instance
        names = [find_field_name(name, study.result_fields) for name in self.cleaned_data["result_fields"]]
        for name in names:
            if name not in study.result_fields and not study.pairs.filter(fields__has_key=name).exists():
                raise forms.ValidationError(
                    f"No result has a field “{name}”. Import it as a further column first."
                )
        if set(names) != set(study.result_fields) and has_answers(study):
            raise forms.ValidationError(
                f"Judging has started, so only the order can change: {', '.join(study.result_fields)}."
            )
        return names


class ConsentForm(forms.Form):
    version = forms.IntegerField(widget=forms.HiddenInput)
    text = TextareaField(
        label="Consent text",
        rows=14,
        max_length=50_000,
        required=False,
        help_text="In Markdown. After a change, everyone is asked again. If empty, no one is asked.",
    )


class InstructionsForm(forms.Form):
    version = forms.IntegerField(widget=forms.HiddenInput)
    text = TextareaField(
        label="Instructions", rows=18, max_length=50_000, help_text="In Markdown, without images."
    )

    def __init__(self, data: Any, study: Study) -> None:
        super().__init__(data, initial={"version": study.instructions_version, "text": study.instructions})
        self.is_frozen, self.labels = are_grade_names_frozen(study), range(len(study.grades))
        posted, top = data or {}, study.top_grade
        if "name_0" in posted and (f"name_{top + 1}" in posted or f"name_{top}" not in posted):
            # The form was rendered for another scale. Keep its text, but not its grades.
            stored = {f"{part}_{n}": grade[part] for n, grade in enumerate(study.grades) for part in grade}
            self.data = {name: data[name] for name in data} | stored
        for label, grade in enumerate(study.grades):
            parts = {
                "name": forms.CharField(label="Name", max_length=30, disabled=self.is_frozen),
                "description": TextareaField(label="Description", rows=2, max_length=1000, required=False),
                "example": TextareaField(label="Example", rows=2, max_length=1000, required=False),
            }
            for part, field in parts.items():
                self.fields[f"{part}_{label}"], self.initial[f"{part}_{label}"] = field, grade[part]

    @property
    def grade_fields(self) -> list[list[forms.BoundField]]:
        return [[self[f"{part}_{label}"] for part in Grade.__annotations__] for label in self.labels]

    def get_grades(self) -> list[Grade]:
        """Return the validated grades, worst first."""
        data = self.cleaned_data
        return [
            Grade(name=data[f"name_{n}"], description=data[f"description_{n}"], example=data[f"example_{n}"])
            for n in self.labels
        ]

    def clean(self) -> None:
        names = [] if self.errors else [grade["name"].casefold() for grade in self.get_grades()]
        if len(set(names)) < len(names):
            raise forms.ValidationError("Grade names must be unique, ignoring case.")
