"""Running jobs in the test's own process. tests/support/site.py starts real workers."""

from jobs import attempts
from jobs.models import Job, State
from jobs.progress import ignore_progress


def run_queued_jobs():
    """Run each queued job, and any that those queue. Return the jobs in their final states."""
    ended_jobs = []
    while queued_job := Job.objects.filter(state=State.QUEUED).order_by("pk").first():
        job = attempts.claim_job(queued_job.pk)
        attempts.store_outcome(job, attempts.run_attempt(job, ignore_progress))
        ended_jobs.append(Job.objects.get(pk=job.pk))
    return ended_jobs
