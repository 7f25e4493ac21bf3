"""The page that tries a CI gate, and shows its command and its Markdown summary."""

import shlex
from dataclasses import replace
from typing import Any

from django import forms
from django.http import HttpRequest, HttpResponse

from analysis.systems import store
from analysis.systems.config import ComparisonOptions
from analysis.systems.forms import ComparisonForm
from analysis.systems.gate_config import GateConditions
from analysis.systems.runs import list_systems
from annotation.importers.tasks import replace_flags
from annotation.models import Member, Role, Study
from annotation.permissions import render_study_page, require_role
from jobs.errors import InputError
lazy from analysis.systems.gate import run_gate
lazy from analysis.systems.gate_summary import format_markdown

_FLAG_LABELS = {"--labels": "Labels", "--runs": "Runs to check", "--fail-below": "Fail below"}


class GateForm(ComparisonForm):
    fail_below = forms.CharField(required=False, label="Fail below")

    def clean(self) -> dict[str, Any]:
        minimums = self.cleaned_data.pop("fail_below", "").split()
        try:
            conditions = GateConditions.parse(bool(self.cleaned_data.get("baseline")), minimums)
        except InputError as error:
            raise forms.ValidationError(replace_flags(str(error), _FLAG_LABELS)) from error
        return super().clean() | {"conditions": conditions}


@require_role(Role.RESEARCHER)
def show_gate(request: HttpRequest, member: Member) -> HttpResponse:
    """Show the gate's form and, once it has a baseline or a threshold, its outcome."""
    study, systems, data = member.study, list_systems(member.study), request.GET.copy()
    default_measure = study.sample_waves.values_list("measure", flat=True).last() or "nDCG@10"
    data["measures"] = data.get("measures") or default_measure
    form = GateForm(study, data, systems)
    form.fields["fail_below"].widget.attrs["placeholder"] = f"{default_measure}=0.6"
    form.fields["baseline"].label = "Fail if worse than"
    form.fields["baseline"].widget.choices[0] = ("", "No baseline")
    context: dict[str, Any] = {"form": form, "systems": systems}
    if not form.is_valid():
        context["error"] = form.format_errors()
    elif conditions := form.cleaned_data["conditions"]:
        options = replace(form.cleaned_data["options"], against="")
        context["command"] = _format_command(study, options, conditions)
        try:
            if store.is_quick(study, options):
                result = run_gate(study, options, conditions)
                context |= {"gate": result["gate"], "summary": format_markdown(result)}
            else:
                context["error"] = "These runs are too large to check in a page. Run the command below."
        except InputError as error:
            context["error"] = replace_flags(str(error), _FLAG_LABELS)
    return render_study_page(
        request, member, "systems/gate.html", status=400 if form.errors else 200, **context
    )


def _format_command(study: Study, options: ComparisonOptions, conditions: GateConditions) -> str:
    """Return the `compare` command that runs this gate."""
    words, defaults = ["qrelab", "compare", study.slug], ComparisonOptions().to_json()
    for name, value in options.to_json().items():
        if value != defaults[name]:
            values = value if isinstance(value, list) else [] if value is True else [str(value)]
            words += [f"--{name.replace('_', '-')}", *values]
    words += ["--fail-if-worse"] * conditions.fail_if_worse
    for measure, minimum in conditions.fail_below:
        words += ["--fail-below", f"{measure}={minimum}"]
    return shlex.join([*words, "--summary", "summary.md"])
