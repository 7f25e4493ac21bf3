import csv
import io
import json

import openpyxl
import pytest
from django.core.management import CommandError, call_command
from django.db import connection
from django.urls import reverse

from annotation.exporters import tables
from annotation.exporters.files import build_export
from annotation.importers.assessors import record_erased_identity
from annotation.importers.labels import import_labels, import_labels_file
from annotation.importers.pairs import import_pairs, import_pairs_file
from annotation.importers.runs import import_runs
from annotation.judging.slots import SKIP_LIMIT
from annotation.models import Adjudication, Judgment, Role, Run
from annotation.studies import build_study
from jobs.errors import InputError
from tests.support.browser import find_accessibility_violations, sign_in
from tests.support.factories import add_judgment, add_member, add_pair, create_client
from tests.support.rankings import add_results, list_results

BODY = "=1+1 👩‍🔬 says שלום\nand " + "more 😀 " * 6000 + "ends"
FORMULA = '=HYPERLINK("http://example.org")'


@pytest.fixture
def judged(study):
    """A study with every judgment flag, and text that a spreadsheet would change."""
    unusual_pair = add_pair(
        study, "007", "-NA", query=FORMULA, body=BODY, title="'@home", snippet_made=True, rank=1
    )
    gold = add_pair(study, "q1", "gold", check_only=True)
    one, two, three = study.pairs.filter(query__key="q1", check_only=False).order_by("pk")
    ann, bob = add_member(study, name="Ann"), add_member(study, name="+Bob", excluded=True)
    times = {"position": 1, "uts_ms": 900, "evidence_ms": 0, "consent_version": 2}
    add_judgment(
        ann, unusual_pair, 1, 3, highlights=[[0, 4], [5, 18]], seen_before=True, opened_live=True, **times
    )
    add_judgment(ann, one, 2, 2, benefit="confirmed", reason="video", note=FORMULA, corrected=True)
    add_judgment(ann, two, 0, 0, late=True)
    add_judgment(ann, gold, 4, 4, kind="gold")
    add_judgment(bob, one, 4, 4)
    unfinished = {"study": study, "member": bob}
    Judgment.stored.create(pair=two, status="locked", uts_label=1, **unfinished)
    Judgment.stored.create(pair=three, status="skipped", skip_cause="language", **unfinished)
    Judgment.stored.create(pair=unusual_pair, status="leased", **unfinished)
    return study


def export_text(study, kind, **options):
    return b"".join(build_export(study, kind, **options).chunks).decode("utf-8-sig")


def export_rows(study, kind, **options):
    return [json.loads(line) for line in export_text(study, kind, format="jsonl", **options).splitlines()]


def save_export(study, kind, directory, **options):
    export_file = build_export(study, kind, **options)
    (directory / export_file.name).write_bytes(b"".join(export_file.chunks))
    return directory / export_file.name


def add_run(study, scores, **fields):
    run = Run.objects.create(study=study, published=True, **fields)
    add_results(run, {"q1": scores})


def test_labels_carry_their_flags_and_say_which_count(judged):
    exported = export_rows(judged, "labels")
    assert [row["counted"] for row in exported] == [True, True, False, False, False, False, False]
    flags = [(row["late"], row["kind"], row["excluded"], row["status"]) for row in exported[2:]]
    assert flags == [
        (True, "study", False, "finished"),
        (False, "gold", False, "finished"),
        (False, "study", True, "finished"),
        (False, "study", True, "locked"),
        (False, "study", True, "skipped"),
    ]
    first = Judgment.objects.get(uid=exported[0]["judgment_id"])
    assert exported[0]["finished_at"] == first.finished_at.strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    assert export_text(judged, "labels").startswith(
        "query_id,doc_id,assessor,uts_label,utsb_label,benefit,reason,"
    )


@pytest.mark.parametrize("kind", ["labels", "highlights"])
def test_assessors_have_pseudonyms_unless_identities_are_asked_for(judged, kind):
    assert "Ann" not in export_text(judged, kind)
    named = export_rows(judged, kind, identities=True)[0]
    assert (named["assessor"], named["pseudonym"]) == ("Ann", export_rows(judged, kind)[0]["assessor"])


def test_highlights_quote_the_body_that_their_offsets_refer_to(judged):
    exported = export_rows(judged, "highlights", bodies=True)
    assert [row["text"] for row in exported] == ["=1+1", "👩‍🔬 says שלום"]
    pair = next(
        row for row in export_rows(judged, "pairs") if row["body_digest"] == exported[1]["body_digest"]
    )
    assert exported[1]["body"] == pair["body"] == BODY
    assert BODY[exported[1]["start"] : exported[1]["end"]] == exported[1]["text"]


