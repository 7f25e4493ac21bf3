import io
import zipfile
from decimal import Decimal

import pytest
from django.core.files.storage import default_storage
from django.core.management import CommandError, call_command
from django.utils import timezone

from analysis.models import Report
from annotation.judging import completion, hits
from annotation.judging.assignment import IdleReason
from annotation.lifecycle import exports, removal
from annotation.members.erasure import erase_member
from annotation.models import (
    Adjudication,
    Check,
    DeletionExport,
    HitStatus,
    Prolific,
    Rates,
    Role,
    Run,
    Score,
)
from annotation.payments import sheet
from jobs.errors import InputError
from jobs.models import Job
from tests.support.assessor import AssessorClient
from tests.support.factories import add_judgment, add_member, add_pair, make_study
from tests.support.rankings import list_results
from tests.support.snapshots import read_labels, take_snapshot
from tests.support.workers import run_queued_jobs

HIGHLIGHTED = {"utsb_label": 4, "benefit": "revised", "highlights": [[0, 4]], "note": "a private note"}


def get_pair(study, doc_id="d1-1"):
    return study.pairs.get(document__key=doc_id)


def add_ranker_runs(study, name="model"):
    for view in ("uts", "utsb"):
        run = Run.objects.create(study=study, name=name, view=view, fingerprint="f", published=True)
        for query_key, doc_key in study.pairs.values_list("query__key", "document__key"):
            Score.objects.create(run=run, query_key=query_key, doc_key=doc_key, score=1)


def read_all_exports(media_root):
    texts = []
    for path in media_root.glob("deleted/*"):
        with zipfile.ZipFile(path) as archive:
            texts += [archive.read(name).decode() for name in archive.namelist()]
    return "".join(texts)


def test_a_removed_query_is_restored_from_its_export_and_paid_once(study, run_command, restore_export):
    Rates.objects.create(study=study, per_hit=Decimal("0.10"), hourly=9)
    assessor = AssessorClient(study)
    assessor.judge_hit(**HIGHLIGHTED)
    assessor.judge_hit()
    assessor.lock_hit()
    Adjudication.objects.create(pair=get_pair(study), utsb_label=1, note="why")
    Check.objects.create(study=study, pair=get_pair(study, "d1-2"), utsb_accepted=[3, 4])
    expected, expected_sheet = take_snapshot(study), sheet.build_payment_sheet(study)

    result = run_command("remove", "eggs", "--query", "q1", "--confirm", "eggs")
    assert [result[name] for name in ("pairs", "judgments", "rulings", "checks")] == [3, 3, 1, 1]
    assert result["export"].endswith(DeletionExport.objects.get().storage_name)
    assert (study.queries.get().key, study.documents.count(), read_labels(study)) == ("q2", 3, [])
    assert sheet.build_payment_sheet(study) == expected_sheet

    restore_export(DeletionExport.objects.get())
    restored = take_snapshot(study)
    for table in ("labels", "queries", "documents", "checks", "members"):
        assert restored[table] == expected[table], table
    assert sheet.build_payment_sheet(study) == expected_sheet


def test_a_practice_answer_that_became_a_label_earns_the_same_once_deleted(study, run_command):
    Rates.objects.create(study=study, per_hit=Decimal("0.10"))
    member = add_member(study)
    add_judgment(member, get_pair(study), 2, 2, served_as="practice")
    add_judgment(member, get_pair(study, "d1-2"), 2, 2, served_as="gold")
    run_command("remove", "eggs", "--query", "q1", "--confirm", "eggs")
    assert [line.due for line in sheet.build_payment_sheet(study)] == [Decimal("0.10")]


def test_a_file_cannot_alter_the_deleted_label_of_someone_with_an_account(study, run_command, import_text):
    judgment = add_judgment(add_member(study), get_pair(study), 2, 2)
    run_command("remove", "eggs", "--pair", "q1", "d1-1", "--confirm", "eggs")
    add_pair(study, "q1", "d1-1")
    row = f"q1,d1-1,{judgment.member.pseudonym},{judgment.uid},2,4\n"
    with pytest.raises(CommandError, match="has an account here"):
        import_text("import_labels", "query_id,doc_id,assessor,judgment_id,uts_label,utsb_label\n" + row)


def test_a_paid_batch_does_not_get_longer(study, run_command):
    assessor = AssessorClient(study, allowance=4)
    for _ in range(3):
        assessor.judge_hit()
    run_command("remove", "eggs", "--query", "q1", "--confirm", "eggs")
    assessor.member.refresh_from_db()
    assert hits.get_hit_cap(assessor.member) - hits.count_finished_hits(assessor.member) == 1


def test_a_paid_batch_keeps_its_length_through_repeated_removal_and_restoration(
    study, run_command, restore_export
):
    assessor = AssessorClient(study, allowance=4)
    for doc_id in ("d1-1", "d1-2"):
        add_judgment(assessor.member, get_pair(study, doc_id), 2, 2)
    for _ in range(2):
        run_command("remove", "eggs", "--query", "q1", "--confirm", "eggs")
        restore_export(DeletionExport.objects.latest("pk"))
        assessor.member.refresh_from_db()
        assert (hits.count_finished_hits(assessor.member), hits.get_hit_cap(assessor.member)) == (2, 4)


