"""A result's structured fields, such as a price or a brand, in display order and as text."""

from collections.abc import Mapping, Sequence


def list_fields(fields: Mapping[str, str] | None, names: Sequence[str]) -> list[tuple[str, str]]:
    """Return (label, value) for each of `names` that has a value in `fields`, in the order of `names`."""
    values = fields or {}
    return [(format_field_label(name), values[name]) for name in names if values.get(name)]


def format_field_label(name: str) -> str:
    """Return the label of a field: `rating_count` becomes `Rating count`, and `SKU` is unchanged."""
    label = name.replace("_", " ").strip() or name
    return label.capitalize() if label.islower() else label


def format_fields(fields: Mapping[str, str] | None, names: Sequence[str]) -> str:
    """Return the text that rankers and LLMs read for `Pair.fields` and `Study.result_fields`.

    Each field is a line such as `Brand: Acme`. The text is empty if no field is shown.
    """
    return "\n".join(f"{label}: {value}" for label, value in list_fields(fields, names))
