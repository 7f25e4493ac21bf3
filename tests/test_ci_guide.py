"""Runs docs/ci.md as typed: against a stub in every test run, and against a real OpenSearch on ESCI."""

import json
import re
import shlex
import zipfile
from pathlib import Path

import pytest
import requests
from django.core.management import CommandError, call_command
from scipy import stats

from annotation.exporters.files import build_export
from annotation.models import Run, Study
from annotation.rankings import load_ranking
from annotation.search.engines.client import EngineClient
from annotation.search.engines.templates import RequestTemplate
from jobs.errors import InputError
from tests.support.engines import build_dsl_response
from tests.support.opensearch import start_opensearch
from tests.support.site import ROOT
from tests.support.web import build_response, serve

__all__ = ["serve"]
pytestmark = pytest.mark.django_db
GUIDE = (ROOT / "docs/ci.md").read_text().replace("\\\n", "")


class Guide:
    def __init__(self, address, directory, monkeypatch, capsys):
        text, self._capsys = GUIDE.replace("localhost:9200", address.removeprefix("http://")), capsys
        monkeypatch.chdir(directory)
        monkeypatch.setenv(*re.search(r"^export (\w+)=(.*)", text, re.MULTILINE).groups())
        for name, template in zip(
            ["base", "new"], re.findall(r"```json\n(.*?)```", text, re.DOTALL), strict=True
        ):
            Path(f"{name}.json").write_text(template)
        commands = [shlex.split(line) for line in re.findall(r"^qrelab (.*)", text, re.MULTILINE)]
        self.search_base, self.search_new, self.invite, start_server, self.gate, self.history = commands
        assert start_server == ["serve"]  # which tests/test_docs_run.py runs

    def run(self, *arguments):
        """Return the command's JSON. A gate's status is in it."""
        self._capsys.readouterr()
        try:
            call_command(*arguments, "--json")
        except CommandError as error:
            if error.returncode == 1:
                raise
        return json.loads(self._capsys.readouterr().out)

    def judge_open_pairs(self, get_grade):
        """Add a simulated assessor's judgment to each open pair."""
        keys = list_open_pairs()
        rows = [f"{query},{doc},simulated,true,{get_grade(doc)}\n" for query, doc in keys]
        Path("labels.csv").write_text("query_id,doc_id,assessor,simulated,label\n" + "".join(rows))
        self.run("import_labels", "shop", "labels.csv", "--grades=4")


def list_open_pairs():
    return set(Study.objects.get().pairs.filter(open_slots__gt=0).values_list("query__key", "document__key"))


def list_result_keys(configuration):
    ranking = load_ranking(Run.objects.filter(configuration=configuration).latest("pk"))
    return {(query, doc) for query, results in ranking.items() for doc, _ in results}


def test_the_guide_leads_from_an_index_to_a_gate(serve, tmp_path, monkeypatch, capsys):
    rankings = {"base": "ab", "new": "cb"}

    def respond(request):
        keys = rankings["new" if b"title^3" in request.body else "base"]
        documents = {key: {"title": key, "brand": "Acme", "price": 5} for key in keys}
        return build_response(build_dsl_response(documents))

    guide = Guide(serve({"/products/_search": respond}).url, tmp_path, monkeypatch, capsys)
    Path("queries.txt").write_text("\n".join(f"query {number}" for number in range(8)))
    grades = {"a": 2, "b": 1, "c": 0, "d": 3}
    assert guide.run(*guide.search_base)["new_pairs_to_judge"] == 16
    assert guide.run(*guide.search_new)["new_pairs_to_judge"] == 8
    call_command(*guide.invite)
    guide.judge_open_pairs(grades.get)
    assert guide.run(*guide.gate)["gate"]["exit_status"] == 3
    assert "new is significantly worse than base" in Path("summary.md").read_text()
    rankings["new"] = "db"
    assert guide.run(*guide.search_new)["new_pairs_to_judge"] == 8
    assert guide.run(*guide.gate)["gate"]["exit_status"] == 4
    guide.judge_open_pairs(grades.get)
    assert guide.run(*guide.gate)["gate"]["exit_status"] == 0
    assert len(guide.run(*guide.history)["runs"]) == 3 and Path("history.svg").exists()


