import io
import json
import zipfile
from pathlib import Path

import pytest
from django.core.files.storage import default_storage
from django.core.management import CommandError, call_command
from django.urls import reverse
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from annotation.aggregation import METHODS
from annotation.exporters.files import build_export
from annotation.importers.transactions import discard_unpublished
from annotation.label_sets.loading import find_fallback_set, load_labels
from annotation.label_sets.storing import add_labels, create_label_set
from annotation.models import Adjudication, DeletionExport, Label, LabelSet, Role, RowChange, Study
from jobs.errors import InputError
from tests.support.browser import find_accessibility_violations, sign_in
from tests.support.factories import add_judgment, add_member, create_client
from tests.support.snapshots import take_snapshot
from tests.support.workers import run_queued_jobs

CASE = Path(__file__).parents[2] / "cases/19-qrels-export-switches"
NIST = "q1 0 d1-1 3\nq1 0 d1-2 0\nq2 0 unpooled 1\n"
LLM = "q1 0 d1-1 2\nq1 0 d1-3 3\n"


@pytest.fixture
def import_qrels(import_text):
    def run(text, *options, slug="eggs"):
        return import_text("import_labels", text, *options, slug=slug, name="qrels.txt")

    return run


@pytest.fixture
def two_sets(study, import_qrels):
    import_qrels(NIST, "--name", "nist", "--grades", 4)
    import_qrels(LLM, "--name", "org/llm", "--source", "model")
    return study


def export_text(study, kind, **options):
    return b"".join(build_export(study, kind, **options).chunks).decode("utf-8-sig")


def parse_qrels(text):
    return {(query, doc): int(grade) for query, _, doc, grade in map(str.split, text.splitlines())}


def list_open_documents(study):
    return set(study.pairs.filter(open_slots__gt=0).values_list("document__key", flat=True))


def test_one_judgment_does_not_silently_replace_the_qrels_export(db, capsys):
    def export(*options):
        capsys.readouterr()
        call_command("export", "case", "qrels", *options)
        return capsys.readouterr()

    call_command("import_pairs", "case", CASE / "pairs.csv")
    call_command("import_labels", "case", CASE / "qrels.txt")
    assert "Label set: reference. It has 4 UTSB labels from 0 to 4." in export().err
    call_command("import_labels", "case", CASE / "one.csv")
    out, err = export()
    assert out == "q1 0 d1 4\n"
    assert "Label set: human" in err
    assert "The study also has reference. Choose with --labels NAME." in err
    assert export("--labels", "reference").out == (CASE / "qrels.txt").read_text()
    with pytest.raises(InputError, match="several label sets: human, reference"):
        load_labels(Study.objects.get())


def test_the_default_is_the_only_set_by_people_or_else_human_if_it_covers_the_others(study, import_qrels):
    assert (load_labels(study).names, load_labels(study).grades) == (("human",), {})
    import_qrels(LLM, "--name", "llm", "--source", "model", "--grades", 4)
    assert (load_labels(study).title, find_fallback_set(study)) == ("llm (model-labelled)", None)
    import_qrels("q1 0 d1-1 3\n", "--name", "nist")
    assert (load_labels(study).names, find_fallback_set(study).name) == (("nist",), "nist")
    add_judgment(add_member(study), study.pairs.get(document__key="d1-1"), 1, 1)
    assert (load_labels(study).names, find_fallback_set(study)) == (("human",), None)


