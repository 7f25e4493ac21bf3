import io
import json

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import CommandError, call_command
from django.urls import reverse

from annotation.gold.grades import parse_grades
from annotation.gold.questions import pick_questions
from annotation.models import Adjudication, Check, Judgment, Role, Study
from jobs.errors import InputError
from tests.support.assessor import AssessorClient
from tests.support.factories import add_judgment, add_member, add_pair, create_client, make_study
from tests.support.workers import run_queued_jobs

pytestmark = pytest.mark.django_db
URL = "/studies/eggs/quality/checks/"


def run_command(*arguments):
    out = io.StringIO()
    call_command(*arguments, "--json", stdout=out)
    return json.loads(out.getvalue())


def get_stored_questions():
    columns = ["pair__document__key", "kind", "uts_accepted", "utsb_accepted", "feedback"]
    return list(Check.objects.order_by("pair").values_list(*columns))


@pytest.mark.parametrize(
    "text", ["2 3", "2,3", "3; 2", "[2, 3]", "2-3", "2 – 3", "2.0|3.0", "good / Excellent"]
)
def test_accepted_grades_are_parsed_in_common_formats(text):
    assert parse_grades(text, Study(), "accepted") == [2, 3]


@pytest.mark.parametrize("text", ["5", "-1", "2.3", "23", "02-Mar", "2025-03-02", "Great", "3-9"])
def test_what_is_no_list_of_grades_is_refused(text):
    with pytest.raises(InputError, match=r"0 \(Bad\) to 4 \(Perfect\)"):
        parse_grades(text, Study(), "accepted")


def test_a_grade_named_by_another_grades_number_is_ambiguous():
    study = Study(grades=[{"name": name} for name in "123"])
    with pytest.raises(InputError, match="another's number"):
        parse_grades("1", study, "accepted")


def test_imported_questions_test_assessors_and_stay_out_of_the_study(study, tmp_path):
    file = tmp_path / "checks.csv"
    file.write_text(
        "query_id,doc_id,query,body,accepted,kind,feedback\n"
        "q1,d1-1,,,3 4,,\n"
        "new,007,poach an egg,Swirl the water.,Good,Practice,It says how.\n"
    )
    assert run_command("import_checks", "eggs", file, "--preview")["new_checks"] == 2
    assert get_stored_questions() == []
    assert run_command("import_checks", "eggs", file)["pairs_added_only_as_checks"] == 1
    assert get_stored_questions() == [
        ("d1-1", "gold", [], [3, 4], ""),
        ("007", "practice", [], [2], "It says how."),
    ]
    assert [pair.document.key for pair in study.pairs.filter(check_only=True)] == ["007"]
    assert run_command("import_checks", "eggs", file)["unchanged_checks"] == 2
    assert AssessorClient(study).judge_hit().kind == "practice"
    assert not Judgment.objects.counted().exists()

    file.write_text("query_id,doc_id,accepted\nnew,007,1\n")
    assert run_command("import_checks", "eggs", file)["changed_checks"] == 1
    assert get_stored_questions()[1] == ("007", "practice", [], [1], "It says how.")
    assert [(row["right"], row["answers"]) for row in run_command("checks", "eggs")] == [(0, 0), (0, 1)]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("q1,d1-2,,,7,", "utsb_accepted is '7'"),
        ("q1,d1-2,,,,", "no grade is accepted"),
        ("q1,d1-2,,,0-4,", "every grade is accepted"),
        ("q1,d1-2,,,1,study", "kind is 'study'"),
        ("q1,typo,,,1,", "is not in the study"),
        ("new,n,,,2,", "other answers in an earlier row"),
    ],
)
def test_one_bad_row_imports_nothing(study, tmp_path, row, message):
    file = tmp_path / "checks.csv"
    file.write_text(f"query_id,doc_id,query,body,accepted,kind\nnew,n,poach,Swirl it.,1,\n{row}\n")
    with pytest.raises(CommandError, match=f"checks.csv, row 3: .*{message}"):
        run_command("import_checks", "eggs", file)
    assert (get_stored_questions(), study.pairs.count()) == ([], 6)


def test_the_command_creates_changes_and_removes_a_question(study):
    pair = study.pairs.get(document__key="d1-1")
    for label in (1, 2):
        add_judgment(add_member(study), pair, label, label)
    run_command("checks", "eggs", "--pair", "q1", "d1-1")
    run_command("checks", "eggs", "--pair", "q1", "d1-1", "--kind", "practice", "--accept-uts", "4")
    assert get_stored_questions() == [("d1-1", "practice", [4], [1, 2], "")]
    assert Judgment.objects.counted().count() == 2
    assert run_command("checks", "eggs", "--remove", "q1", "d1-1") == []
    with pytest.raises(CommandError, match="q1 / d1-2: no grade is accepted"):
        run_command("checks", "eggs", "--pair", "q1", "d1-2")


