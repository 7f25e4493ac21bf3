import json
import zipfile
from io import BytesIO

import pytest
from django.core.files.storage import default_storage
from django.core.management import CommandError

from annotation.models import Role, Run, Score
from annotation.models.runs import list_ranker_runs
from jobs import attempts
from jobs.errors import Stopped
from jobs.models import Job
from ranking.data.study_pairs import get_ranked_pairs, read_study_pairs
from ranking.data.topics import hash_query
from ranking.models import Experiment, Training
from ranking.scoring import Ranker
from ranking.training import storage
from ranking.training.loop import Trainer
from tests.support.browser import PHONE, find_accessibility_violations, sign_in
from tests.support.factories import add_judgment, add_member, add_pair, create_client, make_study
from tests.support.labelled import QUICK_TRAINING_OPTIONS, call_json_command, make_planted_study
from tests.support.workers import run_queued_jobs

PAGE = "/studies/eggs/rankers/trained/"


@pytest.fixture
def skip_report(monkeypatch):
    """Drawing its charts takes longer than training tiny rankers."""
    monkeypatch.setattr("ranking.study.cross_validation.generate_report", lambda progress, **arguments: {})
    monkeypatch.setattr("ranking.study.cross_validation.store_experiment_result", lambda *arguments: None)


def run_experiment(model, *options):
    return call_json_command(
        "experiment", "eggs", "--model", model, "--folds", 2, *QUICK_TRAINING_OPTIONS, *options
    )


@pytest.mark.slow
def test_each_query_is_scored_by_the_fold_that_never_saw_it(db, headless):
    study = make_planted_study(30)
    add_pair(study, "same words", "x", query=study.queries.first().text.upper())
    add_pair(study, "unlabelled", "y", query="egg")
    result = run_experiment(headless, "--second-seed", "--epochs", 8, "--batch", 8, "--checks", 1)

    [ranking] = list_ranker_runs(study)
    trainings = list(Training.objects.order_by("pk"))
    assert ranking.per_view and len(trainings) == 6
    pairs = read_study_pairs(get_ranked_pairs(study))
    for number, run in enumerate([ranking.uts, ranking.utsb, ranking.second_seed]):
        expected = {}
        for ranker in map(storage.load_archived_ranker, trainings[2 * number : 2 * number + 2]):
            seen = ranker.checkpoint.record["train_queries"] + ranker.checkpoint.record["dev_queries"]
            unseen = [pair for pair in pairs if hash_query(pair.query) not in seen]
            for pair, logit in zip(
                unseen, ranker.score((p.query, p.build_text(run.view)) for p in unseen), strict=True
            ):
                expected.setdefault(pair.doc_key, []).append(pytest.approx(logit, abs=1e-4))
        assert run.scores.count() == 122
        assert all(score.score in expected[score.doc_key] for score in run.scores.all())
    values = [row["held_out"]["value"] for row in result["rankers"]]
    assert min(values[2:4]) > 0.9 > max(values[:2])
    assert values[:2] != values[4:]

    with study.reports.get().archive.open() as file:
        rows = json.loads(zipfile.ZipFile(file).read("report.json"))["rankers"]["rbp"]
    assert next(row for row in rows if (row["truth"], row["k"]) == ("utsb", 3))["delta"] > 0


def test_a_killed_experiment_resumes_to_the_same_scores_though_judging_went_on(
    db, skip_report, headless, monkeypatch
):
    study, step, steps = make_planted_study(), Trainer.step, []

    def read_scores():
        return sorted(Score.objects.filter(run__published=True).values_list("run__view", "doc_key", "score"))

    def step_until_stopped(trainer, items):
        steps.append(trainer.history.step + 1)
        if len(steps) == 4:
            raise Stopped
        step(trainer, items)

    run_experiment(headless)
    expected = read_scores()
    Run.objects.all().delete()
    monkeypatch.setattr(Trainer, "step", step_until_stopped)
    with pytest.raises(Stopped):
        run_experiment(headless)
    assert not list_ranker_runs(study)
    add_judgment(add_member(study), study.pairs.first(), 1, 1)
    run_experiment(headless)
    assert steps == [1, 2, 1, 2, 2, 1, 2, 1, 2]
    assert read_scores() == expected
    assert not Training.objects.exclude(state="").exists()


