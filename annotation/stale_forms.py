"""A three-way merge for forms that edit stored values, so that a stale form cannot revert a newer change."""

import json
from contextlib import suppress
from decimal import Decimal
from typing import Any

from django import forms
from django.utils.crypto import salted_hmac

BASELINE_FIELD = "baseline"


class MergingForm(forms.BaseForm):
    """Keep the stored value of each field that the user did not edit; reject a field that both sides edited.

    Build the bound form with the values that are stored now, as `initial` or `instance`, and render its
    hidden field `baseline`. A subclass's `clean` must call `super().clean()` first.
    """

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.fields[BASELINE_FIELD] = forms.CharField(
            widget=forms.HiddenInput, required=False, initial=lambda: json.dumps(self._hash_stored_values())
        )

    def clean(self) -> dict[str, Any] | None:
        stored_hashes = self._hash_stored_values()
        baseline = dict(stored_hashes)
        with suppress(ValueError, TypeError):
            baseline |= json.loads(self.cleaned_data.pop(BASELINE_FIELD, ""))
        for name, value in list(self.cleaned_data.items()):
            submitted_hash = _hash_value(value)
            if stored_hashes[name] in (baseline[name], submitted_hash):
                continue
            if submitted_hash == baseline[name]:
                self.cleaned_data[name] = self.get_initial_for_field(self.fields[name], name)
            else:
                self.add_error(name, self._describe_conflict(name))
                baseline[name] = stored_hashes[name]
        # If the form is shown again, its next submission may replace the values that were reported.
        self.data = self.data.copy()  # type: ignore[attr-defined]
        self.data[self.add_prefix(BASELINE_FIELD)] = json.dumps(baseline)
        return super().clean()

    def _hash_stored_values(self) -> dict[str, str]:
        return {
            name: _hash_value(self.get_initial_for_field(field, name))
            for name, field in self.fields.items()
            if name != BASELINE_FIELD
        }

    def _describe_conflict(self, name: str) -> str:
        field = self.fields[name]
        stored_value = field.prepare_value(self.get_initial_for_field(field, name))
        is_plain = isinstance(field, forms.CharField | forms.IntegerField) and len(str(stored_value)) <= 200
        detail = f" to “{stored_value}”" if is_plain and stored_value not in (None, "") else ""
        return f"Someone else changed this{detail} while you were editing. Save again to replace their value."


def _hash_value(value: Any) -> str:
    """Return a keyed hash that is equal for a stored value and for its round trip through a form."""
    if isinstance(value, float | Decimal):
        value = f"{float(value):.10g}"
    elif isinstance(value, list):
        value = sorted(map(str, value))
    text = "" if value is None else str(value).replace("\r\n", "\n").strip()
    return salted_hmac("qrelab.form-baseline", text, algorithm="sha256").hexdigest()[:16]
