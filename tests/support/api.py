"""Django test clients that send an API token."""

from django.core.files.uploadedfile import SimpleUploadedFile
from django.test import Client

from annotation.models import Role
from qrelab.api.tokens import create_token
from tests.support.workers import run_queued_jobs


class ApiClient(Client):
    """A path without a leading slash is under the study `eggs`."""

    def generic(self, method, path, *arguments, **options):
        path = path if path.startswith("/") else f"/api/v1/studies/eggs/{path}"
        return super().generic(method, path, *arguments, **options)

    def post_json(self, path, **body):
        return self.post(path, body, content_type="application/json")

    def finish_job(self, response):
        """Run the job that `response` describes, and return its final JSON."""
        assert response.status_code == 202, response.json()
        run_queued_jobs()
        return self.get(f"jobs/{response.json()['id']}").json()


def create_api_client(member, role=None, **options):
    secret = create_token(member.study, member, Role(role or member.role))
    return ApiClient(headers={"Authorization": f"Bearer {secret}"}, enforce_csrf_checks=True, **options)


def make_upload(name, text):
    return SimpleUploadedFile(name, text.encode())
