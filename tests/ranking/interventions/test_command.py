import shutil
from io import StringIO

import pandas as pd
import pytest
from django.core.files.storage import default_storage
from django.core.management import CommandError, call_command

from annotation.models import Role, Run
from jobs.errors import Stopped
from ranking.data.study_pairs import get_ranked_pairs, read_study_pairs
from ranking.models import InterventionReport
from ranking.scoring import Ranker
from ranking.training.finetuning import FineTuning
from tests.support.browser import PHONE, find_accessibility_violations, sign_in
from tests.support.factories import add_member, create_client, make_study
from tests.support.labelled import call_json_command
from tests.support.tiny_models import make_planted_topics, write_topic_table
from tests.support.workers import run_queued_jobs

PAGE = "/studies/eggs/rankers/interventions/"
BRIEF = "--epochs 1 --samples 16 --checks 1 --seeds 1 --factor-samples 16 --labeller-epochs 1"


@pytest.fixture
def command(headless, tmp_path):
    """Two of the test queries are in the training file too."""
    train = write_topic_table(tmp_path / "train.csv", make_planted_topics(22))
    test = write_topic_table(tmp_path / "test.csv", make_planted_topics(12, start=20))
    data = ["--train", train, "--test", test, "--task", "answer", "--out", tmp_path / "out"]
    return ["intervene", *data, "--model", headless, *BRIEF.split(), "--labeller-words", 64]


def test_all_twelve_run_and_their_rankers_serve_like_any_other(study, command, factor_files, tmp_path):
    factors = [part for factor, path in factor_files.items() for part in (f"--{factor}", path)]
    result, out = call_json_command(*command, *factors)["tasks"]["answer"], tmp_path / "out"
    rows = {f"{row['factor']} {row['method']}": row for row in result["rankers"]}
    assert len(rows) == 13 and [result[name] for name in ("queries", "left_for_test", "pairs")] == [
        12,
        2,
        18 * 4,
    ]
    assert 0.49 < rows["NER objective"]["ranking_weight"] != 0.5

    models = ["--model", out / "answer/plain", "--model", out / "answer/sem-arc-cls-feature"]
    _, measured = call_json_command("evaluate", tmp_path / "test.csv", "--task", "answer", *models)["models"]
    assert measured["MRR@10"] == pytest.approx(rows["SemArcCls feature"]["value"])
    assert measured["against_first"]["p"] == pytest.approx(rows["SemArcCls feature"]["p_queries"])
    queries = pd.read_csv(out / "queries.csv").groupby(["factor", "method"])["value"].mean()
    table = pd.read_csv(out / "tables/interventions-table-4.csv", index_col="name")
    assert table.loc["NER", "answer_value"] == pytest.approx(queries["NER", "parameter"])

    moved = shutil.move(out / "answer/ner-feature", tmp_path / "moved")
    shutil.rmtree(out)
    call_json_command("rank", "eggs", "--model", moved)
    pairs = read_study_pairs(get_ranked_pairs(study))
    expected = Ranker.load(moved).score((pair.query, pair.build_text("utsb")) for pair in pairs)
    scores = Run.objects.get(view="utsb").scores.values_list("score", flat=True)
    assert sorted(scores) == pytest.approx(sorted(expected), abs=1e-5)


def test_a_stopped_run_resumes_and_a_directory_takes_more_seeds_and_tasks(
    db, command, factor_files, monkeypatch
):
    command, run, trained = (
        [*command, "--ner", factor_files["ner"], "--method", "feature"],
        FineTuning.run,
        [],
    )

    def record_run(tuning, *arguments):
        trained.append(("intervention" in tuning.record, tuning.config.seed))
        if len(trained) == 2:
            raise Stopped
        return run(tuning, *arguments)

    monkeypatch.setattr(FineTuning, "run", record_run)
    with pytest.raises(Stopped):
        call_json_command(*command)
    call_json_command(*command, "--seeds", 2)
    assert trained[2:] == [(False, 1), (True, 0), (True, 1)]
    first = InterventionReport.objects.get().archive.name

    call_command(*map(str, [*command, "--task", "response"]), stdout=(text := StringIO()))
    assert "MRR@10, answer" in text.getvalue() and "R@1, response" in text.getvalue()
    older, newer = (dict(report.setup) for report in InterventionReport.objects.order_by("pk"))
    assert older["Data for answer retrieval"] == "train: train.csv; dev: a tenth of train; test: test.csv"
    assert older["Settings"].startswith("seeds 2;") and newer["Settings"].startswith("seeds 1;")
    assert default_storage.exists(first)
    for option, kind in [("--rate", "ranker"), ("--labeller-rate", "labeller")]:
        with pytest.raises(CommandError, match=f"holds a {kind} with other data or settings"):
            call_json_command(*command, option, 0.1)
    assert len(trained) == 7


def test_bad_input_is_rejected_before_anything_is_trained(db, command, factor_files, tmp_path):
    bad, ner = tmp_path / "bad.sdp", ["--ner", factor_files["ner"]]
    bad.write_text(factor_files["sem-arc-cls"].read_text().replace("\n2\t", "\n7\t", 1))
    cases = [
        ([], "Give a factor"),
        (["--labeller", "pos=it"], "FACTOR=NAME"),
        ([*ner, "--labeller", "NER=it"], "NER is given twice"),
        ([*ner, bad, bad], "at most one more"),
        ([*ner, "--seeds", 0], "seeds must be above 0"),
        ([*ner, "--out", tmp_path], "is not empty"),
        ([*ner, "--train", tmp_path / "test.csv"], "Every training query is in the test data"),
        ([*ner, "--dev", tmp_path / "test.csv"], "Every dev query is in the test data"),
        ([*ner, "--sem-arc-cls", bad], r"bad\.sdp, line 3"),
    ]
    for options, message in cases:
        with pytest.raises(CommandError, match=message):
            call_json_command(*command, *options)
    assert not list((tmp_path / "out").rglob("*.safetensors"))


def test_a_queued_run_shows_on_its_studys_pages(page, command, factor_files):
    study, other = make_study(), make_study("other")
    researcher, admin = add_member(study, Role.RESEARCHER), add_member(study, Role.ADMIN)
    sign_in(page, researcher)
    page.goto(PAGE)
    assert "qrelab intervene --study eggs" in page.inner_text(".empty")
    call_json_command(
        *command, "--keyword", factor_files["keyword"], "--method", "objective", "--study", "eggs", "--queue"
    )
    [job] = run_queued_jobs()
    assert (job.queue, job.state) == ("gpu", "finished")

    page.reload()
    page.get_by_role("link", name="out", exact=True).click()
    assert "Keyword by objective" in page.inner_text("main") and page.locator(".chart svg").count() == 1
    assert find_accessibility_violations(page) == []
    page.set_viewport_size(PHONE)
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    links = page.locator("a[href*='/files/']").evaluate_all("links => links.map(link => link.pathname)")
    assert len(links) == 12 and all(create_client(researcher).get(link).status_code == 200 for link in links)

    report_url = f"{PAGE}{InterventionReport.objects.get().pk}/"
    outsider = add_member(other, Role.ADMIN)
    assert create_client(outsider).get(report_url.replace("eggs", "other")).status_code == 404
    InterventionReport.objects.update(study=None)
    assert create_client(admin).get(report_url).status_code == 404
    admin.user.is_superuser = True
    admin.user.save()
    assert "is deleted" in create_client(admin).post(f"{report_url}remove/", follow=True).text
    assert not InterventionReport.objects.exists()