def test_listed_sets_mix_in_order_of_priority_and_on_one_scale_only(two_sets):
    labels = load_labels(two_sets, ["nist", "org/llm"])
    assert (labels.title, labels.is_model_labelled) == ("nist, then org/llm (model-labelled)", True)
    assert labels.grades == parse_qrels(LLM) | parse_qrels(NIST)
    assert load_labels(two_sets, ["org/llm", "nist"]).grades == parse_qrels(NIST) | parse_qrels(LLM)
    export = build_export(two_sets, "qrels", labels=["nist", "org/llm"])
    assert export.name == "eggs-qrels-nist+org_llm-model-labelled.txt"
    assert b"".join(export.chunks) == b"q1 0 d1-1 3\nq1 0 d1-2 0\nq1 model d1-3 3\nq2 0 unpooled 1\n"
    with pytest.raises(InputError, match="human has 5 grades, nist has 4 grades"):
        load_labels(two_sets, ["human", "nist"])
    with pytest.raises(InputError, match=r"no label set 'nsit'. It has human, nist, org/llm"):
        load_labels(two_sets, ["nsit"])


@settings(max_examples=8, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.lists(st.lists(st.integers(0, 4), max_size=3), min_size=6, max_size=6).filter(any))
def test_the_qrels_export_equals_the_loaded_labels_for_every_method(study, grades_by_pair):
    study.judgments.all().delete()
    members = [add_member(study) for _ in range(3)]
    pairs = list(study.pairs.order_by("pk"))
    for pair, grades in zip(pairs, grades_by_pair, strict=True):
        for member, grade in zip(members, grades, strict=False):
            add_judgment(member, pair, grade, grade)
    Adjudication.objects.get_or_create(pair=pairs[0], utsb_label=2)
    for method in METHODS:
        expected = load_labels(study, ["human"], aggregate=method).grades
        assert expected["q1", "d1-1"] == 2
        assert parse_qrels(export_text(study, "qrels", aggregate=method)) == expected
        rows = export_text(study, "qrels", aggregate=method, format="jsonl").splitlines()
        assert {(row["query_id"], row["doc_id"]): row["label"] for row in map(json.loads, rows)} == expected
        assert all(0 <= row["confidence"] <= 1 for row in map(json.loads, rows))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--name", "Human"], "reserved"),
        (["--name", "a b"], "1 to 100 letters"),
        (["--name", "org/llm", "--source", "human"], "source of the label set org/llm is model"),
        (["--name", "nist", "--grades", 6], "nist labels have 4 grades, not 6"),
        (["--name", "nist"], "has the nist label 3, not 2"),
    ],
)
def test_an_import_that_contradicts_a_set_changes_nothing(two_sets, import_qrels, options, message):
    before = take_snapshot(two_sets)
    with pytest.raises(CommandError, match=message):
        import_qrels(LLM, *options)
    assert take_snapshot(two_sets) == before


def test_a_table_with_assessors_cannot_become_a_models_set(study, import_text):
    with pytest.raises(CommandError, match="holds people's judgments"):
        import_text("import_labels", "query_id,doc_id,judge,label\nq1,d1-1,gpt,4\n", "--source", "model")


def test_an_unknown_source_is_not_read_as_human(study, import_text):
    with pytest.raises(CommandError, match="label_source is 'llm', neither human nor model"):
        import_text("import_labels", "query_id,doc_id,label,label_source\nq1,d1-1,4,LLM\n")


def test_qrels_need_no_pairs_and_no_stored_study(import_qrels):
    import_qrels(NIST, "--grades", 4, slug="new")
    assert load_labels(Study.objects.get()).grades == parse_qrels(NIST)


@pytest.mark.parametrize("format", ["csv", "xlsx", "jsonl"])
def test_a_sets_table_restores_its_name_source_scale_and_views(study, run_command, tmp_path, format):
    label_set = create_label_set(study, "llm", source="model", grade_count=7)
    add_labels(label_set, {("q1", "d1-1"): 1, ("=q", "007"): 0})
    add_labels(label_set, {("q1", "d1-1"): 2, ("q1", "d1-2"): 3}, "uts")
    before, path = take_snapshot(study), tmp_path / f"set.{format}"
    call_command("export", "eggs", "labels", "--labels", "llm", "--out", path)
    assert "llm" not in export_text(study, "labels")
    run_command("undo_import", "eggs")
    assert not LabelSet.stored.exists()
    run_command("import_labels", "eggs", path)
    assert take_snapshot(study) | {"imports": []} == before | {"imports": []}


