"""The forms that start scoring and experiments."""

from typing import Any

from django import forms

from ranking.config import DEFAULT_MODEL
from ranking.study.experiments import MAX_FOLDS
from ranking.training.config import TrainingConfig


class HubNameField(forms.RegexField):
    """A Hugging Face model name. Never a path: a page must not reach the server's directories."""

    def __init__(self, **options: Any) -> None:
        super().__init__(
            r"\A\w[\w.-]*(/\w[\w.-]*)?\Z",
            max_length=200,
            strip=True,
            error_messages={"invalid": "Give a name on Hugging Face, such as owner/model."},
            **options,
        )

    def to_python(self, value: Any) -> str:
        return (super().to_python(value) or "").removeprefix("https://huggingface.co/")


class RankForm(forms.Form):
    model = HubNameField(initial=DEFAULT_MODEL, help_text="Any cross-encoder on Hugging Face.")
    precision = forms.ChoiceField(
        choices=[("exact", "Exact"), ("half", "Half: faster on a GPU"), ("int8", "Int8: faster on a CPU")],
        required=False,
        help_text="The faster ones may swap close results, which the analysis would take for an effect.",
    )


class ExperimentForm(forms.Form):
    model = HubNameField(
        label="Base model", initial=DEFAULT_MODEL, help_text="Any encoder or cross-encoder on Hugging Face."
    )
    label = forms.ChoiceField(
        label="Labels to learn",
        choices=[("utsb", "UTSB: given after the page"), ("uts", "UTS: given from the snippet")],
        help_text="Both rankers learn the same ones, so that only their input differs.",
    )
    folds = forms.IntegerField(initial=5, min_value=2, max_value=MAX_FOLDS)
    epochs = forms.IntegerField(initial=TrainingConfig.epochs, min_value=1, max_value=20)
    samples = forms.IntegerField(
        label="Maximum pairs per epoch",
        required=False,
        min_value=1,
        max_value=10**7,
        help_text="Leave it empty for all. Without a GPU, expect about ten pairs a second.",
    )
    second_seed = forms.BooleanField(
        label="Train the UTS ranker with a second seed too",
        required=False,
        help_text="The report then shows how much ranks move by chance alone.",
    )

    def get_job_options(self) -> dict[str, Any]:
        """Return the keyword arguments of `prepare_experiment_job`."""
        options = {"label": "utsb", **self.cleaned_data}
        settings = TrainingConfig(epochs=options.pop("epochs"), samples=options.pop("samples"))
        return options | {"settings": settings}
