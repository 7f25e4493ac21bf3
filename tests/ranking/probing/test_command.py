import csv
import io
import json
import re
import zipfile

import pytest
from django.core.files.storage import default_storage
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import CommandError, call_command

from annotation.models import Role
from jobs.models import Job
from ranking.models import Probing, Training
from tests.support.browser import PHONE, find_accessibility_violations, sign_in
from tests.support.factories import add_member, create_client, make_study
from tests.support.labelled import QUICK_TRAINING_OPTIONS, call_json_command, make_planted_study
from tests.support.probes import write_suite, write_tagged_splits
from tests.support.workers import run_queued_jobs

PAGE = "/studies/eggs/rankers/probes/"


@pytest.fixture(autouse=True)
def home(settings, tmp_path):
    settings.HOME, settings.SUITES = tmp_path, tmp_path / "suites"


def build_task_command(directory, model):
    paths = [text for part, path in write_tagged_splits(directory).items() for text in (f"--{part}", path)]
    return ["probe", "pos", *paths, "--model", str(model), "--rate", "0.05", "--batch", "16"]


def test_one_task_gives_its_score_and_layer(db, headless, tmp_path):
    result = call_json_command(*build_task_command(tmp_path, headless))
    [chosen] = [row for row in result["layers"] if row["chosen"]]
    assert (result["score"], result["layer"]) == (chosen["score"], chosen["layer"])
    assert chosen["dev"] == max(row["dev"] for row in result["layers"])
    assert result["majority"] + 15 < result["score"] <= 100
    assert str(tmp_path) not in json.dumps(result)
    call_command(*build_task_command(tmp_path, headless), stdout=(out := io.StringIO()))
    assert out.getvalue().startswith(
        f"On Part-of-speech tagging, the accuracy of headless is {result['score']:.2f}"
    )


def test_a_model_compared_with_itself_shows_no_change_and_names_stay_text(db, headless, tiny, tmp_path):
    rankers = f"rankers = [{{model = '{headless}', name = '=<b>&_'}}, {{model = '{tiny}'}}]"
    suite = write_suite(tmp_path, f"base = '{headless}'\n{rankers}")
    result = call_json_command("probe", suite, "--sides", "--out", tmp_path / "out")
    same, other = result["changes"]
    assert (same["change"], same["p"], same["significant"]) == (0, 1, False)
    assert result["scores"][0]["score_low"] < same["score"] < result["scores"][0]["score_high"]
    assert other["change"] != 0 and result["between"][0]["change"] == other["change"]
    assert result["reverse_trends"]["=<b>&_"] == 0 and result["scores"][0]["seeds"] == 5

    tables = tmp_path / "out/tables"
    [row] = csv.DictReader((tables / "probes-ranker1.csv").open(encoding="utf-8-sig"))
    assert row["model"] == "'=<b>&_" and float(row["score"]) == same["score"]
    assert "\n=" not in (text := (tables / "probes-changes.csv").read_text("utf-8-sig")) and ",=" not in text
    assert r"=$<$b$>$\&\_" in (tables / "probes-changes.tex").read_text()
    assert "<b>" not in (tmp_path / "out/figures/probes-pos_layers.svg").read_text()
    assert (tmp_path / "out/figures/probes-sides2.pdf").read_bytes().startswith(b"%PDF")


def test_bad_input_is_rejected_before_any_work(study, headless, tmp_path):
    command = build_task_command(tmp_path, headless)
    (tmp_path / "test.txt").write_text("a\tb\nc\td\ne\n")
    for arguments, message in [
        (command, "test.txt, line 3: it has 1 column"),
        ([*command, "--model", "/nowhere"], "there is no such"),
        (command[:8], "Name a model"),
        ([*command[:8], "--study", "eggs"], "Train them with `experiment`"),
        ([*command, "--queue", "--out", "x"], "Leave out --out"),
        (["probe", "x.toml", "--train", "a"], "names its own files"),
    ]:
        with pytest.raises(CommandError, match=message):
            call_command(*arguments)
    assert not list(tmp_path.glob("probes/*")) and not Probing.objects.exists()


def test_results_are_for_their_study_and_those_of_none_for_the_sites_admins(study, headless, tmp_path):
    call_json_command(*build_task_command(tmp_path, headless), "--study", "eggs", "--queue")
    assert [(job.queue, job.state) for job in run_queued_jobs()] == [("gpu", "finished")]
    own, unowned = Probing.objects.get(), Probing.objects.create(probed=[], blocks=[])
    member = add_member(study, Role.ADMIN)
    admin, outsider = create_client(member), create_client(add_member(make_study("other"), Role.ADMIN))
    for path in ("", "files/probes.zip", "remove/"):
        assert outsider.post(f"{PAGE}{own.pk}/{path}".replace("eggs", "other")).status_code == 404
    assert admin.get(f"{PAGE}{unowned.pk}/").status_code == 404
    member.user.is_superuser = True
    member.user.save()
    assert admin.get(f"{PAGE}{unowned.pk}/").status_code == 200
    archive_bytes = b"".join(admin.get(f"{PAGE}{own.pk}/files/probes.zip").streaming_content)
    assert "tables/probes-scores.tex" in zipfile.ZipFile(io.BytesIO(archive_bytes)).namelist()
    admin.post(f"{PAGE}{own.pk}/remove/")
    assert not study.probings.exists() and not default_storage.exists(own.archive.name)


