"""Each experiment keeps its own runs and results, and a failed one stays visible."""

import csv
import io
from importlib import import_module

import pytest
from django.apps import apps
from django.core.management import CommandError

from annotation.models import Role, Run
from annotation.models.runs import list_ranker_runs
from ranking.models import Experiment, ExperimentResult
from tests.support.factories import add_member, create_client, make_study
from tests.support.labelled import QUICK_TRAINING_OPTIONS, call_json_command, make_planted_study
from tests.support.workers import run_queued_jobs

LIST_URL = "/studies/eggs/rankers/trained/"
EXPERIMENTS_URL = "/studies/eggs/rankers/experiments/"


@pytest.fixture(autouse=True)
def skip_report(monkeypatch):
    monkeypatch.setattr("ranking.study.cross_validation.generate_report", lambda progress, **arguments: {})


def run_experiment(model, *options):
    return Experiment.objects.get(
        pk=call_json_command(
            "experiment", "eggs", "--model", model, "--folds", 2, *QUICK_TRAINING_OPTIONS, *options
        )["experiment"]
    )


def compute_rbp(study, run):
    """Return RBP@10 at p = 0.8, from the run's scores and the study's only judgments."""
    labels = dict(study.judgments.values_list("pair__document__key", "utsb_label"))
    total = 0
    for query in study.queries.all():
        documents = run.scores.filter(query_key=query.key).order_by("-score").values_list("doc_key")
        total += sum(20 * 0.8**rank * labels[key] / 4 for rank, (key,) in enumerate(documents))
    return total / study.queries.count()


def test_a_second_experiment_leaves_the_first_its_runs_and_results(db, headless):
    study = make_planted_study()
    first, second = run_experiment(headless), run_experiment(headless, "--seed", 7)
    assert [ranking.utsb for ranking in list_ranker_runs(study)] == [second.utsb_run, first.utsb_run]
    client = create_client(add_member(study, Role.ADMIN))
    assert "weights are deleted" in client.post(f"{EXPERIMENTS_URL}{first.pk}/remove/", follow=True).text

    values = set()
    for experiment, seed in [(first, 0), (second, 7)]:
        url = f"{EXPERIMENTS_URL}{experiment.pk}/"
        page = client.get(url).text
        assert f"seed {seed};" in page and "UTSB labels of 32 pairs" in page
        assert f'href="{url}"' in client.get(LIST_URL).text
        table = b"".join(client.get(f"{url}files/tables/rankers-rbp.csv").streaming_content)
        *_, row = csv.DictReader(io.StringIO(table.decode("utf-8-sig")))
        assert float(row["utsb"]) == pytest.approx(compute_rbp(study, experiment.utsb_run))
        values.add(row["utsb"])
    assert len(values) == 2
    second.utsb_run.delete()
    assert "runs have since been removed" in client.get(url).text
    outsider = create_client(add_member(make_study("other"), Role.ADMIN))
    for path in (url, f"{url}files/experiment.zip"):
        assert outsider.get(path.replace("eggs", "other")).status_code == 404


def test_failed_experiments_stay_listed_with_their_errors_until_deleted(db, headless):
    client = create_client(add_member(make_planted_study(4), Role.ADMIN))
    with pytest.raises(CommandError):
        run_experiment(headless, "--folds", 5)
    for folds in (6, 7):
        call_json_command("experiment", "eggs", "--model", headless, "--folds", folds, "--queue")
    assert [job.state for job in run_queued_jobs()] == ["failed", "failed"]
    page = client.get(LIST_URL).text
    assert [page.count(f"{folds} folds need {folds} queries") for folds in (5, 6, 7)] == [1, 1, 1]
    page = client.post(f"{EXPERIMENTS_URL}{Experiment.objects.get(folds=6).pk}/remove/", follow=True).text
    assert "6 folds need" not in page and "7 folds need" in page


def test_experiments_of_an_earlier_version_are_linked_to_the_runs_that_remain(db, headless, monkeypatch):
    study = make_planted_study(4)
    with monkeypatch.context() as earlier_version:
        earlier_version.setattr(Experiment, "run_name", "headless, trained on UTSB labels")
        earlier_version.setattr(
            "ranking.study.cross_validation.store_experiment_result", lambda *arguments: None
        )
        replaced, kept = run_experiment(headless), run_experiment(headless, "--seed", 7)
    Experiment.objects.update(uts_run=None, utsb_run=None, pair_count=0)
    import_module("ranking.migrations.0003_link_experiment_runs").link_runs(apps, None)
    links = Experiment.objects.order_by("pk").values_list("uts_run", "utsb_run", "pair_count")
    assert list(links) == [(None, None, 16), (kept.uts_run_id, kept.utsb_run_id, 16)]

    client = create_client(add_member(study, Role.RESEARCHER))
    page = client.get(LIST_URL).text
    assert page.count("Its scores are gone") == page.count("Compute the results") == 1
    for experiment in (replaced, kept):
        client.post(f"{EXPERIMENTS_URL}{experiment.pk}/")
    assert [job.state for job in run_queued_jobs()] == ["finished"]
    assert ExperimentResult.objects.get().experiment == kept
    assert Run.objects.filter(published=True).count() == 2
