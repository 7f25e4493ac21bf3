"""The routes against the commands whose functions they share, and their refusals."""

import json

import pytest
from django.core.management import CommandError, call_command
from django.db import OperationalError

from analysis.systems import store
from annotation.formats import limits
from annotation.lifecycle.studies import set_archived
from annotation.models import Rates, Role
from jobs import queue
from jobs.models import SITE_OWNER, Job
from qrelab.api.routes import studies
from tests.support.api import create_api_client, make_upload
from tests.support.engines import respond_with_rankings
from tests.support.factories import add_judgment, add_member
from tests.support.sampled_studies import make_pooled_study
from tests.support.web import serve

__all__ = ["serve"]
pytestmark = pytest.mark.django_db
RUN = "q1 Q0 d1-1 1 2.0 x\nq1 Q0 d1-2 2 1.0 x\n"


@pytest.fixture
def admin(study):
    return create_api_client(add_member(study, Role.ADMIN))


@pytest.fixture
def pooled():
    return make_pooled_study()


def run_command(capsys, name, *arguments):
    capsys.readouterr()
    try:
        call_command(name, "eggs", *arguments, "--json")
    except CommandError as error:
        assert error.returncode in (3, 4)
    return json.loads(capsys.readouterr().out)


def read_error(response, status):
    """Return the error of `response`, which must have `status` and the one shape."""
    assert response.status_code == status, response.text
    assert list(response.json()) == ["error"] and list(response.json()["error"]) == [
        "code",
        "message",
        "fields",
    ]
    return response.json()["error"]


def test_every_failure_has_one_shape(study, admin, monkeypatch):
    assert read_error(admin.get("progress", headers={"Authorization": ""}), 401)["code"] == "unauthorized"
    read_error(admin.get("absent"), 404)
    read_error(admin.get("jobs/" + "9" * 30), 404)
    read_error(admin.get("report"), 404)
    read_error(admin.delete("progress"), 405)
    read_error(admin.post("comparisons", "{", content_type="application/json"), 400)
    read_error(admin.post("imports/runs", "x", content_type="multipart/form-data"), 400)
    read_error(admin.post_json("comparisons", baseline="x" * 3_000_000), 413)
    assert list(read_error(admin.get("jobs?limit=1001"), 422)["fields"]) == ["limit"]
    assert list(read_error(admin.get("exports/qrels?label=llm"), 422)["fields"]) == ["label"]
    assert list(read_error(admin.post_json("comparisons", out="/tmp/x"), 422)["fields"]) == ["out"]
    assert list(read_error(admin.post_json("comparisons", baseline="\ud800"), 422)["fields"]) == ["baseline"]
    error = read_error(admin.post_json("comparisons", fail_if_worse=True), 422)
    assert error["message"] == "`fail_if_worse` needs `baseline` RUN."
    admin.raise_request_exception = False
    for status, exception in [(500, KeyError("private")), (503, OperationalError("private"))]:
        monkeypatch.setattr(studies, "get_status", lambda study, exception=exception: _raise(exception))
        assert "private" not in read_error(admin.get("progress"), status)["message"]


def _raise(exception):
    raise exception


def test_lists_are_paged(admin):
    assert admin.get("queries?limit=1&offset=1").json() == {
        "items": [{"query_id": "q2", "query": "boil an egg"}],
        "count": 2,
    }


def test_an_unknown_query_parameter_is_refused(admin):
    for response, name in [
        (admin.get("queries?page=2"), "page"),
        (admin.get("history?run=base"), "run"),
        (admin.get("progress?limit=1"), "limit"),
        (admin.post_json("comparisons?fail_if_worse=true"), "fail_if_worse"),
        (admin.post("imports/runs?preview=true", {"runs": make_upload("a.run", RUN)}), "preview"),
    ]:
        assert list(read_error(response, 422)["fields"]) == [name]
    assert not Job.objects.exists()


def test_a_run_that_lost_a_query_is_not_taken_for_the_stored_run(admin):
    for text in [RUN + "q2 Q0 d2-1 1 2.0 x\n", RUN]:
        job = admin.finish_job(admin.post("imports/runs", {"runs": make_upload("new.run", text)}))
        assert job["result"]["counts"] == {"new_runs": 1}
    assert "Another run is named new, so this one is new-2." in job["result"]["notes"]


def test_progress_is_the_commands_and_only_admins_see_the_cost(study, admin, capsys):
    Rates.objects.create(study=study, per_hit=1)
    add_judgment(add_member(study), study.pairs.first(), 1, 1)
    expected = run_command(capsys, "status")
    assert admin.get("progress").json() == expected and expected["cost_so_far"] == 1
    researcher = create_api_client(add_member(study, Role.RESEARCHER))
    assert researcher.get("progress").json() == expected | {"cost_so_far": None, "cost_to_finish": None}


