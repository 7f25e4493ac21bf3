"""A site as it is deployed: behind a proxy, on several machines, and with parts that fail."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import pytest
import requests
from django.contrib.auth.models import Group
from django.db import connection
from django.urls import reverse

from annotation.members.invitations import get_or_create_assessor_invitation
from annotation.models import Judgment, Pair, Role
from jobs import queue
from jobs.models import Job
from tests.servers import PostgreSQL, find_free_port
from tests.support.factories import add_member, add_pair, create_client, make_study
from tests.support.http_assessors import HttpAssessor, RequestRefused
from tests.support.sample_jobs import start_sample_job
from tests.support.site import Site, wait_until

pytestmark = pytest.mark.django_db(transaction=True)

PUBLIC_URL = "https://labels.example.org"


def test_behind_an_https_proxy_the_checks_are_clean_and_lockout_uses_the_client_address(tmp_path):
    port = find_free_port()

    def send_request(method, path, client_address, **options):
        headers = {"Host": "labels.example.org", "Origin": PUBLIC_URL, "X-Forwarded-Proto": "https"}
        headers["X-Forwarded-For"] = (
            f"192.0.2.99, {client_address}"  # the first is only what the visitor claimed
        )
        url = f"http://127.0.0.1:{port}{path}"
        return requests.request(method, url, headers=headers, allow_redirects=False, **options)

    def sign_in(client_address, password):
        form = {"username": "ada", "password": password, "csrfmiddlewaretoken": "a" * 32}
        return send_request(
            "POST", reverse("sign-in"), client_address, data=form, cookies={"csrftoken": "a" * 32}
        )

    with Site.share_test_database(tmp_path, QRELAB_URL=PUBLIC_URL) as site:
        assert "no issues (0 silenced)" in site.run("check", "--deploy", "--fail-level", "DEBUG").stdout
        site.run_python("User.objects.create_user('ada', password='a long password')")
        assert site.serve("--processes", 1, "--workers", port=port).url == PUBLIC_URL
        http_response = requests.get(f"http://127.0.0.1:{port}/", allow_redirects=False)
        assert http_response.headers["Location"] == f"{PUBLIC_URL}/"
        assert requests.get(f"http://127.0.0.1:{port}/health/", allow_redirects=False).status_code == 200

        for _ in range(5):
            sign_in("192.0.2.1", "a guess")
        assert sign_in("192.0.2.1", "a long password").status_code == 429
        response = sign_in("192.0.2.2", "a long password")
        assert response.status_code == 302
        assert all(cookie.secure for cookie in response.cookies)
        assert "max-age" in response.headers["Strict-Transport-Security"]


def test_two_web_servers_and_two_workers_share_the_work_exactly(tmp_path):
    study = make_study(queries=3, results=4, overlap=3)
    link = get_or_create_assessor_invitation(study).path
    with Site.share_test_database(tmp_path) as site:
        servers = [site.serve("--processes", 1, "--workers", "default") for _ in range(2)]
        assessors = [HttpAssessor(servers[0].url, link) for _ in range(6)]

        def judge_all(assessor):
            """Each step goes to the other server."""
            assessor.load_page()
            while assessor.action:
                assessor.connection.close()
                ports = {int(server.url.rpartition(":")[2]) for server in servers}
                [assessor.connection.port] = ports - {assessor.connection.port}
                assessor.submit_step()

        signal_files = [tmp_path / name for name in "ab"]
        for signal_file in signal_files:
            start_sample_job("wait_for_file", signal_file=str(signal_file))
        with ThreadPoolExecutor(len(assessors)) as threads:
            list(threads.map(judge_all, assessors))
        wait_until(lambda: Job.objects.filter(state="running").count() == 2)
        for signal_file in signal_files:
            signal_file.touch()
        wait_until(lambda: Job.objects.filter(state="finished").count() == 2)

    assert {pair.judgments.counted().count() for pair in Pair.objects.all()} == {3}
    stored = {pk: labels for pk, *labels in Judgment.objects.values_list("pk", "uts_label", "utsb_label")}
    assert stored == {pk: labels for assessor in assessors for pk, labels in assessor.acknowledged.items()}
    assert sorted(Group.objects.values_list("name", flat=True)) == ["a by attempt 1", "b by attempt 1"]


def test_downloads_that_nobody_reads_do_not_block_an_assessor(tmp_path):
    study = make_study()
    for number in range(20):
        add_pair(study, "long", f"long-{number}", body=f"An egg, {number}. " * 60_000)
    cookies = {"sessionid": create_client(add_member(study, Role.ADMIN)).cookies["sessionid"].value}
    with Site.share_test_database(tmp_path) as site:
        server = site.serve("--processes", 1, "--workers")
        url = server.url + reverse("download", args=[study.slug, "pairs"])
        stalled = [requests.get(f"{url}?format=jsonl", cookies=cookies, stream=True) for _ in range(4)]
        assessor = HttpAssessor(server.url, get_or_create_assessor_invitation(study).path)
        assessor.complete_hit()
        assert Judgment.objects.counted().count() == 1
        assert [download.content.count(b"\n") for download in stalled] == [26] * 4


def test_judging_and_jobs_continue_after_the_database_fails(tmp_path):
    """PostgreSQL drops every connection. SQLite's disk takes no more bytes, for a while."""
    study, signal_file = make_study(), tmp_path / "signal_file"
    with Site.share_test_database(tmp_path, QRELAB_JOB_LEASE="3") as site:
        server = site.serve("--processes", 1, "--workers", "default")
        assessor = HttpAssessor(server.url, get_or_create_assessor_invitation(study).path)
        assessor.complete_hit()
        job = start_sample_job("wait_for_file", signal_file=str(signal_file))
        wait_until(Job.objects.filter(stage="Waiting").exists)

        if connection.vendor == "postgresql":
            with connection.cursor() as cursor:
                cursor.execute(
                    "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity"
                    " WHERE datname = current_database() AND pid <> pg_backend_pid()"
                )
            signal_file.touch()
        else:
            processes = server.get_process_tree()
            limit_file_size(processes, 0)
            with pytest.raises(RequestRefused, match="503"):
                assessor.submit_step()
            assert "Instructions" in assessor.send_request(reverse("instructions", args=[study.slug]))[1]
            signal_file.touch()
            wait_until(signal_file.with_suffix(".cleaned_up").exists)
            limit_file_size(processes, psutil.RLIM_INFINITY)

        assessor.complete_hit()
        failed = wait_until(Job.objects.filter(state="failed").first)
        assert re.search("disk|connection", failed.error)
        assert not Group.objects.exists()
        queue.retry_job(job)
        wait_until(Job.objects.filter(state="finished").exists)
    assert (Judgment.objects.counted().count(), Group.objects.count()) == (2, 1)


def limit_file_size(processes, size):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.rlimit(psutil.RLIMIT_FSIZE, (size, psutil.RLIM_INFINITY))


def test_pages_give_503_while_postgresql_is_down_and_recover_afterwards(tmp_path):
    pytest.importorskip("psycopg")
    with PostgreSQL() as database, Site(tmp_path, embedded=True, DATABASE_URL=database.url) as site:
        link = site.run_python(
            "from annotation.members.invitations import get_or_create_assessor_invitation\n"
            "from tests.support.factories import make_study\n"
            "result = get_or_create_assessor_invitation(make_study()).path"
        )
        url = site.serve("--processes", 1, "--workers").url
        assessor = HttpAssessor(url, link)
        database.stop()
        for path in ["/studies/eggs/judge/", "/", "/sign-in/", link, "/no-such-page/"]:
            response = requests.get(url + path, cookies=assessor.cookies)
            assert (response.status_code, "Try again shortly" in response.text) == (503, True), path
        assert requests.get(f"{url}/health/").status_code == 503
        database.start()
        assessor.complete_hit()
        assert requests.get(f"{url}/health/").status_code == 200
