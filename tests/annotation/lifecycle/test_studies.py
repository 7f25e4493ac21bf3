from decimal import Decimal

import pytest
from django.apps import apps
from django.contrib.auth.models import User
from django.core.files.base import ContentFile
from django.core.files.storage import default_storage
from django.core.management import CommandError, call_command
from django.db.models import FileField

from analysis.models import Report
from annotation.lifecycle import studies
from annotation.members.erasure import erase_member
from annotation.models import Check, DeletionExport, HitKind, Invitation, Prolific, Rates, Role, Study
from annotation.payments import sheet
from jobs import attempts, queue
from jobs.models import Job
from ranking.experts.storage import get_index_directory
from ranking.models import Experiment, ExperimentResult, InterventionReport, Probing, Training
from tests.support.assessor import NOT_NEEDED, AssessorClient
from tests.support.factories import add_judgment, add_member, create_client, make_study
from tests.support.snapshots import read_labels, take_snapshot
from tests.support.workers import run_queued_jobs

PAIRS = "query_id,query,doc_id,body\nq3,fry,n,Text.\n"


def count_rows():
    app_labels = ("annotation", "analysis", "ranking", "jobs")
    models = [model for model in apps.get_models() if model._meta.app_label in app_labels]
    return {model.__name__: model._base_manager.count() for model in models}


def add_stored_files(study):
    """Give the study a row with a file in each model that has one."""
    experiment = Experiment.objects.create(study=study, folds=2, second_seed=False, settings={})
    rows = [
        Report(study=study, revision=0),
        Probing(study=study, probed=[], blocks=[]),
        InterventionReport(study=study, blocks=[]),
        ExperimentResult(experiment=experiment, settings={}, blocks=[]),
    ]
    models_with_files = {
        model
        for model in apps.get_models()
        if any(isinstance(field, FileField) for field in model._meta.fields)
    }
    assert set(map(type, rows)) == models_with_files
    for row in rows:
        row.archive.save("archive.zip", ContentFile(b"zip"))
    archive = default_storage.save("rankers/weights.zip", ContentFile(b"zip"))
    Training.objects.create(study=study, experiment=experiment, archive=archive)
    get_index_directory("former-slug", study.owner_key).mkdir(parents=True)


def test_deletion_leaves_only_the_export(db, run_command, import_text, restore_export, media_root):
    kept_study = make_study("kept")
    kept_user = AssessorClient(kept_study).judge_hit().member.user
    expected_counts, expected_snapshot = count_rows(), take_snapshot(kept_study)
    study = make_study()
    admin = add_member(study, Role.ADMIN)
    study.members.create(user=kept_user)
    AssessorClient(study).judge_all()
    Invitation.objects.create(study=study)
    Check.objects.create(study=study, pair=study.pairs.first(), utsb_accepted=[2])
    import_text("import_pairs", PAIRS, "--queue")
    run_queued_jobs()
    import_text("import_runs", "q1 Q0 d1-1 1 2 a\n", name="a.run")
    import_text("import_labels", "q1 0 d1-1 4\n", "--queue", name="still-queued.txt")
    add_stored_files(study)
    expected_labels = read_labels(study)

    with pytest.raises(CommandError, match=r"6 judgments by 1 assessor\. Give --confirm eggs"):
        run_command("delete_study", "eggs")
    result = run_command("delete_study", "eggs", "--confirm", "eggs")

    assert count_rows() == expected_counts | {"DeletionExport": 1}
    assert take_snapshot(kept_study) == expected_snapshot
    assert set(User.objects.all()) == {kept_user, admin.user}
    assert [path for path in media_root.rglob("*") if path.is_file()] == [media_root / result["export"]]
    assert not get_index_directory("former-slug", study.owner_key).exists()

    export = DeletionExport.objects.get()
    assert create_client(admin).get(f"/deleted/{export.pk}/").status_code == 200
    assert create_client(add_member(kept_study, Role.ADMIN)).get(f"/deleted/{export.pk}/").status_code == 404
    restore_export(export)
    restored = Study.objects.get(slug="eggs")
    assert read_labels(restored) == expected_labels
    erase_member(restored.members.get(pseudonym=expected_labels[0]["assessor"]))
    assert DeletionExport.objects.values_list("label_count", "assessors").get() == (0, {})


def test_a_study_that_owes_money_is_not_deleted(study, run_command):
    Rates.objects.create(study=study, per_hit=Decimal("0.25"))
    member = AssessorClient(study).judge_hit().member
    with pytest.raises(CommandError, match=r"still owes 0\.25 to 1 assessor"):
        run_command("delete_study", "eggs", "--confirm", "eggs")
    assert Study.objects.get().state == "open"
    sheet.record_payments(study, {member.pk: Decimal("0.25")})
    run_command("delete_study", "eggs", "--confirm", "eggs")
    assert not Study.stored.exists()


def test_a_study_with_an_open_submission_or_a_running_job_is_not_deleted(study, run_command):
    prolific = Prolific.objects.create(study=study, completed_code="C")
    submission = prolific.submissions.create(member=add_member(study), session="s")
    with pytest.raises(CommandError, match="1 Prolific submission"):
        run_command("delete_study", "eggs")
    submission.delete()
    attempts.claim_job(
        queue.start("tests.support.sample_jobs.raise_input_error", owner=study.owner_key, title="Train").pk
    )
    with pytest.raises(CommandError, match="running jobs: Train"):
        run_command("delete_study", "eggs")


