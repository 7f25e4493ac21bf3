from playwright.sync_api import expect

from annotation.models import Role, Study
from tests.support.browser import find_accessibility_violations, sign_in
from tests.support.factories import add_judgment, add_member, make_study
from tests.support.workers import run_queued_jobs


def click_control(page, name, role="link"):
    page.get_by_role(role, name=name, exact=True).click()


def finish_jobs(page):
    page.wait_for_selector("[data-active=yes]")
    assert [job.error for job in run_queued_jobs()] == [""]


def test_an_admin_corrects_a_query_and_removes_a_judged_pair(page):
    study = make_study()
    add_judgment(add_member(study), study.pairs.get(document__key="d1-1"), 1, 1)
    sign_in(page, add_member(study, Role.ADMIN))
    page.goto("/studies/eggs/data/")
    click_control(page, "Queries and pairs")
    click_control(page, "Edit q1")
    page.get_by_label("Query", exact=True).fill("poach an egg")
    click_control(page, "Save the query", "button")
    expect(page.get_by_role("status")).to_contain_text("The earlier text stays with 1 judgment.")
    click_control(page, "Remove d1-1")
    expect(page.locator(".warning")).to_contain_text("This deletes 1 judgment by 1 assessor.")
    page.get_by_label("Type eggs to confirm").fill("egg")
    click_control(page, "Remove the pair", "button")
    expect(page.locator(".error-message")).to_contain_text("Confirm it with the study's name")
    assert find_accessibility_violations(page) == []
    page.get_by_label("Type eggs to confirm").fill("eggs")
    click_control(page, "Remove the pair", "button")
    finish_jobs(page)
    with page.expect_download():
        click_control(page, "Download the deleted labels")
    assert (study.pairs.count(), study.queries.get(key="q1").text) == (5, "poach an egg")


def test_an_admin_renames_clones_and_deletes_a_study(page):
    study = make_study()
    add_judgment(add_member(study), study.pairs.first(), 1, 1)
    admin = add_member(study, Role.ADMIN)
    sign_in(page, admin)
    page.goto("/studies/eggs/settings/manage/")
    page.get_by_label("Short name", exact=True).fill("hens")
    click_control(page, "Rename", "button")
    page.get_by_label("Title of the clone").fill("Second round")
    page.get_by_label("Short name of the clone").fill("second")
    click_control(page, "Clone", "button")
    finish_jobs(page)
    click_control(page, "Open the clone")
    expect(page.locator(".breadcrumb")).to_have_text("Second round")
    page.goto("/studies/hens/settings/manage/")
    click_control(page, "Delete…")
    page.get_by_label("Type hens to confirm").fill("hens")
    click_control(page, "Delete the study", "button")
    finish_jobs(page)
    expect(page.get_by_role("row", name="Delete study hens")).to_be_visible()
    assert Study.stored.get().members.get().user == admin.user
    click_control(page, "Delete")
    click_control(page, "Delete the export", "button")
    expect(page.get_by_role("status")).to_have_text("The export is deleted.")


def test_changing_the_scale_keeps_the_typed_instructions(page):
    sign_in(page, add_member(make_study(), Role.ADMIN))
    page.goto("/studies/eggs/settings/instructions/")
    page.get_by_label("Instructions", exact=True).fill("Typed text.")
    page.get_by_label("Number of grades").fill("3")
    click_control(page, "Save and change the scale", "button")
    expect(page.get_by_label("Instructions", exact=True)).to_have_value("Typed text.")
    assert Study.objects.get().top_grade == 2
