"""Scheduling and scoring of practice, qualification and gold items."""

import random

from annotation.judging import pool, seen_documents, sql
from annotation.models import HitKind, HitStatus, Judgment, Member, judgments
from annotation.models.judgments import match_served_kind

_HAS_BODY = "(SELECT digest FROM annotation_document WHERE id = p.document_id) <> ''"


def _list_unassigned_items(member: Member, kind: HitKind) -> list[pool.CandidatePair]:
    """Return the items in creation order (gold: at random), with pairs that have open slots last."""
    is_retake = kind == HitKind.QUALIFICATION and member.retaken_ms is not None
    is_one_step = member.study.is_one_step
    rows = sql.fetch_rows(
        f"""SELECT p.id, p.query_id FROM annotation_check c JOIN annotation_pair p ON p.id = c.pair_id
        WHERE c.study_id = %(study)s AND c.kind = %(kind)s AND {pool.IS_PUBLISHED}
            AND {"TRUE" if is_retake or is_one_step else seen_documents.IS_UNSEEN}
            AND {"TRUE" if is_one_step else _HAS_BODY}
            AND NOT EXISTS (SELECT 1 FROM annotation_judgment WHERE pair_id = p.id AND member_id = %(member)s)
        ORDER BY p.open_slots > 0, {"RANDOM()" if kind == HitKind.GOLD else "c.id"}""",
        study=member.study_id,
        member=member.pk,
        kind=kind.value,
    )
    return [pool.CandidatePair(*row) for row in rows]


def get_next_round_item(member: Member) -> tuple[pool.CandidatePair, HitKind] | None:
    """Return the next practice or qualification item. After the last, set `member.qualified`."""
    if items := _list_unassigned_items(member, HitKind.PRACTICE):
        return items[0], HitKind.PRACTICE
    if member.qualified is None:
        if items := _list_unassigned_items(member, HitKind.QUALIFICATION):
            return items[0], HitKind.QUALIFICATION
        if scores := score_qualification(member):
            set_qualified(member, qualified=sum(scores) / len(scores) >= member.study.pass_mark)
    return None


def score_qualification(member: Member) -> list[bool]:
    """Return whether each qualification answer is correct. A skip is wrong, or skipping would pass."""
    answers = Judgment.stored.filter(
        match_served_kind(HitKind.QUALIFICATION),
        member=member,
        status__in=[HitStatus.FINISHED, HitStatus.SKIPPED],
        pair__quality_check__isnull=False,
    ).select_related("pair__quality_check")
    return [row.pair.quality_check.accepts_labels(row.uts_label, row.utsb_label) for row in answers]


def set_qualified(member: Member, *, qualified: bool) -> None:
    """Store `member.qualified`."""
    member.qualified = qualified
    member.save(update_fields=["qualified"])


def reset_qualification(member: Member) -> None:
    """Delete a failed round so that it is served again. `retaken_ms` keeps its time for payment."""
    with member.study.lock_for_write(changes_results=False):
        member.refresh_from_db(fields=["qualified", "retaken_ms"])
        if member.qualified is False:
            answers = Judgment.stored.filter(member=member, kind=HitKind.QUALIFICATION, batch=None)
            spent_ms = sum(
                ms or 0 for times in answers.values_list(*judgments.STEP_TIME_FIELDS) for ms in times
            )
            answers.delete()
            member.qualified, member.retaken_ms = None, (member.retaken_ms or 0) + spent_ms
            member.save(update_fields=["qualified", "retaken_ms"])


def pick_gold_item(
    member: Member, finished_count: int, *, within_query: int | None
) -> pool.CandidatePair | None:
    """Return a gold pair if one is due. Mid-query, only one of `within_query`, as others would stand out."""
    [(gold_count,)] = sql.fetch_rows(
        """SELECT COUNT(*) + (
            SELECT COUNT(*) FROM annotation_judgment
            WHERE member_id = %(member)s AND served_as > '' AND served_as = 'gold')
        FROM annotation_judgment WHERE member_id = %(member)s AND status = 'finished' AND kind = 'gold'""",
        member=member.pk,
    )
    if gold_count + random.random() >= member.study.gold_share * (finished_count + 1):
        return None
    items = _list_unassigned_items(member, HitKind.GOLD)
    return next((item for item in items if within_query in (None, item.query_id)), None)
