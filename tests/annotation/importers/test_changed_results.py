from itertools import pairwise

import pytest
from django.core.management import CommandError
from hypothesis import given
from hypothesis import strategies as st

from annotation.importers.changed_results import relocate_highlights
from annotation.label_sets.loading import load_labels
from annotation.models import Adjudication, Judgment, Pair, Role, Study
from annotation.payments.sheet import build_payment_sheet
from tests.support.assessor import AssessorClient
from tests.support.factories import add_member, create_client
from tests.support.products import KETTLE, import_rows, run_json_command
from tests.support.snapshots import take_snapshot

__all__ = ["import_rows"]

ROW = KETTLE | {"price": "9", "body": "It boils fast. It is steel."}
NEW_ROW = ROW | {"price": "99", "body": "Sale! It boils fast."}


@pytest.fixture
def assessor(import_rows):
    """The only assessor of a one-step study, who has given its one pair the label 4."""
    import_rows([ROW], "--protocol", "one-step", "--overlap", "1", "--fields", "price")
    assessor = AssessorClient(Study.objects.get())
    assessor.grade_hit(4, highlights=[[3, 13], [21, 26]])
    return assessor


def undo_import():
    run_json_command("undo_import", "eggs", "--confirm", "eggs")


def test_a_change_is_refused_by_default_with_both_choices(assessor, import_rows):
    expected = take_snapshot(Study.objects.get())
    message = "its price cannot change. Give --if-changed keep .* or --if-changed rejudge"
    with pytest.raises(CommandError, match=message):
        import_rows([ROW | {"price": "99"}])
    assert take_snapshot(Study.objects.get()) == expected


def test_a_query_s_text_cannot_change_under_either_choice(assessor, import_rows):
    with pytest.raises(CommandError, match="its query text cannot change"):
        import_rows([ROW | {"query": "pot"}], "--if-changed", "keep")


def test_kept_labels_count_and_record_the_first_version(assessor, import_rows):
    assert import_rows([ROW | {"price": "10"}], "--if-changed", "keep")["changed_pairs_that_keep_labels"] == 1
    import_rows([NEW_ROW], "--if-changed", "keep")
    judgment = Judgment.objects.counted().get()
    shown = judgment.shown_result
    assert (shown["fields"], shown["body"]) == ({"price": "9"}, ROW["body"])
    assert shown["highlights"] == [[3, 13], [21, 26]]
    assert [NEW_ROW["body"][start:end] for start, end in judgment.highlights] == ["boils fast"]
    assert assessor.lease_hit() is None
    assessor.post_step(judgment, "correct", utsb_label=0)
    assert judgment.utsb_label == 4
    admin = create_client(add_member(judgment.study, Role.ADMIN))
    page = admin.get(f"/studies/eggs/queries/pairs/{judgment.pair_id}/").text
    assert page.index(">99</dd>") < page.index("Judged an earlier version") < page.index(">9</dd>")


def test_the_same_assessor_judges_each_new_version_and_is_paid_for_all(assessor, import_rows):
    Adjudication.objects.create(pair=Pair.objects.get(), utsb_label=3)
    for label, price in [(1, "99"), (2, "50")]:
        counts = import_rows([ROW | {"price": price}], "--if-changed", "rejudge")
        assert counts["changed_pairs_to_judge_again"] == 1
        assert not Judgment.objects.counted().exists()
        assert f">{price}</dd>" in assessor.get_page_html()
        assessor.grade_hit(label)
        assert load_labels(Study.objects.get()).grades == {("q1", "k1"): label}
    first, second, third = Judgment.objects.order_by("pk")
    assert (first.shown_result["fields"], first.shown_result["ruling"]) == ({"price": "9"}, 3)
    assert (second.shown_result["fields"], third.shown_result) == ({"price": "99"}, None)
    assert [row.hits for row in build_payment_sheet(Study.objects.get())] == [3]


@pytest.mark.parametrize("policy", ["keep", "rejudge"])
def test_undo_restores_the_result_and_its_judgments(assessor, import_rows, policy):
    Adjudication.objects.create(pair=Pair.objects.get(), utsb_label=3)
    expected = list(Judgment.objects.values()), list(Pair.objects.values())
    import_rows([NEW_ROW], "--if-changed", policy)
    undo_import()
    assert (list(Judgment.objects.values()), list(Pair.objects.values())) == expected
    assert (Pair.objects.get().document.body, Adjudication.objects.get().utsb_label) == (ROW["body"], 3)


