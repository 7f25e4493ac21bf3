import random

import pytest
from django.core.management import CommandError

from annotation.lifecycle.plans import list_imports
from annotation.models import Adjudication, DeletionExport, Study
from annotation.search import tasks
from jobs.models import Job
from tests.support.assessor import AssessorClient
from tests.support.snapshots import read_labels, take_snapshot
from tests.support.web import build_response
from tests.support.workers import run_queued_jobs

PAIRS = "query_id,query,doc_id,title,body\n"
LABELS = "query_id,doc_id,assessor,label\n"
CHECKS = "query_id,doc_id,query,body,utsb_accepted,kind\n"


@pytest.mark.parametrize(
    ("command", "text", "name"),
    [
        (
            "import_pairs",
            PAIRS + "q3,fry an egg,d9,New,Fry it.\nq1,boil an egg,d9,New,Fry it.\n",
            "pairs.csv",
        ),
        ("import_pairs", PAIRS + "q1,boil a leg,d1-1,Wrong title,A wrong body.\n", "overwrite.csv"),
        ("import_labels", LABELS + "q1,d1-1,ada,4\nq1,d1-1,bob,0\n", "labels.csv"),
        ("import_labels", "q1 0 d1-1 4\nq1 0 other 0\n", "qrels.txt"),
        ("import_runs", "q1 Q0 d1-1 1 2.5 a\nq2 Q0 d2-1 1 1.5 a\n", "a.run"),
        ("import_checks", CHECKS + "q1,d1-1,,,3 4,gold\nq7,d7,salt,Salt it.,0,practice\n", "checks.csv"),
    ],
    ids=lambda value: value[-12:],
)
def test_undo_restores_the_study_exactly(study, import_text, run_command, command, text, name):
    expected = take_snapshot(study)
    import_text(command, text, name=name)
    assert take_snapshot(study) != expected
    run_command("undo_import", "eggs", "--confirm", "eggs")
    assert take_snapshot(study) == expected


def test_a_random_sequence_of_imports_is_undone_step_by_step(study, import_text, run_command):
    rng, snapshots = random.Random(3), []
    for step in range(14):
        query, document = f"q{rng.randint(1, 4)}", f"d{rng.randint(1, 2)}-{rng.randint(1, 3)}"
        judged = rng.choice(["q1,d1-1", "q2,d2-2"])
        snapshots.append(take_snapshot(study))
        match step % 3:
            case 0:
                import_text(
                    "import_pairs", PAIRS + f"{query},egg {step},{document},,Body {step} on an egg.\n"
                )
            case 1:
                grade = rng.randint(1, 3)
                qrels = f"q1 0 d1-1 {grade}\nq1 0 x{step} 0\n"
                import_text("import_labels", qrels, "--replace", "--grades", grade + 1, name="qrels.txt")
            case 2:
                import_text(
                    "import_checks", f"query_id,doc_id,utsb_accepted,feedback\n{judged},2,Why {step}\n"
                )
    for expected in reversed(snapshots):
        run_command("undo_import", "eggs")
        assert take_snapshot(study) == expected


def test_undo_of_a_collection_removes_its_pairs_runs_and_qrels(study, run_command, tmp_path):
    files = {
        "topics.tsv": "t1\tpoach an egg\n",
        "documents.jsonl": '{"doc_id": "a", "text": "Poach an egg gently."}\n',
        "qrels.txt": "t1 0 a 4\n",
    }
    options = []
    for name, text in files.items():
        (tmp_path / name).write_text(text)
        options += [f"--{name.partition('.')[0]}", tmp_path / name]
    expected = take_snapshot(study)
    run_command("import_collection", "eggs", *options)
    result = run_command("undo_import", "eggs")
    assert [result[name] for name in ("queries", "pairs", "runs", "reference_labels", "export")] == [
        1,
        1,
        1,
        1,
        None,
    ]
    assert take_snapshot(study) == expected


