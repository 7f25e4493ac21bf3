"""Simulated assessors, whose labels are a pair's true grade plus snippet bias and noise."""

import random
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import groupby
from typing import Any

from django.utils import timezone

from annotation.judging import slots
from annotation.models import Benefit, HitStatus, Judgment, Member, Pair, Reason, Study
from annotation.text import tokens

ASSESSOR_COUNT = 18
_SENTENCE = re.compile(r"\S[^\n]{20,300}?(?:[.?!](?=\s)|$)", re.MULTILINE)


@dataclass
class DemoAssessor:
    member: Member
    bias: float
    noise: float
    time_factor: float  # multiplies the usual time of each step
    clock: datetime
    seen_digests: set[str] = field(default_factory=set)
    hit_counts: Counter[int] = field(default_factory=Counter)  # HITs, by query


def create_assessors(study: Study, rng: random.Random) -> list[DemoAssessor]:
    """Add `ASSESSOR_COUNT` simulated members to `study`."""
    return [_create_assessor(study, number, rng) for number in range(1, ASSESSOR_COUNT + 1)]


def simulate_judgments(
    study: Study,
    assessors: list[DemoAssessor],
    pairs: Sequence[Pair],
    true_grades: Mapping[int, float],
    rng: random.Random,
) -> None:
    """Fill the overlap of `pairs` in one transaction. `true_grades` is keyed by each pair's pk."""
    with study.lock_for_write():
        judgments = []
        for query_id, group in groupby(pairs, lambda pair: pair.query_id):
            results = list(group)
            assessors.sort(key=lambda assessor: assessor.hit_counts.total())
            for pair in rng.sample(results, len(results)):
                digest = pair.document.digest
                unseen_first = sorted(assessors, key=lambda other: digest in other.seen_digests)
                for assessor in unseen_first[: study.overlap]:
                    assessor.hit_counts[query_id] += 1
                    judgments.append(_simulate_judgment(study, assessor, pair, true_grades[pair.pk], rng))
                    assessor.seen_digests.add(digest)
        Judgment.stored.bulk_create(judgments)
        slots.update_open_slots(study, Pair.stored.filter(study=study))


def _create_assessor(study: Study, number: int, rng: random.Random) -> DemoAssessor:
    name = f"simulated-{number:02}"
    member = Member.objects.create(study=study, name=name, pseudonym=name, simulated=True)
    clock = timezone.now() - timedelta(hours=rng.uniform(2, 48))
    if number == ASSESSOR_COUNT:  # a fast, noisy assessor for the Quality page to flag
        return DemoAssessor(member, bias=0.5, noise=2.5, time_factor=0.08, clock=clock)
    return DemoAssessor(member, rng.gauss(0, 0.2), rng.uniform(0.3, 0.55), rng.uniform(0.7, 1.4), clock)


def _simulate_judgment(
    study: Study, assessor: DemoAssessor, pair: Pair, true_grade: float, rng: random.Random
) -> Judgment:
    def round_to_grade(value: float) -> int:
        return min(study.top_grade, max(0, round(value)))

    query = pair.query.text
    snippet_grade = study.top_grade * tokens.compute_token_share(query, f"{pair.title} {pair.snippet}")
    offset = assessor.bias + rng.gauss(0, assessor.noise)
    uts = round_to_grade(0.6 * true_grade + 0.4 * snippet_grade + offset)
    # An assessor keeps the UTS label unless the page clearly differs from it.
    is_revised = abs(true_grade + offset - uts) > rng.uniform(0.5, 1.1)
    utsb = round_to_grade(true_grade + offset) if is_revised else uts
    answer: dict[str, Any] = {"benefit": Benefit.NOT_NEEDED}
    if uts != utsb or rng.random() < 0.25 + 0.12 * uts:
        benefit = Benefit.REVISED if uts != utsb else Benefit.CONFIRMED
        answer = {"benefit": benefit} | _simulate_evidence(query, pair.document.body, utsb, rng)

    seconds = {"uts_ms": 7, "utsb_ms": 9 + len(pair.document.body) ** 0.5 / 8, "benefit_ms": 2}
    seconds["evidence_ms"] = 9 if "highlights" in answer else 2 if "reason" in answer else 0
    times = {
        step: round(1000 * typical * assessor.time_factor * rng.lognormvariate(0, 0.4))
        for step, typical in seconds.items()
    }
    started_at = assessor.clock
    assessor.clock += timedelta(milliseconds=sum(times.values()))
    return Judgment(
        study=study,
        member=assessor.member,
        pair=pair,
        status=HitStatus.FINISHED,
        holds_slot=True,
        uts_label=uts,
        utsb_label=utsb,
        seen_before=pair.document.digest in assessor.seen_digests,
        position=assessor.hit_counts[pair.query_id],
        instructions_version=study.instructions_version,
        started_at=started_at,
        locked_at=started_at + timedelta(milliseconds=times["uts_ms"]),
        finished_at=assessor.clock,
        **answer,
        **times,
    )


def _simulate_evidence(query: str, body: str, utsb: int, rng: random.Random) -> dict[str, Any]:
    """Return highlights of one or two sentences with the most query terms, or else a reason."""
    terms = tokens.compile_term_pattern(query)
    scored = [
        (len({term.lower() for term in terms.findall(sentence[0])}), sentence.span())
        for sentence in _SENTENCE.finditer(body)
    ]
    best_spans = [list(span) for count, span in sorted(scored, key=lambda item: -item[0])[:3] if count]
    if best_spans and rng.random() < 0.3 + 0.2 * utsb:
        return {"highlights": sorted(rng.sample(best_spans, min(len(best_spans), rng.choice([1, 1, 2]))))}
    return {"reason": Reason.MISSING_TERM if tokens.compute_token_share(query, body) < 1 else Reason.OTHER}
