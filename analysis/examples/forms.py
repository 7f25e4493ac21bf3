"""The filters of the Queries page, which figures use in their links."""

from typing import Any

from django import forms
from django.db.models import F, Q
from django.http import QueryDict

from analysis.models import QueryIndex
from analysis.stats.run_names import RunNames
from annotation.models import Benefit, Reason, Study

_DIRECTIONS = {
    "over": ("Lower after the page", Q(utsb_label__lt=F("uts_label"))),
    "under": ("Higher after the page", Q(utsb_label__gt=F("uts_label"))),
    "same": ("The same after the page", Q(utsb_label=F("uts_label"))),
}
_BENEFIT_GROUPS = {"helped": [Benefit.REVISED, Benefit.CONFIRMED], "unknown": [""]}
_SORTS = {
    "gain": "Ranker's gain",
    "loss": "Ranker's loss",
    "changed": "Most revised",
    "disagreement": "Most disputed",
}


def _build_select(label: str, choices: list[Any], blank: str = "Any") -> forms.ChoiceField:
    return forms.ChoiceField(label=label, choices=[("", blank), *choices], required=False)


class QueryFilterForm(forms.Form):
    def __init__(self, data: QueryDict, study: Study, index: QueryIndex | None, run_names: RunNames) -> None:
        super().__init__(data)
        # The column is large and deferred, so it is read only for a link that needs it.
        self._selections = index.selections if index and data.get("figure") else {}
        names = list(enumerate(grade["name"] for grade in study.grades))
        changes = [(f"{a}-{b}", f"{before} → {after}") for a, before in names for b, after in names]
        arrow = f"{run_names.first} → {run_names.second}"
        outcomes = [(key, key.title()) for key in ("improved", "degraded", "unchanged", "compared")]
        benefits = [*Benefit.choices, ("helped", "Revised or confirmed"), ("unknown", "Unknown")]
        self.fields = {
            "q": forms.CharField(
                label="Words or id", required=False, max_length=300, widget=forms.SearchInput
            ),
            "segment": _build_select("Query segment", index.segment_names if index else []),
            "outcome": _build_select("Ranker with the page" if run_names.is_page_effect else arrow, outcomes),
            "measure": _build_select("Measure", [("ndcg", "nDCG")], "RBP"),
            "sort": _build_select("Order", list(_SORTS.items()), "Default"),
            "direction": _build_select("Label", [(key, name) for key, (name, _) in _DIRECTIONS.items()]),
            "change": _build_select("Snippet → page", changes),
            "benefit": _build_select("Benefit", benefits),
            "reason": _build_select("Reason", Reason.choices),
        }
        if study.is_one_step:
            sorts = [(key, name) for key, name in _SORTS.items() if key != "changed"]
            self.fields["sort"] = _build_select("Order", sorts, "Default")
            for name in ("direction", "change", "benefit", "reason"):
                del self.fields[name]
        if key := data.get("figure"):
            choices = [(key, self._selections[key]["title"])] if key in self._selections else []
            self.fields["figure"] = _build_select("From a figure", choices)

    def get_selection(self) -> dict[str, Any] | None:
        """Return the stored `QuerySelection` that the filter `figure` names, if any."""
        return self._selections.get(self.cleaned_data.get("figure"))

    def build_judgment_filter(self) -> Q:
        """Return the condition on a single judgment, valid for both `Judgment` and `Tally`."""
        values, condition = self.cleaned_data, Q()
        if direction := values.get("direction"):
            condition &= _DIRECTIONS[direction][1]
        if change := values.get("change"):
            before, after = change.split("-")
            condition &= Q(uts_label=before, utsb_label=after)
        if benefit := values.get("benefit"):
            condition &= Q(benefit__in=_BENEFIT_GROUPS.get(benefit, [benefit]))
        if reason := values.get("reason"):
            condition &= Q(reason=reason)
        # The report's figures on benefits and reasons count only judgments with both labels.
        return condition & Q(uts_label__isnull=False) if condition else condition
