"""Match the assessors of a label table to a study's members."""

import re
from functools import cache

from django.utils.crypto import salted_hmac

from annotation.formats.errors import quote_value
from annotation.formats.values import Cells, parse_boolean, parse_id
from annotation.models import ErasedIdentity, Member, Study
from jobs.errors import InputError

_PSEUDONYM = re.compile("assessor-[0-9a-f]{8}")
_MAX_NAME_LENGTH = 200
_ERASURE_SALT = "qrelab.erased-identity"  # stored digests depend on this value


def hash_identity(study_id: int, identity: str) -> str:
    """Return the digest of a name or pseudonym, keyed by the site's secret key."""
    return salted_hmac(_ERASURE_SALT, f"{study_id}:{identity}", algorithm="sha256").hexdigest()


def record_erased_identity(member: Member) -> None:
    """Store digests of the values by which a label file can refer to `member`, before they are erased."""
    identities = [member.pseudonym]
    if member.user_id is None and member.name:
        identities.append(member.name)
    for identity in identities:
        member.study.erased_identities.get_or_create(digest=hash_identity(member.study_id, identity))


class AssessorResolver:
    def __init__(self, study: Study) -> None:
        members = list(Member.objects.filter(study=study.pk or 0))
        self._by_pseudonym = {member.pseudonym: member for member in members}
        # A name in a file never matches a member who has an account here.
        self._by_name = {member.name: member for member in members if member.user_id is None}
        erased_identities = ErasedIdentity.objects.filter(study=study.pk or 0)
        erased_digests = set(erased_identities.values_list("digest", flat=True))
        self._is_erased_identity = cache(lambda identity: hash_identity(study.pk, identity) in erased_digests)
        self._has_erasures = bool(erased_digests)

    def is_erased(self, cells: Cells) -> bool:
        """Return whether the row's assessor was erased from the study, matching like `resolve_member`."""
        if not self._has_erasures:
            return False
        name = parse_id(cells, "assessor")
        pseudonym = parse_id(cells, "pseudonym", required=False) or name
        if pseudonym in self._by_pseudonym:
            return False
        if _PSEUDONYM.fullmatch(pseudonym):
            return self.is_erased_pseudonym(pseudonym)
        return name not in self._by_name and self._is_erased_identity(name)

    def is_erased_pseudonym(self, pseudonym: str) -> bool:
        """Return whether `pseudonym` belonged to an erased member."""
        return self._is_erased_identity(pseudonym)

    def resolve_member(self, cells: Cells) -> Member:
        """Return the row's member, which is unsaved if it is new."""
        name = parse_id(cells, "assessor")
        pseudonym = parse_id(cells, "pseudonym", required=False) or name
        is_pseudonym = _PSEUDONYM.fullmatch(pseudonym)
        flags = {flag: parse_boolean(cells, flag) for flag in ("excluded", "simulated")}
        member = self._by_pseudonym.get(pseudonym) or (None if is_pseudonym else self._by_name.get(name))
        if member is None:
            if len(name) > _MAX_NAME_LENGTH:
                raise InputError(f"assessor is longer than {_MAX_NAME_LENGTH} characters.")
            member = Member(name=name, **flags)
            member.pseudonym = pseudonym if is_pseudonym else member.pseudonym
            self._by_pseudonym[member.pseudonym] = self._by_name[name] = member
        # Only an admin can change whether a stored member is excluded, so the file's value is ignored.
        for flag in ["simulated"] if member.pk else flags:
            if cells.get(flag, "").strip() and flags[flag] != getattr(member, flag):
                raise InputError(f"assessor {quote_value(name)} is {'not ' * flags[flag]}{flag} elsewhere.")
        return member
