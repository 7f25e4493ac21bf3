from datetime import timedelta

import pytest
from django.utils import timezone
from hypothesis import given
from hypothesis import strategies as st

from annotation.judging import slots
from annotation.judging.answers import normalise_highlights
from annotation.models import Judgment, Role, Study
from tests.support.assessor import NOT_NEEDED, AssessorClient
from tests.support.factories import add_pair, make_study

BODY_PREFIX = "Lower the"


@pytest.fixture
def ann(study):
    return AssessorClient(study)


def test_no_route_gives_the_body_before_the_label_is_locked(ann):
    hit = ann.lease_hit()
    responses = [
        ann.client.get(f"{ann.url}{path}", follow=True) for path in ("", "last/", f"{hit.pk}/feedback/")
    ]
    responses += [
        ann.post_step(hit, step, utsb_label=1, uts_label="x", highlights=[[0, 9999]])
        for step in ("lock", "finish", "correct", "skip", "renew")
    ]
    assert not any(BODY_PREFIX in response.text for response in responses)
    assert ann.client.get(f"{ann.url}{hit.pk}/live/").status_code == 404
    assert 'href="https://example.org' not in ann.get_page_html()
    assert hit.status == "leased"
    ann.post_step(hit, "lock", uts_label=1)
    assert BODY_PREFIX in ann.get_page_html()


def test_a_whole_hit_is_stored(ann):
    hit = ann.judge_hit(1, utsb_label=3, highlights=[[23, 36], [0, 5], [2, 9]], note="Clear\r\nenough")
    assert (hit.uts_label, hit.utsb_label, hit.benefit, hit.status) == (1, 3, "revised", "finished")
    assert (hit.highlights, hit.note) == ([[0, 9], [23, 36]], "Clear\nenough")
    assert (hit.position, hit.instructions_version, hit.consent_version) == (1, 1, 1)
    assert hit.started_at <= hit.locked_at <= hit.finished_at
    assert ann.judge_hit().position == 2


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ({"utsb_label": 5, "reason": "other"}, "Choose a grade"),
        ({"utsb_label": "-1", "reason": "other"}, "Choose a grade"),
        ({"utsb_label": 2}, "Choose Confirmed or Not needed"),
        ({"utsb_label": 2, "benefit": "revised", "reason": "other"}, "Choose Confirmed or Not needed"),
        ({"utsb_label": 3, "benefit": "not_needed"}, "Choose Revised"),
        ({"utsb_label": 3}, "or give a reason"),
        ({"utsb_label": 3, "highlights": [[4, 5]]}, "or give a reason"),
        ({"utsb_label": 3, "reason": "whim"}, "one of the reasons"),
        ({"utsb_label": 3, "reason": "video", "highlights": [[0, 4]]}, "not both"),
        ({**NOT_NEEDED, "highlights": [[0, 4]]}, "takes no highlight"),
        ({"utsb_label": 3, "highlights": [[0, 900]]}, "not within the page"),
        ({"utsb_label": 3, "highlights": [[4, 0]]}, "not within the page"),
        ({"utsb_label": 3, "highlights": [[0.5, 4]]}, "could not be read"),
        ({"utsb_label": 3, "highlights": "{"}, "could not be read"),
        ({"utsb_label": 3, "reason": "other", "note": "x" * 2001}, "Keep the note"),
    ],
)
def test_a_contradictory_answer_is_refused_with_its_cause(ann, answer, message):
    hit = ann.lock_hit(2)
    response = ann.post_step(hit, "finish", **answer)
    assert (response.status_code, hit.status) == (400, "locked")
    assert message in response.text


def test_a_refused_form_keeps_what_was_entered(ann):
    response = ann.post_step(ann.lock_hit(2), "finish", utsb_label=0, note="My <note>")
    assert 'value="0" data-key="1" required checked' in response.text
    assert "My &lt;note&gt;" in response.text


def test_repeating_a_step_changes_nothing(ann):
    hit = ann.judge_hit(2)
    stored = Judgment.stored.values().get(pk=hit.pk)
    ann.post_step(hit, "lock", uts_label=2)
    ann.post_step(hit, "finish", **NOT_NEEDED)
    assert "first answer stands" not in ann.get_page_html()
    for step, fields in [("lock", {"uts_label": 0}), ("finish", {"utsb_label": 0, "reason": "other"})]:
        ann.post_step(hit, step, **fields)
        assert "first answer stands" in ann.get_page_html()
    ann.post_step(hit, "skip", skip_cause="other")
    assert Judgment.stored.values().get(pk=hit.pk) == stored
    assert Judgment.stored.filter(status="finished").count() == 1


def test_a_reload_gives_the_same_hit(ann):
    assert ann.lease_hit() == ann.lease_hit() == ann.lock_hit() == ann.lease_hit()


def test_nobody_answers_for_someone_else(study, ann):
    hit = ann.lock_hit()
    other = AssessorClient(study, role=Role.ADMIN)
    assert {
        other.post_step(hit, step, **NOT_NEEDED).status_code for step in ("finish", "lock", "correct")
    } == {404}


