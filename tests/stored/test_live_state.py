"""Stored values that depend on Python names: sessions, signed links, job rows and uploads."""

import inspect
import json
import zipfile
from datetime import datetime
from unittest import mock

import pytest

from tests.stored.make import HERE, SECRET_KEY
from tests.support.site import Site

VERSIONS = sorted({path.stem for path in HERE.glob("*.zip")} - {"0.1.0"})  # 0.1.0 stored no live state


def read_live_state(version):
    with zipfile.ZipFile(HERE / f"{version}.zip") as archive:
        return json.loads(archive.read("expected.json"))["live"]


def get_signed_in_members(live):
    """Return the member whom the session, and then each link, signs in."""
    from django.db import transaction
    from django.test import Client

    from annotation.models import Member

    def find_member(client):
        assert client.get("/studies/eggs/judge/").status_code in (200, 302)
        return Member.objects.get(user=client.session["_auth_user_id"]).pk

    client = Client(SERVER_NAME="localhost")
    client.cookies["sessionid"] = live["session"]
    assert "sign-in" not in client.get("/studies/eggs/judge/").get("Location", "")
    members = {"session": find_member(client)}
    with (
        mock.patch("time.time", return_value=live["created"]),
        mock.patch(
            "django.contrib.auth.tokens.PasswordResetTokenGenerator._now",
            return_value=datetime.fromtimestamp(live["created"]),
        ),
    ):
        for kind, path in live["links"].items():
            with transaction.atomic():
                (client := Client(SERVER_NAME="localhost")).post(path)
                members[kind] = find_member(client)
                transaction.set_rollback(True)
    return members


def bind_job_arguments(function, arguments):
    """Raise TypeError unless `function` takes `arguments`, of which a decorator may consume some."""
    bound = inspect.signature(function, follow_wrapped=False).bind(None, **arguments)
    if hasattr(function, "__wrapped__"):
        bind_job_arguments(function.__wrapped__, bound.arguments.get("kwargs", {}))


def retry_jobs():
    """Check that each job's function takes its arguments, then retry three. Return their final states."""
    from django.utils.module_loading import import_string

    from annotation.models import Study
    from jobs import queue
    from jobs.models import Job
    from tests.support.factories import add_pair
    from tests.support.workers import run_queued_jobs

    for job in Job.objects.all():
        bind_job_arguments(import_string(job.path), job.arguments)
    add_pair(Study.objects.get(slug="eggs"), "007", "late", query="=1+1")
    queue.retry_job(Job.objects.get(state="failed"))
    for job in Job.objects.filter(state="cancelled").order_by("pk"):
        if "engine.run" in job.title or "report" in job.title.lower():
            queue.retry_job(job)
    return [job.error or job.state for job in run_queued_jobs()]


def erase_uploaded_assessor():
    """Return whether a stored upload names the assessor, before and after erasing them."""
    from django.conf import settings

    from annotation.members.erasure import erase_member
    from annotation.models import Member

    def is_name_stored():
        return any(b"Uploaded Name" in path.read_bytes() for path in settings.MEDIA_ROOT.glob("uploads/*"))

    before = is_name_stored()
    erase_member(Member.objects.get(name="Uploaded Name"))
    return [before, is_name_stored()]


@pytest.fixture(scope="module", params=VERSIONS)
def version(request):
    return request.param


@pytest.fixture(scope="module")
def results(version, tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("site"), embedded=True, QRELAB_SECRET_KEY=SECRET_KEY)
    site.run("restore", HERE / f"{version}.zip")
    return site.run_python(
        "from tests.stored.test_live_state import *\n"
        f"live = read_live_state({version!r})\n"
        "result = {'members': get_signed_in_members(live), 'jobs': retry_jobs()}\n"
        "result['stored'] = erase_uploaded_assessor()"
    )


def test_a_guests_session_and_links_still_sign_them_in(version, results):
    live = read_live_state(version)
    assert results["members"] == dict.fromkeys(["session", *live["links"]], live["member"])


def test_failed_and_cancelled_jobs_can_be_retried(results):
    assert results["jobs"] == ["finished"] * 3


def test_erasure_finds_an_old_label_upload(results):
    assert results["stored"] == [True, False]
