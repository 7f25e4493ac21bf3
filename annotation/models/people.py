"""A study's members and their roles."""

import secrets

from django.conf import settings
from django.db import models
from django.db.models import Q
from django.utils import timezone

from annotation.models.studies import Study


class Role(models.IntegerChoices):
    """Each role has all the permissions of the lower ones."""

    ASSESSOR = 1
    RESEARCHER = 2
    ADMIN = 3


def new_pseudonym() -> str:
    """Return a random pseudonym."""
    return f"assessor-{secrets.token_hex(4)}"


class Member(models.Model):
    """One person in one study. Imported and simulated assessors have no user."""

    study = models.ForeignKey(Study, models.CASCADE, related_name="members")
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, null=True, related_name="memberships")
    role = models.PositiveSmallIntegerField(choices=Role, default=Role.ASSESSOR)
    name = models.CharField(max_length=200, blank=True)  # their identity, which only admins see
    pseudonym = models.CharField(max_length=60, default=new_pseudonym)
    joined_at = models.DateTimeField(auto_now_add=True)
    simulated = models.BooleanField(default=False)
    excluded = models.BooleanField(default=False)
    erased = models.BooleanField(default=False)  # their identity is deleted; their labels remain
    consent_version = models.PositiveIntegerField(null=True)  # the latest that they accepted
    qualified = models.BooleanField(null=True)  # None until they finish a qualification round
    retaken_ms = models.PositiveIntegerField(null=True)  # the time of rounds deleted for a retake
    allowance = models.PositiveIntegerField(null=True)  # a cap on finished HITs, as in a paid batch
    invite_token = models.CharField(max_length=32, blank=True, db_default="")  # of their invite link
    # The user id before removal. It is no foreign key, since a browser's session outlives a deleted account.
    removed_user_id = models.PositiveBigIntegerField(null=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(name="one_membership_per_user", fields=["study", "user"]),
            models.UniqueConstraint(name="one_member_per_pseudonym", fields=["study", "pseudonym"]),
            models.CheckConstraint(name="member_role_is_known", condition=Q(role__in=Role.values)),
        ]

    def __str__(self) -> str:
        return self.pseudonym

    @property
    def is_researcher(self) -> bool:
        return self.role >= Role.RESEARCHER

    @property
    def is_admin(self) -> bool:
        return self.role >= Role.ADMIN


class RoleChange(models.Model):
    """A promotion from assessor to staff, or the reverse. Only work done as an assessor is paid."""

    member = models.ForeignKey(Member, models.CASCADE, related_name="role_changes")
    was_staff = models.BooleanField()
    changed_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["changed_at", "pk"]


class ErasedIdentity(models.Model):
    """A keyed hash of an erased member's name or pseudonym, by which a label import omits their rows."""

    study = models.ForeignKey(Study, models.CASCADE, related_name="erased_identities", db_index=False)
    digest = models.CharField(max_length=64)

    class Meta:
        constraints = [
            models.UniqueConstraint(name="one_row_per_erased_identity", fields=["study", "digest"])
        ]