def test_only_the_last_hit_can_be_corrected_and_never_its_first_label(ann):
    first, second = ann.judge_hit(), ann.judge_hit()
    assert f"/judge/{second.pk}/correct/" in ann.client.get(f"{ann.url}last/").text
    for hit in (first, second):
        ann.post_step(hit, "correct", uts_label=0, utsb_label=4, highlights=[[0, 4]])
    assert (first.utsb_label, first.corrected) == (2, False)
    assert (second.uts_label, second.utsb_label, second.benefit, second.corrected) == (2, 4, "revised", True)


def test_a_skip_needs_a_cause_and_keeps_a_locked_label(ann):
    hit = ann.lock_hit(3)
    assert ann.post_step(hit, "skip").status_code == 400
    ann.post_step(hit, "skip", skip_cause="broken_page")
    assert (hit.status, hit.skip_cause, hit.uts_label, hit.pair.open_slots) == (
        "skipped",
        "broken_page",
        3,
        2,
    )


def test_step_times_cannot_exceed_the_time_elapsed_on_the_server(ann):
    hit = ann.lease_hit()
    Judgment.stored.update(started_at=timezone.now() - timedelta(minutes=1))
    ann.post_step(hit, "lock", uts_label=2, uts_ms=4200)
    Judgment.stored.update(locked_at=timezone.now() - timedelta(minutes=1))
    ann.post_step(hit, "finish", **NOT_NEEDED, utsb_ms=900_000, benefit_ms=300_000, evidence_ms=0)
    assert hit.uts_ms == 4200
    assert hit.utsb_ms == pytest.approx(45_000, rel=0.2)
    assert hit.utsb_ms == pytest.approx(3 * hit.benefit_ms, abs=3)


def test_without_script_step_time_is_capped_at_one_lease(ann):
    hit = ann.lease_hit()
    Judgment.stored.update(started_at=timezone.now() - timedelta(hours=9))
    ann.post_step(hit, "lock", uts_label=2)
    assert hit.uts_ms == 15 * 60_000


def test_a_judgment_records_the_instructions_that_were_displayed(study, ann):
    hit = ann.lease_hit()
    Study.objects.update(instructions_version=2)
    ann.post_step(hit, "lock", uts_label=2, instructions_version=1)
    assert hit.instructions_version == 1


def test_use_of_the_live_page_is_recorded(ann):
    hit = ann.lock_hit()
    assert ann.client.get(f"{ann.url}{hit.pk}/live/").url == hit.pair.document.url
    assert Judgment.stored.get(pk=hit.pk).opened_live


def test_text_stays_text_and_only_http_urls_become_links(db):
    study, markup = make_study(queries=0), "<script>egg</script>"
    add_pair(study, "q", "d", query=markup, title=markup, snippet=markup, body=markup, url="javascript:1")
    ann = AssessorClient(study)
    hit = ann.lock_hit()
    assert "<script>" not in ann.get_page_html()
    assert ann.client.get(f"{ann.url}{hit.pk}/live/").status_code == 404


def test_a_url_is_shown_percent_decoded(db):
    study = make_study(queries=0)
    add_pair(study, "q", "d", url="https://example.org/%D1%8F%D0%B9%D1%86%D0%BE")
    assert "https://example.org/яйцо" in AssessorClient(study).get_page_html()


def test_judging_waits_for_consent(study):
    assessor = AssessorClient(study, consent_version=None)
    assert assessor.client.get(assessor.url).url.endswith("/consent/")
    assert not Judgment.stored.exists()


def test_an_open_tab_stores_and_holds_nothing_once_consent_is_withdrawn(study, ann):
    hit = ann.lease_hit()
    slots.release_slots(study, Judgment.stored.all())
    study.members.update(consent_version=None)
    ann.post_step(hit, "renew")
    assert ann.post_step(hit, "lock", uts_label=2).url.endswith("/consent/")
    assert (hit.uts_label, hit.holds_slot) == (None, False)


def test_a_preview_walks_the_steps_and_stores_no_answer(study):
    client, url = AssessorClient(study, role=Role.RESEARCHER).client, "/studies/eggs/preview/"
    assert BODY_PREFIX not in client.get(url).text
    assert BODY_PREFIX in client.post(url, {"uts_label": 2}).text
    assert client.post(url, {"uts_label": 2, "page_shown": "", "utsb_label": 2}).status_code == 400
    assert client.post(url, {"uts_label": 2, "page_shown": "", **NOT_NEEDED}).status_code == 302
    assert not Judgment.stored.exists()


@given(st.text("ab \n😀", min_size=2, max_size=30), st.data())
def test_normalised_highlights_cover_the_same_non_space_characters(body, data):
    bounds = st.lists(st.integers(0, len(body)), min_size=2, max_size=2, unique=True).map(sorted)
    ranges = data.draw(st.lists(bounds, max_size=6))

    def get_covered_offsets(spans):
        return {index for start, end in spans for index in range(start, end) if not body[index].isspace()}

    normalised = normalise_highlights(ranges, body)
    offsets = [offset for span in normalised for offset in span]
    assert get_covered_offsets(normalised) == get_covered_offsets(ranges)
    assert offsets == sorted(set(offsets))
    assert normalise_highlights(normalised, body) == normalised
