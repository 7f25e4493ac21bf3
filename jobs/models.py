"""The job table, which holds all of a job's state. Celery only carries its id."""

from datetime import timedelta

from django.db import models
from django.utils import timezone


class Queue(models.TextChoices):
    DEFAULT = "default"
    GPU = "gpu"  # work with a model, on a GPU if the worker has one


class State(models.TextChoices):
    QUEUED = "queued"
    RUNNING = "running"
    STOPPING = "stopping"  # cancelled, but its process has yet to end
    FINISHED = "finished"
    FAILED = "failed"
    CANCELLED = "cancelled"


ACTIVE_STATES = [State.QUEUED, State.RUNNING, State.STOPPING]
SITE_OWNER = "site"  # the owner of a job that belongs to no study
_HAS_KNOWN_CHOICES = models.Q(state__in=State.values, queue__in=Queue.values)


class Job(models.Model):
    owner = models.CharField(max_length=100, db_index=True)
    title = models.TextField()
    path = models.CharField(max_length=200)  # of a function f(progress, **arguments)
    queue = models.CharField(max_length=10, choices=Queue, default=Queue.DEFAULT)
    restricted = models.BooleanField(default=True)  # only its owner's admins may read, cancel or retry it

    state = models.CharField(max_length=10, choices=State, default=State.QUEUED, db_index=True)
    attempt = models.PositiveIntegerField(default=0)  # incremented by each claim
    lapses = models.PositiveSmallIntegerField(default=0)  # attempts that ended without an outcome
    lease_until = models.DateTimeField(null=True)

    stage = models.TextField(blank=True)
    done = models.PositiveBigIntegerField(default=0)
    total = models.PositiveBigIntegerField(null=True)

    created_at = models.DateTimeField(auto_now_add=True)
    started_at = models.DateTimeField(null=True)
    ended_at = models.DateTimeField(null=True)

    error = models.TextField(blank=True)
    arguments = models.JSONField(default=dict)
    result = models.JSONField(null=True)

    class Meta:
        constraints = [models.CheckConstraint(name="job_choices_are_known", condition=_HAS_KNOWN_CHOICES)]

    def __str__(self) -> str:
        return self.title

    @property
    def active(self) -> bool:
        return self.state in ACTIVE_STATES

    @property
    def can_retry(self) -> bool:
        return self.state in (State.FAILED, State.CANCELLED)

    @property
    def duration(self) -> timedelta | None:
        """The duration of the latest attempt in whole seconds, or None if it has not started."""
        if self.started_at is None:
            return None
        return timedelta(seconds=round(((self.ended_at or timezone.now()) - self.started_at).total_seconds()))
