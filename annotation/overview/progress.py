"""A study's judging progress, and the pairs that cannot be completed."""

from collections import Counter
from dataclasses import dataclass

from django.db.models import Count, Exists, F, OuterRef, Q, QuerySet, Subquery, Sum
from django.db.models.functions import Coalesce
from django.utils import timezone

from annotation.judging import slots
from annotation.judging.seen_documents import excludes_seen
from annotation.models import HitKind, HitStatus, Judgment, Pair, Role, Sighting, Study


@dataclass(frozen=True)
class JudgingProgress:
    queries: int
    pairs: int
    without_body: int
    set_aside: int
    complete: int  # pairs that have reached their overlap, or are already judged
    required: int  # judgments, over the pairs that can be judged
    remaining: int
    in_progress: int  # HITs with an unexpired lease
    assessors: int
    finished: int
    unfinished: int  # HITs with only a locked UTS label
    skipped: int
    already_judged: int = 0  # pairs that are closed by a label set that counts as judged
    outside_sample: int = 0  # pairs that are closed because they were not drawn
    queued: int = 0  # open pairs that are assigned first
    extra_requested: int = 0  # pairs with more assessors requested than the study's overlap

    @property
    def filled(self) -> int:
        """The number of required judgments that are finished."""
        return self.required - self.remaining


def compute_progress(study: Study) -> JudgingProgress:
    """Count the study's pairs and judgments by state."""
    pairs = study.pairs.filter(check_only=False)
    overlap = slots.build_overlap_expression(study)
    is_set_aside = Q(skips__gte=slots.SKIP_LIMIT)
    is_judged = slots.match_already_judged(study) & Q(extra_overlap=0)
    is_outside = slots.match_outside_sample(study) & Q(extra_overlap=0) & ~is_judged
    is_needed = ~is_judged & ~is_outside
    sums = {
        "needed": Count("pk", filter=is_needed),
        "aside": Count("pk", filter=is_needed & is_set_aside),
        "required": Sum(overlap, filter=~is_set_aside, default=0),
    }
    totals = pairs.aggregate(
        **sums,
        pairs=Count("pk"),
        queries=Count("query", distinct=True),
        judged=Count("pk", filter=is_judged),
        open=Count("pk", filter=Q(open_slots__gt=0)),
        queued_open=Count("pk", filter=Q(open_slots__gt=0, queued=True)),
        extra=Count("pk", filter=Q(extra_overlap__gt=0)),
        remaining=Sum("open_slots", default=0),
    )
    lacks_body = Q(document__in=study.documents.filter(digest=""))  # faster than a test of each pair
    empty = pairs.filter(slots.match_missing_content(study) if study.is_one_step else lacks_body).aggregate(
        **sums
    )
    leases = Judgment.stored.filter(study=study, lease_until__isnull=False)
    # A HIT that was leased before its pair was closed may be finished, but is no longer required.
    leased = pairs.filter(is_needed & ~is_set_aside, pk__in=leases.values("pair"))
    unsettled_count = totals["open"] + leased.filter(open_slots=0).count()
    assignable_count = totals["needed"] - totals["aside"] - (empty["needed"] - empty["aside"])
    counts = _count_judgments_by_status(study)
    return JudgingProgress(
        queries=totals["queries"],
        pairs=totals["pairs"],
        without_body=empty["needed"],
        set_aside=totals["aside"],
        complete=totals["judged"] + assignable_count - unsettled_count,
        already_judged=totals["judged"],
        outside_sample=totals["pairs"] - totals["needed"] - totals["judged"],
        queued=totals["queued_open"],
        extra_requested=totals["extra"],
        required=totals["required"] - empty["required"],
        remaining=totals["remaining"] + leases.filter(pair__in=leased).count(),
        in_progress=leases.filter(lease_until__gt=timezone.now()).count(),
        assessors=len(counts[HitStatus.FINISHED]),
        finished=sum(counts[HitStatus.FINISHED]),
        unfinished=sum(counts[HitStatus.LOCKED]),
        skipped=sum(counts[HitStatus.SKIPPED]),
    )


def _count_judgments_by_status(study: Study) -> dict[str, list[int]]:
    """Return per-assessor counts. Unpublished imports are subtracted, as a filter would bypass the index."""
    judgments = Judgment.stored.filter(member__in=study.members.filter(excluded=False), kind=HitKind.STUDY)
    unpublished = judgments.filter(batch__in=list(study.batches.filter(published=False)))
    counts: Counter[tuple[int, str]] = Counter()
    for rows, sign in ((judgments, 1), (unpublished, -1)):
        for member_id, status, count in rows.values_list("member", "status").annotate(Count("pk")):
            counts[member_id, status] += sign * count
    by_status: dict[str, list[int]] = {status: [] for status in HitStatus}
    for (_, status), count in (+counts).items():
        by_status[status].append(count)
    return by_status


def select_set_aside_pairs(study: Study) -> QuerySet[Pair]:
    """Select the pairs that have reached `slots.SKIP_LIMIT`."""
    return study.pairs.filter(skips__gte=slots.SKIP_LIMIT).order_by("pk")


def restore_pairs(study: Study, pairs: QuerySet[Pair]) -> None:
    """Reset the skips of `pairs`, which reopens them to assessors who have not skipped them."""
    ids = list(pairs.values_list("pk", flat=True))
    with study.lock_for_write():
        Pair.stored.filter(pk__in=ids).update(skips=0)
        slots.update_open_slots(study, Pair.stored.filter(pk__in=ids))


def select_unfinishable_pairs(study: Study, *, scan_limit: int | None = None) -> QuerySet[Pair]:
    """Select the open pairs that current assessors cannot finish because some have seen their bodies."""
    if not excludes_seen(study):
        return study.pairs.none()
    has_judged = Exists(Judgment.stored.filter(member=OuterRef("pk")).exclude(status=HitStatus.LEASED))
    eligible = study.members.filter(Q(role=Role.ASSESSOR) | has_judged, user__isnull=False, excluded=False)
    member_ids = list(eligible.exclude(qualified=False).values_list("pk", flat=True))
    pairs = study.pairs.filter(open_slots__gt=0).order_by("query", "pk")
    if scan_limit is not None:
        pairs = pairs.filter(pk__in=pairs.values("pk")[:scan_limit])
    taken = Judgment.stored.filter(Q(holds_slot=True) | ~Q(status=HitStatus.LEASED), member__in=member_ids)
    answered = taken.filter(pair=OuterRef("pk"))
    seen_elsewhere = Sighting.objects.filter(
        ~Exists(taken.filter(pair=OuterRef(OuterRef("pk")), member=OuterRef("member"))),
        digest=OuterRef("document__digest"),
        member__in=member_ids,
    )
    seen_count = _build_count_subquery(seen_elsewhere, "digest")
    pairs = pairs.alias(seen_count=seen_count, answered=_build_count_subquery(answered, "pair"))
    return pairs.filter(seen_count__gt=0, open_slots__gt=len(member_ids) - F("seen_count") - F("answered"))


def _build_count_subquery(rows: QuerySet[Judgment] | QuerySet[Sighting], group: str) -> Coalesce:
    return Coalesce(Subquery(rows.values(group).annotate(n=Count("pk")).values("n")), 0)
