"""Saves a site with every kind of record, against which test_stored.py checks all later versions.

    python -m tests.stored.make

Run it once for a release whose stored data differ from the last one's. An archive is never made again.
"""

import json
import tempfile
import time
import zipfile
from pathlib import Path

import qrelab
from tests.support.site import Site

HERE = Path(__file__).parent
PAIRS = [("red 1", "good cat"), ("blue 2", "bad dog and fish")]
SECRET_KEY = "the public key of the stored fixtures"
SHAPE = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}


def add_judgments():
    from annotation.judging import slots
    from annotation.models import HitKind, Role
    from annotation.study_settings import texts
    from tests.support.assessor import AssessorClient
    from tests.support.factories import add_judgment, add_member, add_pair
    from tests.support.labelled import make_planted_study

    study = make_planted_study(6)
    study.overlap = 2
    study.save()
    slots.recount_slots(study)
    add_member(study, Role.ADMIN)
    texts.revise_instructions(study, "Grade *each* result.", study.grades, seen_version=1)
    texts.revise_consent(study, "May we keep your labels?", seen_version=1)
    page = {"body": "🥚 Œufs, 鸡蛋: seven minutes.", "snapshot": "<p>🥚 Œufs, 鸡蛋: seven minutes.</p>"}
    unusual_pair = add_pair(study, "007", "NA", query="=1+1", rank=1, **page)
    add_judgment(add_member(study, excluded=True), unusual_pair, 0, 4, highlights=[[2, 6], [12, 25]])
    add_judgment(add_member(study), add_pair(study, "007", "gold", check_only=True), 3, 3, kind=HitKind.GOLD)
    assessor = AssessorClient(study)
    assessor.client.defaults["SERVER_NAME"] = "localhost"
    assessor.judge_hit(1, utsb_label=3, highlights=[[0, 3]])
    assessor.post_step(assessor.lease_hit(), "skip", skip_cause="language")
    assessor.lock_hit()
    return study, unusual_pair, assessor.member


def add_admin_records(study, pair, member):
    from annotation import models

    models.Adjudication.objects.create(pair=pair, utsb_label=2, note="In between")
    models.Check.objects.create(study=study, pair=study.pairs.get(check_only=True), utsb_accepted=[3, 4])
    models.Invitation.objects.create(study=study, note="The lab")
    models.Arrival.objects.create(study=study, address="0" * 64)
    models.Rates.objects.create(study=study, hourly="12.50", per_hit="0.035")
    models.Payment.objects.create(member=member, amount="1.05")
    prolific = models.Prolific.objects.create(study=study, completed_code="DONE")
    prolific.submissions.create(member=member, participant="p" * 24, session="s" * 24, listing="l" * 24)


def save_models(model_directory):
    from tests.support.bloom import write_levelled_texts
    from tests.support.factors import write_factors
    from tests.support.labelled import call_json_command
    from tests.support.probes import write_suite
    from tests.support.tiny_models import make_planted_topics, save_tiny_model, write_topic_table

    base, directory = save_tiny_model(model_directory / "base", head=False, **SHAPE), Path.cwd()
    quick_options = ["--model", base, "--epochs", 1, "--checks", 1]
    answers = [
        "--task",
        "answer",
        "--train",
        write_topic_table(directory / "train.csv", make_planted_topics(12)),
        *quick_options,
    ]
    call_json_command("train", *answers, "--out", model_directory / "ranker")
    call_json_command("experiment", "eggs", "--folds", 2, "--second-seed", *quick_options, "--queue")
    call_json_command("probe", write_suite(directory), "--model", base, "--study", "eggs")
    test = write_topic_table(directory / "test.csv", make_planted_topics(6, start=20))
    factor = [
        "--ner",
        write_factors(directory)["ner"],
        "--method",
        "feature",
        "--seeds",
        1,
        "--study",
        "eggs",
    ]
    call_json_command("intervene", *answers, "--test", test, *factor, "--out", directory / "factors")
    (directory / "factors/answer/ner-feature").rename(model_directory / "tagged")
    marked = write_levelled_texts(directory / "marked.csv", 40)
    call_json_command(
        "train_gate", "--train", marked, "--encoder", base, *quick_options, "--out", directory / "gate"
    )
    call_json_command(
        "train_experts",
        "--train",
        "train.csv",
        "--model",
        directory / "gate",
        "--out",
        model_directory / "bloom",
    )
    call_json_command("levels", "eggs", "--model", model_directory / "bloom")


def fill_site():
    from django.conf import settings
    from django.core.management import call_command

    from analysis.quality import tasks
    from jobs.progress import ignore_progress
    from tests.support.workers import run_queued_jobs

    study, pair, member = add_judgments()
    add_admin_records(study, pair, member)
    Path("qrels.txt").write_text("007 0 NA 1\n007 0 unpooled 0\n")
    call_command("import_labels", "eggs", "qrels.txt", "--grades", 2)
    Path("engine.run").write_text("007 Q0 NA 1 2.5 engine\n")
    call_command("import_runs", "eggs", "engine.run")
    save_models(settings.MEDIA_ROOT / "saved")
    assert {job.state for job in run_queued_jobs()} == {"finished"}
    tasks.compute_audit(ignore_progress, study.pk)