def test_picking_takes_agreed_pairs_across_the_grades_and_half_mislead(study):
    members = [add_member(study), add_member(study)]
    answers = {f"plain{n}": [(0, 0)] * 2 for n in range(5)}
    answers |= {"top": [(4, 4)] * 2, "trap": [(4, 0)] * 2, "gem": [(1, 4)] * 2}
    answers |= {"split": [(2, 2), (2, 3)], "alone": [(2, 2)]}
    for key, labels in answers.items():
        pair = add_pair(study, "q1", key)
        for member, (uts, utsb) in zip(members, labels, strict=False):
            add_judgment(member, pair, uts, utsb)
    pick_questions(study, 4, kind="gold")
    accepted_by_key = {key.rstrip("01234"): accepted for key, _, _, accepted, _ in get_stored_questions()}
    assert accepted_by_key == {"plain": [0, 1], "top": [3, 4], "trap": [0, 1], "gem": [3, 4]}
    assert [check.utsb_accepted for check in pick_questions(study, 99, kind="gold", exact=True)] == [[0]] * 4
    with pytest.raises(InputError, match="No further"):
        pick_questions(study, 1, kind="gold")


def test_an_admin_manages_questions_in_the_browser(study):
    admin, pair = create_client(add_member(study, Role.ADMIN)), study.pairs.get(document__key="d1-1")
    Adjudication.objects.create(pair=pair, utsb_label=3)
    assert admin.get(f"{URL}{pair.pk}/").context["form"]["utsb_accepted"].value() == [3]
    assert (
        "nobody could get it wrong"
        in admin.post(f"{URL}{pair.pk}/", {"kind": "gold", "utsb_accepted": range(5)}).text
    )
    answer = {"kind": "qualification", "utsb_accepted": [4, 3], "uts_accepted": [0]}
    assert "Excellent, Perfect" in admin.post(f"{URL}{pair.pk}/", answer, follow=True).text
    assert get_stored_questions() == [("d1-1", "qualification", [0], [3, 4], "")]
    assert "No further" in admin.post(URL, {"count": 3, "kind": "gold"}).text
    admin.post(f"{URL}{pair.pk}/remove/")
    assert get_stored_questions() == []


def test_an_uploaded_table_is_previewed_with_its_grades_by_name(study):
    admin = create_client(add_member(study, Role.ADMIN))
    file = SimpleUploadedFile("gold.csv", b"query_id,doc_id,utsb_accepted\nq1,d1-1,0 1\n")
    preview = admin.post(URL + "import/", {"file": file, "kind": "practice"}).url
    [job] = run_queued_jobs()
    assert "Bad, Fair" in admin.get(preview).text
    assert get_stored_questions() == []
    admin.post(reverse("confirm-import", args=["eggs", job.pk]))
    run_queued_jobs()
    assert get_stored_questions() == [("d1-1", "practice", [], [0, 1], "")]


def test_no_constant_answer_passes_two_picked_questions(db):
    study = make_study(queries=0)
    members = [add_member(study), add_member(study)]
    for n, labels in enumerate([(0, 0), (4, 0), (4, 4), (0, 4)]):
        pair = add_pair(study, "q", f"d{n}")
        for member in members:
            add_judgment(member, pair, *labels)
    picked = pick_questions(study, 2, kind="qualification", exact=True)
    assert sorted(check.utsb_accepted for check in picked) == [[0], [4]]


def test_the_import_takes_an_encoding_and_column_names(study, tmp_path):
    (file := tmp_path / "checks.csv").write_text(
        "qid,doc_id,оценка,feedback\nq1,d1-1,3,Да\n", encoding="koi8-r"
    )
    summary = run_command("import_checks", "eggs", file, "--encoding=koi8-r", "--column=utsb_accepted=оценка")
    assert get_stored_questions() == [("d1-1", "gold", [], [3], "Да")]
    assert summary["notes"][-1].startswith("Gold questions on study pairs that still need judgments: 1.")


def test_a_stale_form_keeps_another_admins_change(study):
    admin, pair = create_client(add_member(study, Role.ADMIN)), study.pairs.get(document__key="d1-1")
    run_command("checks", "eggs", "--pair", "q1", "d1-1", "--accept", "3")
    baseline = admin.get(f"{URL}{pair.pk}/").context["form"]["baseline"].value()
    run_command("checks", "eggs", "--pair", "q1", "d1-1", "--accept", "1")
    admin.post(f"{URL}{pair.pk}/", {"kind": "practice", "utsb_accepted": [3], "baseline": baseline})
    assert get_stored_questions() == [("d1-1", "practice", [], [1], "")]
