"""Creating API tokens, and finding the token of a secret."""

import hashlib
import secrets
from datetime import timedelta

from django.db.models import F, Q
from django.utils import timezone

from annotation.models import ApiToken, Member, Role, Study
from annotation.models.studies import DRAFT_PREFIX
from jobs.errors import InputError

MAX_LIFETIME_DAYS = 3650
MAX_NAME_LENGTH = 100

_SECRET_PREFIX = "qrelab-"  # lets secret scanners recognise a leaked token


def create_token(
    study: Study, member: Member | None, role: Role, *, name: str = "", days: int | None = None
) -> str:
    """Store a token that expires in `days`, or never, and return its secret, which cannot be read again."""
    if days is not None and not 1 <= days <= MAX_LIFETIME_DAYS:
        raise InputError(f"days must be from 1 to {MAX_LIFETIME_DAYS:,}; got {days}.")
    if len(name) > MAX_NAME_LENGTH:
        raise InputError(f"name must have at most {MAX_NAME_LENGTH} characters; got {len(name):,}.")
    secret = _SECRET_PREFIX + secrets.token_hex(32)
    expires_at = timezone.now() + timedelta(days=days) if days else None
    with study.lock_for_write(changes_results=False):  # which a demotion or removal also holds
        if member and not study.members.filter(pk=member.pk, role__gte=role, user__isnull=False).exists():
            raise InputError(
                f"A token cannot have more rights than its owner, and {member.name} lacks the role "
                f"{role.name.lower()} in {study.slug}."
            )
        study.api_tokens.create(
            member=member, role=role, name=name, digest=_hash_secret(secret), expires_at=expires_at
        )
    return secret


def authenticate_token(secret: str) -> ApiToken | None:
    """Return the valid token of `secret` with its study, and record the day of use; otherwise None."""
    has_rights = Q(member=None) | Q(member__role__gte=F("role"), member__user__is_active=True)
    tokens = ApiToken.objects.filter(has_rights, digest=_hash_secret(secret))
    token = tokens.exclude(study__slug__startswith=DRAFT_PREFIX).select_related("study").first()
    if token is None or token.is_expired:
        return None
    if token.last_used_on != (today := timezone.localdate()):
        ApiToken.objects.filter(pk=token.pk).update(last_used_on=today)
    return token


def _hash_secret(secret: str) -> str:
    """A secret has 256 random bits, so its hash needs neither a salt nor stretching."""
    return hashlib.sha256(secret.encode()).hexdigest()