def test_a_study_with_too_little_to_learn_or_a_base_that_saw_it_is_refused(db, headless, tmp_path):
    make_planted_study(4)
    with pytest.raises(CommandError, match="5 folds need 5 queries"):
        run_experiment(headless, "--folds", 5)
    with pytest.raises(CommandError, match="the study has 0"):
        run_experiment(headless, "--label", "uts")
    call_json_command(
        "train", "--study", "eggs", "--model", headless, "--out", tmp_path, *QUICK_TRAINING_OPTIONS
    )
    with pytest.raises(CommandError, match="was trained on 4"):
        run_experiment(tmp_path)


def test_the_page_says_when_there_are_no_labels_and_takes_no_path(study, headless):
    client, form = (
        create_client(add_member(study, Role.RESEARCHER)),
        {"label": "utsb", "folds": 2, "epochs": 1},
    )
    assert "No pair of eggs has both" in client.post(PAGE, form | {"model": "a/b"}).text
    assert "Give a name on Hugging Face" in client.post(PAGE, form | {"model": str(headless)}).text
    assert not Experiment.objects.exists()


def test_a_running_experiment_is_neither_started_again_nor_removed(db):
    client, form = (
        create_client(add_member(make_planted_study(4), Role.ADMIN)),
        {"model": "a/b", "label": "utsb"},
    )
    form |= {"folds": 2, "epochs": 1}
    client.post(PAGE, form)
    client.post(PAGE, form)
    attempts.claim_job(Job.objects.get().pk)
    assert "running already" in client.post(PAGE, form).text
    remove_url = f"/studies/eggs/rankers/experiments/{Experiment.objects.get().pk}/remove/"
    assert "Cancel it first" in client.post(remove_url, follow=True).text


def test_only_the_studys_admin_downloads_or_deletes_its_rankers(db, skip_report, headless, tmp_path):
    study = make_planted_study(4)
    run_experiment(headless)
    training, from_files = Training.objects.first(), Training.objects.create(name="from files")
    admin, researcher = (create_client(add_member(study, role)) for role in (Role.ADMIN, Role.RESEARCHER))
    outsider = create_client(add_member(make_study("other"), Role.ADMIN))
    download_url, remove_url = (
        f"{PAGE}{training.pk}/download/",
        f"/studies/eggs/rankers/experiments/{training.experiment_id}/remove/",
    )
    assert researcher.get(download_url).status_code == researcher.post(remove_url).status_code == 403
    for path in (f"{PAGE}{training.pk}/", download_url):
        assert outsider.get(path.replace("eggs", "other")).status_code == 404
    assert outsider.post(remove_url.replace("eggs", "other")).status_code == 404
    assert admin.get(f"{PAGE}{from_files.pk}/").status_code == 404

    zipfile.ZipFile(BytesIO(b"".join(admin.get(download_url).streaming_content))).extractall(tmp_path)
    assert Ranker.load(tmp_path).fingerprint == storage.load_archived_ranker(training).fingerprint
    admin.post(remove_url)
    assert not default_storage.exists(training.archive)
    assert admin.get(download_url).status_code == 404 and list_ranker_runs(study)
    assert "no trained ranker" in admin.get("/studies/eggs/rankers/probes/").text


def test_a_researcher_runs_it_from_the_page_and_watches_the_curves(page, skip_report, headless, monkeypatch):
    monkeypatch.setattr("ranking.hub.download_model", lambda *_: headless)
    sign_in(page, add_member(make_planted_study(4), Role.RESEARCHER))
    page.goto(PAGE)
    page.get_by_label("Folds").fill("2")
    page.get_by_role("button", name="Train, score and report").click()
    page.get_by_role("button", name="Cancel").wait_for()
    page.goto("about:blank")
    assert [job.state for job in run_queued_jobs()] == ["finished"]
    page.set_viewport_size(PHONE)
    for path in ("/studies/eggs/rankers/", PAGE):
        page.goto(path)
        assert find_accessibility_violations(page) == []

    training = Training.objects.get(name="UTSB, fold 1 of 2")
    Training.objects.update(finished_at=None, record={})
    page.get_by_role("link", name=training.name).click()
    page.get_by_text("The curves appear here").wait_for()
    training.save()
    page.get_by_role("img", name="nDCG@20 on dev").wait_for()
    assert find_accessibility_violations(page) == []
