import html
import io
import re
import zipfile

import pytest
from django.urls import reverse

from analysis.models import Comparison
from analysis.systems import store
from analysis.systems.page_tables import Axis
from annotation.label_sets.storing import add_labels, create_label_set
from annotation.models import Role
from tests.support.browser import find_accessibility_violations, sign_in
from tests.support.factories import add_judgment, add_member, create_client, make_study
from tests.support.rankings import add_results
from tests.support.workers import run_queued_jobs

PAGES = ["systems", "systems-matrix", "systems-pair", "systems-agreement"]


@pytest.fixture
def researcher(scored_study):
    return create_client(add_member(scored_study, Role.RESEARCHER))


def add_model_labels(study):
    rows = study.label_sets.get().labels.values_list("query_key", "doc_key", "grade")
    label_set = create_label_set(study, "llm", source="model", grade_count=4)
    add_labels(label_set, {(query, doc): int(doc[1:]) % 4 for query, doc, _ in rows})


def test_every_link_of_the_pages_works_and_names_stay_text(researcher, scored_study):
    add_model_labels(scored_study)
    links = set()
    for name in PAGES:
        response = researcher.get(
            path := reverse(name, args=["runs"]), {"against": "llm", "measures": "AP(rel=2) P@5"}
        )
        assert "<table" in response.text and "<b>_50" not in response.text
        hrefs = map(html.unescape, re.findall(r'href="([^"]*systems[^"]*|\?[^"]*)"', response.text))
        links |= {path + href if href.startswith("?") else href for href in hrefs}
    for link in {
        re.sub(r"query=q\d+", "query=q1", link) for link in links if not re.search("svg|pdf|zip", link)
    }:
        assert researcher.get(link).status_code == 200, link


def test_the_archive_has_every_file(researcher):
    response = researcher.get(reverse("systems-file", args=["runs", "comparison.zip"]), {"baseline": "weak"})
    with zipfile.ZipFile(io.BytesIO(response.getvalue())) as archive:
        assert archive.read("figures/systems.pdf").startswith(b"%PDF")
        assert "lower than that of “weak”" in archive.read("tables/systems.tex").decode()
    assert researcher.get(reverse("systems-file", args=["runs", "other.csv"])).status_code == 404


def test_two_runs_show_their_wins_and_their_test_in_either_order(researcher, run_command):
    scores = run_command("compare", "runs", "--json")["scores"]["AP"]
    win_count = sum(map(float.__gt__, scores["weak"], scores["plain"], strict=True))
    pages = [
        researcher.get(
            reverse("systems-pair", args=["runs"]), {"first": first, "second": second, "by": "AP"}
        ).context
        for first, second in [("weak", "plain"), ("plain", "weak")]
    ]
    assert pages[0]["wins"] == pages[1]["losses"] == win_count
    intervals = [re.findall(r"[+−][\d.]+", page["tests"][1]["interval"]) for page in pages]
    assert intervals[0] == [bound.translate(str.maketrans("+−", "−+")) for bound in reversed(intervals[1])]


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"measures": "F1"}, "is not a measure"),
        ({"runs": "x"}, "has no run named"),
        ({"labels": "x"}, "no label set"),
    ],
)
def test_invalid_options_show_their_cause_on_every_page(researcher, parameters, message):
    for name in PAGES:
        assert message in researcher.get(reverse(name, args=["runs"]), parameters).text


def test_every_page_has_an_empty_state(db):
    client = create_client(add_member(make_study(queries=0), Role.ADMIN))
    for name in PAGES:
        assert 'class="empty"' in client.get(reverse(name, args=["eggs"])).text


def test_a_small_comparison_is_cached_until_a_label_changes(researcher, scored_study, run_command):
    run_command("compare", "runs")
    cached_id, path = Comparison.objects.get().pk, reverse("systems", args=["runs"])
    before = researcher.get(path).context["result"]["systems"]
    assert Comparison.objects.get().pk == cached_id
    add_labels(scored_study.label_sets.get(), {("q0", "unretrieved"): 3})
    assert researcher.get(path).context["result"]["systems"][0]["AP"] < before[0]["AP"]


def test_a_large_comparison_is_queued_and_then_marked_stale(researcher, scored_study, monkeypatch):
    monkeypatch.setattr(store, "_MAX_INLINE_COST", 0)
    path = reverse("systems", args=["runs"])
    assert researcher.get(path).context["job"] == researcher.get(path).context["job"] is not None
    run_queued_jobs()
    assert "has the highest nDCG@10" in researcher.get(path).text
    add_labels(scored_study.label_sets.get(), {("q0", "unretrieved"): 3})
    assert "are stale" in researcher.get(path).text
    researcher.post(reverse("systems-update", args=["runs"]))
    run_queued_jobs()
    assert "are stale" not in researcher.get(path).text


def test_an_admin_queues_the_holes_that_are_pairs(db):
    study = make_study(queries=9, results=2, overlap=1)
    for pair in study.pairs.filter(rank=1):
        add_judgment(add_member(study), pair, 1, 1)
    run = study.runs.create(name="new", published=True)
    add_results(run, {f"q{query}": {f"d{query}-2": 2, "unpooled": 1} for query in range(1, 10)})
    client = create_client(add_member(study, Role.ADMIN))
    text = client.get(reverse("systems", args=["eggs"])).text
    assert "Queue 9 pairs for judging" in text and "9 holes have no pair in the study" in text
    assert "Queued 9 pairs" in client.post(reverse("systems-queue-holes", args=["eggs"]), follow=True).text
    assert set(study.pairs.filter(queued=True).values_list("rank", flat=True)) == {2}
    text = client.get(reverse("systems-query", args=["eggs"]), {"query": "q1"}).text
    assert "Title of d1-2" in text and text.count(">unjudged<") == 3


@pytest.mark.parametrize("values", [[0, 0], [1, 1], [0.4123, 0.4124], [0.02, 0.85], [3.2, 17.9]])
def test_an_axis_covers_its_values_with_a_few_ticks(values):
    axis = Axis.from_values(values)
    assert axis.low <= values[0] and values[1] <= axis.high and 2 <= len(axis.list_ticks()) <= 7


def test_one_upload_leads_from_an_empty_study_to_the_rankings(page, input_files):
    study = make_study(queries=0)
    sign_in(page, add_member(study, Role.ADMIN))
    page.goto("/studies/eggs/systems/")
    page.get_by_label("Runs", exact=True).set_input_files(input_files[1])
    page.get_by_label("Qrels").set_input_files(input_files[0])
    page.get_by_role("button", name="Import and compare").click()
    page.wait_for_selector("[data-job]")
    run_queued_jobs()
    page.get_by_label("Baseline").select_option("weak")
    page.get_by_role("button", name="Compare").click()
    page.get_by_text("Against the baseline “weak”, 1 run is significantly better").wait_for()
    assert find_accessibility_violations(page) == []
    page.get_by_role("link", name="plain").click()
    page.get_by_role("heading", name="“plain” against “weak”").wait_for()
    assert find_accessibility_violations(page) == []
    page.get_by_role("link", name="q7", exact=True).click()
    page.get_by_role("heading", name="Query q7").wait_for()
    assert page.locator("table.ranking tbody tr").count() == 20