@pytest.mark.parametrize(("served_as", "expected_code"), [("practice", "NOWORK"), ("gold", "DONE")])
def test_only_a_restored_batch_hit_earns_the_completed_code(
    study, run_command, restore_export, served_as, expected_code
):
    member = add_member(study, allowance=4)
    prolific = Prolific.objects.create(study=study, completed_code="DONE", no_work_code="NOWORK")
    prolific.submissions.create(member=member, participant="p1", session="s1")
    add_judgment(member, get_pair(study), 2, 2, served_as=served_as, finished_at=timezone.now())
    run_command("remove", "eggs", "--query", "q1", "--confirm", "eggs")
    restore_export(DeletionExport.objects.get())
    member.refresh_from_db()
    assert member.allowance == 4
    assert completion.get_completion_url(member, IdleReason.PAUSED).endswith(f"cc={expected_code}")


def test_erasure_clears_exported_ruling_notes_on_pairs_that_the_member_did_not_judge(
    study, run_command, media_root
):
    member = add_member(study, name="Zoltan Kerényi")
    for doc_id, note in [("d1-1", "ZOLTAN KERÉNYI told me so"), ("d1-2", "An unrelated note")]:
        Adjudication.objects.create(pair=get_pair(study, doc_id), utsb_label=2, note=note)
    run_command("remove", "eggs", "--query", "q1", "--confirm", "eggs")
    erase_member(member)
    exported_text = read_all_exports(media_root)
    assert "ZOLTAN" not in exported_text and "An unrelated note" in exported_text
    assert DeletionExport.objects.get().label_count == 2


def test_the_terminal_asks_for_the_name(study, run_command, monkeypatch):
    add_judgment(add_member(study), get_pair(study), 2, 2)
    for typed_text, expected_count in [("\n", 6), ("eggs\n", 5)]:
        terminal = io.StringIO(typed_text)
        terminal.isatty = lambda: True
        monkeypatch.setattr("sys.stdin", terminal)
        if expected_count == 6:
            with pytest.raises(CommandError, match="1 judgment by 1 assessor"):
                run_command("remove", "eggs", "--pair", "q1", "d1-1")
        else:
            run_command("remove", "eggs", "--pair", "q1", "d1-1")
        assert study.pairs.count() == expected_count


@pytest.mark.parametrize("typed_name", ["eggs", ""])
def test_a_label_given_during_a_removal_is_never_lost(study, restore_export, typed_name):
    early, late = add_member(study), add_member(study)
    if typed_name:
        add_judgment(early, get_pair(study), 1, 1)
    expected = []

    def judge_once(stage, done=0, total=None):
        if stage == "Deleting pairs" and not expected:
            add_judgment(late, get_pair(study), 3, 3)
            expected.extend(read_labels(study))

    arguments = study, "query", get_pair(study).query_id
    if typed_name:
        removal.remove_data(*arguments, typed_name=typed_name, progress=judge_once)
        assert read_labels(study) == []
        restore_export(DeletionExport.objects.get(label_count=2))
    else:
        with pytest.raises(InputError, match="Kept 1 pair that someone judged"):
            removal.remove_data(*arguments, progress=judge_once)
    assert read_labels(study) == expected != []


def test_nothing_is_deleted_if_the_export_cannot_be_written(study, run_command, media_root):
    add_judgment(add_member(study), get_pair(study), 2, 2)
    expected = take_snapshot(study)
    media_root.write_text("a file in place of the directory")
    with pytest.raises(CommandError):
        run_command("remove", "eggs", "--query", "q1", "--confirm", "eggs")
    assert take_snapshot(study) == expected


def test_an_interrupted_undo_leaves_a_valid_study_and_finishes_when_repeated(study, import_text, monkeypatch):
    expected = take_snapshot(study)
    import_text(
        "import_pairs", "query_id,query,doc_id,body\n" + "".join(f"q3,fry,n{n},Text {n}.\n" for n in range(5))
    )
    monkeypatch.setattr(removal, "PAIRS_PER_CHUNK", 2)
    import_id = study.batches.latest("pk").pk

    def interrupt(stage, done=0, total=None):
        if done == 4:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        removal.remove_data(study, "import", import_id, progress=interrupt)
    assert (study.pairs.count(), study.documents.count()) == (7, 7)
    removal.remove_data(study, "import", import_id)
    assert take_snapshot(study) == expected


def test_an_assessor_whose_pair_is_removed_gets_another(study, run_command):
    assessor = AssessorClient(study)
    held = assessor.lease_hit()
    run_command("remove", "eggs", "--pair", "q1", held.pair.document.key)
    assert assessor.client.post(f"{assessor.url}{held.pk}/lock/", {"uts_label": 2}).status_code == 404
    assert len(assessor.judge_all()) == 5