def test_a_label_given_during_the_export_is_in_it(study):
    first, second = add_member(study), add_member(study)
    add_judgment(first, study.pairs.first(), 1, 1)
    save_file = default_storage.save

    def judge_then_save(*arguments):
        if not second.judgments.exists():
            add_judgment(second, study.pairs.first(), 3, 3)
        return save_file(*arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(default_storage, "save", judge_then_save)
        studies.delete_study(study, typed_name="eggs")
    assert DeletionExport.objects.get().label_count == 2


def test_an_interrupted_deletion_frees_the_name_and_is_finished_later(study, admin, import_text):
    add_judgment(add_member(study), study.pairs.first(), 1, 1)

    def interrupt(stage, done=0, total=None):
        if stage == "Deleting judgment rows":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        studies.delete_study(study, typed_name="eggs", progress=interrupt)
    assert admin.get("/").status_code == 200
    assert admin.get("/studies/eggs/overview/").status_code == 404
    import_text("import_pairs", PAIRS)
    studies.queue_pending_purge()
    assert [job.state for job in run_queued_jobs()] == ["finished"]
    assert Study.stored.get().pairs.count() == 1
    studies.queue_pending_purge()
    assert not Job.objects.filter(state="queued").exists()


def test_a_rename_keeps_open_hits_and_queued_imports_working(study, import_text, run_command):
    assessor = AssessorClient(study)
    locked = assessor.lock_hit()
    import_text("import_pairs", PAIRS, "--queue")
    call_command("rename_study", "eggs", "hens")
    assert assessor.post_step(locked, "finish", **NOT_NEEDED).url == "/studies/hens/judge/"
    assert [job.state for job in run_queued_jobs()] == ["finished"]
    assert Study.objects.values_list("slug", "title").get() == ("hens", "hens")
    assert study.pairs.count() == 7
    with pytest.raises(CommandError, match="eggs has been renamed to hens"):
        run_command("status", "eggs")
    make_study("eggs")
    assert assessor.client.get("/studies/eggs/judge/").status_code == 404


@pytest.mark.parametrize("command", ["rename_study", "clone_study"])
@pytest.mark.parametrize(
    ("slug", "error"), [("OTHER", "is taken"), ("~x", "cannot name"), ("a" * 61, "cannot name")]
)
def test_an_unusable_name_is_refused(study, command, slug, error):
    make_study("other", queries=0)
    with pytest.raises(CommandError, match=error):
        call_command(command, "eggs", slug)
    assert sorted(Study.stored.values_list("slug", flat=True)) == ["eggs", "other"]


@pytest.mark.parametrize("with_pairs", [False, True])
def test_a_clone_has_the_settings_and_gold_but_no_members_or_labels(db, run_command, with_pairs):
    source = make_study(
        grades=3, overlap=4, instructions="Read.", gold_share=0.5, query_cap=7, state="closed"
    )
    Rates.objects.create(study=source, per_hit=Decimal("0.25"))
    Check.objects.create(
        study=source, pair=source.pairs.last(), kind=HitKind.PRACTICE, utsb_accepted=[2], feedback="So."
    )
    add_judgment(add_member(source), source.pairs.first(), 1, 1)
    expected = take_snapshot(source)
    result = run_command("clone_study", "eggs", "hens", *["--pairs"] * with_pairs)
    assert result == {"study": "hens", "pairs": 6 if with_pairs else 1, "checks": 1}
    assert take_snapshot(source) == expected
    clone = Study.objects.get(slug="hens")
    settings = (
        clone.top_grade,
        clone.overlap,
        clone.instructions,
        clone.gold_share,
        clone.query_cap,
        clone.state,
    )
    assert settings == (2, 4, "Read.", 0.5, 7, "open")
    assert sheet.get_rates(clone).per_hit == Decimal("0.25")
    copied = take_snapshot(clone)
    assert (copied["checks"], copied["labels"], copied["members"]) == (expected["checks"], [], [])
    assert set(clone.pairs.values_list("check_only", "open_slots")) == {
        (False, 4) if with_pairs else (True, 0)
    }
    assert set(copied["documents"]) <= set(expected["documents"])
    assert AssessorClient(clone).lease_hit().kind == HitKind.PRACTICE


def test_a_study_without_checks_is_cloned_empty(study, run_command):
    assert run_command("clone_study", "eggs", "hens")["pairs"] == 0
    assert not Study.objects.get(slug="hens").batches.exists()


@pytest.mark.parametrize(
    "form", [{"action": "rename", "slug": "ham"}, {"action": "clone", "clone-slug": "ham"}]
)
def test_the_page_reports_a_slug_that_is_in_use(admin, form):
    make_study("ham", queries=0)
    response = admin.post("/studies/eggs/settings/manage/", form | {"clone-title": "Copy"})
    assert "“ham” is taken" in response.text
    assert not Job.objects.exists()