def test_the_rounds_of_a_search_are_undone_together(study, run_command, serve, monkeypatch, tmp_path):
    def respond(request):
        results = [{"url": f"https://example.org/{request.parameters['q']}", "title": "T", "content": "C"}]
        return build_response({"query": request.parameters["q"], "results": results})

    monkeypatch.setattr(tasks, "ROUND_SECONDS", 0)
    expected = take_snapshot(study)
    (tmp_path / "queries.txt").write_text("one\ntwo\nthree\n")
    run_command(
        "search",
        "eggs",
        tmp_path / "queries.txt",
        "--searxng",
        serve({"/search": respond}).url,
        "--depth",
        1,
        "--queue",
    )
    assert [job.state for job in run_queued_jobs()] == ["finished"] * 3
    assert len(list_imports(study)) == 2
    assert run_command("undo_import", "eggs")["pairs"] == 3
    assert take_snapshot(study) == expected
    assert not Job.objects.exists()


def test_undo_of_an_earlier_import_keeps_what_a_later_one_uses(study, import_text, run_command):
    import_text("import_pairs", PAIRS + "q3,fry,a,,Text a.\nq3,fry,b,,Text b.\n", name="first.csv")
    import_text("import_pairs", PAIRS + "q3,fry,c,,Text c.\nq4,salt,a,,Text a.\n", name="second.csv")
    first = run_command("undo_import", "eggs", "--list")["imports"][1]
    assert first["source"] == "first.csv"
    run_command("undo_import", "eggs", first["id"])
    new_pairs = study.pairs.filter(query__key__gte="q3").values_list("query__text", "document__body")
    assert sorted(new_pairs) == [("fry", "Text c."), ("salt", "Text a.")]
    assert not study.documents.filter(key="b").exists()
    run_command("undo_import", "eggs")
    assert (study.queries.count(), study.documents.count()) == (2, 6)


def test_a_change_that_assessors_have_seen_is_kept(study, import_text, run_command):
    keys = study.pairs.values_list("query__key", "document__key")
    import_text("import_pairs", PAIRS + "".join(f"{query},,{doc},New title,\n" for query, doc in keys))
    judgment = AssessorClient(study).judge_hit()
    assert "Kept 1 change" in run_command("undo_import", "eggs")["notes"][0]
    assert study.pairs.get(title="New title") == judgment.pair


def test_reference_labels_that_were_only_added_are_undone_in_any_order(study, import_text, run_command):
    import_text("import_labels", "q1 0 d1-1 2\n", "--grades", 3, name="first.txt")
    import_text("import_labels", "q1 0 d1-2 2\n", name="second.txt")
    run_command("undo_import", "eggs", list_imports(study)[1].id)
    study.refresh_from_db()
    assert (study.label_sets.get().labels.get().doc_key, study.label_sets.get().grade_count) == ("d1-2", 3)


def test_replaced_reference_labels_are_undone_in_order_only(study, import_text, run_command):
    import_text("import_labels", "q1 0 d1-1 4\n", name="first.txt")
    import_text("import_labels", "q1 0 d1-1 1\n", "--replace", "--grades", 2, name="second.txt")
    with pytest.raises(CommandError, match=r"second\.txt.*Undo it first"):
        run_command("undo_import", "eggs", list_imports(study)[1].id)


def test_deleting_labels_needs_the_name_and_they_import_again(
    study, import_text, run_command, restore_export
):
    text = "query_id,doc_id,assessor,label,note,ruling\nq1,d1-1,ada,4,hm,3\nq1,d1-1,bob,0,,3\n"
    import_text("import_labels", text)
    expected = read_labels(study)
    assert run_command("undo_import", "eggs", "--preview")["judgments"] == 2
    for options in ([], ["--confirm", "egg"]):
        with pytest.raises(CommandError, match="2 judgments by 2 assessors and 1 ruling"):
            run_command("undo_import", "eggs", *options)
    assert read_labels(study) == expected
    run_command("undo_import", "eggs", "--confirm", "eggs")
    assert (read_labels(study), study.members.count(), Adjudication.objects.count()) == ([], 0, 0)
    restore_export(DeletionExport.objects.get(label_count=3))
    assert read_labels(study) == expected


def test_the_only_import_of_a_mistyped_study_can_be_undone(import_text, run_command):
    import_text("import_pairs", PAIRS + "q1,fry,a,,Text a.\n", slug="typo")
    run_command("undo_import", "typo")
    assert not Study.objects.get(slug="typo").pairs.exists()
    with pytest.raises(CommandError, match="has no import to undo"):
        run_command("undo_import", "typo")
