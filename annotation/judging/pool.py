"""Selection of the pairs that an assessor is eligible for."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from annotation.judging import seen_documents, sql
from annotation.models import Member, Study


class CandidatePair(NamedTuple):
    pair_id: int
    query_id: int


IS_PUBLISHED = "(SELECT published FROM annotation_batch WHERE id = p.batch_id)"
# A lease that expired without an answer does not exclude the pair.
_IS_UNANSWERED = """NOT EXISTS (
    SELECT 1 FROM annotation_judgment j
    WHERE j.pair_id = p.id AND j.member_id = %(member)s AND j.status <> 'leased' AND j.superseded = 0)"""
_HAS_LABEL = "COALESCE(j.uts_label, j.utsb_label) IS NOT NULL"  # a one-step HIT has no UTS label
# The query cap counts study labels only. Every assessor answers the same checks, so checks that counted
# could cap all of them on a query before any had judged its pairs.
_COUNTS_TOWARDS_CAP = f"j.member_id = %(member)s AND {_HAS_LABEL} AND j.kind = 'study'"
# No cap condition may count once per candidate pair. This one builds the set of capped queries once.
_QUERY_UNDER_CAP = f"""p.query_id NOT IN (
    SELECT (SELECT query_id FROM annotation_pair WHERE id = j.pair_id) FROM annotation_judgment j
    WHERE {_COUNTS_TOWARDS_CAP}
    GROUP BY 1 HAVING COUNT(*) >= %(query_cap)s)"""
# The member's study labels on %(query)s, counted by scanning either the query's pairs or their judgments.
_LABELS_BY_PAIR = f"""SELECT COUNT(*) FROM annotation_pair o WHERE o.query_id = %(query)s AND EXISTS (
    SELECT 1 FROM annotation_judgment j WHERE j.pair_id = o.id AND {_COUNTS_TOWARDS_CAP})"""
_LABELS_BY_JUDGMENT = f"""SELECT COUNT(*) FROM annotation_judgment j
    WHERE {_COUNTS_TOWARDS_CAP}
        AND (SELECT query_id FROM annotation_pair WHERE id = j.pair_id) = %(query)s"""
# Uncorrelated, so evaluated once per statement. It scans whichever of the two is shorter.
_THIS_QUERY_UNDER_CAP = f"""%(query_cap)s > CASE
    WHEN EXISTS (SELECT 1 FROM annotation_pair WHERE query_id = %(query)s LIMIT 1 OFFSET %(finished_count)s)
    THEN ({_LABELS_BY_JUDGMENT}) ELSE ({_LABELS_BY_PAIR}) END"""
# Each of these is exactly the condition of a partial index on (study, query).
_IS_OPEN = "p.open_slots > 0"
_IS_QUEUED = "p.open_slots >= 1 AND p.queued = %(true)s"  # SQLite does not match TRUE with the index's 1
_FRONT_SCAN_LIMIT = 24  # open pairs at the start of the pool that are tried before resuming the scan


def _select_eligible(
    member: Member, statement: str, cap_condition: str, **parameters: Any
) -> list[tuple[Any, ...]]:
    """Run `statement` over pairs `p`, with `{eligible}` replaced by the member's eligibility conditions."""
    study = member.study
    conditions = [_IS_UNANSWERED, IS_PUBLISHED]
    if seen_documents.excludes_seen(study):
        conditions.append(seen_documents.IS_UNSEEN)
    if study.query_cap is not None:
        conditions.append(cap_condition)
    statement = statement.format(eligible=" AND ".join(conditions))
    return sql.fetch_rows(
        statement, study=study.pk, member=member.pk, query_cap=study.query_cap, true=True, **parameters
    )


def pick_candidate(
    member: Member, last_query_id: int | None, last_position: int, finished_count: int
) -> CandidatePair | None:
    """Pick a queued pair if the member is eligible for one, or else any open pair.

    `last_position` is the `Judgment.position` of their last HIT, and saves a count once it reaches the cap.
    `finished_count`, the member's finished HITs, affects only the query plan.
    """
    query_cap = member.study.query_cap
    is_capped = query_cap is not None and last_position >= query_cap
    for scope in [_IS_QUEUED, _IS_OPEN] if _has_queued_pairs(member.study) else [_IS_OPEN]:
        for query_id in _iterate_queries(member, scope, last_query_id, is_capped=is_capped):
            if query_id and (candidate := _pick_in_query(member, scope, query_id, finished_count)):
                return candidate
    return None


