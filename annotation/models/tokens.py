"""Bearer tokens for the HTTP API."""

from django.db import models
from django.db.models import Q
from django.utils import timezone

from annotation.models.people import Member, Role
from annotation.models.studies import Study


class ApiToken(models.Model):
    study = models.ForeignKey(Study, models.CASCADE, related_name="api_tokens")
    # None for the site's operator, whose `create_token` found no account in the study.
    member = models.ForeignKey(Member, models.CASCADE, null=True, related_name="api_tokens")
    role = models.PositiveSmallIntegerField(choices=Role)
    name = models.CharField(max_length=100, blank=True)
    digest = models.CharField(max_length=64, unique=True)  # SHA-256 of the secret, which is not stored
    created_at = models.DateTimeField(auto_now_add=True)
    expires_at = models.DateTimeField(null=True)
    last_used_on = models.DateField(null=True)  # a date, so that at most one request a day writes

    class Meta:
        constraints = [models.CheckConstraint(name="token_role_is_known", condition=Q(role__in=Role.values))]

    @property
    def is_admin(self) -> bool:
        return self.role >= Role.ADMIN

    @property
    def is_expired(self) -> bool:
        return self.expires_at is not None and self.expires_at <= timezone.now()
