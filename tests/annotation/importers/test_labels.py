import csv

import pytest
from django.core.management import CommandError, call_command

from annotation.importers import judgments
from annotation.importers.labels import import_labels, import_labels_file
from annotation.importers.pairs import import_pairs
from annotation.models import Judgment, Label, Member, Pair, Study
from annotation.studies import build_study
from jobs.errors import InputError
from tests.support.factories import add_member

HEADER = "query_id,doc_id,assessor,uts_label,utsb_label,benefit,reason\n"


@pytest.fixture
def import_text(study, tmp_path):
    def import_text(content, **options):
        (tmp_path / "labels.txt").write_text(content)
        return import_labels_file(study, file=tmp_path / "labels.txt", **options)

    return import_text


def get_judgment_values(*fields):
    return list(Judgment.objects.order_by("pk").values_list(*fields))


def get_reference_labels():
    return dict(Label.objects.values_list("doc_key", "grade"))


def test_labels_may_be_typed_as_numbers_or_names(import_text):
    import_text(
        HEADER + "q1,d1-1,ann,3.0,good,,Missing term\nq1,d1-2,ann, PERFECT,4,Not needed,\nq1,d1-3,ann,1,1,,\n"
    )
    assert get_judgment_values("uts_label", "utsb_label", "benefit", "reason") == [
        (3, 2, "revised", "missing_term"),
        (4, 4, "not_needed", ""),
        (1, 1, "", ""),
    ]


def test_a_single_label_is_for_utsb(import_text):
    import_text("qid\tdocno\tworker\trelevance\nq1\td1-1\tann\t2\n")
    assert get_judgment_values("uts_label", "utsb_label", "benefit", "status") == [(None, 2, "", "finished")]


def test_an_imported_assessor_has_no_account_and_a_pseudonym_of_ours(import_text):
    import_text(HEADER + "q1,d1-1,ann,1,1,,\nq1,d1-1,assessor-0123abcd,1,1,,\n")
    ann, known = Member.objects.order_by("pk")
    assert (ann.name, ann.user, ann.study.slug, known.pseudonym) == ("ann", None, "eggs", "assessor-0123abcd")
    assert "ann" not in ann.pseudonym
    assert Study.stored.count() == 1


@pytest.mark.parametrize("recount_limit", [10_000, 1])
def test_only_valid_judgments_count_towards_overlap(import_text, study, monkeypatch, recount_limit):
    monkeypatch.setattr(judgments, "_PUBLISH_RECOUNT_LIMIT", recount_limit)
    rows = [
        "d1-1,a,1,1,,",
        "d1-1,b,1,1,,",
        "d1-2,a,1,1,,",
        "d1-2,b,1,1,true,",
        "d1-3,a,1,1,,gold",
        "d1-3,b,1,,,",
    ]
    import_text(
        "query_id,doc_id,assessor,uts_label,utsb_label,late,kind\n" + "".join(f"q1,{row}\n" for row in rows)
    )
    assert [pair.open_slots for pair in study.pairs.filter(query__key="q1").order_by("pk")] == [0, 1, 2]


def test_importing_again_adds_nothing_and_cannot_change_a_label(import_text):
    for _ in range(2):
        summary = import_text(HEADER + "q1,d1-1,ann,1,2,,\nq1,d1-1,ann,1,2,,\n")
    assert (summary.counts["judgments_already_stored"], Member.objects.count()) == (1, 1)
    with pytest.raises(InputError, match="row 2: 'ann' has judged 'q1' / 'd1-1' differently"):
        import_text(HEADER + "q1,d1-1,ann,1,3,,\n")
    assert get_judgment_values("utsb_label") == [(2,)]