def test_each_probe_lists_its_data_and_settings_and_a_failed_one_stays(study, headless, tmp_path):
    command = [*build_task_command(tmp_path, headless), "--study", "eggs", "--queue", "--epochs", 1]
    call_json_command(*command, "--test", tmp_path / "missing.txt")
    call_json_command(*command, "--max-train", 40)
    assert [job.state for job in run_queued_jobs()] == ["failed", "finished"]
    page = create_client(add_member(study, Role.RESEARCHER)).get(PAGE).text
    finished, failed = page.split("Failed")
    assert "train: train.txt (at most 40 texts); dev: dev.txt; test: test.txt" in finished
    assert "test: missing.txt" in failed and "rate 0.05; epochs 1;" in failed


def test_a_rejected_form_keeps_its_files_and_errors_name_no_flag(study, headless):
    client = create_client(add_member(study, Role.RESEARCHER))
    ranker = Training.objects.create(
        study=study, name="ranker", base=headless, folder=headless, finished_at=study.created_at
    )
    files = {part: SimpleUploadedFile(f"{part}.csv", b"sentence1,other\na,b\n") for part in ("train", "test")}
    form = {"suite": "task/word-scramble"}
    refused = client.post(PAGE, form | files)
    tokens = re.findall(r'name="kept" value="([^"]+)"', refused.text)
    assert (refused.status_code, len(tokens)) == (400, 2)
    assert client.post(PAGE, form | {"rankers": [ranker.pk], "kept": tokens}).status_code == 302
    [job] = run_queued_jobs()
    assert "test.csv" in job.error and "sentence2" in job.error and "--" not in job.error


def test_the_page_starts_only_offered_suites_on_the_studys_own_rankers(study, tmp_path):
    client = create_client(add_member(study, Role.RESEARCHER))
    assert "no trained ranker" in client.get(PAGE).text
    first, second, foreign = (
        Training.objects.create(study=owner, name=base, base=base, finished_at=study.created_at).pk
        for owner, base in ((study, "a"), (study, "b"), (make_study("other"), "a"))
    )
    path = write_suite(tmp_path / "suites")
    for suite, rankers, message in [
        (str(path), [first], "valid choice"),
        ("task/pos", [first], "needs a file of training data"),
        ("kinds", [foreign], "valid choice"),
        ("kinds", [first, second], "different models"),
    ]:
        assert message in client.post(PAGE, {"suite": suite, "rankers": rankers}).text
    assert not Job.objects.exists()


@pytest.mark.parametrize("title", ["kinds", "Part-of-speech tagging (POS)"])
def test_a_researcher_compares_the_uts_and_utsb_rankers_on_a_suite_or_an_upload(
    page, headless, tmp_path, monkeypatch, title
):
    monkeypatch.setattr("ranking.study.cross_validation.generate_report", lambda progress, **arguments: {})
    monkeypatch.setattr("ranking.study.cross_validation.store_experiment_result", lambda *arguments: None)
    sign_in(page, add_member(make_planted_study(4), Role.RESEARCHER))
    call_json_command("experiment", "eggs", "--model", headless, "--folds", 2, *QUICK_TRAINING_OPTIONS)
    write_suite(tmp_path / "suites")
    page.set_viewport_size(PHONE)
    page.goto(PAGE)
    assert find_accessibility_violations(page) == []
    page.get_by_label("Task or suite").select_option(label=title)
    if title != "kinds":
        page.get_by_label("Training data").set_input_files(tmp_path / "suites/train.txt")
        page.get_by_label("Test data").set_input_files(tmp_path / "suites/test.txt")
        page.get_by_label("Maximum texts").fill("30")
    page.get_by_role("button", name="Probe and compare").click()
    page.get_by_role("button", name="Cancel").wait_for()
    page.goto("about:blank")
    assert [job.state for job in run_queued_jobs()] == ["finished"]
    page.goto(PAGE)
    page.get_by_role("link", name=title.removesuffix(" (POS)")).click()
    page.get_by_role("heading", name="UTSB, fold 1 against UTS, fold 1").wait_for()
    assert f"UTSB, fold 1 (experiment {Training.objects.first().experiment_id})" in page.inner_text("main")
    assert find_accessibility_violations(page) == []
    assert page.request.get(page.get_by_role("link", name="LaTeX").first.get_attribute("href")).ok
