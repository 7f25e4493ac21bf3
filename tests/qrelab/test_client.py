"""The client against a live server, and the examples of docs/api.md against a real site."""

import json
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import ir_measures
import pandas as pd
import pytest

from analysis.systems import store
from annotation.models import Role
from qrelab import client as client_module
from qrelab.api.tokens import create_token
from qrelab.client import ApiError, Client, JobError
from tests.support.engines import respond_with_rankings
from tests.support.factories import add_judgment, add_member, make_study
from tests.support.programs import find_program
from tests.support.site import ROOT
from tests.support.web import serve
from tests.support.workers import run_queued_jobs

__all__ = ["serve"]
GUIDE = (ROOT / "docs/api.md").read_text()
USERS_MODULES = ["analysis", "annotation", "jobs", "ranking", "django"]


@pytest.fixture
def client(live_server, transactional_db, monkeypatch):
    """An admin's client, whose jobs run before it waits for them."""
    study, wait_for_job = make_study(), Client.wait_for_job
    monkeypatch.setattr(
        Client, "wait_for_job", lambda *arguments: [run_queued_jobs(), wait_for_job(*arguments)][1]
    )
    with Client(live_server.url, create_token(study, add_member(study, Role.ADMIN), Role.ADMIN)) as client:
        client.stored_study = study
        yield client


def test_tables_keep_their_ids_and_score_the_same_in_ir_measures(client, monkeypatch, tmp_path):
    ids = ["007", "7", "NA", "1e3", "a b", "=1+1", "é"]
    qrels = pd.DataFrame({"qid": "01", "docno": ids, "label": [4, 0, 3, 1, 2, 0, 1]})
    # The first two scores are equal in float32, which ir_measures uses, and the last three tie.
    run = qrels[["qid", "docno"]].assign(rank=range(7), score=[1 + 2**-50, 1, 0.5, 0.4, 0.1, 0.1, 0.1])
    client.import_pairs(pd.DataFrame({"query_id": "01", "query": "null", "doc_id": ids, "body": "Text."}))
    client.import_labels(qrels, name="old")
    path = tmp_path / "any.name.csv"
    run.assign(score=range(7)).drop(columns="rank").to_csv(path, index=False)
    assert client.import_runs({"new 1.2": run, "base": path})["counts"] == {"new_runs": 2}
    assert set(client.list_runs()["run"]) == {"new 1.2", "base"}
    with pytest.raises(ValueError, match="so this one is base-2"):
        client.run_import("runs", {"runs": {"base": run}})

    stored_qrels, stored_run = (
        client.get_qrels("pyterrier", labels="old"),
        client.get_run("new 1.2", "pyterrier"),
    )
    assert stored_qrels.equals(qrels.sort_values("docno", ignore_index=True))
    assert list(stored_run) == ["qid", "docno", "rank", "score"] and list(stored_run["rank"]) == list(
        range(7)
    )
    assert "Label set: old" in stored_qrels.attrs["notes"][0]
    monkeypatch.setattr(client_module, "_PAGE_SIZE", 2)
    assert client.get_topics("pyterrier").to_dict("list")["qid"] == ["q1", "q2", "01"]

    monkeypatch.setattr(store, "_MAX_INLINE_COST", 0)
    comparison = client.compare(labels="old", measures="nDCG@10", runs=client.list_runs()["run"])
    measure = ir_measures.nDCG @ 10
    for name, score in comparison.systems.set_index("run")["nDCG@10"].items():
        expected = ir_measures.calc_aggregate([measure], client.get_qrels(labels="old"), client.get_run(name))
        assert score == pytest.approx(expected[measure], abs=1e-12)
    assert list(comparison.scores["query_id"]) == ["01"] * 3


def test_failures_raise_with_the_servers_message_and_leave_no_file(client, live_server, tmp_path):
    with pytest.raises(JobError, match="doc_id"):
        client.import_pairs(pd.DataFrame({"colour": ["red"]}))
    with pytest.raises(ApiError, match="baselin: Extra inputs") as refusal:
        client.compare(baselin="base")
    assert (refusal.value.status, refusal.value.code) == (422, "invalid_input")
    with pytest.raises(ApiError, match="no sample"):
        client.download("exports/sample", tmp_path / "sample.csv")
    assert list(tmp_path.iterdir()) == []
    with pytest.raises(ApiError, match="neither expired nor revoked"):
        Client(live_server.url, "qrelab_unknown").get_study()
    with pytest.raises(ApiError, match="Check url"):
        Client(f"{live_server.url}/studies", "qrelab_unknown").get_study()