def test_undo_keeps_a_new_version_that_has_been_judged(assessor, import_rows):
    import_rows([NEW_ROW], "--if-changed", "rejudge")
    assessor.grade_hit(0)
    undo_import()
    assert Pair.objects.get().fields == {"price": "99"}
    assert [row.utsb_label for row in Judgment.objects.counted()] == [0]


def test_an_open_hit_takes_no_answer_for_the_old_version(import_rows):
    import_rows([ROW], "--protocol", "one-step", "--overlap", "1", "--fields", "price")
    assessor = AssessorClient(Study.objects.get())
    stale = assessor.lease_hit()
    import_rows([NEW_ROW], "--if-changed", "keep")
    assert assessor.client.post(f"{assessor.url}{stale.pk}/finish/", {"utsb_label": 4}).status_code == 404
    assert assessor.grade_hit().shown_result is None


def test_a_changed_page_reaches_every_query_and_ends_a_locked_hit(import_rows):
    import_rows([ROW | {"snippet": "Fast."}, ROW | {"query_id": "q2", "snippet": "Steel."}], "--overlap", "1")
    study = Study.objects.get()
    finished = AssessorClient(study).judge_hit(1, utsb_label=3, highlights=[[21, 26]])
    assessor = AssessorClient(study)
    locked = assessor.lock_hit()
    import_rows([NEW_ROW], "--if-changed", "keep")
    assessor.post_step(locked, "finish", utsb_label=3, highlights=[[0, 2]])
    finished.refresh_from_db()
    assert (finished.highlights, finished.shown_result["highlights"]) == (None, [[21, 26]])
    assert (locked.uts_label, locked.utsb_label, locked.shown_result["body"]) == (2, None, ROW["body"])
    assert [pair.open_slots for pair in Pair.objects.order_by("pk")] == [0, 1]


@given(st.text("ab ", min_size=4), st.text("ab "), st.data())
def test_relocated_highlights_are_disjoint_ranges_of_the_same_quotes(old_body, new_body, data):
    edges = sorted(data.draw(st.sets(st.integers(0, len(old_body)), min_size=2)))
    highlights = [list(bounds) for bounds in pairwise(edges)]
    relocated = relocate_highlights(highlights, old_body, new_body)
    assert {new_body[a:b] for a, b in relocated} <= {old_body[a:b] for a, b in highlights}
    assert all(first[1] <= second[0] for first, second in pairwise(relocated))
    assert relocate_highlights(highlights, old_body, old_body + new_body) == highlights


def test_rejudge_reopens_the_pairs_that_a_label_set_closed_and_undo_closes_them(import_rows):
    rows = [ROW | {"doc_id": "changed"}, ROW | {"doc_id": "same"}, KETTLE | {"doc_id": "filled"}]
    import_rows(rows, "--protocol", "one-step", "--overlap", "2", "--fields", "price")
    qrels = [{"query_id": "q1", "doc_id": row["doc_id"], "label": 1} for row in rows]
    for name in ("other", "ratings"):
        import_rows(qrels, "--name", name, "--grades", "2", command="import_labels", name=f"{name}.csv")
    run_json_command("label_sets", "eggs", "--judged", "ratings")
    study = Study.objects.get()
    expected = load_labels(study, ["ratings"]).grades

    rows = [rows[0] | {"price": "99"}, rows[1], rows[2] | {"price": "5"}]
    assert import_rows(rows, "--if-changed", "rejudge")["changed_pairs_to_judge_again"] == 1
    open_slots = Pair.objects.values_list("document__key", "open_slots")
    assert dict(open_slots.all()) == {"changed": 2, "same": 0, "filled": 0}
    assert load_labels(study, ["ratings"]).grades == {("q1", "same"): 1, ("q1", "filled"): 1}
    assert load_labels(study, ["other"]).grades == expected

    undo_import()
    assert dict(open_slots.all()) == {"changed": 0, "same": 0, "filled": 0}
    assert load_labels(study, ["ratings"]).grades == expected


def test_an_earlier_picture_that_the_study_lacks_is_not_linked(assessor):
    Judgment.objects.update(shown_result={"title": "Kettle", "picture": "0" * 64})
    admin = create_client(add_member(Study.objects.get(), Role.ADMIN))
    page = admin.get(f"/studies/eggs/queries/pairs/{Pair.objects.get().pk}/").text
    assert "does not have the picture" in page and "0" * 64 not in page