def list_empty_models():
    from django.apps import apps

    own_models = [model for model in apps.get_models() if not model.__module__.startswith(("django", "axes"))]
    return [model.__name__ for model in own_models if not model._base_manager.exists()]


def add_live_state():
    """Add a signed-in guest, a label upload, and unfinished jobs. Return what a browser would hold."""
    from datetime import UTC, datetime

    from django.conf import settings
    from django.contrib.sessions.models import Session
    from django.core.management import call_command
    from django.test import Client

    from annotation.accounts.guests import create_guest
    from annotation.accounts.links import build_personal_path, build_sign_in_path
    from annotation.members.account_recovery import build_recovery_path
    from annotation.models import Study
    from jobs import queue
    from jobs.models import Job
    from tests.support.workers import run_queued_jobs

    member, client = Study.objects.get(slug="eggs").members.create(user=create_guest()), Client()
    client.force_login(member.user, settings.AUTHENTICATION_BACKENDS[-1])
    Session.objects.update(expire_date=datetime(2100, 1, 1, tzinfo=UTC))
    links = {
        "personal": build_personal_path(member.user),
        "one-time": build_sign_in_path(member.user),
        "recovery": build_recovery_path(member),
    }

    Path("labels.csv").write_text("query_id,doc_id,assessor,uts_label,utsb_label\n007,NA,Uploaded Name,1,3\n")
    call_command("import_labels", "eggs", "labels.csv", "--queue")
    assert {job.state for job in run_queued_jobs()} == {"finished"}
    Path("late.csv").write_text("query_id,doc_id,assessor,label\n007,late,Second Name,2\n")
    call_command("import_labels", "eggs", "late.csv", "--queue")
    assert {job.state for job in run_queued_jobs()} == {"failed"}

    model_directory, answers = settings.MEDIA_ROOT / "saved", ["--task", "answer", "--train", "train.csv"]
    for arguments in [
        ["report", "eggs"],
        ["rank", "eggs", "--model", model_directory / "ranker"],
        ["levels", "eggs", "--model", model_directory / "bloom"],
        ["import_runs", "eggs", "engine.run"],
        ["probe", "kinds.toml", "--model", model_directory / "base", "--study", "eggs"],
        ["train", *answers, "--out", "unused"],
        ["evaluate", "test.csv", "--task", "answer", "--model", model_directory / "ranker"],
        ["intervene", *answers, "--test", "test.csv", "--ner", "ner.conll", "--out", "unused"],
        ["train_gate", "--train", "marked.csv", "--out", "unused"],
        ["train_experts", "--train", "train.csv", "--out", "unused"],
    ]:
        call_command(*map(str, arguments), "--queue")
    for job in Job.objects.filter(state="queued"):
        queue.cancel_job(job)
    return {
        "created": time.time(),
        "member": member.pk,
        "session": client.session.session_key,
        "links": links,
    }


def read_model_outputs():
    """Return the saved models' scores, and the training queries that they recorded."""
    from django.conf import settings

    from ranking.experts.retriever import Retriever
    from ranking.models import Training
    from ranking.scoring import Ranker
    from ranking.training import storage

    model_directory = settings.MEDIA_ROOT / "saved"
    rankers = {name: Ranker.load(model_directory / name) for name in ("ranker", "tagged")}
    rankers["fold"] = storage.load_archived_ranker(Training.objects.exclude(archive="").earliest("pk"))
    numbers = {name: ranker.score(PAIRS) for name, ranker in rankers.items()}
    numbers["bloom"] = (
        Retriever.load(model_directory / "bloom").encode(PAIRS[0], "document").flatten().tolist()
    )
    seen = {name: ranker.checkpoint.record["train_queries"] for name, ranker in rankers.items()}
    return {"numbers": numbers, "seen": seen}


def read_exports(site):
    lines = {
        kind: site.run("export", "eggs", kind, "--format", "jsonl").stdout.splitlines()
        for kind in ("labels", "highlights", "pairs")
    }
    tables = {kind: list(map(json.loads, rows)) for kind, rows in lines.items()}
    return tables | {kind: site.run("export", "eggs", kind).stdout for kind in ("qrels", "run")}


def main():
    with (
        tempfile.TemporaryDirectory() as directory,
        Site(directory, embedded=True, QRELAB_SECRET_KEY=SECRET_KEY) as site,
    ):
        expected = site.run_python(
            "from tests.stored import make, studies\n"
            "make.fill_site()\n"
            "result = make.read_model_outputs() | {'token': studies.add_studies()}"
        )
        expected["live"] = site.run_python("from tests.stored.make import *; result = add_live_state()")
        expected["exports"] = read_exports(site)
        expected["studies"], empty_models = site.run_python(
            "from tests.stored import make, studies\n"
            "result = studies.read_study_outputs(), make.list_empty_models()"
        )
        assert not empty_models, f"no rows of {empty_models}"
        site.run("backup", "site.zip")
        with (
            zipfile.ZipFile(site.directory / "site.zip") as backup,
            zipfile.ZipFile(HERE / f"{qrelab.__version__}.zip", "x", zipfile.ZIP_DEFLATED) as archive,
        ):
            for name in sorted(set(backup.namelist()) - {"secret_key"}):
                archive.writestr(name, backup.read(name))
            archive.writestr("expected.json", json.dumps(expected))


if __name__ == "__main__":
    main()
