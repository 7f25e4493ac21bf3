"""An importer's form together with the read options and the files kept from an earlier attempt."""

from typing import Any

from django import forms
from django.core import signing
from django.http import HttpRequest
from django.utils.module_loading import import_string

from annotation.importers import uploads
from annotation.importers.forms import MultipleUploadField, ReadOptionsForm
from annotation.importers.uploads import StoredUpload
from annotation.models import Study
from jobs.models import Job

_SALT = "qrelab.kept-upload"


class UploadSubmission:
    """A form class that sets `reads_text` to False gets no field for the encoding."""

    def __init__(
        self,
        study: Study,
        form: forms.Form,
        read_options: ReadOptionsForm,
        stored_files: list[tuple[str, StoredUpload]],
    ) -> None:
        self.form, self.read_options = form, read_options
        self._signer, self._stored_files = _get_signer(study), stored_files
        self._header: dict[str, list[str]] = {}
        if not getattr(form, "reads_text", True):
            del read_options.fields["encoding"]
        for name, file in stored_files:
            is_list = isinstance(form.fields[name], MultipleUploadField)
            form.initial[name] = [*form.initial.get(name, []), file] if is_list else file

    @classmethod
    def from_request(
        cls, study: Study, form_class: type[forms.Form], request: HttpRequest
    ) -> UploadSubmission:
        """Return the submission in a POST request, or an empty one."""
        if request.method != "POST":
            return cls(study, form_class(), ReadOptionsForm(), [])
        form = form_class(request.POST, request.FILES)
        try:
            entries = list(map(_get_signer(study).unsign_object, request.POST.getlist("kept")))
        except signing.BadSignature:
            entries = []
        stored_files = [(name, StoredUpload(**file)) for name, file in entries if name in form.fields]
        return cls(study, form, ReadOptionsForm(request.POST), stored_files)

    @classmethod
    def from_job(cls, study: Study, job: Job) -> UploadSubmission | None:
        """Return the form as it was submitted for `job`, or None if a command queued the job."""
        if not (form_class := job.arguments.get("form_class")):
            return None
        options = job.arguments["options"]
        stored_files = [
            (name, StoredUpload(**file))
            for name, files in job.arguments["files"].items()
            for file in (files if isinstance(files, list) else [files])
        ]
        form = import_string(form_class)(initial=dict(options))
        submission = cls(study, form, ReadOptionsForm(initial=options), stored_files)
        submission._header = (job.result or {}).get("header", {})
        return submission

    def is_valid(self) -> bool:
        return all([self.form.is_valid(), self.read_options.is_valid()])

    def get_arguments(self) -> dict[str, Any]:
        """Return the importer's keyword arguments, with the read options that are set."""
        read_options = {name: value for name, value in self.read_options.cleaned_data.items() if value}
        return self.form.cleaned_data | read_options

    def get_files(self) -> list[tuple[str, Any]]:
        """Return each valid file, uploaded or kept, with the name of its field."""
        return [
            (name, file)
            for name, value in self.form.cleaned_data.items()
            if value and isinstance(self.form.fields[name], forms.FileField)
            for file in (value if isinstance(value, list) else [value])
        ]

    def store_files(self) -> None:
        """Store the valid files of an invalid submission, since a browser clears its file inputs."""
        self._stored_files = [
            (name, StoredUpload(**uploads.store_upload(file))) for name, file in self.get_files()
        ]
        for name, file in self._stored_files:
            self.form[name].initial = file  # removes the input's `required` attribute

    def get_flag_labels(self) -> dict[str, str]:
        """Return the label of the field for each command-line flag, and for each flag with a choice."""
        labels = {"--column": "Columns"}
        for field in [*self.form, *self.read_options.visible_fields()]:
            flag = "--" + field.name.replace("_", "-")
            labels[flag] = str(field.label)
            for value, text in getattr(field.field, "choices", ()):
                labels[f"{flag} {value}"] = f"{field.label}: {text}"
        return labels

    def get_kept_files(self) -> list[dict[str, str]]:
        """Return the name, field label and signed token of each file from an earlier attempt."""
        sign = self._signer.sign_object
        return [
            {"name": file.name, "label": str(self.form[name].label), "token": sign([name, vars(file)])}
            for name, file in self._stored_files
        ]

    def get_column_choices(self) -> list[tuple[str, list[tuple[str, str, bool]]]]:
        """Return each source column with its options, as (NAME=SOURCE, NAME, is selected)."""
        mappings = self.read_options["columns"].value() or ()
        selected = [mapping.partition("=")[::2] for mapping in mappings if mapping]
        sources = dict.fromkeys([*self._header.get("sources", ()), *(source for _, source in selected)])
        names = dict.fromkeys(["", *self._header.get("names", ()), *(name for name, _ in selected)])
        return [
            (source, [(f"{name}={source}", name, (name, source) in selected) for name in names])
            for source in sources
        ]


def _get_signer(study: Study) -> signing.Signer:
    return signing.Signer(salt=f"{_SALT}.{study.owner_key}")
