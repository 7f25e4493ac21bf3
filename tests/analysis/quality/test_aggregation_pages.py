"""Confusion matrices, uncertain pairs, a model's review queue, and Quality in a one-step study."""

import pytest

from analysis.models import Audit
from annotation.aggregation.study import aggregate_study
from annotation.label_sets.storing import add_labels, create_label_set
from annotation.models import Adjudication, Check, HitKind, Pair, Role
from tests.analysis.quality.test_pages import URL, get_audited_page
from tests.support.assessor import AssessorClient
from tests.support.factories import add_judgment, add_member, add_pair, create_client, make_study
from tests.support.workers import run_queued_jobs

pytestmark = pytest.mark.django_db
LABELS = {f"agreed{n}": (n % 5, n % 5) for n in range(10)} | {"near": (1, 2), "far": (0, 4), "ruled": (0, 3)}


@pytest.fixture
def study(db):
    study = make_study(queries=0)
    members = [add_member(study, name=name) for name in ["Ann", "Bob"]]
    for doc_id, labels in (LABELS | {"waiting": (2,)}).items():
        pair = add_pair(study, "q", doc_id)
        for member, label in zip(members, labels, strict=False):
            add_judgment(member, pair, label, label)
    Adjudication.objects.create(pair=get_pair("ruled"), utsb_label=1)
    return study


@pytest.fixture
def admin(study):
    return create_client(add_member(study, Role.ADMIN))


def get_pair(doc_id):
    return Pair.objects.get(document__key=doc_id)


def list_doc_ids(response):
    return [row["document__key"] for row in response.context["rows"]]


def test_a_confusion_matrix_counts_labels_against_the_exported_grades(study, admin):
    grades = aggregate_study(study, "utsb")
    page = get_audited_page(admin, "confusion/")
    for index, matrix in enumerate(page.context["matrices"]):
        expected = [[0] * 5 for _ in range(5)]
        for doc_id, labels in LABELS.items():
            expected[grades["q", doc_id].grade][labels[index]] += 1
        assert [counts for _, counts in matrix["rows"]] == expected
    ann, bob = page.context["matrices"]
    assert (ann["total"], ann["higher"], bob["lower"]) == (13, 0, 0)
    selected = admin.get(f"{URL}confusion/?assessor={bob['person'].pk}")
    assert "Bob" in selected.text and "Ann" not in selected.text
    assert "Bob" not in create_client(add_member(study, Role.RESEARCHER)).get(URL + "confusion/").text


def test_an_excluded_assessor_is_compared_with_the_grades_of_the_others(study, admin):
    admin.post(f"{URL}people/{study.members.get(name='Bob').pk}/exclusion/")
    ann, bob = get_audited_page(admin, "confusion/").context["matrices"]
    assert ann["total"] == 1  # only the ruled pair has a grade that does not rest on her label alone
    assert (bob["lower"], bob["equal"], bob["higher"]) == (0, 10, 3)


def test_only_the_uncertain_pairs_go_to_one_more_assessor_and_only_once(study, admin):
    page = get_audited_page(admin, "uncertain/")
    assert set(list_doc_ids(page)[:2]) == {"near", "far"}
    assert not {"ruled", "waiting"} & set(list_doc_ids(page))
    assert "below 60%: 2 pairs" in page.text
    expected = {"near": 1, "far": 1, "waiting": 1}
    for _ in range(2):
        admin.post(URL + "uncertain/request/", {"threshold": "60"})
        assert [job.state for job in run_queued_jobs()] == ["finished"]
        assert (
            dict(study.pairs.filter(open_slots__gt=0).values_list("document__key", "open_slots")) == expected
        )
    assert not {"near", "far"} & set(list_doc_ids(admin.get(URL + "uncertain/")))

    AssessorClient(study).lease_hit()
    assert study.pairs.filter(open_slots__gt=0).count() == 2
    admin.post(URL + "uncertain/request/", {"threshold": "60"})
    run_queued_jobs()
    assert study.pairs.filter(open_slots__gt=0).count() == 2  # the leased pair is not opened again


