"""A gold question on a study's own pair must neither stall the study nor remove the pair from the qrels."""

import io
import random
from collections import Counter
from importlib import import_module

import pytest
from django.apps import apps
from django.core.management import call_command

from analysis.models import Audit
from analysis.quality import tasks
from annotation.gold import questions
from annotation.gold.questions import remove_question, save_question
from annotation.judging import rounds, slots
from annotation.models import Check, Judgment, Pair, Study
from jobs.progress import ignore_progress
from tests.support.assessor import AssessorClient
from tests.support.factories import add_judgment, add_member, add_pair, make_study

pytestmark = pytest.mark.django_db
KINDS = ["gold", "practice", "qualification"]


@pytest.fixture
def study():
    return make_study(queries=2, results=2, overlap=2, gold_share=1)


def export_qrels_doc_ids():
    output = io.StringIO()
    call_command("export", "eggs", "qrels", stdout=output, stderr=io.StringIO())
    return sorted(line.split()[2] for line in output.getvalue().splitlines())


def get_label_counts(study):
    return [pair.judgments.counted().count() for pair in study.pairs.order_by("pk")]


def get_first_pair(study):
    return study.pairs.get(document__key="d1-1")


@pytest.mark.parametrize("kind", KINDS)
def test_two_assessors_complete_overlap_two_after_questions_are_imported(study, tmp_path, kind):
    file = tmp_path / "checks.csv"
    file.write_text("query_id,doc_id,accepted\nq1,d1-1,2\nq2,d2-2,1 2\n")
    call_command("import_checks", "eggs", file, kind=kind, stdout=io.StringIO())
    for _ in range(2):
        assert [hit.kind for hit in AssessorClient(study).judge_all()].count(kind) >= 1
    assert get_label_counts(study) == [2, 2, 2, 2]
    assert not study.pairs.filter(open_slots__gt=0).exists()
    assert export_qrels_doc_ids() == ["d1-1", "d1-2", "d2-1", "d2-2"]


@pytest.mark.parametrize("seed", range(3))
def test_overlap_is_exact_for_any_mix_of_questions_and_order_of_assessors(study, seed):
    rng = random.Random(seed)
    for pair in rng.sample(list(study.pairs.order_by("pk")), rng.randint(2, 4)):
        save_question(pair, kind=rng.choice(KINDS), utsb_accepted=[2])
    assessors = [AssessorClient(study) for _ in range(3)]
    while assessors:
        if not (assessor := rng.choice(assessors)).judge_hit():
            assessors.remove(assessor)
    assert get_label_counts(study) == [2, 2, 2, 2]


def test_the_answers_of_an_assessor_who_fails_qualification_are_not_labels(study):
    save_question(get_first_pair(study), kind="practice", utsb_accepted=[2])
    save_question(study.pairs.get(document__key="d1-2"), kind="qualification", utsb_accepted=[4])
    assert len(AssessorClient(study).judge_all()) == 2
    slots.recount_slots(study)
    assert get_label_counts(study) == [0, 0, 0, 0]


def test_a_counted_practice_answer_cannot_be_corrected_after_its_feedback(study):
    save_question(get_first_pair(study), kind="practice", utsb_accepted=[4])
    assessor = AssessorClient(study)
    answer = assessor.judge_hit()
    assessor.lease_hit()
    assessor.post_step(answer, "correct", utsb_label=4, reason="other")
    assert (answer.kind, answer.served_as, answer.utsb_label) == ("study", "practice", 2)
    assert assessor.client.get(f"{assessor.url}{answer.pk}/feedback/").status_code == 200


def test_gold_counts_when_it_is_the_last_hit_under_a_cap(study):
    save_question(get_first_pair(study), kind="gold", utsb_accepted=[2])
    assert [hit.kind for hit in AssessorClient(study, allowance=1).judge_all()] == ["gold"]
    assert get_label_counts(study) == [1, 0, 0, 0]


