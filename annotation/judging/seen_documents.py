"""The document bodies that each member has been shown, by digest."""

from annotation.judging import sql
from annotation.models import Member, Study

IS_UNSEEN = """NOT EXISTS (
    SELECT 1 FROM annotation_document d JOIN annotation_sighting s ON s.digest = d.digest
    WHERE d.id = p.document_id AND s.member_id = %(member)s)"""


def excludes_seen(study: Study) -> bool:
    """Return whether a member is denied the pairs whose body they have seen. One step has no blind label."""
    return not (study.allow_seen or study.is_one_step)


def mark_seen(member: Member, digest: str) -> bool:
    """Record that the member is shown the body with `digest`. Return True if they had not seen it."""
    return sql.execute_write(
        """INSERT INTO annotation_sighting (member_id, digest) VALUES (%(member)s, %(digest)s)
        ON CONFLICT DO NOTHING""",
        member=member.pk,
        digest=digest,
    )
