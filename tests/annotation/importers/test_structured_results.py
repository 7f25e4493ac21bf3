import re
from datetime import date

import openpyxl
import pytest
from django.core.management import CommandError, call_command

from annotation.models import Pair, Role, Study
from annotation.models.assets import Asset
from jobs.models import Job
from ranking.data.study_pairs import read_study_pairs
from tests.support.assessor import AssessorClient
from tests.support.factories import add_member, create_client, make_study
from tests.support.products import KETTLE, build_picture_response, import_rows, run_json_command
from tests.support.web import ARTICLE, build_response, serve
from tests.support.workers import run_queued_jobs

__all__ = ["import_rows", "serve"]

ONE_STEP = ("--protocol", "one-step")


def get_study(slug="eggs"):
    return Study.objects.get(slug=slug)


def get_card_fields(assessor):
    return re.findall(r'<dt dir="auto">(.*?)</dt><dd dir="auto">(.*?)</dd>', assessor.get_page_html())


def test_the_card_shows_the_named_columns_in_order_and_as_text(import_rows):
    row = KETTLE | {"Brand": "<b>Acme</b>", "price": 19.5, "tags": ["a", 2], "sizes": [], "cost": 3}
    import_rows([row], *ONE_STEP, "--fields", "price", "tags,sizes", "brand")
    expected = [("Price", "19.5"), ("Tags", "a, 2"), ("Brand", "&lt;b&gt;Acme&lt;/b&gt;")]
    assert get_card_fields(AssessorClient(get_study())) == expected


def test_a_later_import_reads_the_study_s_fields_and_a_blank_keeps_its_value(import_rows):
    import_rows([KETTLE | {"price": "9", "brand": "Acme"}], *ONE_STEP, "--fields", "price", "brand")
    import_rows([KETTLE | {"PRICE": "8", "brand": ""}], name="week2.csv")
    assert Pair.objects.get().fields == {"price": "8", "brand": "Acme"}
    import_rows([KETTLE], "--fields", "Brand", "price")
    assert get_study().result_fields == ["brand", "price"]


def test_a_workbook_s_date_and_number_read_as_they_do_in_csv(db, tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append([*KETTLE, "date", "price"])
    workbook.active.append([*KETTLE.values(), date(2026, 3, 14), 24.99])
    workbook.save(tmp_path / "products.xlsx")
    run_json_command("import_pairs", "eggs", tmp_path / "products.xlsx", "--fields", "date", "price")
    assert Pair.objects.get().fields == {"date": "2026-03-14", "price": "24.99"}


def test_a_field_takes_its_column_from_the_query_s_description_and_from_an_alias(import_rows):
    rows = [KETTLE | {"doc_id": key, "description": f"About {key}", "position": "Left"} for key in "ab"]
    import_rows(rows, *ONE_STEP, "--fields", "description", "position")
    pair = Pair.objects.get(document__key="b")
    assert pair.fields == {"description": "About b", "position": "Left"}
    assert (pair.query.description, pair.rank) == ("", None)


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["prize"], "no column for 'prize', which --fields names. Columns not read: 'price'"),
        (["Title"], "which is read without it"),
        (["?"], "must have a letter or digit"),
        ([f"field{number}" for number in range(51)], "up to 50 fields; got 51"),
    ],
)
def test_an_invalid_field_name_is_refused(import_rows, names, message):
    with pytest.raises(CommandError, match=message):
        import_rows([KETTLE | {"price": "9"}], "--fields", *names)
    assert not Study.stored.exists()


def test_a_ranker_reads_the_fields_and_a_passage_once(import_rows):
    import_rows([KETTLE | {"price": "9", "body": "Boils fast."}], *ONE_STEP, "--fields", "price")
    [pair] = read_study_pairs(Pair.objects.all())
    assert pair.build_text("utsb") == "Steel kettle Price: 9 Boils fast."
    assert pair.get_body_offset(len("Steel kettle Price: 9 Boils")) == len("Boils")


@pytest.mark.parametrize(
    ("cells", "matching_count", "expected"),
    [
        (
            {"snippet": "A passage.", "body": "A passage."},
            2,
            "(2 of 3) have a snippet that equals their body",
        ),
        ({"snippet": "", "body": "A passage."}, 3, "(3 of 3) have a snippet that equals their body"),
        ({"snippet": "A card.", "body": ""}, 2, "(2 of 3) have no body and no URL"),
        ({"snippet": "A passage.", "body": "A passage."}, 1, None),
    ],
)
def test_one_step_is_suggested_when_most_pairs_suit_it(import_rows, cells, matching_count, expected):
    other = {"snippet": "A snippet.", "body": "A page."}
    rows = [KETTLE | {"doc_id": f"d{n}"} | (cells if n < matching_count else other) for n in range(3)]
    notes = [note for note in import_rows(rows)["notes"] if "--protocol one-step" in note]
    assert [expected in note for note in notes] == [True] * bool(expected)
    assert "--protocol" not in str(import_rows(rows, *ONE_STEP, slug="other")["notes"])


