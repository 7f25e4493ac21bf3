from analysis.tasks import generate_report
from annotation.models import Adjudication, Check, Role
from jobs.progress import ignore_progress
from tests.support.browser import PHONE, find_accessibility_violations, sign_in
from tests.support.factories import add_judgment, add_member, add_pair
from tests.support.workers import run_queued_jobs

BODY = "👩‍👩‍👧 Eggs.\nBoil an egg for seven minutes. שלום\nThen cool it."
MARKED = "(name) => [...CSS.highlights.get(name)].map(String)"


def find_span(words):
    return [BODY.index(words), BODY.index(words) + len(words)]


def test_an_admin_reviews_a_dispute_with_everyones_highlights_and_makes_it_gold(page, study):
    pair = add_pair(study, "q1", "disputed", body=BODY)
    add_judgment(add_member(study), pair, 1, 4, highlights=[find_span("Boil an egg for seven")])
    add_judgment(add_member(study), pair, 2, 0, highlights=[find_span("seven minutes. שלום")])
    for view in ("uts", "utsb"):
        run = study.runs.create(name="ranker", view=view, published=True)
        run.scores.create(query_key="q1", doc_key="disputed", score=1, tokens=9, stop=BODY.index("Then"))
    generate_report(ignore_progress, study_id=study.pk)
    sign_in(page, add_member(study, Role.ADMIN))

    page.goto("/studies/eggs/quality/review/")
    run_queued_jobs()
    page.get_by_role("link", name="Title of disputed").click()
    page.wait_for_function("() => CSS.highlights.size")
    assert page.evaluate(MARKED, "marked-1") == ["Boil an egg for ", " minutes. שלום"]
    assert page.evaluate(MARKED, "marked-2") == ["seven"]
    assert page.locator(".page-text").text_content() == BODY
    unread = """(stop) => { const rest = new Range(); rest.selectNodeContents(stop.closest(".page-text"));
        rest.setStartAfter(stop); return String(rest); }"""
    assert page.locator("#stop").evaluate(unread) == "Then cool it."
    page.get_by_label("Mark in the page").first.uncheck()
    assert page.evaluate(MARKED, "marked-1") == ["seven minutes. שלום"]
    assert find_accessibility_violations(page) == []

    page.get_by_label("Excellent").check()
    page.get_by_role("button", name="Save and go on").click()
    page.wait_for_url("**/review/")
    assert Adjudication.objects.get().utsb_label == 3
    page.goto(f"/studies/eggs/queries/pairs/{pair.pk}/")
    page.get_by_role("link", name="Use as a gold question").click()
    assert find_accessibility_violations(page) == []
    page.get_by_role("button", name="Save").click()
    page.wait_for_url("**/checks/")
    assert Check.objects.get().utsb_accepted == [3]

    page.set_viewport_size(PHONE)
    for path in ["quality/checks/", "quality/", "queries/?change=1-4", f"queries/{pair.query_id}/"]:
        page.goto(f"/studies/eggs/{path}")
        assert find_accessibility_violations(page) == []
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    page.goto("/studies/eggs/queries/?change=1-4")
    assert "1 query, with 1 matching judgment" in page.locator("main").inner_text()
