import pytest

from annotation.models import Batch, Check, Role, Study
from tests.support.assessor import AssessorClient
from tests.support.factories import add_judgment, add_member, create_client

SETTINGS = "/studies/eggs/settings/"
INSTRUCTIONS, CONSENT, SCALE = (f"{SETTINGS}{page}/" for page in ("instructions", "consent", "scale"))


@pytest.fixture
def admin(study):
    return create_client(add_member(study, Role.ADMIN))


def get_form_values(client, path):
    """Return the values that a browser would post for the page's unedited form."""
    values = {field.name: field.value() for field in client.get(path).context["form"]}
    return {name: str(value).replace("\n", "\r\n") for name, value in values.items() if value is not None}


def save_form(client, path, **changes):
    return client.post(path, get_form_values(client, path) | changes, follow=True)


def load_study():
    return Study.objects.get(slug="eggs")


def get_grade_names():
    return [grade["name"] for grade in load_study().grades]


def test_an_admin_creates_a_study_named_after_its_title(admin):
    admin.post("/new/", {"title": "Café search, 2nd round", "grades": 3, "overlap": 4})
    study = Study.objects.get(slug="cafe-search-2nd-round")
    assert (study.top_grade, study.overlap, study.members.get().role) == (2, 4, Role.ADMIN)


@pytest.mark.parametrize(("title", "error"), [("Eggs", "is taken"), ("検索", "give a short name")])
def test_a_title_that_gives_no_free_short_name_asks_for_one(admin, title, error):
    assert error in admin.post("/new/", {"title": title, "grades": 5, "overlap": 3}).text
    assert Study.objects.count() == 1


def test_a_researcher_creates_no_study(study):
    client = create_client(add_member(study, Role.RESEARCHER))
    assert client.post("/new/", {"title": "Mine", "grades": 5, "overlap": 3}).status_code == 403


@pytest.mark.parametrize("path", [SETTINGS, INSTRUCTIONS, CONSENT])
def test_saving_an_unedited_form_changes_nothing(admin, path):
    [before] = Study.objects.values()
    assert save_form(admin, path).redirect_chain
    [after] = Study.objects.values()
    assert after | {"revision": 0} == before | {"revision": 0}


def test_a_new_overlap_and_share_update_every_pair(study, admin):
    judgment = AssessorClient(study).judge_hit()
    study.pairs.update(draw=0.6)
    study.pairs.filter(pk=judgment.pair_id).update(draw=0.1)
    save_form(admin, SETTINGS, overlap=5, overlap_share="12.5")
    assert load_study().overlap_share == 0.125
    assert sorted(study.pairs.values_list("open_slots", flat=True)) == [1, 1, 1, 1, 1, 4]


def test_a_cap_limits_an_assessor(study, admin):
    save_form(admin, SETTINGS, assessor_cap=2)
    assert len(AssessorClient(study).judge_all()) == 2


@pytest.mark.parametrize(
    "values",
    [{"overlap": 0}, {"gold_share": 101}, {"pass_mark": "nan"}, {"query_cap": 0}, {"lease_minutes": 10**20}],
)
def test_a_setting_out_of_range_saves_nothing_and_keeps_the_input(admin, values):
    page = save_form(admin, SETTINGS, title="Typed title", **values).text
    assert "Nothing was saved" in page
    assert 'value="Typed title"' in page
    assert load_study().title == "eggs"


def test_pausing_and_closing_stop_new_hits_until_the_study_opens(study, admin):
    assessor = AssessorClient(study)
    for state, has_hit in [("paused", False), ("closed", False), ("open", True)]:
        admin.post(f"{SETTINGS}state/", {"state": state})
        assert bool(assessor.lease_hit()) == has_hit
    assert admin.post(f"{SETTINGS}state/", {"state": "invalid"}).status_code == 400


def test_each_judgment_names_versions_that_history_still_shows(study, admin):
    assessor = AssessorClient(study)
    first = assessor.judge_hit()
    save_form(admin, INSTRUCTIONS, description_0="Of no use at all.")
    save_form(admin, CONSENT, text="Fresh terms.")
    assert assessor.lease_hit() is None
    assessor.client.post("/studies/eggs/consent/", {"consent_version": 2})
    second = assessor.judge_hit()
    assert [(hit.instructions_version, hit.consent_version) for hit in (first, second)] == [(1, 1), (2, 2)]
    page = admin.get(f"{SETTINGS}history/").text
    assert page.count("· 1 judgment<") == 4
    for text in ["Of no use at all.", "No help: off the topic", "Fresh terms.", "erase your data"]:
        assert text in page


def test_a_preview_saves_nothing(admin):
    assert "<strong>Draft</strong>" in save_form(admin, INSTRUCTIONS, text="**Draft**", preview=1).text
    assert load_study().instructions_version == 1


def test_an_edit_of_an_old_version_overwrites_nothing_until_it_is_sent_again(admin):
    form = get_form_values(admin, INSTRUCTIONS) | {"text": "Mine."}
    save_form(admin, INSTRUCTIONS, text="Theirs.")
    response = admin.post(INSTRUCTIONS, form)
    assert "Someone else saved" in response.text
    assert load_study().instructions == "Theirs."
    admin.post(INSTRUCTIONS, form | {"version": response.context["form"]["version"].value()})
    assert load_study().instructions == "Mine."


