"""The pages' upload forms as API parameters, so that both accept exactly the same input."""

from typing import Any

from django import forms
from django.http import HttpRequest, QueryDict

from annotation.importers.forms import MultipleUploadField, NameListField, ReadOptionsForm
from annotation.search.engines.forms import LinesField
from qrelab.api.errors import FieldError
from qrelab.api.routing import reject_unknown_parameters

_BOOLEANS = {"true": "true", "1": "true", "false": "false", "0": "false"}  # to Django, "0" is checked


def build_form_class(page_form: type[forms.Form]) -> type[forms.Form]:
    """Return `page_form` with the read options that apply to it, and `preview`."""
    fields: dict[str, forms.Field | None] = {
        "preview": forms.BooleanField(label="Report without storing anything", required=False)
    }
    for name, attribute in [("encoding", "reads_text"), ("columns", "reads_tables")]:
        if not getattr(page_form, attribute, True):
            fields[name] = None  # removes an inherited field
    return type(page_form.__name__, (page_form, ReadOptionsForm), fields)


def parse_upload(request: HttpRequest, form_class: type[forms.Form]) -> dict[str, Any]:
    """Return the cleaned fields of a multipart request, or raise FieldError."""
    reject_unknown_parameters([*request.POST, *request.FILES], form_class.base_fields)
    data = QueryDict(mutable=True)
    for name, field in form_class.base_fields.items():
        data.setlist(name, _read_values(request, name, field))
    form = form_class(data, request.FILES)
    if not form.is_valid():
        raise FieldError({name: " ".join(map(str, messages)) for name, messages in form.errors.items()})
    return form.cleaned_data


def _read_values(request: HttpRequest, name: str, field: forms.Field) -> list[str]:
    """Return the values as a browser would send them. Refuse what a form would ignore or misread."""
    values, files = request.POST.getlist(name), request.FILES.getlist(name)
    if values if isinstance(field, forms.FileField) else files:
        expected = "an uploaded file, not text or a path" if values else "text, not a file"
        raise FieldError({name: f"Send {expected}."})
    if any("\0" in value for value in values):
        raise FieldError({name: "NUL characters are not allowed."})
    if len(values) + len(files) > 1 and not _is_list(field):
        raise FieldError({name: f"Send one value; got {len(values) + len(files)}."})
    if not values:
        return [] if field.initial is None else [str(field.initial)]
    if isinstance(field, forms.BooleanField):
        if (value := _BOOLEANS.get(values[0].lower())) is None:
            raise FieldError({name: "Send true or false."})
        return [value]
    if isinstance(field, LinesField | NameListField):
        return [("\n" if isinstance(field, LinesField) else ",").join(values)]
    return values


def _is_list(field: forms.Field) -> bool:
    is_repeated = isinstance(field.widget, forms.MultipleHiddenInput)
    return is_repeated or isinstance(field, MultipleUploadField | LinesField | NameListField)


def describe_form(form_class: type[forms.Form]) -> dict[str, Any]:
    """Return the OpenAPI request body of `form_class`."""
    names = sorted(form_class.base_fields, key=lambda name: name in ReadOptionsForm.base_fields)
    fields = {name: form_class.base_fields[name] for name in names}
    schema = {
        "type": "object",
        "properties": {name: _describe_field(field) for name, field in fields.items()},
        "required": [name for name, field in fields.items() if field.required and field.initial is None],
        "additionalProperties": False,
    }
    return {"required": True, "content": {"multipart/form-data": {"schema": schema}}}


def _describe_field(field: forms.Field) -> dict[str, Any]:
    schema: dict[str, Any]
    match field:
        case forms.FileField():
            schema = {"type": "string", "format": "binary"}
        case forms.BooleanField():
            schema = {"type": "boolean"}
        case forms.IntegerField():
            bounds = {"minimum": field.min_value, "maximum": field.max_value}
            schema = {"type": "integer"} | {key: bound for key, bound in bounds.items() if bound is not None}
        case forms.ChoiceField():
            schema = {"type": "string", "enum": [value for value, _ in field.choices if value]}  # type: ignore[misc, union-attr]
        case _:
            schema = {"type": "string"}
    schema = {"type": "array", "items": schema} if _is_list(field) else schema
    label = f"{field.label}. " if field.label else ""
    schema["description"] = f"{label}{field.help_text}".strip()
    if isinstance(field.widget, forms.MultipleHiddenInput):
        schema["description"] = "NAME=SOURCE reads NAME from the file's column SOURCE, as in doc_id=pid."
    return schema if field.initial is None else schema | {"default": field.initial}