@pytest.fixture(scope="module")
def opensearch(data):
    """The address of a server with ESCI's products behind the alias `products`, without their pictures."""
    with zipfile.ZipFile(data / "collections/esci/esci_us_ecommerce_shrunk.ndjson.zip") as archive:
        items = map(json.loads, archive.read("esci_us_ecommerce_shrunk.ndjson").splitlines())
    bulk = "".join(json.dumps({key: item[key] for key in item if key != "image"}) + "\n" for item in items)
    with start_opensearch() as address:
        index = {"aliases": {"products": {}}, "mappings": {"properties": {"price": {"type": "keyword"}}}}
        requests.put(f"{address}/ecommerce", json=index).raise_for_status()
        headers = {"Content-Type": "application/x-ndjson"}
        assert not requests.post(f"{address}/_bulk?refresh=true", bulk, headers=headers).json()["errors"]
        yield address


@pytest.mark.long
def test_esci_reaches_a_verdict_and_matches_rank_eval(opensearch, data, tmp_path, monkeypatch, capsys):
    guide, esci = Guide(opensearch, tmp_path, monkeypatch, capsys), data / "collections/esci"
    Path("queries.txt").write_bytes((esci / "esci_us_queryset.json").read_bytes())
    guide.run("import_workbench", "shop", esci / "esci_us_judgments.json", "--overlap=1")
    rated = set(Study.objects.get().label_sets.get().labels.values_list("query_key", "doc_key"))
    assert guide.run(*guide.search_base)["queries"] == 150
    base = list_result_keys("base")
    assert list_open_pairs() == base - rated != base
    guide.judge_open_pairs(lambda doc: 0)

    summary, new = guide.run(*guide.search_new), list_result_keys("new")
    assert list_open_pairs() == new - base - rated != set()
    assert (summary["new_pairs"], summary["new_pairs_to_judge"]) == (len(new - base), len(new - base - rated))
    assert guide.run(*guide.search_new)["new_pairs"] == 0
    guide.judge_open_pairs(lambda doc: 0)
    options = "--labels", "human", "workbench", "--measures=DCG@10", "--gain=exponential"
    result, expected = guide.run(*guide.gate, *options), {}
    for name, scores in result["scores"][result["measures"][0]].items():
        export = build_export(Study.objects.get(), "rank-eval", labels=["human", "workbench"], run=name)
        body = json.loads(b"".join(export.chunks))
        response = requests.post(f"{opensearch}/products/_rank_eval", json=body).json()
        assert len(response["details"]) == 150 and not response["failures"]
        expected[name] = [response["details"][key]["metric_score"] for key in result["queries"]]
        assert scores == pytest.approx(expected[name], abs=1e-9)
    test = stats.ttest_rel(expected["new"], expected["base"])
    assert result["tests"][0]["p_holm"] == pytest.approx(test.pvalue)
    assert result["gate"]["exit_status"] == (3 if test.pvalue < 0.05 and test.statistic < 0 else 0)
    print(summary, Path("summary.md").read_text())


@pytest.mark.long
@pytest.mark.parametrize("clause", ["query_string", "simple_query_string"])
def test_opensearch_reads_operators_as_text(opensearch, monkeypatch, clause):
    def fetch_ids(query_clause, query):
        template = RequestTemplate("opensearch", json.dumps({"query": query_clause}))
        hits = EngineClient("opensearch", f"{opensearch}/products", template, 10).fetch_hits(query)
        return [hit.fields["_id"] for hit in hits]

    monkeypatch.setenv("QRELAB_PRIVATE_HOSTS", opensearch.removeprefix("http://"))
    for query in [
        'towel "kitchen',
        "towel -kitchen",
        "towel AND NOT red",
        "brand: (tape) tank*",
        ">5 / tv~2 \\",
    ]:
        expected = fetch_ids({"match": {"title": "{{query}}"}}, query)
        assert fetch_ids({clause: {"query": "{{query}}", "fields": ["title"]}}, query) == expected != []


@pytest.mark.long
def test_opensearchs_partial_and_error_responses_fail(opensearch, monkeypatch):
    monkeypatch.setenv("QRELAB_PRIVATE_HOSTS", opensearch.removeprefix("http://"))
    for extra, message in [
        ({"terminate_after": 1}, "terminated early"),
        ({"sort": "absent"}, "No mapping found"),
    ]:
        template = RequestTemplate(
            "opensearch", json.dumps({"query": {"match": {"title": "{{query}}"}}} | extra)
        )
        with pytest.raises(InputError, match=message):
            EngineClient("opensearch", f"{opensearch}/products", template, 10).fetch_hits("towel")
