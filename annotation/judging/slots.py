"""Maintenance of `Pair.open_slots`, the number of further assessors that a pair needs.

`take_slot` decrements it, and every other change recomputes it. The caller must hold the study's write lock,
except for `recount_slots`, `queue_pairs`, `request_extra_judgment` and `set_excluded`, which take it.
"""

from collections.abc import Iterable
from itertools import batched
from typing import Any

from django.db.models import (
    Case,
    Count,
    Exists,
    Expression,
    ExpressionWrapper,
    F,
    IntegerField,
    OuterRef,
    Q,
    QuerySet,
    Subquery,
    When,
)
from django.db.models.functions import Coalesce, Greatest

from annotation.judging import pool, sql
from annotation.judging.seen_documents import excludes_seen
from annotation.models import Document, HitKind, HitStatus, Judgment, Member, Pair, Query, Study, StudyState
from annotation.models.labels import Label, LabelSet
from annotation.models.runs import View
from annotation.models.samples import SampledPair

SKIP_LIMIT = 3
_CHUNK_SIZE = 500
_NO_PAIR = Q(pk__in=[])


def match_already_judged(study: Study) -> Q:
    """Match the pairs that have a label in a set that counts as judged."""
    set_ids = list(LabelSet.objects.filter(study=study, counts_as_judged=True).values_list("pk", flat=True))
    if not set_ids:
        return _NO_PAIR
    keys = {"query_key": OuterRef("query__key"), "doc_key": OuterRef("document__key")}
    labels = Label.objects.filter(label_set__in=set_ids, view=View.UTSB, **keys)
    return Q(Exists(Pair.stored.filter(Exists(labels), pk=OuterRef("pk"))))


def match_outside_sample(study: Study) -> Q:
    """Match the pairs of a sampled study that were neither drawn nor queued."""
    if not study.sample_waves.exists():
        return _NO_PAIR
    return Q(~Exists(SampledPair.objects.filter(pair=OuterRef("pk"))), queued=False)


def match_missing_content(study: Study) -> Q:
    """Match the pairs that a HIT cannot show. A two-step HIT needs a body, and a one-step HIT any content."""
    without_body = Document.stored.filter(digest="", pk=OuterRef("document"))
    if not study.is_one_step:
        return Q(Exists(without_body))
    is_blank = Q(Exists(without_body.filter(url="")), title="", snippet="", fields__isnull=True, picture="")
    return is_blank | Q(Exists(Query.stored.filter(text="", pk=OuterRef("query"))))


def build_overlap_expression(study: Study) -> Expression:
    """Return an ORM expression for the number of assessors that each pair needs in all."""
    cases = [When(match_already_judged(study) | match_outside_sample(study), then=0)]
    if study.sample_waves.exists():
        # These are outside the budget: they reopen only if their last label stops counting.
        is_prelabelled = Exists(SampledPair.objects.filter(pair=OuterRef("pk"), prelabelled=True))
        cases.append(When(is_prelabelled, then=1))
    overlap = Case(*cases, When(draw__lt=study.overlap_share, then=study.overlap), default=1)
    return ExpressionWrapper(overlap + F("extra_overlap"), IntegerField())


def _build_held_count() -> Coalesce:
    holders = Judgment.objects.filter(pair=OuterRef("pk"), holds_slot=True, member__excluded=False)
    return Coalesce(Subquery(holders.values("pair").annotate(n=Count("pk")).values("n")), 0)


def update_open_slots(study: Study, pairs: QuerySet[Pair]) -> None:
    """Recompute `open_slots` of a small set of pairs, and fill them from stored answers to checks."""
    unjudgeable = match_missing_content(study) | Q(check_only=True) | Q(skips__gte=SKIP_LIMIT)
    missing_count = Greatest(build_overlap_expression(study) - _build_held_count(), 0)
    pairs.update(open_slots=Case(When(unjudgeable, then=0), default=missing_count))
    # An assessor who went on to study or gold HITs has completed practice and passed qualification.
    later_work = Judgment.stored.filter(
        member=OuterRef("member"), pk__gte=OuterRef("pk"), kind__in=[HitKind.STUDY, HitKind.GOLD], batch=None
    )
    answers = Judgment.stored.filter(
        Q(member__qualified=True) | Exists(later_work),
        ~Q(kind=HitKind.STUDY),
        pair__in=pairs.filter(open_slots__gt=0),
        status=HitStatus.FINISHED,
        batch=None,
        shown_query=None,  # otherwise it answered a query text that was since corrected
        superseded=0,
    )
    _convert_to_labels(study, answers.order_by("pk").values_list("pk", "member", "pair", "seen_before"))


def convert_check_answers(member: Member, *, admitted: bool) -> None:
    """Convert the member's check answers on open pairs to study labels.

    A member answers a pair only once, so a check on a study's own pair could otherwise leave nobody to label
    it. Practice and qualification answers, which feedback cannot change, count only once `admitted`.
    """
    answers = sql.fetch_rows(
        f"""SELECT j.id, j.member_id, j.pair_id, j.seen_before FROM annotation_judgment j
        WHERE j.member_id = %(member)s AND j.status = 'finished' AND j.batch_id IS NULL
            AND j.shown_query IS NULL AND j.superseded = 0
            AND j.kind IN ({"'practice', 'qualification', " if admitted else ""}'gold')
            AND (SELECT open_slots FROM annotation_pair WHERE id = j.pair_id) > 0""",
        member=member.pk,
    )
    _convert_to_labels(member.study, answers)