def test_counted_gold_is_still_marked(study):
    save_question(get_first_pair(study), kind="gold", utsb_accepted=[4])
    AssessorClient(study).judge_all()
    tasks.compute_audit(ignore_progress, study.pk)
    [figures] = Audit.objects.get().assessors
    assert (figures["judgments"], figures["gold"], figures["gold_accuracy"]) == (4, 1, 0)
    [check] = questions.describe_questions(study, questions.select_questions(study))
    assert (check["right"], check["answers"]) == (0, 1)


def test_counted_gold_still_counts_towards_the_gold_share():
    study = make_study(queries=1, results=20, overlap=1, gold_share=0.25)
    for pair in study.pairs.all():
        save_question(pair, kind="gold", utsb_accepted=[2])
    assert [hit.kind for hit in AssessorClient(study).judge_all()].count("gold") == 5


@pytest.mark.parametrize("kind", KINDS)
def test_a_check_pair_that_joins_the_study_later_uses_its_answers(study, tmp_path, kind):
    save_question(add_pair(study, "q1", "extra", check_only=True), kind=kind, utsb_accepted=[2])
    for _ in range(2):
        AssessorClient(study).judge_all()
    assert get_label_counts(study) == [2, 2, 2, 2, 0]
    file = tmp_path / "pairs.csv"
    file.write_text("query_id,query,doc_id\nq1,boil an egg,extra\n")
    call_command("import_pairs", "eggs", file, stdout=io.StringIO())
    assert get_label_counts(study) == [2, 2, 2, 2, 2]


def test_a_reopened_pair_uses_its_earliest_gold_answer_whether_right_or_wrong(study):
    pair = get_first_pair(study)
    labels = [add_judgment(add_member(study), pair, 4, 4) for _ in range(2)]
    save_question(pair, kind="gold")
    for grade in (0, 4):
        add_judgment(add_member(study), pair, grade, grade, kind="gold")
    remove_question(study, pair.pk)
    slots.set_excluded(labels[0].member, excluded=True)
    assert sorted(pair.judgments.counted().values_list("utsb_label", flat=True)) == [0, 4]


def test_the_migration_completes_a_stalled_study(study):
    pairs = list(study.pairs.order_by("pk"))
    members = [add_member(study, qualified=qualified) for qualified in (False, True, True, True)]
    for member in members:
        for pair, kind in zip(pairs, ["practice", "qualification", "gold"], strict=False):
            Check.objects.get_or_create(study=study, pair=pair, kind=kind, utsb_accepted=[2])
            if member.qualified or kind != "gold":
                answer = {"uts_label": 2, "utsb_label": 2, "benefit": "not_needed", "status": "finished"}
                Judgment.stored.create(study=study, member=member, pair=pair, kind=kind, **answer)
    assert get_label_counts(study) == [0, 0, 0, 0]
    import_module("annotation.migrations.0003_count_check_answers").count_check_answers(apps, None)
    assert get_label_counts(study) == [2, 2, 2, 0]
    assert list(Pair.objects.order_by("pk").values_list("open_slots", flat=True)) == [0, 0, 0, 2]
    assert {label.member for label in Judgment.objects.counted()} == set(members[1:3])


def store_unconverted_answer(member, pair, kind, **fields):
    answer = {"uts_label": 2, "utsb_label": 2, "benefit": "not_needed", "status": "finished"}
    return Judgment.stored.create(study=pair.study, member=member, pair=pair, kind=kind, **answer | fields)


def run_migration(study):
    import_module("annotation.migrations.0003_count_check_answers").count_check_answers(apps, None)


@pytest.mark.parametrize("state", ["closed", "paused"])
def test_the_migration_changes_only_open_studies(state):
    study = make_study(queries=1, results=1, state=state)
    store_unconverted_answer(add_member(study), get_first_pair(study), "gold")
    stored_rows = [list(model.stored.values()) for model in (Study, Pair, Judgment)]
    run_migration(study)
    assert [list(model.stored.values()) for model in (Study, Pair, Judgment)] == stored_rows