def test_scores_are_deleted_with_their_pair_query_or_run(study, run_command, import_text):
    add_ranker_runs(study)
    import_text("import_runs", "q1 Q0 d1-1 1 2 a\nq2 Q0 d2-1 1 1 a\n", name="a.run")
    import_text("import_labels", "q1 0 d1-1 4\nq2 0 d2-1 4\n", name="qrels.txt")
    run_command("remove", "eggs", "--pair", "q1", "d1-1")
    assert [row[0] for row in list_results() if row[2] == "d1-1"] == ["a"]
    result = run_command("remove", "eggs", "--query", "q1")
    assert (result["scores_in_other_runs"], result["reference_labels"]) == (1, 1)
    assert {row[1] for row in list_results()} == {"q2"}
    assert study.label_sets.get().labels.get().query_key == "q2"
    assert run_command("remove", "eggs", "--run", "model")["runs"] == 1
    assert (study.runs.get().name, len(list_results())) == ("a", 1)
    with pytest.raises(CommandError, match=r"no run named 'model'\. Its runs: a"):
        run_command("remove", "eggs", "--run", "model")


def test_a_report_is_replaced_and_keeps_its_settings(study, run_command, media_root):
    AssessorClient(study).judge_all()
    run_command("report", "eggs", "--p", "0.5")
    old_name = Report.objects.get().archive.name
    run_command("remove", "eggs", "--query", "q1", "--confirm", "eggs")
    assert not Report.objects.exists() and not default_storage.exists(old_name)
    assert [(job.state, job.error) for job in run_queued_jobs()] == [("finished", "")]
    assert (Report.objects.get().p, Report.objects.get().stale) == (0.5, False)


@pytest.mark.parametrize("keep_labels", [False, True])
def test_erasure_rewrites_the_exports_and_keeps_other_members_labels(
    study, run_command, restore_export, media_root, keep_labels
):
    erased, other, admin = (
        add_member(study, name="Ada Byron"),
        add_member(study),
        add_member(study, Role.ADMIN),
    )
    add_judgment(erased, get_pair(study), 1, 1, note="my secret")
    add_judgment(erased, get_pair(study, "d1-2"), 1, 1)
    add_judgment(other, get_pair(study), 3, 3)
    Adjudication.objects.create(pair=get_pair(study, "d1-2"), member=admin, utsb_label=4, note="Ada misread")
    run_command("remove", "eggs", "--query", "q1", "--confirm", "eggs")
    traces = [erased.pseudonym, "my secret", "Ada"]
    assert all(trace in read_all_exports(media_root) for trace in traces)
    erase_member(erased, keep_labels=keep_labels)
    assert not any(trace in read_all_exports(media_root) for trace in traces)
    restore_export(DeletionExport.objects.get(label_count=2))
    assert (study.judgments.get().member, Adjudication.objects.get().utsb_label) == (other, 4)


def test_erasure_rewrites_the_export_of_an_undone_and_repeated_import(
    study, run_command, import_text, media_root
):
    text = "query_id,doc_id,assessor,label,note\nq1,d1-1,ada,4,my secret\n"
    import_text("import_labels", text)
    run_command("undo_import", "eggs", "--confirm", "eggs")
    import_text("import_labels", text)
    assert "my secret" in read_all_exports(media_root)
    erase_member(study.members.get(name="ada"))
    assert "my secret" not in read_all_exports(media_root)


def test_an_erasure_during_an_export_is_applied_to_it(study, media_root):
    member = add_member(study)
    add_judgment(member, get_pair(study), 1, 1, note="my secret")
    save_file = default_storage.save

    def erase_then_save(*arguments):
        if member.pk:
            erase_member(member)
        return save_file(*arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(exports.default_storage, "save", erase_then_save)
        removal.remove_data(study, "pair", get_pair(study).pk, typed_name="eggs")
    assert "my secret" not in read_all_exports(media_root) != ""


def test_an_archived_study_refuses_changes_until_it_is_unarchived(study, admin, run_command, import_text):
    call_command("archive_study", "eggs")
    admin.post("/studies/eggs/settings/state/", {"state": "open"})
    assert AssessorClient(study).lease_hit() is None
    for change in (
        lambda: run_command("undo_import", "eggs"),
        lambda: run_command("correct_query", "eggs", "q1", "new text"),
        lambda: import_text("import_pairs", "query_id,query,doc_id,body\nq3,fry,n,Text.\n"),
    ):
        with pytest.raises(CommandError, match="is archived"):
            change()
    assert "<h2>Archived</h2>" in admin.get("/").text
    call_command("archive_study", "eggs", "--undo")
    admin.post("/studies/eggs/settings/state/", {"state": "open"})
    assert AssessorClient(study).lease_hit().status == HitStatus.LEASED


def test_the_page_removes_nothing_of_another_study(study, admin):
    other = make_study("other")
    for kind, target_id in [
        ("pair", other.pairs.first().pk),
        ("import", other.batches.get().pk),
        ("query", 10**30),
    ]:
        admin.post(f"/studies/eggs/data/remove/{kind}/{target_id}/", {"confirm": "eggs"})
    assert admin.post(f"/studies/eggs/data/remove/study/{other.pk}/", {"confirm": "other"}).status_code == 200
    assert not Job.objects.exists()
