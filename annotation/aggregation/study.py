"""Aggregation of a study's stored judgments and rulings."""

from annotation.aggregation import DEFAULT_METHOD
from annotation.aggregation.grades import AggregatedGrade, PairKey, Votes, aggregate_votes
from annotation.models import Adjudication, Judgment, Study, View

_PAIR_KEY = "pair__query__key", "pair__document__key"


def aggregate_study(study: Study, view: str, method: str = DEFAULT_METHOD) -> dict[PairKey, AggregatedGrade]:
    """Return the grade and confidence of each pair that has a counted label or a ruling in `view`.

    Adjudicators see the page, so a ruling applies to UTSB only. Its confidence is 1.
    """
    judgments = Judgment.objects.counted().filter(study=study, pair__check_only=False)
    judgments = judgments.filter(**{f"{view}_label__isnull": False})
    rows = judgments.values_list(*_PAIR_KEY, "member__pseudonym", f"{view}_label").iterator()
    grades = aggregate_votes(Votes.from_rows(rows, len(study.grades)), method)
    if view == View.UTSB:
        rulings = Adjudication.objects.filter(pair__study=study, pair__check_only=False)
        for query_key, doc_key, grade in sorted(rulings.values_list(*_PAIR_KEY, "utsb_label")):
            grades[query_key, doc_key] = AggregatedGrade(grade, 1.0)
    return grades