def test_all_bad_rows_are_named_and_nothing_is_stored(import_text):
    invalid_rows = {
        "q1,d1-1,ann,1,2,,": "twice, with different answers",
        "q1,d1-2,ann,1,5,,": "run from 0 to 4",
        "q1,d1-2,ann,-1,1,,": "--missing=-1",
        "q1,d1-2,ann,1,2.5,,": "neither a whole number nor one of Bad, Fair",
        "q1,d1-2,ann,1,2,confirmed,": "the labels are 1 and 2",
        "q1,d1-2,ann,1,1,revised,": "the labels are 1 and 1",
        "q1,d1-2,ann,1,1,not_needed,video": "the page was not needed",
        "q1,d1-2,ann,1,1,maybe,": "not one of revised",
        "q1,d1-2,,1,1,,": "assessor is empty",
        "q1,d9,ann,1,1,,": "'q1' / 'd9' is not in the study",
    }
    with pytest.raises(InputError) as error_info:
        import_text(HEADER + "q1,d1-1,ann,1,1,,\n" + "\n".join(invalid_rows))
    for number, (line, cause) in enumerate(
        zip(str(error_info.value).splitlines(), invalid_rows.values(), strict=True), 3
    ):
        assert line.startswith(f"labels.txt, row {number}: ")
        assert cause in line
    assert not Member.objects.exists()


@pytest.mark.parametrize("spans", ["[[5, 5]]", "[[0, 9], [4, 12]]", "[[0.5, 3]]", "0-4", "[[0, 5000]]"])
def test_highlights_must_be_ranges_within_the_body(study, spans):
    row = {"query_id": "q1", "doc_id": "d1-1", "assessor": "ann", "utsb_label": 1, "highlights": spans}
    with pytest.raises(InputError, match="highlight"):
        import_labels(study, [row], source="labels")


def test_new_assessors_stay_unseen_until_the_end_and_go_with_a_failure(study):
    def fail_on_store(stage, *counts):
        if stage.startswith("Storing"):
            assert not study.members.exists()
            raise OSError

    with pytest.raises(OSError):
        import_labels(
            study,
            [{"query_id": "q1", "doc_id": "d1-1", "assessor": "a", "label": 1}],
            source="",
            progress=fail_on_store,
        )
    assert not Member.objects.exists()


def test_a_file_cannot_put_labels_in_the_name_of_someone_with_an_account(import_text, study):
    member = add_member(study)
    with pytest.raises(InputError, match="has an account here"):
        import_text(HEADER + f"q1,d1-1,{member.pseudonym},1,1,,\n")
    import_text(HEADER + f"q1,d1-1,{member.name},1,1,,\n")
    assert not member.judgments.exists()


def test_a_table_that_may_be_on_another_scale_is_refused_until_its_scale_is_stated(import_text):
    content = HEADER + "".join(f"q1,d1-1,w{n},{n % 4},{n % 4},,\n" for n in range(100))
    with pytest.raises(InputError, match="its top label is 3, and the study's is 4"):
        import_text(content)
    with pytest.raises(InputError, match="scale of 5 grades, not 4"):
        import_text(content, grades=4)
    with pytest.raises(InputError, match="on a scale of 4 grades"):
        import_text("query_id,doc_id,assessor,label,grades\nq1,d1-1,ann,1,4\n")
    assert import_text(content, grades=5).counts["new_judgments"] == 100


def test_grades_that_are_named_by_numbers_make_a_number_ambiguous(import_text, study):
    study.grades = [grade | {"name": str(number)} for number, grade in enumerate(study.grades, 1)]
    study.save()
    with pytest.raises(InputError, match="the name of one grade and the number of another"):
        import_text(HEADER + "q1,d1-1,ann,3,3,,\n")


def test_text_can_follow_labels_that_came_without_it_but_cannot_then_change(db):
    study, pair = build_study("new"), {"query_id": "q", "doc_id": "d"}
    import_labels(study, [pair | {"assessor": "ann", "label": 1}], source="labels")
    import_pairs(study, [pair | {"query": "eggs", "body": "Boil them."}], source="pairs")
    assert Pair.objects.values_list("snippet", "open_slots").get() == ("Boil them.", 2)
    with pytest.raises(InputError, match="has been judged"):
        import_pairs(study, [pair | {"body": "Fry them."}], source="pairs")