def test_exported_qrels_of_a_model_stay_model_labelled(two_sets, import_qrels):
    text = export_text(two_sets, "qrels", labels=["org/llm"])
    with pytest.raises(CommandError, match="marks its labels as a model's"):
        import_qrels(text, "--name", "copy", "--source", "human")
    assert "Label set: copy (model-labelled)." in import_qrels(text, "--name", "copy")["notes"][-1]


def test_a_set_that_counts_as_judged_closes_its_pairs_through_every_change(
    two_sets, run_command, import_qrels
):
    all_documents = list_open_documents(two_sets)
    assert run_command("label_sets", "eggs", "--judged", "nist")["open_pairs"] == 4
    import_qrels("q1 0 d1-3 3\n", "--name", "nist")
    assert all_documents - list_open_documents(two_sets) == {"d1-1", "d1-2", "d1-3"}
    run_command("undo_import", "eggs")
    assert all_documents - list_open_documents(two_sets) == {"d1-1", "d1-2"}
    add_labels(two_sets.label_sets.get(name="nist"), {("q2", "d2-1"): 0})
    assert all_documents - list_open_documents(two_sets) == {"d1-1", "d1-2", "d2-1"}
    assert run_command("label_sets", "eggs", "--not-judged", "nist")["open_pairs"] == 6
    run_command("label_sets", "eggs", "--judged", "nist")
    run_command("label_sets", "eggs", "--delete", "nist", "--confirm", "eggs")
    assert list_open_documents(two_sets) == all_documents


def test_the_command_lists_and_renames_sets(two_sets, run_command):
    rows = run_command("label_sets", "eggs", "--rename", "nist", "trec")["label_sets"]
    assert [(row["title"], row["grades"], row["utsb_labels"], row["queries"]) for row in rows] == [
        ("human", 5, 0, 0),
        ("trec", 4, 3, 2),
        ("org/llm (model-labelled)", 4, 2, 1),
    ]
    for names, message in [(["trec", "org/llm"], "already has"), (["human", "mine"], "own judgments")]:
        with pytest.raises(CommandError, match=message):
            run_command("label_sets", "eggs", "--rename", *names)


def test_deleting_a_set_needs_confirmation_and_writes_an_export_that_restores_it(
    two_sets, run_command, import_qrels, import_text
):
    import_qrels("q1 0 d1-1 3\n", "--name", "org/llm", "--replace")
    before = take_snapshot(two_sets)
    with pytest.raises(CommandError, match=r"delete 1 label of the set org/llm \(model-labelled\)"):
        run_command("label_sets", "eggs", "--delete", "org/llm")
    run_command("label_sets", "eggs", "--delete", "org/llm", "--confirm", "eggs")
    assert (LabelSet.stored.get().name, Label.stored.count(), RowChange.objects.count()) == ("nist", 3, 0)
    with default_storage.open(DeletionExport.objects.get().storage_name) as file:
        table = zipfile.ZipFile(file).read("label-sets/org%2Fllm.jsonl").decode()
    import_text("import_labels", table, name="set.jsonl")
    assert take_snapshot(two_sets) | {"imports": []} == before | {"imports": []}


def test_a_replacement_blocks_undo_in_its_own_set_only(two_sets, run_command, import_qrels):
    llm_import, nist_import = (two_sets.label_sets.get(name=name).batch_id for name in ("org/llm", "nist"))
    import_qrels("q1 0 d1-1 1\n", "--name", "nist", "--replace", "--grades", 2, "--source", "model")
    with pytest.raises(CommandError, match="has changed the nist labels since"):
        run_command("undo_import", "eggs", nist_import)
    run_command("undo_import", "eggs", llm_import)
    run_command("undo_import", "eggs")
    labels = load_labels(two_sets)
    assert (labels.title, labels.grade_count, labels.grades) == ("nist", 4, parse_qrels(NIST))


