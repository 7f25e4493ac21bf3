"""Invite links, and the records of the join rate limit."""

import secrets
from typing import Self

from django.db import models
from django.db.models import Q
from django.urls import reverse
from django.utils import timezone

from annotation.models.people import Role
from annotation.models.studies import Study


def new_token() -> str:
    """Return a random token of 32 hex digits."""
    return secrets.token_hex(16)


class InvitationQuerySet(models.QuerySet["Invitation"]):
    def unexpired(self) -> Self:
        """Select the invitations that have not expired."""
        return self.filter(Q(expires_at=None) | Q(expires_at__gt=timezone.now()))


class Invitation(models.Model):
    """A link that admits any number of assessors, or one member of staff. Revoking it deletes it."""

    study = models.ForeignKey(Study, models.CASCADE, related_name="invitations")
    token = models.CharField(max_length=32, unique=True, default=new_token)
    role = models.PositiveSmallIntegerField(choices=Role, default=Role.ASSESSOR)
    note = models.CharField(max_length=100, blank=True)
    joined = models.PositiveIntegerField(default=0)
    expires_at = models.DateTimeField(null=True)

    objects = InvitationQuerySet.as_manager()

    @property
    def path(self) -> str:
        return reverse("join", args=[self.token])

    @property
    def for_staff(self) -> bool:
        return self.role > Role.ASSESSOR


class Arrival(models.Model):
    """One recent attempt to join, which counts towards the limit for its address."""

    study = models.ForeignKey(Study, models.CASCADE, related_name="arrivals")
    address = models.CharField(max_length=64)  # a keyed hash
    at = models.DateTimeField(default=timezone.now)
