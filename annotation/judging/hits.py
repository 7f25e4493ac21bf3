"""The `Hit` record: a judgment with the query and result that its assessor is shown."""

import json
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from uuid import UUID

from django.http import Http404

from annotation.judging import sql
from annotation.models import HitKind, HitStatus, Member, Pair, Study
from annotation.models.assets import PageLayout


@dataclass(frozen=True, slots=True)
class Hit:
    pair_id: int
    query_id: int
    document_id: int
    query: str
    description: str
    url: str
    title: str
    snippet: str
    digest: str
    fields: dict[str, str] | None = None
    picture: str = ""
    snippet_made: bool = False
    layout_id: int | None = None  # of the `PageLayout` of this body
    is_one_step: bool = False
    id: int = 0
    uid: UUID | str = ""
    kind: str = HitKind.STUDY
    status: str = HitStatus.LEASED
    holds_slot: bool = False
    uts_label: int | None = None
    started_at: datetime | None = None
    locked_at: datetime | None = None
    late: bool = False

    @classmethod
    def from_pair(cls, study: Study, pair: Pair) -> Hit:
        """Return a HIT for `pair` that has no judgment, for a preview."""
        query, document = pair.query, pair.document
        return cls(
            *(pair.pk, query.pk, document.pk),
            query=query.text,
            description=query.description,
            url=document.url,
            title=pair.title,
            snippet=pair.snippet,
            digest=document.digest,
            fields=pair.fields,
            picture=pair.picture,
            snippet_made=pair.snippet_made,
            layout_id=find_layout_id(document.pk, document.digest),
            is_one_step=study.is_one_step,
        )

    @property
    def is_page_unlocked(self) -> bool:
        """Whether the page may be served: always in one step, and otherwise once the UTS label is locked."""
        return self.is_one_step or self.uts_label is not None

    @property
    def is_round(self) -> bool:
        """Whether it is a practice or qualification item. Unlike gold, these are labelled as such."""
        return self.kind in (HitKind.PRACTICE, HitKind.QUALIFICATION)


def load_hit(member: Member, pk: int) -> Hit:
    """Return the member's HIT with the judgment id `pk`, or raise Http404."""
    rows = sql.fetch_rows(
        """SELECT p.id, q.id, d.id, COALESCE(j.shown_query, q.text), q.description,
            d.url, p.title, p.snippet, d.digest, CAST(p.fields AS TEXT), p.picture, p.snippet_made, l.id,
            j.id, j.uid, j.kind, j.status, j.holds_slot, j.uts_label, j.started_at, j.locked_at, j.late
        FROM annotation_judgment j
        JOIN annotation_pair p ON p.id = j.pair_id
        JOIN annotation_query q ON q.id = p.query_id
        JOIN annotation_document d ON d.id = p.document_id
        LEFT JOIN annotation_pagelayout l
            ON l.document_id = d.id AND l.body_digest = d.digest
            AND (j.shown_result IS NULL OR j.status = 'locked')
        WHERE j.id = %(pk)s AND j.member_id = %(member)s AND j.batch_id IS NULL""",
        pk=min(pk, 2**63 - 1),
        member=member.pk,
    )
    if not rows:
        raise Http404
    row = rows[0]
    result: list[Any] = [*row[:9], row[9] and json.loads(row[9]), *row[10:13], member.study.is_one_step]
    return Hit(*result, *row[13:])


def find_layout_id(document_id: int, digest: str) -> int | None:
    """Return the id of the layout that a document has while its body has `digest`, or None."""
    layouts = PageLayout.objects.filter(document=document_id, body_digest=digest)
    return layouts.values_list("pk", flat=True).first()


def load_page(hit: Hit) -> tuple[str, str]:
    """Return the body and its snapshot. Raise Http404 unless `hit.is_page_unlocked`, for every route."""
    if not hit.is_page_unlocked:
        raise Http404
    [(body, snapshot)] = sql.fetch_rows(
        "SELECT body, snapshot FROM annotation_document WHERE id = %(pk)s", pk=hit.document_id
    )
    return body, snapshot


def count_finished_hits(member: Member) -> int:
    """Count the HITs towards a cap: gold, or the count would reveal it, but never a round's items."""
    [(count,)] = sql.fetch_rows(
        """SELECT COUNT(*) - (
            SELECT COUNT(*) FROM annotation_judgment
            WHERE member_id = %(member)s AND served_as > '' AND served_as <> 'gold')
        FROM annotation_judgment
        WHERE member_id = %(member)s AND status = 'finished' AND kind IN ('study', 'gold')""",
        member=member.pk,
    )
    return int(count)


def get_hit_cap(member: Member) -> int | None:
    """Return the lower of the member's allowance and the study's cap, or None if neither is set."""
    caps = (member.allowance, member.study.assessor_cap)
    return min((cap for cap in caps if cap is not None), default=None)