def test_a_preview_and_a_repeated_upload_add_nothing(study, admin):
    def upload(kind, name, text, field="file", /, **options):
        job = admin.finish_job(admin.post(f"imports/{kind}", {field: make_upload(name, text), **options}))
        assert job["state"] == "finished", job["error"]
        return job["result"]

    def count_rows():
        labels = [row["utsb_labels"] for row in admin.get("label-sets").json()["items"]]
        return study.pairs.count(), study.runs.count(), labels, study.batches.count()

    def upload_all(**options):
        pairs = "query_id,query,pid,body\nq3,fry,007,Fry it.\n"
        return [
            upload("pairs", "pairs.csv", pairs, columns="doc_id=pid", **options),
            upload("labels", "qrels.txt", "q1 0 d1-1 4\nq1 0 d1-2 0\n", name="old", replace="0", **options),
            upload("labels", "j.csv", "query_id,doc_id,assessor,label\nq1,d1-1,ann,4\n", **options),
            upload("runs", "bm25.run", RUN, "runs", **options),
        ]

    assert upload_all(preview=True)[0]["rows"][0]["doc_id"] == "007" and count_rows() == (6, 0, [0], 1)
    assert upload_all()[3]["counts"] == {"new_runs": 1} and count_rows() == (7, 1, [1, 2], 5)
    assert upload_all()[3]["counts"] == {"new_runs": 0} and count_rows() == (7, 1, [1, 2], 5)
    changes = {"name": "team/old", "counts_as_judged": True}
    assert (
        admin.patch("label-sets/old", changes, content_type="application/json").json().items()
        > changes.items()
    )
    assert admin.get("progress").json()["pairs_already_judged"] == 2


@pytest.mark.parametrize(
    ("fields", "name"),
    [
        ({"file": "qrels.txt"}, "file"),
        ({"file": [make_upload("a.txt", "x"), make_upload("b.txt", "x")]}, "file"),
        ({"replace": "no"}, "replace"),
        ({"grade": 4}, "grade"),
        ({"grades": 1}, "grades"),
        ({"columns": "a=\0"}, "columns"),
    ],
)
def test_an_upload_that_a_form_would_misread_is_refused(admin, fields, name):
    response = admin.post("imports/labels", {"file": make_upload("qrels.txt", "q1 0 d1-1 4")} | fields)
    assert list(read_error(response, 422)["fields"]) == [name] and not Job.objects.exists()


def test_only_an_admin_uploads_and_only_within_the_limit(study, admin, monkeypatch):
    def upload(client):
        return client.post("imports/runs", {"runs": make_upload("big.run", RUN * 80_000)})

    assert upload(admin).status_code == 202
    read_error(upload(create_api_client(add_member(study, Role.RESEARCHER))), 403)
    monkeypatch.setattr(limits, "MAX_UPLOAD_BYTES", 1000)
    read_error(upload(admin), 413)
    assert Job.objects.count() == 1


def test_an_archived_study_is_read_but_not_changed(study, admin):
    set_archived(study, archived=True)
    for response in [
        admin.post("imports/runs", {"runs": make_upload("a.run", RUN)}),
        admin.post_json("holes"),
        admin.post_json("sample/waves", budget=1, wave=1),
    ]:
        assert "is archived" in read_error(response, 422)["message"]
    assert admin.get("").json()["state"] == "archived" and admin.get("exports/pairs").status_code == 200


def test_a_search_reaches_a_private_host_only_if_the_operator_allows_it(admin, serve, monkeypatch, capsys):
    server = serve(
        {"/products/_search": respond_with_rankings({"boil an egg": ["d1-1", "new"]})}, allowed=False
    )
    template = '{"query": {"match": {"title": "{{query}}"}}}'
    fields = {
        "name": "base",
        "engine": "opensearch",
        "address": f"{server.url}/products",
        "template": template,
    }
    job = admin.finish_job(admin.post("imports/search", fields))
    assert (job["state"], job["result"]) == ("failed", None) and "private" in job["error"]
    monkeypatch.setenv("QRELAB_PRIVATE_HOSTS", server.url.removeprefix("http://"))
    assert admin.post(f"jobs/{job['id']}/retry").json()["state"] == "queued"
    admin.finish_job(admin.post("imports/labels", {"file": make_upload("qrels.txt", "q1 0 d1-1 4")}))
    assert admin.get(f"jobs/{job['id']}").json()["result"]["counts"]["new_pairs"] == 3
    assert [row["run"] for row in admin.get("runs").json()["items"]] == ["base", "Search engine"]
    assert admin.get("history").json() == run_command(capsys, "history")