@pytest.mark.parametrize("convert_answers", [run_migration, slots.recount_slots])
@pytest.mark.parametrize("allow_seen", [False, True])
def test_an_answer_on_a_seen_page_is_converted_only_with_allow_seen(convert_answers, allow_seen):
    study = make_study(queries=1, results=1, allow_seen=allow_seen)
    member = add_member(study, qualified=True)
    store_unconverted_answer(member, get_first_pair(study), "qualification", seen_before=True)
    convert_answers(study)
    assert get_label_counts(study) == [int(allow_seen)]


@pytest.mark.parametrize("convert_answers", [run_migration, slots.recount_slots])
def test_converted_answers_do_not_exceed_the_query_cap(convert_answers):
    study = make_study(queries=1, results=3, query_cap=2)
    member = add_member(study)
    for pair in study.pairs.order_by("pk"):
        store_unconverted_answer(member, pair, "gold")
    convert_answers(study)
    assert get_label_counts(study) == [1, 1, 0]


@pytest.mark.parametrize("convert_answers", [run_migration, slots.recount_slots])
def test_an_imported_label_does_not_admit_an_assessor(study, convert_answers):
    member, pairs = add_member(study, qualified=False), list(study.pairs.order_by("pk"))
    store_unconverted_answer(member, pairs[0], "qualification")
    store_unconverted_answer(member, pairs[1], "study", batch=pairs[1].batch)
    convert_answers(study)
    assert get_label_counts(study)[0] == 0


def test_the_answers_of_a_retake_are_not_labels(study):
    save_question(get_first_pair(study), kind="qualification", utsb_accepted=[4])
    assessor = AssessorClient(study)
    assessor.judge_all()
    rounds.reset_qualification(assessor.member)
    assessor.judge_hit(4, utsb_label=4, benefit="not_needed")
    assessor.judge_all()
    assert get_label_counts(study) == [0, 1, 1, 1]


@pytest.mark.parametrize("kind", KINDS)
def test_checks_that_are_not_labels_do_not_consume_the_query_cap(kind):
    study = make_study(queries=1, results=2, overlap=1, query_cap=2, gold_share=1)
    for doc_id in ("extra-1", "extra-2"):
        save_question(add_pair(study, "q1", doc_id, check_only=True), kind=kind, utsb_accepted=[2])
    AssessorClient(study).judge_all()
    assert get_label_counts(study) == [1, 1, 0, 0]


@pytest.mark.parametrize("seed", range(3))
def test_overlap_and_query_cap_both_hold_for_any_mix_of_questions(seed):
    rng = random.Random(seed)
    study = make_study(queries=2, results=3, overlap=2, query_cap=rng.choice([1, 2]), gold_share=0.5)
    for pair in rng.sample(list(study.pairs.order_by("pk")), 4):
        save_question(pair, kind=rng.choice(KINDS), utsb_accepted=[2])
    for _ in range(6):
        AssessorClient(study).judge_all()
    assert get_label_counts(study) == [2] * 6
    labels_per_query = Counter(Judgment.objects.counted().values_list("member", "pair__query"))
    assert max(labels_per_query.values()) <= study.query_cap


def test_undoing_an_exclusion_restores_the_labels(study):
    pair = get_first_pair(study)
    labels = [add_judgment(add_member(study), pair, 4, 4) for _ in range(2)]
    gold_answer = add_judgment(add_member(study), pair, 0, 0, kind="gold")
    for excluded in (True, False):
        slots.set_excluded(labels[0].member, excluded=excluded)
    gold_answer.refresh_from_db()
    assert set(pair.judgments.counted()) == set(labels)
    assert (gold_answer.kind, gold_answer.served_as, get_first_pair(study).open_slots) == ("gold", "", 0)