def test_the_scale_and_its_names_change_before_judging(admin):
    admin.post(SCALE, {"grades": 2})
    assert "must be unique" in save_form(admin, INSTRUCTIONS, name_0="Yes", name_1="yes").text
    save_form(admin, INSTRUCTIONS, name_0="No", name_1="Yes")
    assert get_grade_names() == ["No", "Yes"]


def test_a_hit_rendered_with_the_old_scale_accepts_no_answer(study, admin):
    assessor = AssessorClient(study)
    leased = assessor.lease_hit()
    admin.post(SCALE, {"grades": 3})
    assert assessor.client.post(f"{assessor.url}{leased.pk}/lock/", {"uts_label": 2}).status_code == 404
    assert set(study.pairs.values_list("open_slots", flat=True)) == {2}


def test_the_first_locked_label_freezes_the_scale_and_its_names(study, admin):
    before, form = get_grade_names(), get_form_values(admin, INSTRUCTIONS)
    AssessorClient(study).lock_hit()
    assert "cannot change" in admin.post(SCALE, {"grades": 3}, follow=True).text
    admin.post(INSTRUCTIONS, form | {"name_0": "Perfect", "name_4": "Bad"})
    assert get_grade_names() == before


@pytest.mark.parametrize("source", ["imported label", "gold"])
def test_imported_labels_and_gold_fix_the_number_of_grades_but_may_be_named(study, admin, source):
    if source == "gold":
        Check.objects.create(study=study, pair=study.pairs.first(), utsb_accepted=[4])
    else:
        add_judgment(add_member(study), study.pairs.first(), 4, 4, batch=Batch.objects.get())
    admin.post(SCALE, {"grades": 3})
    save_form(admin, INSTRUCTIONS, name_0="Spam")
    assert get_grade_names() == ["Spam", "Fair", "Good", "Excellent", "Perfect"]


def test_without_a_consent_text_no_one_is_asked(study, admin):
    save_form(admin, CONSENT, text="")
    assert AssessorClient(study, consent_version=None).lease_hit()


def test_opening_a_closed_study_counts_the_gold_answers_on_its_open_pairs(study, admin):
    admin.post(f"{SETTINGS}state/", {"state": "closed"})
    study.refresh_from_db()
    add_judgment(add_member(study), study.pairs.first(), 2, 2, kind="gold")
    assert study.judgments.counted().count() == 0
    admin.post(f"{SETTINGS}state/", {"state": "open"})
    assert study.judgments.counted().count() == 1


def test_a_stale_form_keeps_another_admins_change(admin):
    stale_form = get_form_values(admin, SETTINGS)
    save_form(admin, SETTINGS, overlap=5, assessor_cap=9, gold_share="12.5", allow_seen="on")
    assert admin.post(SETTINGS, stale_form | {"title": "Mine"}).status_code == 302
    fields = ("title", "overlap", "assessor_cap", "gold_share", "allow_seen")
    assert Study.objects.values_list(*fields).get() == ("Mine", 5, 9, 0.125, True)


def test_a_setting_that_two_admins_changed_is_replaced_only_after_a_warning(admin):
    stale_form = get_form_values(admin, SETTINGS) | {"overlap": 3, "title": "Mine"}
    save_form(admin, SETTINGS, overlap=5, lease_minutes=30)
    revision = load_study().revision
    response = admin.post(SETTINGS, stale_form)
    assert "Someone else changed this to “5”" in response.text
    assert (load_study().title, load_study().overlap, load_study().revision) == ("eggs", 5, revision)
    admin.post(SETTINGS, stale_form | {"baseline": response.context["form"]["baseline"].value()})
    assert (load_study().title, load_study().overlap, load_study().lease_minutes) == ("Mine", 3, 30)


@pytest.mark.parametrize("baseline", ["", "{", "[1]", "3", '{"overlap": []}'])
def test_a_malformed_baseline_causes_no_server_error(admin, baseline):
    assert save_form(admin, SETTINGS, baseline=baseline).status_code == 200


def test_changing_the_scale_saves_the_edited_text(admin):
    form = get_form_values(admin, INSTRUCTIONS) | {
        "text": "Typed text.",
        "description_0": "Typed grade.",
        "grades": 3,
    }
    assert "The scale now has 3 grades" in admin.post(SCALE, form, follow=True).text
    assert (load_study().instructions, load_study().top_grade) == ("Typed text.", 2)
    assert "Typed grade." in admin.get(f"{SETTINGS}history/").text


def test_a_refused_scale_saves_nothing_and_keeps_the_input(study, admin):
    form = get_form_values(admin, INSTRUCTIONS) | {"text": "Typed text."}
    assert "Typed text." in admin.post(SCALE, form | {"grades": 99}).text
    AssessorClient(study).lock_hit()
    page = admin.post(SCALE, form | {"grades": 3}).text
    assert "Typed text." in page and "cannot change" in page
    assert load_study().instructions_version == 1


@pytest.mark.parametrize("grade_count", [3, 7])
def test_a_form_for_an_earlier_scale_cannot_rename_the_new_grades(admin, grade_count):
    stale_form = get_form_values(admin, INSTRUCTIONS) | {"text": "Mine."}
    admin.post(SCALE, {"grades": grade_count})
    expected_names = get_grade_names()
    response = admin.post(INSTRUCTIONS, stale_form)
    assert "Someone else saved" in response.text
    admin.post(INSTRUCTIONS, {field.name: field.value() for field in response.context["form"]})
    assert (load_study().instructions, get_grade_names()) == ("Mine.", expected_names)
