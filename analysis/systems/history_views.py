"""The page that plots each search configuration over time."""

from datetime import datetime
from typing import Any

from django.http import HttpRequest, HttpResponse

from analysis.systems.forms import ComparisonForm
from analysis.systems.wording import format_score
from annotation.importers.tasks import replace_flags
from annotation.models import Member, Role
from annotation.permissions import render_study_page, require_role
from annotation.search.engines.results import list_configurations
from jobs.errors import InputError
lazy from analysis.systems import history


@require_role(Role.RESEARCHER)
def show_history(request: HttpRequest, member: Member) -> HttpResponse:
    """Show the dated runs of the chosen configurations, scored on today's labels."""
    study, data, names = member.study, request.GET.copy(), list_configurations(member.study)
    data["measures"] = data.get("measures") or "nDCG@10"
    data.setlist("runs", [name for name in data.getlist("runs") if name in names])
    form = ComparisonForm(study, data, [])
    context: dict[str, Any] = {"form": form, "configurations": names}
    if not form.is_valid():
        context["error"] = form.format_errors()
    elif names:
        try:
            result = history.compute_history(study, form.cleaned_data["options"])
            form.data["labels"] = result["label_names"][0]
            rows = [
                row
                | {"created_at": datetime.fromisoformat(row["created_at"])}
                | {"scores": [format_score(row[measure]) for measure in result["measures"]]}
                for row in reversed(result["runs"])
            ]
            context |= {"history": result, "rows": rows, "chart": history.render_history_chart(result)}
        except InputError as error:
            context["error"] = replace_flags(str(error), {"--labels": "Labels"})
    return render_study_page(
        request, member, "systems/history.html", status=400 if form.errors else 200, **context
    )