def test_a_set_made_by_judge_is_neither_imported_into_nor_undone_unasked(study, run_command, import_qrels):
    label_set = create_label_set(study, "llm", source="model", grade_count=4, details={"model": "m"})
    add_labels(label_set, parse_qrels(LLM))
    with pytest.raises(CommandError, match="made by `judge`"):
        import_qrels(LLM, "--name", "llm")
    with pytest.raises(CommandError, match="2 labels of the set llm"):
        run_command("undo_import", "eggs")
    run_command("undo_import", "eggs", "--confirm", "eggs")
    assert DeletionExport.objects.get().label_count == 2
    with pytest.raises(InputError, match="has been deleted"):
        add_labels(label_set, parse_qrels(LLM))


def test_an_interrupted_import_or_deletion_leaves_no_visible_set(two_sets):
    two_sets.batches.filter(pk=two_sets.label_sets.get(name="nist").batch_id).update(published=False)
    assert load_labels(two_sets).names == ("org/llm",)
    discard_unpublished()
    assert (LabelSet.stored.count(), Label.stored.count()) == (1, 2)


def test_a_clone_has_no_sets_and_deleting_a_study_deletes_its_own(two_sets, run_command):
    run_command("clone_study", "eggs", "copy", "--pairs")
    assert not Study.objects.get(slug="copy").label_sets.exists()
    run_command("delete_study", "eggs", "--confirm", "eggs")
    assert (LabelSet.stored.count(), Label.stored.count()) == (0, 0)


def test_the_pages_import_edit_export_and_delete_a_set(study, admin):
    file = io.BytesIO(LLM.encode())
    file.name = "qrels.txt"
    fields = {"file": file, "name": "llm", "source": "model", "grades": 4}
    admin.post(reverse("add-labels", args=["eggs"]), fields)
    [preview] = run_queued_jobs()
    admin.post(reverse("confirm-import", args=["eggs", preview.pk]))
    run_queued_jobs()
    label_set = study.label_sets.get()
    assert "Model-labelled" in admin.get(reverse("label-sets", args=["eggs"])).text
    url = reverse("label-set", args=["eggs", label_set.pk])
    assert create_client(add_member(study, Role.RESEARCHER)).post(url, {"name": "x"}).status_code == 403
    assert admin.post(url, {"name": "human"}).status_code == 400
    response = admin.post(url, {"name": "gpt", "counts_as_judged": "on"}, follow=True)
    assert "gpt (model-labelled) is saved. Pairs open for judging: 4." in response.text
    pair_url = reverse("pair", args=["eggs", study.pairs.get(document__key="d1-3").pk])
    assert "UTSB label in gpt (model-labelled): <strong>3</strong> of 3" in admin.get(pair_url).text
    query = {"labels": ["gpt", ""], "aggregate": "mean", "format": "trec"}
    download = admin.get(reverse("download", args=["eggs", "qrels"]), query)
    assert "eggs-qrels-gpt-model-labelled.txt" in download["Content-Disposition"]
    admin.post(reverse("confirm-removal", args=["eggs", "labels", label_set.pk]), {"confirm": "eggs"})
    run_queued_jobs()
    assert not LabelSet.stored.exists()


def test_an_admin_exports_two_sets_from_accessible_pages(page, two_sets):
    sign_in(page, add_member(two_sets, Role.ADMIN))
    for route, arguments in [
        ("label-sets", []),
        ("label-set", [two_sets.label_sets.last().pk]),
        ("export", []),
    ]:
        page.goto(reverse(route, args=["eggs", *arguments]))
        assert find_accessibility_violations(page) == []
    form = page.get_by_role("form", name="TREC qrels")
    form.get_by_label("For pairs that it lacks").select_option("org/llm")
    with page.expect_download() as download:
        form.get_by_role("button").click()
    assert parse_qrels(download.value.path().read_text()) == parse_qrels(LLM) | parse_qrels(NIST)
