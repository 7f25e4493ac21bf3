import pytest
from django.core.management import CommandError

from annotation.models import Check, DeletionExport, HitKind, Judgment, Run
from tests.support.assessor import NOT_NEEDED, AssessorClient
from tests.support.factories import add_judgment, add_member, add_pair, make_study
from tests.support.rankings import add_results, list_results
from tests.support.snapshots import read_labels


@pytest.fixture
def study(db):
    return make_study(queries=1, results=2, overlap=1)


def test_judgments_keep_the_text_that_was_shown(study, run_command, restore_export):
    first, second = AssessorClient(study), AssessorClient(study)
    first.judge_hit()
    assert run_command("correct_query", "eggs", "q1", "poach an egg")["earlier_judgments"] == 1
    assert "boil an egg" in first.client.get(f"{first.url}last/").text
    assert "poach an egg" in second.get_page_html()
    second.judge_hit()
    run_command("correct_query", "eggs", "q1", "fry an egg")
    expected = read_labels(study)
    assert {(row["shown_query"], row["counted"]) for row in expected} == {
        ("boil an egg", True),
        ("poach an egg", True),
    }
    run_command("remove", "eggs", "--query", "q1", "--confirm", "eggs")
    restore_export(DeletionExport.objects.get())
    assert read_labels(study) == expected


def test_reopening_collects_new_labels_and_counts_only_those(study, run_command):
    first, second = AssessorClient(study), AssessorClient(study)
    first.judge_hit()
    locked = first.lock_hit()
    assert run_command("correct_query", "eggs", "q1", "poach an egg", "--reopen")["reopened_judgments"] == 2
    assert "boil an egg" in first.get_page_html()
    first.post_step(locked, "finish", **NOT_NEEDED)
    assert (locked.status, locked.late) == ("finished", True)
    assert len(second.judge_all()) == 2
    assert set(Judgment.objects.counted().values_list("member", "shown_query")) == {(second.member.pk, None)}
    assert run_command("correct_query", "eggs", "q1", "poach an egg", "--reopen")["reopened_judgments"] == 0


def test_a_gold_answer_for_the_earlier_text_does_not_fill_a_reopened_pair(study, run_command):
    pair = study.pairs.first()
    add_judgment(add_member(study), pair, 2, 2)
    Check.objects.create(study=study, pair=pair, utsb_accepted=[2])
    assessor = AssessorClient(study)
    add_judgment(assessor.member, pair, 2, 2, kind=HitKind.GOLD)
    run_command("correct_query", "eggs", "q1", "poach an egg", "--reopen")
    assessor.judge_all()
    assert not Judgment.objects.counted().filter(pair=pair).exists()


def test_an_unanswered_hit_with_the_earlier_text_takes_no_answer(study, run_command):
    assessor = AssessorClient(study)
    leased = assessor.lease_hit()
    run_command("correct_query", "eggs", "q1", "poach an egg")
    assert assessor.client.post(f"{assessor.url}{leased.pk}/lock/", {"uts_label": 2}).status_code == 404
    assert len(assessor.judge_all()) == 2


def test_unjudged_snippets_and_ranker_scores_follow_the_text(study, run_command):
    body = "Boil it well. " + "Some filler follows here. " * 60 + "Poach it gently."
    judged, unjudged = (
        add_pair(study, "q1", key, body=body + key, snippet="Boil", snippet_made=True) for key in "ab"
    )
    add_judgment(add_member(study), judged, 2, 2)
    for view in ("uts", ""):
        run = Run.objects.create(study=study, name=f"run{view}", view=view, published=True)
        add_results(run, {"q1": {"a": 1}})
    run_command("correct_query", "eggs", "q1", "poach")
    assert study.pairs.get(pk=judged.pk).snippet == "Boil"
    assert "Poach it gently" in study.pairs.get(pk=unjudged.pk).snippet
    assert list_results() == [("run", "q1", "a", 1)]


@pytest.mark.parametrize(
    ("query_id", "text", "error"), [("q1", " ", "cannot be empty"), ("q9", "x", "no query")]
)
def test_bad_input_changes_nothing(study, run_command, query_id, text, error):
    with pytest.raises(CommandError, match=error):
        run_command("correct_query", "eggs", query_id, text)
    assert study.queries.get().text == "boil an egg"
