"""The forms for invite links, joining a study and Prolific settings."""

from urllib.parse import parse_qs

from django import forms

from annotation.models import Prolific, Role
from annotation.stale_forms import MergingForm

_CODE_FIELDS = ["completed_code", "no_consent_code", "screened_out_code", "no_work_code"]


class InvitationForm(forms.Form):
    role = forms.TypedChoiceField(choices=Role.choices, coerce=int)
    note = forms.CharField(label="Who it is for (optional)", max_length=100, required=False)


class CompletionCodeField(forms.RegexField):
    """A completion code, which may be entered as Prolific's completion URL."""

    default_error_messages = {"invalid": "Enter the code, such as C1A2B3D4, or the URL that ends with it."}

    def __init__(self, label: str, help_text: str, *, required: bool = False) -> None:
        super().__init__(r"^[\w-]{1,100}\Z", strip=True, label=label, help_text=help_text, required=required)

    def to_python(self, value: object) -> str:
        text = super().to_python(value) or ""
        return parse_qs(text.partition("?")[2]).get("cc", [text])[0]


class ProlificForm(MergingForm, forms.ModelForm):  # type: ignore[type-arg]
    batch = forms.IntegerField(
        label="HITs per submission",
        min_value=1,
        max_value=10_000,
        help_text="Practice and qualification HITs are extra.",
    )
    completed_code = CompletionCodeField("Completed", "After a batch, or all remaining work.", required=True)
    no_consent_code = CompletionCodeField("No consent", "If empty, they are sent to return the study.")
    screened_out_code = CompletionCodeField(
        "Screened out",
        "They failed the qualification, or were excluded. If empty, they too are sent to return it.",
    )
    no_work_code = CompletionCodeField(
        "No work", "No HIT was available. If empty, they get the Completed code."
    )

    class Meta:
        model = Prolific
        fields = ["accepting", "batch", *_CODE_FIELDS, "signed", "webhook_secret"]
        labels = {
            "accepting": "Accept new submissions",
            "signed": "Require Prolific's signed token",
            "webhook_secret": "Webhook secret (optional)",
        }
        help_texts = {
            "signed": "Tick it if your workspace signs study links. Any token is verified either way.",
            "webhook_secret": "With it, the payment sheet follows each submission's status.",
        }
        widgets = {"webhook_secret": forms.TextInput({"autocomplete": "off"})}


class JoinForm(forms.Form):
    name = forms.CharField(
        label="Your name (optional)",
        max_length=200,
        required=False,
        help_text="Only the study's admins see it. Give it if you are to be paid or credited.",
    )
