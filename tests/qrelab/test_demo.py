import re

import pytest
import requests
from django.contrib.auth.models import User
from django.urls import reverse

from analysis.models import Report
from annotation.models import Document, Judgment, Pair, Study
from jobs.errors import InputError
from jobs.models import Job
from jobs.progress import ignore_progress
from qrelab.demo import assessors
from qrelab.demo.study import build_sample_study
from tests.support.factories import make_study
from tests.support.site import Site, wait_until


@pytest.mark.django_db(transaction=True)
@pytest.mark.slow
def test_an_interrupted_build_resumes_and_the_dashboard_fills_in_without_the_model(tmp_path, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(assessors, "_simulate_evidence", interrupt)
    with pytest.raises(KeyboardInterrupt):
        build_sample_study(ignore_progress)
    assert Study.objects.get().members.count() == 1

    with Site.share_test_database(
        tmp_path, HF_HUB_OFFLINE="1", HF_HUB_CACHE=str(tmp_path / "no models")
    ) as site:
        server = site.start("demo", "--port", 0, "--processes", 1)
        session, link = requests.Session(), re.search(r"one-time link: (\S+)", server.output)[1]
        session.get(link)
        assert "Sample" in session.post(link, {"csrfmiddlewaretoken": session.cookies["csrftoken"]}).text
        assert "uts_label" in session.get(server.url + reverse("judge", args=["sample"])).text

        study = Study.objects.get()
        wait_until(lambda: Report.objects.get_current(study), 120)
        results = session.get(server.url + reverse("results", args=["sample"])).text
        assert "simulated" in results
        assert "alpha is 0." in results
        systems = session.get(server.url + reverse("systems", args=["sample"])).text
        label_count = Judgment.objects.counted().values("pair").distinct().count()
        assert f"estimated from {label_count} labels among {study.pairs.count()} pairs" in systems
        assert "Wave 2 is not used yet" in systems
        assert "ms-marco" in wait_until(Job.objects.filter(state="failed").first).error

    judgments = Judgment.objects.counted()
    assert not judgments.filter(member__simulated=False).exists()
    assert set(judgments.values_list("benefit", flat=True)) == {"revised", "confirmed", "not_needed"}
    for spans, body in judgments.filter(highlights__isnull=False).values_list(
        "highlights", "pair__document__body"
    ):
        edges = [edge for span in spans for edge in span]
        assert edges == sorted(set(edges))
        assert edges[-1] <= len(body)
    assert study.queries.count() >= 40
    assert Pair.objects.filter(open_slots__gt=0).count() == 60
    assert not Document.objects.filter(digest="").exists()

    before = judgments.count()
    assert not build_sample_study(ignore_progress).has_usable_password()
    assert (judgments.count(), User.objects.count()) == (before, 1)


def test_a_study_of_the_users_own_never_gets_simulated_labels(db):
    make_study("sample")
    with pytest.raises(InputError, match="already has a study called sample"):
        build_sample_study(ignore_progress)
    assert not Judgment.objects.exists()
    assert not User.objects.exists()