def test_a_researcher_cannot_read_or_stop_an_admins_job_and_no_token_sees_the_sites(study, admin):
    path = f"jobs/{admin.post('imports/runs', {'runs': make_upload('ann.run', RUN)}).json()['id']}"
    site_job = queue.start("tests.support.sample_jobs.echo", owner=SITE_OWNER, title="Site")
    researcher = create_api_client(add_member(study, Role.RESEARCHER))
    assert [job["title"] for job in researcher.get("jobs").json()["items"]] == ["An admin's job"]
    for response in (
        researcher.get(path),
        researcher.post(f"{path}/cancel"),
        researcher.post(f"{path}/retry"),
    ):
        read_error(response, 403)
    read_error(admin.get(f"jobs/{site_job.pk}"), 404)
    assert admin.post(f"{path}/cancel").json()["state"] == "cancelled"


def test_a_gate_is_the_commands_in_a_request_and_in_a_job(pooled, capsys, monkeypatch, tmp_path):
    pooled.judge_pairs()
    client = create_api_client(add_member(pooled.study, Role.RESEARCHER))
    flags = "--labels=human", "--baseline=good", "--fail-if-worse", "--fail-below=P@10=0.5", "--against=llm"
    expected = run_command(capsys, "compare", *flags, "--summary", tmp_path / "summary.md")
    expected["summary"] = (tmp_path / "summary.md").read_text()
    options = {"labels": ["human"], "baseline": "good", "against": "llm"}
    options |= {"fail_if_worse": True, "fail_below": {"P@10": 0.5}}
    assert client.post_json("comparisons", **options).json() == expected
    monkeypatch.setattr(store, "_MAX_INLINE_COST", 0)
    assert client.finish_job(client.post_json("comparisons", **options))["result"] == expected
    assert expected["gate"]["status"] == "failed"


def test_a_gate_is_undecided_before_any_label(pooled):
    client = create_api_client(add_member(pooled.study, Role.ADMIN))
    result = client.post_json("holes", labels=["human"], baseline="good", fail_if_worse=True).json()
    assert (result["gate"]["exit_status"], result["systems"]) == (4, [])
    assert "No query of the runs has a label" in result["summary"]


def test_holes_are_queued(pooled):
    pooled.judge_pairs(pooled.study.pairs.order_by("pk")[::2])
    client = create_api_client(add_member(pooled.study, Role.ADMIN))
    result = client.post_json("holes", labels=["human"]).json()
    queued = pooled.study.pairs.filter(queued=True).values_list("query__key", "document__key")
    assert sorted(map(list, queued)) == result["decisive_holes"]
    assert result["queued_holes"]["queued"] == len(queued) > 0


def test_a_sample_is_drawn_once_and_gives_the_commands_estimates(pooled, capsys):
    client = create_api_client(add_member(pooled.study, Role.ADMIN))
    forecast = client.post_json("sample/forecast", budget=60).json()
    assert forecast == run_command(capsys, "sample", "--budget=60", "--preview")
    assert client.post_json("sample/waves", budget=60, wave=1).json() == forecast
    read_error(client.post_json("sample/waves", budget=60, wave=1), 422)
    pooled.judge_pairs()
    assert client.get("sample/waves").json()["items"] == run_command(capsys, "sample")["waves"]
    result = client.post_json("comparisons", labels=["human"]).json()
    assert "estimates" in result.pop("summary") and result == run_command(capsys, "compare", "--labels=human")


def test_an_export_is_the_commands_and_names_assessors_only_on_request(study, admin, tmp_path):
    add_judgment(add_member(study, name="Ann Lee"), study.pairs.first(), 1, 2)
    for path, arguments in [
        ("labels", ["labels"]),
        ("labels?identities=true&format=jsonl", ["labels", "--identities", "--format=jsonl"]),
        ("qrels?view=uts&aggregate=median", ["qrels", "--view=uts", "--aggregate=median"]),
    ]:
        response = admin.get(f"exports/{path}")
        call_command("export", "eggs", *arguments, "--out", tmp_path / "export")
        content = b"".join(response.streaming_content)
        assert content == (tmp_path / "export").read_bytes() and (b"Ann Lee" in content) == ("ident" in path)
    assert "aggregated by median" in json.loads(response["Qrelab-Notes"])[0]
