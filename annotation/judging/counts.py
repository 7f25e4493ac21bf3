"""The HIT counts that an assessor is shown. Unlike a cap, they include practice and qualification items."""

from collections import Counter
from dataclasses import dataclass

from annotation.judging import hits, pool, seen_documents, sql
from annotation.models import HitKind, HitStatus, Member, Study

ROUND_KINDS = (HitKind.PRACTICE, HitKind.QUALIFICATION)


@dataclass(frozen=True)
class HitCounts:
    finished: Counter[str]  # by kind; a skip is not counted
    total: int | None  # `done` once the cap is reached; None without a cap
    answered: Counter[str]  # finished or skipped HITs, by kind
    remaining: Counter[str]  # practice and qualification items still to answer, by kind
    last_kind: str | None  # the kind of the newest finished or skipped HIT

    @property
    def done(self) -> int:
        """The number of finished HITs of all kinds."""
        return self.finished.total()

    def get_round_size(self, kind: str) -> int:
        """Return the number of items in the member's round of `kind`."""
        return self.answered[kind] + self.remaining[kind]


def get_hit_counts(member: Member) -> HitCounts:
    """Count the member's HITs, including practice and qualification items."""
    # Answers to checks that became study labels are moved back to the kind that they were served as.
    groups = sql.fetch_rows(
        """SELECT status, kind, COUNT(*), MAX(id), FALSE FROM annotation_judgment
        WHERE member_id = %(member)s GROUP BY status, kind
        UNION ALL SELECT 'finished', served_as, COUNT(*), MAX(id), TRUE FROM annotation_judgment
        WHERE member_id = %(member)s AND served_as > '' GROUP BY served_as
        ORDER BY 4, 5""",
        member=member.pk,
    )
    finished: Counter[str] = Counter()
    answered: Counter[str] = Counter()
    remaining = _count_unassigned_items(member)
    last_kind = None
    for status, kind, hit_count, _, is_converted in groups:
        if is_converted:
            finished[HitKind.STUDY] -= hit_count
            answered[HitKind.STUDY] -= hit_count
        if status == HitStatus.FINISHED:
            finished[kind] += hit_count
        if status in (HitStatus.FINISHED, HitStatus.SKIPPED):
            answered[kind] += hit_count
            last_kind = kind
        elif kind in ROUND_KINDS:
            remaining[kind] += hit_count
    total = hits.get_hit_cap(member)
    if total is not None:
        total = max(total, finished[HitKind.STUDY] + finished[HitKind.GOLD])
        total += sum(finished[kind] + remaining[kind] for kind in ROUND_KINDS)
    return HitCounts(finished, total, answered, remaining, last_kind)


def count_round_items(study: Study) -> Counter[str]:
    """Count the practice and qualification items that a new member of `study` will be assigned, by kind."""
    return _count_unassigned_items(Member(pk=0, study=study))


def _count_unassigned_items(member: Member) -> Counter[str]:
    """Count the items that `rounds.get_next_round_item` has yet to return, each body only once."""
    items = sql.fetch_rows(
        f"""SELECT c.kind, (SELECT digest FROM annotation_document WHERE id = p.document_id),
            {seen_documents.IS_UNSEEN},
            (SELECT status FROM annotation_judgment WHERE pair_id = p.id AND member_id = %(member)s
             ORDER BY superseded DESC LIMIT 1)
        FROM annotation_check c JOIN annotation_pair p ON p.id = c.pair_id
        WHERE c.study_id = %(study)s AND c.kind IN ('practice', 'qualification') AND {pool.IS_PUBLISHED}
        ORDER BY c.kind""",
        study=member.study_id,
        member=member.pk,
    )
    counted_digests = {digest for _, digest, _, status in items if status == HitStatus.LEASED}
    item_counts: Counter[str] = Counter()
    for kind, digest, is_unseen, status in items:
        is_qualification = kind == HitKind.QUALIFICATION
        if status or (is_qualification and member.qualified is not None):
            continue
        is_retake = is_qualification and member.retaken_ms is not None
        is_new_body = is_unseen and digest not in counted_digests
        if member.study.is_one_step or (digest and (is_retake or is_new_body)):
            counted_digests.add(digest)
            item_counts[kind] += 1
    return item_counts
