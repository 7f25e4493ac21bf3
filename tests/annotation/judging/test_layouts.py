import json

import pytest
from django.core.management import call_command

from analysis.exports import load_exports
from annotation.models import Judgment, Role
from tests.support.assessor import AssessorClient
from tests.support.factories import add_member, create_client
from tests.support.layouts import add_saved_site, build_site, get_digest, read_export

pytestmark = pytest.mark.django_db
EGG = get_digest(build_site()["/egg.png"][1])
MARKED = {"utsb_label": 4, "marked_images": json.dumps([EGG])}


@pytest.fixture
def web(tmp_path):
    return add_saved_site(tmp_path)


def get_statuses(client, frame_url):
    return [client.get(frame_url + name).status_code for name in ("", EGG)]


def test_nothing_is_served_until_that_assessors_label_is_locked(web):
    first, second = AssessorClient(web), AssessorClient(web)
    locked, leased = first.lock_hit(), second.lease_hit()
    assert EGG not in second.get_page_html() and EGG in first.get_page_html()
    assert get_statuses(first.client, f"{first.url}{locked.pk}/page/") == [200, 200]
    assert first.client.get(f"{first.url}{locked.pk}/page/{'0' * 64}").status_code == 404
    second.post_step(leased, "skip", skip_cause="other")
    for judgment in (locked, leased):
        assert get_statuses(second.client, f"{second.url}{judgment.pk}/page/") == [404, 404]


def test_staff_get_the_layout_only_once_they_count_as_having_seen_the_page(web):
    client, pair = create_client(add_member(web, Role.RESEARCHER)), web.pairs.get()
    frame_url = f"/studies/web/pairs/{pair.pk}/page/"
    assert get_statuses(client, frame_url) == [404, 404]
    assert frame_url + EGG in client.post("/studies/web/preview/", {"uts_label": 1}).text
    assert get_statuses(client, frame_url) == [200, 200]


@pytest.mark.parametrize(
    ("views", "statuses"), [(["text"], [404, 404]), (["reader"], [404, 200]), (["original"], [200, 200])]
)
def test_a_study_offers_and_records_only_its_views(web, views, statuses):
    web.page_views = views
    web.save()
    assessor = AssessorClient(web)
    judgment, html = assessor.lock_hit(), assessor.get_page_html()
    assert get_statuses(assessor.client, f"{assessor.url}{judgment.pk}/page/") == statuses
    assert ["<iframe" in html, EGG in html] == [status == 200 for status in statuses]
    assessor.post_step(judgment, "finish", utsb_label=2, benefit="not_needed")
    assert [judgment.views_used] == views


@pytest.mark.parametrize(
    "change",
    [
        {"marked_images": json.dumps(["0" * 64])},
        {"marked_images": "[[1]]"},
        {"reason": "video"},
        {"utsb_label": 2, "benefit": "not_needed"},
    ],
)
def test_an_inconsistent_marked_image_is_refused(web, change):
    assessor = AssessorClient(web)
    assert assessor.post_step(assessor.lock_hit(), "finish", **MARKED | change).status_code == 400


def test_marked_images_and_views_survive_a_correction_an_export_and_an_import(web, tmp_path, capsys):
    assessor = AssessorClient(web)
    judgment = assessor.judge_hit(utsb_label=3, reason="other", views_used="original")
    assessor.post_step(judgment, "correct", views_used="reader", **MARKED)
    [row] = read_export(capsys, "labels")
    assert (row["marked_images"], row["views_used"]) == ([EGG], "reader original")
    for kind in ("pairs", "labels"):
        call_command("export", "web", kind)
        (tmp_path / f"{kind}.csv").write_text(capsys.readouterr().out)
        call_command(f"import_{kind}", "copy", tmp_path / f"{kind}.csv")
        capsys.readouterr()
    copy = Judgment.objects.get(study__slug="copy")
    assert (copy.marked_images, copy.views_used) == ([EGG], "reader original")
    loaded = load_exports(tmp_path / "pairs.csv", tmp_path / "labels.csv").judgments
    assert loaded[["has_marked_image", "views_used"]].to_numpy().tolist() == [[True, "reader original"]]


def import_change(directory, **cells):
    (path := directory / "change.jsonl").write_text(
        json.dumps({"query": "boil an egg", "doc_id": "eggs"} | cells)
    )
    call_command("import_pairs", "web", path, "--if-changed", "keep")


def test_an_open_hit_and_its_marked_image_outlast_changes_that_keep_labels(web, tmp_path):
    assessor = AssessorClient(web)
    judgment = assessor.lock_hit()
    frame_url = f"{assessor.url}{judgment.pk}/page/"
    import_change(tmp_path, title="Eggs on sale")
    assert get_statuses(assessor.client, frame_url) == [200, 200]
    assessor.post_step(judgment, "finish", **MARKED)
    assert (judgment.status, judgment.marked_images) == ("finished", [EGG])
    import_change(tmp_path, body="Another text.")
    assert Judgment.objects.counted().get().marked_images == [EGG]
    assert get_statuses(assessor.client, frame_url) == [404, 404]
