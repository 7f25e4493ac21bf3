"""Create, pick, list and remove the gold questions of a study."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import chain, zip_longest
from statistics import fmean
from typing import Any

from django.db.models import Avg, Count, F, Max, Min, QuerySet

from annotation.gold.grades import format_grade_names, validate_accepted_grades
from annotation.judging.slots import match_missing_content
from annotation.label_sets.loading import find_fallback_set
from annotation.models import Adjudication, Check, HitKind, HitStatus, Judgment, Pair, Study
from jobs.errors import InputError

MAX_QUESTIONS = 5000  # per import or pick
GRADE_FIELDS = ("uts_accepted", "utsb_accepted")


def suggest_grades(pair: Pair) -> list[int]:
    """Return the pair's ruling or the grades around its mean UTSB label; if the study has none, its qrel."""
    if ruling := Adjudication.objects.filter(pair=pair).first():
        return [ruling.utsb_label]
    if labels := list(Judgment.objects.counted().filter(pair=pair).values_list("utsb_label", flat=True)):
        mean = fmean(label or 0 for label in labels)
        return sorted({math.floor(mean), math.ceil(mean)})
    label_set = find_fallback_set(pair.study)
    if label_set is None or label_set.grade_count != len(pair.study.grades):
        return []
    qrels = label_set.labels.filter(query_key=pair.query.key, doc_key=pair.document.key, view="utsb")
    return list(qrels.values_list("grade", flat=True))


def save_question(pair: Pair, **fields: Any) -> Check:
    """Create the gold question of `pair`, or update `fields` of the existing one."""
    study = pair.study
    if Pair.stored.filter(match_missing_content(study), pk=pair.pk).exists():
        missing = "nothing to show" if study.is_one_step else "no page"
        raise InputError(f"the pair has {missing}, so it cannot be handed out.")
    with study.lock_for_write():
        question = Check.objects.filter(pair=pair).first()
        question = question or Check(study=study, pair=pair, utsb_accepted=suggest_grades(pair))
        for name, value in fields.items():
            setattr(question, name, value)
        validate_accepted_grades(question.uts_accepted, question.utsb_accepted, study)
        question.save()
    return question


def remove_question(study: Study, pair_id: int) -> bool:
    """Delete the pair's gold question, and return whether it had one. Its answers stay, unscored."""
    with study.lock_for_write():
        return bool(study.checks.filter(pair=pair_id).delete()[0])


def pick_questions(study: Study, count: int, *, kind: str, exact: bool = False) -> list[Check]:
    """Create up to `count` gold questions from finished pairs with a unanimous UTSB label.

    They are spread over the grades, so that no one answer passes, and half have a misleading snippet where
    there are enough. On four grades or more, the next grades are accepted too unless `exact`.
    """
    if not 1 <= count <= MAX_QUESTIONS:
        raise InputError(f"The number of questions must be from 1 to {MAX_QUESTIONS:,}; got {count:,}.")
    margin = int(len(study.grades) >= 4 and not exact)
    groups = defaultdict(list)
    for pair, label, snippet_label in _find_unanimous_pairs(study):
        misleads = snippet_label is not None and abs(snippet_label - label) > margin + 0.5
        accepted = [grade for grade in range(len(study.grades)) if abs(grade - label) <= margin]
        groups[label, misleads].append(Check(study=study, pair_id=pair, kind=kind, utsb_accepted=accepted))
    # Spread even a small count: extreme grades come first, and the second avoids the first one's grades.
    labels = sorted(range(len(study.grades)), key=lambda label: -abs(2 * label - study.top_grade))
    misleading = _interleave_questions(groups[label, True] for label in labels)
    labels.sort(key=lambda label: any(label in question.utsb_accepted for question in misleading[:1]))
    others = _interleave_questions(groups[label, False] for label in labels)
    questions = _interleave_questions([misleading, others])[:count]
    if not questions:
        raise InputError("No further finished pair has two or more assessors who all agree on its grade.")
    with study.lock_for_write():
        return Check.objects.bulk_create(questions, ignore_conflicts=True)


def _interleave_questions(lists: Iterable[list[Check]]) -> list[Check]:
    return [question for question in chain.from_iterable(zip_longest(*lists)) if question]


def _find_unanimous_pairs(study: Study) -> list[tuple[int, int, float | None]]:
    """Return the id, UTSB label and mean UTS label of each eligible pair, in random order."""
    eligible = study.pairs.filter(open_slots=0, quality_check=None, adjudication=None)
    order = dict(eligible.exclude(match_missing_content(study)).values_list("pk", "draw"))
    by_pair = Judgment.objects.counted().filter(study=study).values("pair")
    stats = by_pair.annotate(
        n=Count("pk"), low=Min("utsb_label"), high=Max("utsb_label"), uts=Avg("uts_label")
    )
    rows = stats.filter(n__gte=2, low=F("high")).values_list("pair", "low", "uts")
    return sorted((row for row in rows if row[0] in order), key=lambda row: order[row[0]])


def select_questions(study: Study) -> QuerySet[Check]:
    """Return the study's gold questions, annotated with their query and document."""
    query = {"query_id": F("pair__query__key"), "query": F("pair__query__text")}
    document = {"doc_id": F("pair__document__key"), "title": F("pair__title")}
    return study.checks.annotate(**query, **document).order_by("kind", "pk")


def describe_questions(study: Study, questions: Iterable[Check]) -> list[dict[str, Any]]:
    """Return a row per question, counting `answers` (without excluded assessors) and those `right`."""
    by_pair = {question.pair_id: question for question in questions}
    judgments = Judgment.objects.filter(pair__in=by_pair, status=HitStatus.FINISHED, member__excluded=False)
    answers, correct = Counter[int](), Counter[int]()
    judgments = judgments.exclude(kind=HitKind.STUDY, served_as="")
    tallies = judgments.values_list("pair", "uts_label", "utsb_label").annotate(n=Count("pk"))
    for pair, uts, utsb, count in tallies:
        answers[pair] += count
        correct[pair] += count * by_pair[pair].accepts_labels(uts, utsb)
    fields = ["query_id", "query", "doc_id", "title", "kind", "uts_accepted", "utsb_accepted", "feedback"]
    return [
        {name: getattr(question, name) for name in fields}
        | {"pair": pair, "answers": answers[pair], "right": correct[pair]}
        | {"uts_names": format_grade_names(question.uts_accepted, study)}
        | {"utsb_names": format_grade_names(question.utsb_accepted, study)}
        for pair, question in by_pair.items()
    ]
