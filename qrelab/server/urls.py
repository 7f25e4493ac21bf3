"""The routes of the health check and the job pages."""

from django.urls import path

from qrelab.server import health, job_views

urlpatterns = [
    path("health/", health.check_health, name="health"),
    path("studies/<slug:slug>/jobs/", job_views.list_jobs, name="jobs"),
    path("studies/<slug:slug>/jobs/<int:job_id>/", job_views.show_job_status, name="job"),
    path("studies/<slug:slug>/jobs/<int:job_id>/result/", job_views.show_job_result, name="job-result"),
    path("studies/<slug:slug>/jobs/<int:job_id>/cancel/", job_views.cancel_job, name="cancel-job"),
    path("studies/<slug:slug>/jobs/<int:job_id>/retry/", job_views.retry_job, name="retry-job"),
]