def test_a_picture_is_fetched_once_and_served_only_to_members(import_rows, serve):
    server = serve({"/k.png": build_picture_response()})
    rows = [KETTLE | {"query_id": key, "image": f"{server.url}/k.png"} for key in ("q1", "q2")]
    import_rows(rows, *ONE_STEP, "--preview")
    assert server.paths == []
    assert import_rows(rows, *ONE_STEP)["pictures_fetched"] == 1
    import_rows([*rows, rows[0] | {"query_id": "q3"}])
    assert server.paths.count("/k.png") == 1
    assessor = AssessorClient(get_study())
    path = re.search(r'class="picture" src="([^"]+)"', assessor.get_page_html())[1]
    assert assessor.client.get(path).content.startswith(b"\x89PNG")
    assert server.url not in assessor.get_page_html()
    assert AssessorClient(make_study("other")).client.get(path.replace("eggs", "other")).status_code == 404

    run_json_command("clone_study", "eggs", "copy", "--pairs")
    run_json_command("delete_study", "eggs", "--confirm", "eggs")
    copy = AssessorClient(get_study("copy"))
    assert path.replace("eggs", "copy") in copy.get_page_html()
    assert copy.client.get(path.replace("eggs", "copy")).status_code == 200
    assert Asset.objects.count() == 1


def test_fetching_skips_a_result_that_was_judged_without_its_page(import_rows, serve):
    server = serve({f"/{key}": build_response(ARTICLE) for key in "ab"})
    import_rows(
        [KETTLE | {"query_id": key, "doc_id": key, "url": f"{server.url}/{key}"} for key in "ab"], *ONE_STEP
    )
    AssessorClient(get_study()).grade_hit()
    run_json_command("fetch_pages", "eggs")
    judged, unjudged = (pair.document for pair in Pair.objects.order_by("pk"))
    assert (judged.body, judged.fetch_error) == ("", "it was shown to an assessor without its page")
    assert "seven minutes" in unjudged.body


def test_a_picture_that_arrives_late_is_not_added_under_a_label(import_rows, serve):
    routes = {}
    server = serve(routes)
    rows = [KETTLE | {"query_id": key, "image": f"{server.url}/k.png"} for key in ("q1", "q2")]
    rows.append(KETTLE | {"query_id": "q3", "image": "k.png"})
    assert "2 pictures not fetched" in str(import_rows(rows, *ONE_STEP)["notes"])
    AssessorClient(get_study()).grade_hit()
    routes["/k.png"] = build_picture_response()
    import_rows(rows)
    assert [bool(pair.picture) for pair in Pair.objects.order_by("pk")] == [False, True, False]


@pytest.mark.parametrize("extension", ["csv", "xlsx", "jsonl"])
def test_exports_rebuild_a_study_with_fields_and_changed_results(import_rows, tmp_path, extension):
    row = KETTLE | {"description": "Is 007", "price": "9.50", "body": "It boils fast."}
    import_rows([row], *ONE_STEP, "--overlap", "1", "--fields", "price", "description")
    assessor = AssessorClient(get_study())
    assessor.grade_hit(4, highlights=[[3, 8]])
    import_rows([row | {"price": "99", "body": "Now it boils."}], "--if-changed", "rejudge")
    assessor.grade_hit(0)

    def export_table(slug, table, extension):
        path = tmp_path / f"{slug}-{table}.{extension}"
        call_command("export", slug, table, "--out", str(path))
        return path

    run_json_command("import_pairs", "copy", export_table("eggs", "pairs", extension), *ONE_STEP)
    for slug in ("copy", "copy", "eggs"):
        run_json_command("import_labels", slug, export_table("eggs", "labels", extension))
    for table in ("pairs", "labels"):
        expected = export_table("eggs", table, "jsonl").read_text()
        assert export_table("copy", table, "jsonl").read_text() == expected
    assert get_study("copy").result_fields == ["price", "description"]
    assert [row.utsb_label for row in get_study("copy").judgments.counted()] == [0]


def test_the_upload_page_takes_fields_and_names_the_choice_for_a_changed_result(import_rows, tmp_path):
    study = make_study(queries=0, protocol="one-step")
    admin = create_client(add_member(study, Role.ADMIN))

    def upload(price, **options):
        (tmp_path / "a.csv").write_text(f"query,doc_id,title,price\nkettle,k1,Kettle,{price}\n")
        with (tmp_path / "a.csv").open() as file:
            url = admin.post("/studies/eggs/data/pairs/", {"file": file, **options}).url
        run_queued_jobs()
        preview = admin.get(url).text
        admin.post(f"{url}confirm/")
        run_queued_jobs()
        return preview

    assert "fields.price" in upload(9, fields="price")
    AssessorClient(get_study()).grade_hit()
    assert "“If a judged result has changed: Keep its labels”" in upload(8)
    upload(8, if_changed="keep")
    assert Pair.objects.get().fields == {"price": "8"}, Job.objects.last().error