def test_a_request_needs_an_admin_and_a_listed_threshold(study, admin):
    researcher = create_client(add_member(study, Role.RESEARCHER))
    assert researcher.post(URL + "uncertain/request/", {"threshold": "60"}).status_code == 403
    assert "Choose one of" in admin.post(URL + "uncertain/request/", {"threshold": "nan"}, follow=True).text
    assert [job.title for job in run_queued_jobs()] == ["Check quality"]


def test_a_models_queue_lists_its_largest_disagreements_and_rulings_follow_it(study, admin):
    label_set = create_label_set(study, "gpt", source="model", grade_count=5)
    grades = {"agreed0": 2, "agreed1": 1, "agreed4": 0, "agreed3": 4, "ruled": 4, "unpooled": 1}
    add_labels(label_set, {("q", doc_id): grade for doc_id, grade in grades.items()}, "utsb")
    add_labels(label_set, {("q", "agreed1"): 4}, "uts")
    create_label_set(study, "binary", source="model", grade_count=2)
    page = get_audited_page(admin, f"review/?model={label_set.pk}")
    assert list_doc_ids(page) == ["agreed4", "agreed0", "agreed3"]
    assert "gpt (model-labelled)" in page.text and "binary" not in page.text
    assert list_doc_ids(admin.get(URL + "review/")) == ["far", "near"]

    ruling = {"utsb_label": 4, "review": label_set.pk}
    following = admin.post(f"{URL}review/{get_pair('agreed4').pk}/", ruling, follow=True)
    assert following.context["pair"] == get_pair("agreed0")
    assert f'name="review" value="{label_set.pk}"' in following.text
    last = admin.post(f"{URL}review/{get_pair('agreed3').pk}/", ruling, follow=True)
    assert list_doc_ids(last) == ["agreed0"]


def test_a_model_leaves_the_assessors_figures_unchanged(study, admin):
    get_audited_page(admin)
    expected = Audit.objects.values("assessors", "disputes", "uncertain").get()
    label_set = create_label_set(study, "gpt", source="model", grade_count=5)
    add_labels(label_set, {("q", doc_id): 4 for doc_id in LABELS}, "utsb")
    assert get_audited_page(admin, f"review/?model={label_set.pk}").context["rows"]
    assert Audit.objects.values("assessors", "disputes", "uncertain").get() == expected


def test_a_one_step_study_has_flags_disputes_and_rulings_without_uts_labels():
    study = make_study(queries=0, overlap=3, protocol="one-step")
    admin, members = create_client(add_member(study, Role.ADMIN)), [add_member(study) for _ in range(3)]
    for n in range(12):
        pair = add_pair(study, "q", f"d{n}", body="")
        for member, label in zip(members, [n % 4, n % 4, 4], strict=True):
            add_judgment(member, pair, None, label, benefit="", reason="", utsb_ms=2000)
    gold = add_pair(study, "q", "gold", check_only=True)
    Check.objects.create(study=study, pair=gold, utsb_accepted=[2])
    add_judgment(members[0], gold, None, 2, benefit="", reason="", kind=HitKind.GOLD)

    page = get_audited_page(admin)
    assert [row["flags"] for row in page.context["page"]] == [["one_answer"], [], []]
    assert (page.context["page"][1]["gold_accuracy"], page.context["page"][1]["misleading"]) == (1, 0)
    assert "100% of labels are Perfect" in page.text
    review = admin.get(URL + "review/")
    assert list_doc_ids(review)[0] == "d0"
    for response in [page, review, admin.get(URL + "confusion/"), admin.get(URL + "uncertain/")]:
        assert not any(text in response.text.lower() for text in ["page label", "not needed", "revised"])
    admin.post(f"{URL}review/{get_pair('d0').pk}/", {"utsb_label": 3})
    assert aggregate_study(study, "utsb")["q", "d0"] == (3, 1.0)
    assert aggregate_study(study, "uts") == {}
