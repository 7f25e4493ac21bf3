"""Import judgments that were made on this site and then deleted by an admin."""

from collections import Counter
from typing import Any

from django.db.models import F

from annotation.models import DeletedJudgment, HitKind, HitStatus, Member, Study

_MATCHED_FIELDS = ("uid", "kind", "status", "uts_label", "utsb_label")


class JudgmentRestorer:
    """Recovers what a label file does not hold: how each HIT was served, and its share of a paid batch."""

    def __init__(self, study: Study) -> None:
        records = DeletedJudgment.objects.filter(member__study=study.pk or 0)
        rows = records.values_list("member", *_MATCHED_FIELDS, "served_as")
        self._served_as_by_key = {row[:-1]: row[-1] for row in rows}
        self._hit_counts: Counter[int] = Counter()

    def was_deleted(self, member: Member, fields: dict[str, Any]) -> bool:
        """Return whether this site stored exactly this judgment of `member` before an admin deleted it."""
        return _build_key(member, fields) in self._served_as_by_key

    def add_judgment(self, member: Member, fields: dict[str, Any]) -> dict[str, Any]:
        """Register a judgment that the import will insert, and return the fields to store."""
        if (served_as := self._served_as_by_key.get(_build_key(member, fields))) is None:
            return fields
        kind = served_as or fields["kind"]
        if fields["status"] == HitStatus.FINISHED and kind in (HitKind.STUDY, HitKind.GOLD):
            self._hit_counts[member.pk] += 1
        return fields | {"served_as": served_as}

    def restore_allowances(self) -> None:
        """Add back what the deletion subtracted from each `allowance`, or a paid batch would end early."""
        for member_id, hit_count in self._hit_counts.items():
            Member.objects.filter(pk=member_id).update(allowance=F("allowance") + hit_count)


def _build_key(member: Member, fields: dict[str, Any]) -> tuple[Any, ...]:
    return member.pk, *map(fields.get, _MATCHED_FIELDS)
