"""Assignment of HITs to assessors, under leases."""

import enum
import uuid
from datetime import datetime, timedelta

from django.utils import timezone

from annotation.judging import hits, pool, rounds, slots, sql
from annotation.judging.hits import Hit
from annotation.models import HitKind, HitStatus, Judgment, Member, StudyState


class IdleReason(enum.Enum):
    """Why no HIT can be assigned."""

    DONE = enum.auto()
    WAITING = enum.auto()  # the remaining pairs are leased to others
    CAPPED = enum.auto()
    PAUSED = enum.auto()
    CLOSED = enum.auto()
    EXCLUDED = enum.auto()
    UNQUALIFIED = enum.auto()


def get_next_hit(member: Member) -> Hit | IdleReason:
    """Take the study's write lock and return the result of `assign_hit`."""
    with member.study.lock_for_write(changes_results=False):
        return assign_hit(member)


def assign_hit(member: Member) -> Hit | IdleReason:
    """Return the member's unfinished HIT, or lease a new one. Requires the study's write lock."""
    study = member.study
    # Reload the values that may have changed while this request waited for the lock.
    [row] = sql.fetch_rows(
        """SELECT m.excluded, m.qualified,
            (SELECT id FROM annotation_judgment
             WHERE member_id = m.id AND status IN ('locked', 'leased') AND batch_id IS NULL
                AND (status = 'locked' OR holds_slot OR kind <> 'study')
             ORDER BY status DESC LIMIT 1),
            (SELECT query_id FROM annotation_pair WHERE id = latest.pair_id),
            COALESCE(latest.position, 0),
            EXISTS (SELECT 1 FROM annotation_check WHERE study_id = m.study_id),
            EXISTS (SELECT 1 FROM annotation_judgment WHERE study_id = m.study_id AND lease_until < %(now)s)
        FROM annotation_member m LEFT JOIN annotation_judgment latest ON latest.id = (
            SELECT id FROM annotation_judgment
            WHERE member_id = %(member)s AND status = 'finished' AND kind = 'study' ORDER BY id DESC LIMIT 1)
        WHERE m.id = %(member)s""",
        member=member.pk,
        now=timezone.now(),
    )
    member.excluded, member.qualified, unfinished_id, last_query_id, position, has_checks, has_expired = row
    current = hits.load_hit(member, unfinished_id) if unfinished_id else None
    finished_count = hits.count_finished_hits(member)
    block_reason = _get_block_reason(member, finished_count)
    # A locked HIT can always be finished, even by a blocked member.
    if current and (current.status == HitStatus.LOCKED or not block_reason):
        if not block_reason:
            _extend_lease(member, current)
        return current
    if block_reason:
        slots.convert_check_answers(member, admitted=False)
        return block_reason
    if has_expired:
        slots.release_slots(study, Judgment.stored.filter(study=study, lease_until__lt=timezone.now()))

    if has_checks and (round_item := rounds.get_next_round_item(member)):
        return _create_lease(member, *round_item)
    if member.qualified is False:
        return IdleReason.UNQUALIFIED
    slots.convert_check_answers(member, admitted=True)
    # `position` includes answers to checks, which the query cap does not count.
    candidate = pool.pick_candidate(member, last_query_id, 0 if has_checks else position, finished_count)
    if candidate is None:
        return IdleReason.WAITING if pool.has_leased_candidates(member) else IdleReason.DONE
    query_id = last_query_id if candidate.query_id == last_query_id else None
    if has_checks and (gold := rounds.pick_gold_item(member, finished_count, within_query=query_id)):
        return _create_lease(member, gold, HitKind.GOLD)
    return _create_lease(member, candidate, HitKind.STUDY)


def renew_lease(member: Member, hit: Hit) -> None:
    """Extend the lease unless the member is blocked, so that their open tab cannot hold a slot."""
    if not _get_block_reason(member, hits.count_finished_hits(member)):
        _extend_lease(member, hit)


def _extend_lease(member: Member, hit: Hit) -> None:
    """Extend an unfinished HIT's lease. If it has expired, take a slot again if one is open."""
    if hit.status in (HitStatus.LEASED, HitStatus.LOCKED) and ensure_slot(member, hit):
        sql.update_judgment(hit.id, holds_slot=True, lease_until=get_lease_expiry(member))


def ensure_slot(member: Member, hit: Hit) -> bool:
    """Return whether `hit` holds a slot, after trying to take one if it needs one."""
    needs_slot = hit.kind == HitKind.STUDY and not hit.late
    return needs_slot and (bool(hit.holds_slot) or slots.take_slot(member.pk, hit.pair_id))


def get_lease_expiry(member: Member) -> datetime:
    """Return the expiry time of a lease that starts now."""
    return timezone.now() + timedelta(minutes=member.study.lease_minutes)


def _get_block_reason(member: Member, finished_count: int) -> IdleReason | None:
    cap = hits.get_hit_cap(member)
    if member.excluded:
        return IdleReason.EXCLUDED
    if member.study.state == StudyState.CLOSED:
        return IdleReason.CLOSED
    if cap is not None and finished_count >= cap:
        return IdleReason.CAPPED
    return IdleReason.PAUSED if member.study.state == StudyState.PAUSED else None


def _create_lease(member: Member, candidate: pool.CandidatePair, kind: HitKind) -> Hit:
    holds_slot = kind == HitKind.STUDY and slots.take_slot(member.pk, candidate.pair_id)
    # Reuse the row of an expired lease, so that an answer from a stale tab still matches it.
    [(pk,)] = sql.fetch_rows(
        """INSERT INTO annotation_judgment (
            uid, study_id, member_id, pair_id, kind, holds_slot, lease_until, started_at, status,
            benefit, reason, skip_cause, note, late, seen_before, corrected, opened_live)
        VALUES (
            %(uid)s, %(study)s, %(member)s, %(pair)s, %(kind)s, %(holds_slot)s, %(until)s, %(now)s, 'leased',
            '', '', '', '', FALSE, FALSE, FALSE, FALSE)
        ON CONFLICT (pair_id, member_id, superseded) DO UPDATE
            SET holds_slot = excluded.holds_slot, lease_until = excluded.lease_until
        RETURNING id""",
        uid=uuid.uuid4().hex,
        study=member.study_id,
        member=member.pk,
        pair=candidate.pair_id,
        kind=kind.value,
        holds_slot=holds_slot,
        until=get_lease_expiry(member) if holds_slot else None,
        now=timezone.now(),
    )
    return hits.load_hit(member, pk)
