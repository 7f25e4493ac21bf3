"""The settings of a run. The `judge` command validates its options with the same form."""

from dataclasses import fields
from typing import Any

from django import forms

from annotation.formats.errors import format_list
from annotation.label_sets.storing import require_free_name
from annotation.llm.config import JudgeConfig, JudgeRecord, RunOptions
from annotation.llm.loading import find_llm_label_set
from annotation.llm.prompts import build_default_prompt
from annotation.models import LabelSet, Study
from annotation.text.tokens import normalise_text
from jobs.errors import InputError

MAX_PROMPT_LENGTH = 100_000
MAX_CONCURRENCY = 256
_CONFIG_NAMES = {
    "model": "model",
    "prompt": "prompt",
    "temperature": "temperature",
    "max_page_chars": "page cut-off",
    "grade_count": "scale",
    "is_one_step": "protocol",
}
_PRICE_FIELDS = ["input_price", "output_price"]
_LIMIT_FIELDS = [*_PRICE_FIELDS, "max_cost"]


def get_default_prompt(study: Study) -> str:
    """Return the prompt that the study's current instructions and grades give."""
    return normalise_text(build_default_prompt(study.instructions, study.grades))


def require_same_config(label_set: LabelSet, config: JudgeConfig) -> None:
    """Raise InputError if `config` would mix two kinds of label in `label_set`."""
    stored = JudgeRecord.from_json(label_set.details).config
    changes = [text for name, text in _CONFIG_NAMES.items() if getattr(stored, name) != getattr(config, name)]
    if changes and label_set.labels.exists():
        raise InputError(
            f"The label set {label_set.name} was made with a different {format_list(changes)}. "
            "Keep its settings to resume it, or give another name."
        )


class JudgeForm(forms.Form):
    model = forms.CharField(max_length=200, required=False, help_text="Its name at the endpoint.")
    name = forms.CharField(
        label="Name of the label set",
        max_length=100,
        required=False,
        help_text="Leave it empty to use the model's name. The name of an earlier run resumes that run.",
    )
    prompt = forms.CharField(
        max_length=MAX_PROMPT_LENGTH,
        required=False,
        widget=forms.Textarea({"rows": 14}),
        help_text="Made from the study's instructions and grades. Qrelab adds the pair and answer format.",
    )
    input_price = forms.FloatField(label="Price of input ($ per million tokens)", min_value=0, required=False)
    output_price = forms.FloatField(
        label="Price of output ($ per million tokens)", min_value=0, required=False
    )
    max_cost = forms.FloatField(label="Cap on the cost ($)", min_value=0, required=False)
    max_tokens = forms.IntegerField(label="Cap on tokens", min_value=1, required=False)
    judged_only = forms.BooleanField(label="Only the pairs that people have judged", required=False)
    max_pairs = forms.IntegerField(
        label="Only the first N pairs", min_value=1, max_value=10**9, required=False
    )
    max_page_chars = forms.IntegerField(
        label="Page cut-off (characters)", min_value=1, max_value=10**7, required=False
    )
    temperature = forms.FloatField(min_value=0, max_value=2, required=False)
    max_output_tokens = forms.IntegerField(label="Output tokens per answer", min_value=1, required=False)
    concurrency = forms.IntegerField(
        label="Concurrent requests", min_value=1, max_value=MAX_CONCURRENCY, required=False
    )
    timeout = forms.FloatField(label="Timeout (seconds)", min_value=0.1, max_value=3600, required=False)

    def __init__(self, study: Study, data: Any = None, **options: Any) -> None:
        super().__init__(data, **options)
        self._study = study

    @property
    def limit_fields(self) -> list[forms.BoundField]:
        return [self[name] for name in _LIMIT_FIELDS]

    @property
    def advanced_fields(self) -> list[forms.BoundField]:
        return [field for field in self if field.name not in ["model", "name", "prompt", *_LIMIT_FIELDS]]

    def clean_prompt(self) -> str:
        return normalise_text(self.cleaned_data["prompt"])

    def clean(self) -> dict[str, Any]:
        """Set `label_set_name`, `config` and `options`. An empty field takes the stored value or default."""
        if self.errors:
            return self.cleaned_data
        study = self._study
        supplied = {name: value for name, value in self.cleaned_data.items() if value not in (None, "")}
        self.label_set_name: str = supplied.get("name") or supplied.get("model", "")
        self._label_set = find_llm_label_set(study, self.label_set_name)
        stored = self._label_set.details if self._label_set else {}
        hit = {"grade_count": len(study.grades), "is_one_step": study.is_one_step}
        is_prompt_usable = all(stored.get(name) == value for name, value in hit.items())
        values = stored | ({} if is_prompt_usable else {"prompt": get_default_prompt(study)}) | supplied | hit
        if "model" not in values:
            raise forms.ValidationError({"model": "Give the model's name."})
        if not supplied.keys() & _PRICE_FIELDS and stored.get("model") == values["model"]:
            supplied |= {
                name: price for name in _PRICE_FIELDS if (price := stored["options"][name]) is not None
            }
        price_count = len(supplied.keys() & _PRICE_FIELDS)
        if price_count == 1 or ("max_cost" in supplied and not price_count):
            missing = "output_price" if "input_price" in supplied else "input_price"
            raise forms.ValidationError({missing: "A cost needs the prices of both input and output."})
        self.config = JudgeConfig(**_select_fields(JudgeConfig, values))
        self.options = RunOptions(**_select_fields(RunOptions, supplied))
        return self.cleaned_data

    def require_usable_name(self) -> None:
        """Raise InputError unless `label_set_name` is free, or names a set that these settings can resume."""
        if self._label_set:
            require_same_config(self._label_set, self.config)
        else:
            require_free_name(self._study, self.label_set_name)


def _select_fields(target: type[JudgeConfig | RunOptions], values: dict[str, Any]) -> dict[str, Any]:
    return {field.name: values[field.name] for field in fields(target) if field.name in values}
