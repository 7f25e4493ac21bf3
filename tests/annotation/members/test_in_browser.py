import pytest

from annotation.accounts.first_admin import get_setup_path
from annotation.accounts.links import build_sign_in_path
from annotation.members.account_recovery import build_recovery_path
from annotation.members.invitations import create_invitation
from annotation.models import Member, Prolific, Rates, Role, Study
from annotation.study_settings.texts import revise_consent
from tests.support.browser import PHONE, find_accessibility_violations, sign_in
from tests.support.factories import add_judgment, add_member, add_pair

PASSWORD = "seven minutes exactly"
PROLIFIC_QUERY = f"?PROLIFIC_PID={'a' * 24}&STUDY_ID={'b' * 24}&SESSION_ID={'c' * 24}"


def click_button(page, name):
    with page.expect_navigation():
        page.get_by_role("button", name=name).or_(page.get_by_role("link", name=name, exact=True)).click()


def collect_violations(page, paths):
    """Return axe-core's violations by path, and report each page that overflows a phone's viewport."""
    page.set_viewport_size(PHONE)
    violations_by_path = {}
    for path in paths:
        page.goto(path)
        too_wide = page.evaluate("document.documentElement.scrollWidth > innerWidth")
        if violations := find_accessibility_violations(page) + ["too wide"] * too_wide:
            violations_by_path[path] = violations
    return violations_by_path


def test_a_new_site_gets_an_admin_a_study_and_an_assessor_who_changes_browser(page):
    page.goto(get_setup_path())
    page.get_by_label("Username").fill("ada")
    page.get_by_label("Password", exact=True).fill(PASSWORD)
    page.get_by_label("Password again").fill(PASSWORD)
    click_button(page, "Create the admin")
    click_button(page, "Create your first study")
    page.get_by_label("Title").fill("Boiled eggs")
    click_button(page, "Create the study")
    add_pair(Study.objects.get(), "q1", "d1")
    click_button(page, "Study settings")
    click_button(page, "Instructions and grades")
    page.get_by_label("Name", exact=True).first.fill("Useless")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    click_button(page, "Members")
    click_button(page, "Invite members")
    click_button(page, "Create a link")
    link = page.get_by_label("Invite link").input_value()

    page.context.clear_cookies()
    page.goto(link)
    click_button(page, "I agree")
    assert "Useless" in page.inner_text("main")
    page.goto("/account/")
    assert find_accessibility_violations(page) == []
    personal_url = page.get_by_label("Your personal link").input_value()
    click_button(page, "Sign out")
    page.goto(personal_url)
    click_button(page, "Sign in")
    click_button(page, "Judge in Boiled eggs")
    assert "Title of d1" in page.inner_text("main")
    assert Member.objects.count() == 2


def test_a_participant_who_declines_gets_the_code_and_can_still_consent(page, study):
    prolific = Prolific.objects.create(study=study, completed_code="DONE", no_consent_code="NO")
    page.goto(prolific.path + PROLIFIC_QUERY)
    click_button(page, "I do not agree")
    assert page.get_by_role("link", name="Return to Prolific").get_attribute("href").endswith("?cc=NO")
    assert find_accessibility_violations(page) == []
    click_button(page, "Read the terms again")
    click_button(page, "I agree")
    assert page.url.endswith("/judge/")


def test_the_sign_in_and_join_pages_are_accessible(page, study):
    member, prolific = add_member(study), Prolific.objects.create(study=study, completed_code="DONE")
    paths = [
        "/sign-in/",
        get_setup_path(),
        build_sign_in_path(member.user),
        build_recovery_path(member),
        create_invitation(study).path,
        create_invitation(study, Role.ADMIN).path,
        "/join/revoked/",
        prolific.path,
    ]
    assert collect_violations(page, paths) == {}


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_the_admins_pages_are_accessible(page, study, scheme):
    member, prolific = add_member(study), Prolific.objects.create(study=study, completed_code="DONE")
    prolific.submissions.create(member=member, participant="a" * 24, session="c" * 24)
    add_judgment(member, study.pairs.first(), 1, 2, uts_ms=60_000)
    Rates.objects.create(study=study, hourly=9)
    revise_consent(study, "# Terms\n\nNew ones.", seen_version=1)
    create_invitation(study), create_invitation(study, Role.RESEARCHER)
    sign_in(page, add_member(study, Role.ADMIN))
    page.emulate_media(color_scheme=scheme)
    member_pages = [f"people/{suffix}" for suffix in ["", f"{member.pk}/", "links/", "prolific/", "payment/"]]
    settings = [f"settings/{suffix}" for suffix in ["", "instructions/", "consent/", "history/"]]
    paths = [
        "/",
        "/new/",
        "/account/",
        *(f"/studies/eggs/{suffix}" for suffix in ["consent/", *member_pages, *settings]),
    ]
    assert collect_violations(page, paths) == {}


def test_a_wrong_password_and_the_lockout_are_accessible(page, settings):
    settings.AXES_FAILURE_LIMIT = 2
    page.goto("/sign-in/")
    for expected_text in ["correct username and password", "Too many attempts"]:
        page.get_by_label("Username").fill("ada")
        page.get_by_label("Password").fill("a guess")
        click_button(page, "Sign in")
        assert expected_text in page.inner_text("main")
        assert find_accessibility_violations(page) == []


@pytest.mark.parametrize("route", ["invite link", "Prolific", "recovery link"])
def test_a_double_click_admits_one_assessor(page, study, route):
    prolific = Prolific.objects.create(study=study, completed_code="DONE")
    if route == "recovery link":
        page.goto(build_recovery_path(add_member(study)))
    else:
        page.goto(prolific.path + PROLIFIC_QUERY if route == "Prolific" else create_invitation(study).path)
    session = page.context.new_cdp_session(page)
    session.send("Network.enable")
    throttling = {"offline": False, "latency": 300, "downloadThroughput": -1, "uploadThroughput": -1}
    session.send("Network.emulateNetworkConditions", throttling)
    posts = []
    page.on("request", lambda request: request.method == "POST" and posts.append(request.url))
    page.locator("button.primary").evaluate(
        "button => { button.click(); setTimeout(() => button.click(), 100) }"
    )
    page.wait_for_url("**/judge/", wait_until="commit")
    assert (len(posts), Member.objects.count()) == (1, 1)


def test_an_assessor_withdraws_consent_with_a_labelled_button(page, study):
    page.goto(create_invitation(study).path)
    click_button(page, "I agree")
    page.goto("/studies/eggs/consent/")
    assert page.locator("main button").all_inner_texts() == ["Continue judging", "Withdraw my consent"]
    click_button(page, "Withdraw my consent")
    assert page.inner_text("h1") == "You have withdrawn your consent"
    assert find_accessibility_violations(page) == []
    page.goto("/studies/eggs/judge/")
    assert page.locator("main button").all_inner_texts() == ["I agree: start judging", "I do not agree"]


def test_an_admin_records_a_payment_and_undoes_it(page, study):
    add_judgment(add_member(study), study.pairs.first(), 1, 2, uts_ms=600_000)
    Rates.objects.create(study=study, hourly=9)
    sign_in(page, add_member(study, Role.ADMIN))
    page.goto("/studies/eggs/people/payment/")
    click_button(page, "Record 1.50 as paid")
    assert find_accessibility_violations(page) == []
    click_button(page, "Undo")
    assert page.get_by_role("button", name="Record 1.50 as paid").is_visible()
