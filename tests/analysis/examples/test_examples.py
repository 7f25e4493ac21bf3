import pandas as pd
import pytest

from analysis.examples import indexing
from analysis.models import Report
from analysis.tasks import generate_report
from annotation.models import Adjudication, Check, Role, Sighting
from jobs.progress import ignore_progress
from tests.support.factories import add_judgment, add_member, add_pair, create_client, make_study

pytestmark = pytest.mark.django_db
URL = "/studies/eggs/queries/"


@pytest.fixture
def researcher(study):
    return create_client(add_member(study, Role.RESEARCHER))


def add_run(study, view, scores, stop=None):
    run = study.runs.create(name="ranker", view=view, published=True)
    for key, score in scores.items():
        run.scores.create(query_key="q1", doc_key=key, score=score, stop=stop)
    return run


@pytest.fixture
def indexed(study):
    add_pair(study, "q3", "d3", query="Œufs à la coque")
    rows = [
        ("q1", "a", 3, 1, "revised", "video"),
        ("q1", "a", 1, 1, "confirmed", "other"),
        ("q2", "a", 3, 1, "revised", "other"),
        ("q2", "b", 4, 0, "revised", ""),
        ("q3", "a", None, 2, "", ""),
    ]
    judgments = pd.DataFrame(
        rows, columns=["query_id", "doc_id", "uts_label", "utsb_label", "benefit", "reason"]
    )
    report = Report.objects.create(study=study, revision=0, published=True)
    measures = pd.DataFrame({"uts": [50, 20], "utsb": [40, 30]}, index=["q1", "q2"])
    indexing.store_query_index(report, judgments, measures, {"head": ("Head", ["q1", "q3"])})


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ("", "q1 q2 q3"),
        ("q=œufs+COQUE", "q3"),
        ("q=Q2", "q2"),
        ("segment=head", "q1 q3"),
        ("outcome=improved", "q2"),
        ("outcome=degraded&segment=head", "q1"),
        ("outcome=unchanged", ""),
        ("change=4-0", "q2"),
        ("direction=over", "q2 q1"),
        ("direction=over&reason=other", "q2"),
        ("benefit=confirmed", "q1"),
        ("benefit=helped", "q1 q2"),
        ("sort=gain", "q2 q1 q3"),
        ("sort=loss", "q1 q2 q3"),
        ("sort=changed", "q2 q1 q3"),
    ],
)
def test_filters_find_the_queries_behind_a_figure(indexed, researcher, filters, expected):
    assert [query.key for query in researcher.get(f"{URL}?{filters}").context["page"]] == expected.split()


@pytest.mark.parametrize("filters", ["change=9-9", "segment=odd", "q=%00", "sort=x"])
def test_a_filter_that_means_nothing_is_refused(indexed, researcher, filters):
    assert researcher.get(f"{URL}?{filters}").status_code == 400


def test_without_a_report_the_list_still_pages_and_leaves_out_check_queries(study, researcher):
    for n in range(50):
        add_pair(study, f"more{n}", "same")
    Check.objects.create(study=study, pair=add_pair(study, "secret", "g", check_only=True), utsb_accepted=[1])
    page = researcher.get(URL + "?page=2")
    assert [query.key for query in page.context["page"]] == ["more48", "more49"]
    assert "come with the first report" in page.text


def test_a_query_shows_both_rankings_with_counted_labels(study, researcher):
    add_pair(study, "q1", "bodiless", body="")
    add_run(study, "uts", {"d1-1": 3, "d1-2": 1, "d1-3": 1, "bodiless": 9})
    add_run(study, "utsb", {"d1-1": 0, "d1-2": 5, "d1-3": 1, "bodiless": 9}, stop=5)
    first, second = study.pairs.order_by("pk")[:2]
    for uts, utsb, excluded in [(4, 1, False), (3, 2, False), (0, 0, True)]:
        person = add_member(study, excluded=excluded)
        add_judgment(person, first, uts, utsb)
        add_judgment(person, second, uts, utsb)
    Adjudication.objects.create(pair=second, utsb_label=0)
    page = researcher.get(f"{URL}{first.query_id}/?change=4-1")
    assert [[(row.result.key, row.rank_gain) for row in top] for _, top in page.context["rankings"]] == [
        [("d1-1", 0), ("d1-3", 0), ("d1-2", 0)],
        [("d1-2", 2), ("d1-3", 0), ("d1-1", -2)],
    ]
    actual = [(r.uts.value, r.utsb.value, r.judgments, r.matches) for r in page.context["results"][:2]]
    assert actual == [(3.5, 1.5, 2, 1), (3.5, 0, 2, 1)]


def test_a_pair_shows_everyones_answers_and_counts_as_seen(study, researcher):
    study.overlap = 1  # otherwise the gold answer fills the open slot and counts
    study.save()
    pair = add_pair(study, "q1", "odd", body="🥚 <b>boil</b> it")
    add_judgment(add_member(study, name="Ann Lee"), pair, 1, 3, highlights=[[2, 13]])
    add_judgment(add_member(study), pair, 1, 1, late=True)
    add_judgment(add_member(study), pair, 1, 1, kind="gold")
    page = researcher.get(f"{URL}pairs/{pair.pk}/")
    assert [answer.omission_reason for answer in page.context["answers"]] == ["", "Late"]
    assert ">&lt;b&gt;boil&lt;/b&gt;</button>" in page.text
    assert "Ann Lee" not in page.text and "Save ruling" not in page.text
    assert Sighting.objects.get().digest == pair.document.digest
    page = create_client(add_member(study, Role.ADMIN)).get(f"{URL}pairs/{pair.pk}/")
    assert "Ann Lee" in page.text and "Gold, not counted" in page.text


def test_other_studies_and_check_pairs_stay_hidden(study, researcher):
    foreign = make_study("other").pairs.first()
    hidden = add_pair(study, "q1", "gold", check_only=True)
    for path in [f"{foreign.query_id}/", f"pairs/{foreign.pk}/", f"pairs/{hidden.pk}/"]:
        assert researcher.get(URL + path).status_code == 404


@pytest.mark.parametrize("judged", [False, True])
def test_the_list_gives_the_reports_own_figures(study, researcher, judged):
    add_run(study, "uts", {"d1-1": 3, "d1-2": 2, "d1-3": 1})
    add_run(study, "utsb", {"d1-1": 1, "d1-2": 2, "d1-3": 3})
    people = [add_member(study), add_member(study)] if judged else []
    for pair, label in zip(study.pairs.order_by("pk"), [0, 0, 4], strict=False):
        for person in people:
            add_judgment(person, pair, 0, label)
    generate_report(ignore_progress, study_id=study.pk)
    first, second = researcher.get(URL).context["page"]
    assert first.figures == (pytest.approx((6, 0.333, 0, 12.8, 20, 0.5, 1)) if judged else second.figures)
    assert set(second.figures) == {None}