@pytest.mark.parametrize("kind", ["labels", "highlights", "pairs"])
def test_no_cell_is_a_formula(judged, tmp_path, kind):
    cells = [
        cell for row in csv.reader(io.StringIO(export_text(judged, kind, identities=True))) for cell in row
    ]
    assert any(cell.startswith("'=") for cell in cells)
    assert not any(cell.startswith(tuple("=+-@")) for cell in cells)
    sheet = openpyxl.load_workbook(save_export(judged, kind, tmp_path, format="xlsx")).active
    filled = [cell for row in sheet for cell in row if cell.value is not None]
    assert {cell.data_type for cell in filled} == {"s", "n", "b"}
    assert "007" in [cell.value for cell in filled]
    assert max(len(str(cell.value).encode("utf-16-le")) // 2 for cell in filled) <= 32_767


@pytest.mark.parametrize("identities", [False, True])
@pytest.mark.parametrize("format", ["csv", "xlsx", "jsonl"])
def test_exports_rebuild_the_study_elsewhere_and_add_nothing_to_their_own(
    judged, tmp_path, format, identities
):
    pairs = save_export(judged, "pairs", tmp_path, format=format)
    labels = save_export(judged, "labels", tmp_path, format=format, identities=identities)
    judged.refresh_from_db()
    revision, copy = judged.revision, build_study("copy")
    for study in (judged, copy):
        import_pairs_file(study, file=pairs)
        import_labels_file(study, file=labels)
    judged.refresh_from_db()
    assert judged.revision == revision
    for kind in ("pairs", "labels", "highlights"):
        assert export_rows(copy, kind, identities=identities) == export_rows(
            judged, kind, identities=identities
        )


def test_json_lines_keep_a_pages_markup(db, tmp_path):
    study, copy = build_study("one"), build_study("copy")
    html = "<h1>Eggs</h1><p>Boil them <b>well</b> &amp; long.</p><ul><li>One</li><li>Two</li></ul>"
    import_pairs(study, [{"query": "eggs", "url": "https://example.org/", "html": html}], source="rows")
    import_pairs_file(copy, file=save_export(study, "pairs", tmp_path, format="jsonl"))
    assert "<li>" in copy.documents.get().snapshot
    assert export_rows(copy, "pairs") == export_rows(study, "pairs")


def test_an_export_from_before_a_hit_ended_still_adds_nothing(judged, tmp_path):
    labels = save_export(judged, "labels", tmp_path)
    Judgment.objects.filter(status="locked").update(status="finished", utsb_label=1, benefit="not_needed")
    judged.members.update(name="")
    judged.members.filter(excluded=True).update(pseudonym="erased")
    counts = import_labels_file(judged, file=labels).counts
    assert (counts["new_judgments"], judged.members.count()) == (0, 2)


def test_highlights_are_not_imported_onto_another_text(judged, tmp_path):
    copy = build_study("copy")
    import_pairs(
        copy, [{"query_id": "007", "query": "x", "doc_id": "-NA", "body": "x" + BODY}], source="rows"
    )
    with pytest.raises(InputError, match="row 2: its highlights were made in another text"):
        import_labels_file(copy, file=save_export(judged, "labels", tmp_path), add_pairs=True)


def test_qrels_aggregate_what_counts_and_a_ruling_overrides_only_utsb(judged):
    unusual_pair, one = judged.pairs.get(query__key="007"), judged.pairs.get(document__key="d1-1")
    add_judgment(add_member(judged), one, 4, 4)
    Adjudication.objects.create(pair=unusual_pair, utsb_label=0)
    assert export_text(judged, "qrels", aggregate="mean") == "q1 0 d1-1 3\n007 0 -NA 0\n"
    assert export_text(judged, "qrels", view="uts", aggregate="mean") == "q1 0 d1-1 3\n007 0 -NA 1\n"


def test_reference_labels_are_a_fallback_for_judgments_but_never_mix_with_them(study, tmp_path):
    (tmp_path / "qrels").write_text("q1 0 d1-2 1\n")
    import_labels_file(study, file=tmp_path / "qrels", grades=2)
    assert export_text(study, "qrels") == "q1 0 d1-2 1\n"
    with pytest.raises(InputError, match="no UTS label counts yet"):
        build_export(study, "qrels", view="uts")
    add_judgment(add_member(study), add_pair(study, "q1", "my file"), 4, 4)
    assert export_text(study, "qrels") == "q1 0 my%20file 4\n"
    assert "%20" in build_export(study, "qrels").notes[-1]


def test_the_engines_order_and_a_configuration_export_under_their_names_in_compare(study):
    study.pairs.update(rank=2)
    study.pairs.filter(document__key="d1-1").update(rank=1)
    for name, doc_id in [("live-monday", "a"), ("live-tuesday", "b")]:
        add_run(study, {doc_id: 1.0}, name=name)
    study.runs.update(configuration="live")
    assert export_text(study, "run", run="live") == "q1 Q0 b 1 1.0 live-tuesday\n"
    lines = export_text(study, "run", run="Search engine").splitlines()
    assert len(lines) == study.pairs.count()
    assert lines[0] == "q1 Q0 d1-1 1 -1.0 Search_engine"


def test_a_run_is_the_newest_rankers_unless_another_is_named(study):
    with pytest.raises(InputError, match="with --run: Search engine"):
        build_export(study, "run")
    study.pairs.update(rank=None)
    with pytest.raises(InputError, match="Run `rank` first"):
        build_export(study, "run")
    for name in ("old", "my model"):
        add_run(study, {"a": 0.1, "b": -1 / 3, "c": 0.1}, name=name, view="utsb")
        add_run(study, {"b": 2.0}, name=name, view="uts")
    add_run(study, {"z": 7.5}, name="bm25")
    assert export_text(study, "run").splitlines() == [
        "q1 Q0 c 1 0.1 my_model-utsb",
        "q1 Q0 a 2 0.1 my_model-utsb",
        "q1 Q0 b 3 -0.3333333333333333 my_model-utsb",
    ]
    assert export_text(study, "run", view="uts", run="old") == "q1 Q0 b 1 2.0 old-uts\n"
    assert export_text(study, "run", run="bm25") == "q1 Q0 z 1 7.5 bm25\n"


def test_simulated_assessors_are_called_simulated_in_every_export(study, capsys):
    add_judgment(add_member(study, simulated=True), study.pairs.first(), 1, 2, highlights=[[0, 4]])
    add_run(study, {"z": 1.0}, name="bm25")
    assert (
        export_rows(study, "labels")[0]["simulated"]
        is export_rows(study, "highlights")[0]["simulated"]
        is True
    )
    assert export_rows(study, "pairs")[0]["simulated_assessors"] is True
    assert export_text(study, "qrels") == "q1 simulated d1-1 2\n"
    assert build_export(study, "run", run="bm25").name == "eggs-simulated-run-bm25.txt"
    call_command("export", "eggs", "run", "--run=bm25")
    assert capsys.readouterr() == (
        "q1 Q0 z 1 1.0 bm25\n",
        "This study has simulated assessors: their labels come from a program.\n",
    )


def test_a_download_streams_outside_any_transaction_and_misses_a_later_import_whole(transactional_db, study):
    def add_labels(count, prefix):
        labels = (
            {"query_id": "q1", "doc_id": "d1-1", "assessor": f"{prefix}{n}", "label": 4} for n in range(count)
        )
        import_labels(study, labels, source="rows")

    add_labels(2100, "early")
    response = create_client(add_member(study, Role.ADMIN)).get(reverse("download", args=["eggs", "labels"]))
    assert response["Content-Disposition"] == 'attachment; filename="eggs-labels.csv"'
    start = next(response.streaming_content) + next(response.streaming_content)
    assert not connection.in_atomic_block
    add_labels(5, "late")
    if connection.vendor == "sqlite":
        with connection.cursor() as cursor:  # an open reader would keep the log from being emptied
            assert cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone() == (0, 0, 0)
    assert len((start + b"".join(response.streaming_content)).splitlines()) == 2101


def test_the_command_takes_the_format_from_the_files_name(judged, tmp_path):
    call_command("export", "eggs", "labels", "--out", tmp_path / "all.XLSX")
    assert openpyxl.load_workbook(tmp_path / "all.XLSX").active.max_row == 8
    with pytest.raises(CommandError, match="run cannot be written as csv"):
        call_command("export", "eggs", "run", "--format=csv")


def test_an_admin_downloads_from_the_export_page(page, judged):
    sign_in(page, add_member(judged, Role.ADMIN))
    page.goto(reverse("export", args=["eggs"]))
    assert find_accessibility_violations(page) == []
    form = page.get_by_role("form", name="Labels")
    form.get_by_label("Name the assessors").check()
    with page.expect_download() as download:
        form.get_by_role("button", name="JSON Lines").click()
    assert download.value.path().read_text() == export_text(judged, "labels", format="jsonl", identities=True)


def test_ids_with_spaces_round_trip_through_qrels_and_runs(study, tmp_path):
    ids = ["my file", "a%20url"]
    for doc in ids:
        add_judgment(add_member(study), add_pair(study, "q 3", doc), 4, 4)
    (tmp_path / "qrels").write_text(export_text(study, "qrels"))
    (tmp_path / "run").write_text("q%203 Q0 my%20file 1 2 x\nq%203 Q0 a%20url 2 1 x\n")
    import_labels_file(study, file=tmp_path / "qrels")
    import_runs(study, runs=[tmp_path / "run"])
    labelled = set(study.label_sets.get().labels.values_list("query_key", "doc_key"))
    assert labelled == {row[1:3] for row in list_results()} == {("q 3", doc) for doc in ids}


def test_a_run_with_other_document_ids_is_refused_and_not_scored_zero(study, tmp_path):
    (tmp_path / "run").write_text("q1 Q0 D11 1 2 x\n")
    with pytest.raises(InputError, match=r"none of its results is in the study.*D11"):
        import_runs(study, runs=[tmp_path / "run"])


def test_the_highlights_export_is_not_taken_for_labels_without_highlights(judged, tmp_path):
    (tmp_path / "marks.csv").write_text(export_text(judged, "highlights"))
    with pytest.raises(InputError, match="this is a highlights export"):
        import_labels_file(judged, file=tmp_path / "marks.csv")


@pytest.mark.parametrize("format", ["csv", "xlsx", "jsonl"])
def test_rulings_survive_the_round_trip(judged, tmp_path, format):
    adjudicator = add_member(judged, Role.ADMIN)
    for doc_id, grade in [("d1-1", 0), ("d2-1", 3)]:  # nobody judged d2-1
        pair = judged.pairs.get(document__key=doc_id)
        Adjudication.objects.create(pair=pair, utsb_label=grade, note=FORMULA, member=adjudicator)
    pairs, labels = (save_export(judged, kind, tmp_path, format=format) for kind in ("pairs", "labels"))
    copy = build_study("copy")
    import_pairs_file(copy, file=pairs)
    assert import_labels_file(copy, file=labels, preview=True).counts["new_rulings"] == 2
    assert [import_labels_file(study, file=labels).counts["new_rulings"] for study in (copy, judged)] == [
        2,
        0,
    ]
    assert export_text(copy, "qrels") == export_text(judged, "qrels")
    assert {"q1 0 d1-1 0", "q2 0 d2-1 3"} <= set(export_text(copy, "qrels").splitlines())
    assert export_rows(copy, "labels") == export_rows(judged, "labels")
    assert [(row["assessor"], row["counted"], row["ruling"]) for row in export_rows(copy, "labels")[-1:]] == [
        (None, False, 3)
    ]


def test_an_import_keeps_a_stored_ruling_and_refuses_one_off_the_scale(judged, tmp_path):
    ruling = Adjudication.objects.create(pair=judged.pairs.get(document__key="d1-1"), utsb_label=0)
    labels = save_export(judged, "labels", tmp_path, format="jsonl")
    Adjudication.objects.update(utsb_label=1)
    assert (
        "1 ruling left out, since the pair has another ruling."
        in import_labels_file(judged, file=labels).notes
    )
    ruling.refresh_from_db()
    assert ruling.utsb_label == 1
    labels.write_text(labels.read_text().replace('"ruling": 0', '"ruling": 5'))
    with pytest.raises(InputError, match="ruling must be from 0 to 4; got 5"):
        import_labels_file(judged, file=labels)


def test_the_query_as_shown_is_exported_once_it_has_been_corrected(judged):
    assert "shown_query" not in export_text(judged, "labels")
    Judgment.objects.filter(pair__query__key="007").update(shown_query="egs")
    assert [row["shown_query"] for row in export_rows(judged, "labels")[:2]] == ["egs", None]
    assert export_rows(judged, "highlights")[0]["shown_query"] == "egs"


def test_an_import_does_not_bring_back_an_erased_adjudicator(judged, tmp_path):
    adjudicator = add_member(judged)
    Adjudication.objects.create(pair=judged.pairs.first(), utsb_label=0, note="Mine", member=adjudicator)
    labels = save_export(judged, "labels", tmp_path)
    record_erased_identity(adjudicator)
    Adjudication.objects.all().delete()
    import_labels_file(judged, file=labels)
    assert Adjudication.objects.values_list("utsb_label", "note", "member").get() == (0, "", None)


def test_pairs_say_which_were_set_aside(study):
    study.pairs.filter(document__key="d1-2").update(skips=SKIP_LIMIT)
    assert [row["doc_id"] for row in export_rows(study, "pairs") if row["set_aside"] is not False] == ["d1-2"]


def test_pair_ids_restrict_the_rows(judged):
    pair_ids = list(judged.pairs.filter(document__key="d1-1").values_list("pk", flat=True))
    for ids, expected in [(pair_ids, ["d1-1"]), ([], [])]:
        labels = tables.build_labels_table(judged, identities=False, nested=True, pair_ids=ids)
        pairs = tables.build_pairs_table(judged, markup=False, simulated=False, pair_ids=ids)
        assert ([row[1] for row in labels.rows], [row[2] for row in pairs.rows]) == (expected * 2, expected)