def test_qrels_are_reference_labels_and_take_no_slot(import_text, study):
    summary = import_text("q1 0 d1-1 4\nq1\tQ0\td1-2\t-2\n\nq9 0 unpooled 1\n")
    assert get_reference_labels() == {"d1-1": 4, "d1-2": 0, "unpooled": 1}
    assert (summary.counts["reference_labels_on_a_pair"], study.label_sets.get().grade_count) == (2, 5)
    assert set(study.pairs.values_list("open_slots", flat=True)) == {2}


def test_a_table_without_assessors_holds_reference_labels(import_text):
    import_text("query-id\tcorpus-id\tscore\nq1\td1-1\t1\n", grades=2)
    assert get_reference_labels() == {"d1-1": 1}


def test_qrels_on_another_scale_are_refused_until_it_is_stated(import_text, study):
    content = "q1 0 d1-1 0\nq1 0 d1-2 3\n"
    with pytest.raises(InputError, match=r"line 2: the top grade is 3, and the study's is 4.*--grades 4"):
        import_text(content)
    with pytest.raises(InputError, match="line 2: grade 3 is above the top of 3 grades"):
        import_text(content, grades=3)
    assert not get_reference_labels()
    import_text(content, grades=4)
    assert (get_reference_labels(), Study.objects.get().label_sets.get().grade_count) == (
        {"d1-1": 0, "d1-2": 3},
        4,
    )
    assert import_text(content).counts["new_reference_labels"] == 0
    for grades in (None, 5):
        with pytest.raises(InputError, match="grade"):
            import_text("q1 0 d1-3 4\n", grades=grades)


def test_reference_labels_change_only_when_they_are_replaced(import_text):
    import_text("q1 0 d1-1 4\nq1 0 d1-2 1\n")
    with pytest.raises(InputError, match="has the reference label 4, not 2"):
        import_text("q1 0 d1-1 2\n", grades=5)
    import_text("q1 0 d1-1 2\nq1 0 d1-3 0\n", grades=3, replace=True)
    assert (get_reference_labels(), Study.objects.get().label_sets.get().grade_count) == (
        {"d1-1": 2, "d1-3": 0},
        3,
    )


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("q1 0 d1-1 4\nq1 0 d1-1 2\n", "line 2: pair 'q1' / 'd1-1' has two grades"),
        ("q1 0 d1-1 4\nq1 d1-2\n", "line 2: it has 2 fields"),
        ("q7 0 d7 4\n", "none of its pairs"),
        ("query_id,doc_id,uts_label,utsb_label\nq1,d1-1,1,4\n", "no column for assessor"),
    ],
)
def test_qrels_that_cannot_be_right_are_refused(import_text, content, cause):
    with pytest.raises(InputError, match=cause):
        import_text(content)


def test_a_mistyped_study_is_not_created(study, tmp_path):
    with pytest.raises(CommandError, match="no study named 'egs'"):
        call_command("import_labels", "egs", tmp_path / "labels.csv")


def test_real_two_stage_labels_without_queries_or_bodies_give_their_published_counts(db, data, tmp_path):
    with (data / "judgments/trec-cs2014-profiles70/profiles2014-70.csv").open() as source:
        lines = [",".join(["places", *row]) for row in list(csv.reader(source))[1:]]
    (tmp_path / "labels.csv").write_text("\n".join(["query_id,assessor,doc_id,uts,utsb", *lines]))
    call_command("import_labels", "places", tmp_path / "labels.csv", "--grades=5", "--missing=-1")
    differences = [utsb - uts for uts, utsb in get_judgment_values("uts_label", "utsb_label")]
    assert (
        len(differences),
        sum(difference < 0 for difference in differences),
        sum(difference > 0 for difference in differences),
    ) == (
        12755,
        1948,
        3284,
    )


def test_labels_that_count_from_one_are_refused_until_their_scale_is_stated(import_text):
    rows = [f"q1,d1-1,w{n},{n % 4 + 1},{n % 4 + 1},,\n" for n in range(100)]
    with pytest.raises(InputError, match="its labels start at 1, and the study's at 0"):
        import_text(HEADER + "".join(rows))
    assert "labels start at 1" in " ".join(import_text(HEADER + "".join(rows[:4]), preview=True).notes)
    assert import_text(HEADER + "".join(rows), grades=5).counts["new_judgments"] == 100