def _has_queued_pairs(study: Study) -> bool:
    # The order makes SQLite prefer the partial index to the one on `study_id`.
    statement = f"""SELECT 1 FROM annotation_pair p WHERE p.study_id = %(study)s AND {_IS_QUEUED}
        ORDER BY p.query_id LIMIT 1"""
    return bool(sql.fetch_rows(statement, study=study.pk, true=True))


def _iterate_queries(
    member: Member, scope: str, last_query_id: int | None, *, is_capped: bool
) -> Iterator[int | None]:
    """Yield the queries to try: the last one, one at the start of the pool, the next, and then the earliest.

    Pairs that the member has answered, seen or been capped on stay open for others, and a scan from the start
    would pass all of them for every HIT. So only the first `_FRONT_SCAN_LIMIT` pairs, where reopened slots
    appear, are tried before the scan resumes after `last_query_id`.
    """
    if last_query_id is not None:
        if not is_capped:
            yield last_query_id
        if member.study.query_cap is None:
            yield _find_front_query(member, scope)
        yield _find_query(member, scope, "TRUE", after_id=last_query_id)
    yield _find_query(member, scope, _QUERY_UNDER_CAP, after_id=0)


def _pick_in_query(member: Member, scope: str, query_id: int, finished_count: int) -> CandidatePair | None:
    """Pick a pair in `scope` at random, so that the engine's order cannot bias the labels."""
    rows = _select_eligible(
        member,
        f"""SELECT p.id, p.query_id FROM annotation_pair p
        WHERE p.study_id = %(study)s AND p.query_id = %(query)s AND {scope} AND {{eligible}}
        ORDER BY RANDOM() LIMIT 1""",
        _THIS_QUERY_UNDER_CAP,
        query=query_id,
        finished_count=finished_count,
    )
    return CandidatePair(*rows[0]) if rows else None


def _find_front_query(member: Member, scope: str) -> int | None:
    """Return the lowest query id with an eligible pair among the first `_FRONT_SCAN_LIMIT` in `scope`."""
    rows = _select_eligible(
        member,
        f"""SELECT MIN(p.query_id) FROM (
            SELECT p.id, p.query_id, p.document_id, p.batch_id FROM annotation_pair p
            WHERE p.study_id = %(study)s AND {scope} ORDER BY p.query_id LIMIT {_FRONT_SCAN_LIMIT}) p
        WHERE {{eligible}}""",
        "TRUE",
    )
    return rows[0][0] if rows else None


def _find_query(member: Member, scope: str, cap_condition: str, *, after_id: int) -> int | None:
    """Return the lowest query id above `after_id` that has an eligible pair in `scope`."""
    rows = _select_eligible(
        member,
        f"""SELECT p.query_id FROM annotation_pair p
        WHERE p.study_id = %(study)s AND p.query_id > %(after_id)s AND {scope} AND {{eligible}}
        ORDER BY p.query_id LIMIT 1""",
        cap_condition,
        after_id=after_id,
    )
    return rows[0][0] if rows else None


def count_uts_labels(member: Member, query_id: int) -> int:
    """Count the member's labelled HITs on a query, including answers to checks."""
    [(label_count,)] = sql.fetch_rows(
        f"""SELECT COUNT(*) FROM annotation_pair o WHERE o.query_id = %(query)s AND EXISTS (
            SELECT 1 FROM annotation_judgment j
            WHERE j.pair_id = o.id AND j.member_id = %(member)s AND {_HAS_LABEL})""",
        query=query_id,
        member=member.pk,
    )
    return int(label_count)


def is_query_capped(study: Study, member_id: int, pair_id: int) -> bool:
    """Return whether the member has reached `study.query_cap` on the query of `pair_id`."""
    if study.query_cap is None:
        return False
    [(query_id,)] = sql.fetch_rows("SELECT query_id FROM annotation_pair WHERE id = %(pair)s", pair=pair_id)
    [(label_count,)] = sql.fetch_rows(_LABELS_BY_PAIR, query=query_id, member=member_id)
    return int(label_count) >= study.query_cap


def has_leased_candidates(member: Member) -> bool:
    """Return whether a pair that the member is eligible for would reopen if a lease expired."""
    statement = """SELECT 1 FROM annotation_judgment lease JOIN annotation_pair p ON p.id = lease.pair_id
        WHERE lease.study_id = %(study)s AND lease.lease_until IS NOT NULL AND {eligible} LIMIT 1"""
    return bool(_select_eligible(member, statement, _QUERY_UNDER_CAP))