def test_the_ci_script_exits_with_the_gates_status(client, live_server, serve, tmp_path, monkeypatch):
    def run_gate():
        with pytest.raises(SystemExit) as exit_info:
            runpy.run_path("gate.py")
        return exit_info.value.code

    rankings = {f"query {number}": ["007", "7"] for number in range(8)}
    engine_url = serve({"/products/_search": respond_with_rankings(rankings)}).url
    template = {"query": {"match": {"title": "{{query}}"}}}
    options = {"engine": "opensearch", "address": f"{engine_url}/products", "template": template}
    study = client.stored_study
    study.queries.all().delete()
    client.search("base", queries=list(rankings), **options)
    rankings.update({key: ["1e3", "7"] for key in rankings})
    (script,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/ci.md").read_text(), re.DOTALL)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("QRELAB_URL", live_server.url)
    monkeypatch.setenv("QRELAB_TOKEN", create_token(study, None, Role.ADMIN))
    Path("gate.py").write_text(script.replace("http://localhost:9200", engine_url))
    Path("new.json").write_text(json.dumps(template))

    assert run_gate() == 4 and "gate undecided" in Path("summary.md").read_text(encoding="utf-8")
    pairs = client.get_export("pairs")[["query_id", "doc_id"]]
    grades = pairs["doc_id"].map({"007": 4, "7": 1, "1e3": 0})
    client.import_labels(pairs.assign(label=grades, assessor="simulated", simulated=True), grades=5)
    assert run_gate() == 3 and "significantly worse" in Path("summary.md").read_text(encoding="utf-8")
    rankings.update({key: ["007", "7"] for key in rankings})
    assert run_gate() == 0


@pytest.mark.long
def test_a_report_is_run_and_downloaded(client, tmp_path):
    for member in [add_member(client.stored_study), add_member(client.stored_study)]:
        for index, pair in enumerate(client.stored_study.pairs.all()):
            add_judgment(member, pair, index % 3, index % 4)
    results, report = client.run_report(k=[5]), client.request("GET", "report").json()
    assert not report["stale"] and report["answers"] and {"report.json", "report.zip"} < set(report["files"])
    assert json.loads(client.download("report/files/report.json", tmp_path / "r").read_text()) == results
    assert len(client.get_export("labels")) == 12


def run_script(directory, code, environment):
    """Run `code` beside modules of the user's own that have the names of Qrelab's packages."""
    for name in USERS_MODULES:
        (directory / f"{name}.py").write_text("raise ImportError('This is a module of the user.')")
    (directory / "script.py").write_text(code)
    environment = environment | {"PYTHONPATH": str(ROOT)}
    command = [sys.executable, "script.py"]
    return subprocess.run(command, cwd=directory, env=environment, capture_output=True, text=True)


def test_the_client_imports_neither_django_nor_the_other_packages(tmp_path):
    code = "import sys, qrelab.client; print(sorted(name for name in sys.modules if 'qrelab' in name))"
    completed = run_script(tmp_path, code, {})
    assert completed.stdout == "['qrelab', 'qrelab.client']\n", completed.stderr


def test_pages_and_commands_do_not_import_the_api(tmp_path):
    code = "import sys, qrelab.wsgi, django.urls as urls; urls.reverse('home'); print('ninja' in sys.modules)"
    options = {"cwd": ROOT, "env": {"QRELAB_HOME": str(tmp_path)}, "text": True}
    assert subprocess.check_output([sys.executable, "-c", code], **options) == "False\n"


@pytest.mark.slow
def test_the_guides_examples_lead_from_undecided_to_a_verdict(site, tmp_path, monkeypatch):
    monkeypatch.chdir(site.directory)
    queries = [f"q{index}" for index in range(8)]
    rows = [f"{query},shoes,{doc},Product {doc}.\n" for query in queries for doc in "abc"]
    Path("results.csv").write_text("query_id,query,doc_id,body\n" + "".join(rows))
    Path("qrels.txt").write_text("".join(f"{query} 0 a 4\n{query} 0 b 1\n" for query in queries))
    for name, top in [("base", "a"), ("new", "c")]:
        Path(f"{name}.run").write_text(
            "".join(f"{key} Q0 {top} 1 2 x\n{key} Q0 b 2 1 x\n" for key in queries)
        )
    site.run("import_pairs", "shop", "results.csv")
    token = site.run(*shlex.split(re.search(r"^qrelab (.*)", GUIDE, re.MULTILINE)[1])).stdout.strip()
    url = site.serve("--processes", 1).url
    environment = site.env | {"QRELAB_URL": url, "QRELAB_TOKEN": token}
    week, scoring = re.findall(r"```python\n(.*?)```", GUIDE, re.DOTALL)

    completed = run_script(site.directory, week, environment)
    assert completed.returncode == 4 and "8 pairs are queued" in completed.stdout, completed.stderr
    judgments = pd.DataFrame({"query_id": queries, "doc_id": "c", "assessor": "simulated", "label": 0})
    Client(url, token).import_labels(judgments.assign(simulated=True), grades=5)
    comparison = Client(url, token).compare(
        labels=["reference", "human"], baseline="base-week2", fail_if_worse=True
    )
    assert comparison.gate["exit_status"] == 3 and "significantly worse" in comparison.summary
    score = comparison.systems.set_index("run").at["new-week2", "nDCG@10"]
    assert f"{score:.6f}"[:-1] in run_script(site.directory, scoring, environment).stdout
    find_program("curl")
    for command in re.findall(r"^curl .*", GUIDE, re.MULTILINE):
        subprocess.run(command, shell=True, env=environment, check=True, capture_output=True)
