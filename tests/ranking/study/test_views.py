import pytest

from annotation.models import Role, Run
from jobs.models import Job
from tests.support.factories import add_member, add_pair, create_client, make_study
from tests.support.workers import run_queued_jobs

PAGE = "/studies/eggs/rankers/"


@pytest.fixture
def researcher(study):
    return create_client(add_member(study, Role.RESEARCHER))


def test_a_researcher_ranks_from_the_page(study, researcher, tiny, monkeypatch):
    monkeypatch.setattr("ranking.hub.download_model", {"owner/tiny": tiny}.get)
    assert "No ranker has scored" in researcher.get(PAGE).text
    researcher.post(PAGE, {"model": " https://huggingface.co/owner/tiny "})
    assert [(job.state, job.queue) for job in run_queued_jobs()] == [("finished", "gpu")]
    add_pair(study, "q1", "new")
    text = researcher.get(PAGE).text
    assert "owner/tiny" in text and "1 not scored" in text


def test_assessors_and_outsiders_cannot_rank(study):
    outsider = add_member(make_study("other"), Role.ADMIN)
    assert create_client(add_member(study)).post(PAGE, {"model": "a/b"}).status_code == 403
    assert create_client(outsider).post(PAGE, {"model": "a/b"}).status_code == 404
    assert not Job.objects.exists()


def test_a_path_is_not_a_model_name(researcher, tiny):
    for name in [str(tiny), "../tiny", "./tiny", "~/tiny", "a/b/c", "a/..", ""]:
        assert researcher.post(PAGE, {"model": name}).status_code == 400
    assert not Job.objects.exists()


def test_a_name_never_opens_a_directory_and_the_page_says_why_it_failed(researcher, tiny, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.chdir(tiny.parent)
    researcher.post(PAGE, {"model": tiny.name})
    assert [job.state for job in run_queued_jobs()] == ["failed"]
    assert not Run.objects.exists()
    assert "could not be downloaded" in researcher.get(PAGE).text
