from django.urls import reverse

from annotation.models import LabelSet, Role
from jobs.models import Job
from tests.support.browser import find_accessibility_violations, sign_in
from tests.support.factories import add_judgment, add_member, create_client, make_study
from tests.support.llm_server import KEY, answer_normally
from tests.support.workers import run_queued_jobs

NEW_JUDGE_URL = "/studies/eggs/llm/new/"


def test_an_admin_tries_a_prompt_starts_the_run_and_retries_a_failure(page, server):
    study = make_study(queries=3, results=4)
    add_judgment(add_member(study), study.pairs.first(), 1, 2)
    server.respond = lambda request: (
        "<b>No idea</b>" if request.data["title"].endswith("1-1") else answer_normally(request)
    )

    def check_page(expected_text):
        page.get_by_text(expected_text).first.wait_for()
        assert KEY not in page.content() and find_accessibility_violations(page) == []

    def finish_job():
        page.get_by_text("Waiting for a worker").wait_for()
        run_queued_jobs()
        page.reload()

    sign_in(page, add_member(study, Role.ADMIN))
    page.goto(reverse("llm-judges", args=["eggs"]))
    page.get_by_role("link", name="Add an LLM judge").click()
    page.get_by_label("Model", exact=True).fill("tiny")
    prompt = page.get_by_label("Prompt").input_value() + "\nBe strict."
    page.get_by_label("Prompt").fill(prompt)
    page.get_by_role("button", name="Try on ten pairs").click()
    finish_job()
    check_page("<b>No idea</b>")
    assert page.locator("tbody tr").count() == 10 and not LabelSet.objects.exists()

    page.get_by_role("button", name="Estimate the cost").click()
    check_page(f"12 pairs, will go to {server.url}")
    page.get_by_role("button", name="Judge 12 pairs").click()
    finish_job()
    check_page("boil for seven minutes")
    assert LabelSet.objects.get().details["prompt"] == prompt

    server.respond = answer_normally
    page.get_by_role("link", name="Failures (1)").click()
    page.get_by_text("<b>No idea</b>").wait_for()
    page.get_by_role("link", name="Retry the failures").click()
    page.get_by_role("button", name="Estimate the cost").click()
    page.get_by_role("button", name="Judge 1 pair").click()
    finish_job()
    page.get_by_role("link", name="LLM judges").click()
    check_page("Not tried")
    assert page.locator("tbody td").all_inner_texts()[:4] == ["tiny", "12", "0", "0"]
    assert len(server.requests) == 24 + 2


def test_without_an_endpoint_the_page_names_the_setting_and_starts_nothing(study, monkeypatch):
    monkeypatch.delenv("QRELAB_LLM_URL", raising=False)
    client = create_client(add_member(study, Role.ADMIN))
    for response in (
        client.get(NEW_JUDGE_URL),
        client.post(NEW_JUDGE_URL, {"model": "m", "action": "start"}),
    ):
        assert "The operator sets QRELAB_LLM_URL" in response.text
    assert not Job.objects.exists()


def test_a_form_cannot_choose_the_endpoint_or_start_a_set_twice(study, server):
    client, fields = create_client(add_member(study, Role.ADMIN)), {"model": "tiny", "action": "start"}
    response = client.post(NEW_JUDGE_URL, fields | {"endpoint": f"{server.url}/other"})
    assert "Nothing was sent" in response.text and not Job.objects.exists()
    client.post(NEW_JUDGE_URL, fields | {"endpoint": server.url})
    assert "is being judged now" in client.post(NEW_JUDGE_URL, fields | {"endpoint": server.url}).text
    assert Job.objects.count() == 1


def test_only_researchers_of_the_study_see_the_model_s_answers(study, server, judge):
    judge()
    label_set_id, other_study = LabelSet.objects.get().pk, make_study("other")
    url = reverse("llm-judge", args=["eggs", label_set_id])
    assert "It gives the time." in create_client(add_member(study, Role.RESEARCHER)).get(url).text
    assert create_client(add_member(study)).get(url).status_code == 403
    outsider = create_client(add_member(other_study, Role.ADMIN))
    assert outsider.get(reverse("llm-judge", args=["other", label_set_id])).status_code == 404


def test_a_pair_s_page_underlines_the_model_s_quotes_apart_from_people_s(page, server, judge):
    study = make_study(queries=1, results=1)
    pair = study.pairs.get()
    add_judgment(add_member(study), pair, 1, 2, highlights=[[0, 4]])
    judge()
    label_set = LabelSet.objects.get()
    sign_in(page, add_member(study, Role.RESEARCHER))
    page.goto(f"/studies/eggs/queries/pairs/{pair.pk}/?review={label_set.pk}")

    def list_marked_texts(name):
        return page.evaluate("name => [...CSS.highlights.get(name)].map(String)", name)

    card = page.locator(".llm-answer").inner_text()
    assert all(text in card for text in ["llm (model-labelled)", "Fair → Excellent", "It gives the time."])
    assert list_marked_texts("llm-quoted") == ["boil for seven minutes"]
    assert list_marked_texts("marked-1") == ["Page"]
    page.get_by_label("Underline in the page").uncheck()
    assert list_marked_texts("llm-quoted") == []
    assert page.get_by_role("link", name="Review").get_attribute("href").endswith(f"?model={label_set.pk}")