def _convert_to_labels(study: Study, answers: Iterable[tuple[Any, ...]]) -> None:
    """Give a slot to each (judgment id, member id, pair id, seen_before), in order, while its pair has one.

    `allow_seen` and `query_cap` apply as in assignment. A retaken qualification round is `seen_before`.
    """
    if study.state == StudyState.CLOSED:
        return
    for judgment_id, member_id, pair_id, seen_before in answers:
        if (seen_before and excludes_seen(study)) or pool.is_query_capped(study, member_id, pair_id):
            continue
        if take_slot(member_id, pair_id):
            with study.lock_for_write():  # increments the revision, which the caller's transaction may not
                answer = Judgment.stored.filter(pk=judgment_id)
                answer.update(served_as=F("kind"), kind=HitKind.STUDY, holds_slot=True)


def _revert_surplus_conversions(member: Member) -> None:
    """Revert the newest converted answer on each of the member's pairs that exceeds its overlap."""
    labels = Judgment.objects.counted()
    converted = labels.filter(served_as__gt="", pair__in=labels.filter(member=member).values("pair"))
    label_count = labels.filter(pair=OuterRef("pk")).values("pair").annotate(n=Count("pk")).values("n")
    pairs = Pair.stored.filter(pk__in=converted.values("pair")).alias(label_count=Subquery(label_count))
    surplus = converted.filter(pair__in=pairs.filter(label_count__gt=build_overlap_expression(member.study)))
    newest_id_by_pair = dict(surplus.order_by("pk").values_list("pair", "pk"))
    newest = Judgment.stored.filter(pk__in=newest_id_by_pair.values())
    newest.update(kind=F("served_as"), served_as="", holds_slot=False)


def recount_slots(study: Study, pair_ids: Iterable[int] | None = None) -> None:
    """Recompute `open_slots` of `pair_ids` (default: all), in chunks, so that assessors are not blocked."""
    ids = list(Pair.stored.filter(study=study).values_list("pk", flat=True) if pair_ids is None else pair_ids)
    for start in range(0, len(ids), _CHUNK_SIZE):
        with study.lock_for_write():
            update_open_slots(study, Pair.stored.filter(pk__in=ids[start : start + _CHUNK_SIZE]))


def queue_pairs(study: Study, pair_ids: Iterable[int]) -> int:
    """Assign `pair_ids` before all other pairs, even outside a sample. Return how many of them are open."""
    open_count = 0
    for chunk in batched(sorted(set(pair_ids)), _CHUNK_SIZE):
        pairs = Pair.stored.filter(pk__in=chunk, study=study)
        with study.lock_for_write(changes_results=False):
            pairs.update(queued=True)
            update_open_slots(study, pairs)
            open_count += pairs.filter(open_slots__gt=0).count()
    return open_count


def request_extra_judgment(study: Study, pair_ids: Iterable[int]) -> int:
    """Open one more slot on each of `pair_ids`, even beyond its overlap. Return how many of them are open."""
    open_count = 0
    for chunk in batched(sorted(set(pair_ids)), _CHUNK_SIZE):
        pairs = Pair.stored.filter(pk__in=chunk, study=study)
        with study.lock_for_write():
            surplus_count = Greatest(_build_held_count() - build_overlap_expression(study), 0)
            pairs.update(extra_overlap=F("extra_overlap") + surplus_count + 1)
            update_open_slots(study, pairs)
            open_count += pairs.filter(open_slots__gt=0).count()
    return open_count


def take_slot(member_id: int, pair_id: int) -> bool:
    """Decrement the pair's open slots. Return False if it has none or the member is excluded."""
    return sql.execute_write(
        """UPDATE annotation_pair SET open_slots = open_slots - 1
        WHERE id = %(pair)s AND open_slots > 0
            AND NOT (SELECT excluded FROM annotation_member WHERE id = %(member)s)""",
        pair=pair_id,
        member=member_id,
    )


def release_slots(study: Study, judgments: QuerySet[Judgment]) -> None:
    """Release the slots of the unfinished HITs among `judgments`. Locked labels are kept."""
    held = judgments.filter(holds_slot=True, status__in=[HitStatus.LEASED, HitStatus.LOCKED])
    pair_ids = list(held.values_list("pair", flat=True))
    held.update(holds_slot=False, lease_until=None)
    update_open_slots(study, Pair.stored.filter(pk__in=pair_ids))


def set_excluded(member: Member, *, excluded: bool) -> None:
    """Exclude a member's labels and skips and reopen their pairs, or revert that."""
    study, judgments = member.study, Judgment.stored.filter(member=member)
    with study.lock_for_write():
        member.excluded = excluded
        if Member.objects.filter(pk=member.pk, excluded=not excluded).update(excluded=excluded):
            skips = judgments.filter(status=HitStatus.SKIPPED, kind=HitKind.STUDY, batch=None)
            skipped = Pair.stored.filter(pk__in=skips.values("pair"))
            skipped.update(skips=Greatest(F("skips") + (-1 if excluded else 1), 0))
            if not excluded:
                _revert_surplus_conversions(member)
        release_slots(study, judgments)
        update_open_slots(study, Pair.stored.filter(pk__in=judgments.values("pair")))
