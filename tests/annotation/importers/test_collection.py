import json
import shutil
import sys

import ir_measures
import pytest
from django.core.management import CommandError, call_command

from annotation.exporters.files import build_export
from annotation.models import Document, Pair, Run, Study
from tests.support.rankings import list_results
from tests.support.workers import run_queued_jobs

pytestmark = pytest.mark.django_db

TEXTS = {"a": "Boil the egg.", "b": "Fry the egg in butter.", "c": "Toast bread.", "d": "Nothing of note."}


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "qrels").mkdir()
    documents = [{"_id": key, "title": key.upper(), "text": text} for key, text in TEXTS.items()]
    topics = {"1": "boil egg", "2": "toast", "3": "zebra"}
    contents = {
        "corpus.jsonl": "\n".join(map(json.dumps, documents)),
        "corpus.tsv": "".join(f"{key}\t{text}\n" for key, text in TEXTS.items()),
        "queries.jsonl": "\n".join(json.dumps({"_id": key, "text": text}) for key, text in topics.items()),
        "topics.tsv": "".join(f"{key}\t{text}\n" for key, text in topics.items()),
        "qrels/test.tsv": "query-id\tcorpus-id\tscore\n1\ta\t1\n",
        "qrels.txt": "1 0 a 2\n",
        "one.run": "1 Q0 b 1 1 x\n1 Q0 a 2 3 x\n1 Q0 d 3 0 x\n9 Q0 a 1 1 x\n",
        "two.run": "1 Q0 lost 1 5 x\n1 Q0 a 2 4 x\n2 Q0 c 1 1 x\n",
    }
    for name, content in contents.items():
        (tmp_path / name).write_text(content)
    return tmp_path


def run_command(command, capsys):
    call_command(*command.split(), "--json")
    return json.loads(capsys.readouterr().out)


def get_pool():
    return list(Pair.objects.order_by("pk").values_list("query__key", "document__key", "rank"))


def test_runs_are_pooled_to_a_depth_and_kept_whole(files, capsys):
    command = (
        "import_collection s --topics topics.tsv --documents corpus.jsonl --runs one.run two.run --depth 2"
    )
    notes = " ".join(run_command(command, capsys)["notes"])
    assert get_pool() == [("1", "a", None), ("1", "lost", None), ("1", "b", None), ("2", "c", None)]
    assert dict(Document.objects.values_list("key", "body")) == {"lost": ""} | {
        key: TEXTS[key] for key in "abc"
    }
    assert Pair.objects.get(document__key="a").title == "A"
    assert list(Run.objects.order_by("name").values_list("name", "view", "published")) == [
        ("one", "", True),
        ("two", "", True),
    ]
    assert len(list_results(name="one")) == 3
    for expected_note in [
        "handed out: lost.",
        "1 unknown topic left out: 9.",
        "1 topic without results left out: 3.",
    ]:
        assert expected_note in notes
    repeated_counts = run_command(command, capsys)
    assert (repeated_counts["unchanged_pairs"], repeated_counts["new_runs"]) == (4, 0)


def test_with_no_run_bm25_makes_one(files, capsys):
    run_command("import_collection s --topics topics.tsv --documents corpus.tsv", capsys)
    assert get_pool() == [("1", "a", 1), ("1", "b", 2), ("2", "c", 1)]
    assert Run.objects.get().name == "bm25"


def test_a_further_run_is_kept_or_pooled_without_touching_ranks(files, capsys):
    run_command(
        "import_collection s --topics topics.tsv --documents corpus.tsv --runs one.run --depth 2", capsys
    )
    shutil.copy("two.run", "one.txt")
    assert "this one is one-2" in " ".join(run_command("import_runs s one.txt", capsys)["notes"])
    assert get_pool() == [("1", "a", 1), ("1", "b", 2)]
    run_command("import_collection s --documents corpus.tsv --runs two.run", capsys)
    assert get_pool() == [("1", "a", 1), ("1", "b", 2), ("1", "lost", None)]


def test_qrels_on_an_unstated_scale_stop_the_whole_import(files, capsys):
    command = "import_collection s --topics topics.tsv --documents corpus.tsv --qrels qrels.txt"
    with pytest.raises(CommandError, match="--qrels-grades 3"):
        run_command(command, capsys)
    assert not Study.stored.exists()
    assert run_command(f"{command} --qrels-grades 3", capsys)["new_reference_labels"] == 1


@pytest.mark.parametrize("zipped", [False, True])
def test_a_beir_collection_gives_the_queries_of_one_split(files, tmp_path_factory, capsys, zipped):
    source = (
        shutil.make_archive(tmp_path_factory.mktemp("zip") / "beir", "zip", files.parent, files.name)
        if zipped
        else files
    )
    run_command(f"import_collection s {source}", capsys)
    assert (get_pool(), Study.objects.get().label_sets.get().grade_count) == (
        [("1", "a", 1), ("1", "b", 2)],
        2,
    )
    with pytest.raises(CommandError, match=r"qrels/dev\.tsv"):
        run_command(f"import_collection s {source} --split dev", capsys)


def test_a_queued_directory_is_copied_to_the_worker(files, capsys):
    run_command(f"import_collection s {files} --queue", capsys)
    (files / "corpus.jsonl").unlink()
    assert ([job.error for job in run_queued_jobs()], len(get_pool())) == ([""], 2)


def test_a_collection_is_loaded_by_its_ir_datasets_name(files, capsys, monkeypatch):
    monkeypatch.setenv("IR_DATASETS_HOME", str(files / "cache"))
    import ir_datasets

    parts = {"docs_tsv": "corpus.tsv", "queries_tsv": "topics.tsv", "qrels_trec": "qrels.txt"}
    ir_datasets.registry.register("breakfast", ir_datasets.create_dataset(**parts))
    run_command("import_collection s --ir-dataset breakfast", capsys)
    assert (len(get_pool()), Study.objects.get().label_sets.get().grade_count) == (3, 3)
    with pytest.raises(CommandError, match="no collection named 'lunch'"):
        run_command("import_collection s --ir-dataset lunch", capsys)
    monkeypatch.setitem(sys.modules, "ir_datasets", None)
    with pytest.raises(CommandError, match="pip install ir_datasets"):
        run_command("import_collection s --ir-dataset breakfast", capsys)


def compute_ndcg(name):
    study = Study.objects.get()
    qrels, scores = (
        b"".join(build_export(study, kind, run=name).chunks).decode() for kind in ("qrels", "run")
    )
    measure = ir_measures.nDCG @ 10
    return measure.calc_aggregate(ir_measures.read_trec_qrels(qrels), ir_measures.read_trec_run(scores))


def test_scifact_becomes_a_study_with_one_command(data, capsys):
    counts = run_command(f"import_collection scifact {data}/beir/scifact", capsys)
    assert (counts["queries"], counts["new_pairs"], counts["new_reference_labels"]) == (300, 3000, 339)
    assert not Pair.objects.filter(snippet="").exists()
    assert compute_ndcg("bm25") == pytest.approx(0.6789, abs=0.02)  # Lucene's BM25, as Anserini publishes it


def test_the_dl19_runs_become_a_study_and_keep_their_published_scores(data, capsys):
    judged, runs = (
        data / "judgments/trec-dl19-reannotation",
        sorted((data / "runs/trec-dl19-passage").glob("*.gz")),
    )
    sources = f"--topics {judged}/queries.tsv --documents {judged}/passages.jsonl.gz"
    sources += f" --qrels {judged}/nist-qrels.txt"
    counts = run_command(
        f"import_collection dl19 --grades 4 {sources} --runs {' '.join(map(str, runs))}", capsys
    )
    assert (counts["queries"], counts["new_runs"]) == (43, 5)
    assert (counts["new_pairs"], counts["pairs_without_a_body"]) == (1061, 315)
    assert Pair.objects.filter(open_slots=0).count() == 315
    published = {"bm25base_p": 0.5058, "bm25tuned_rm3_p": 0.5231, "ms_duet_passage": 0.6137}
    published |= {"p_bert": 0.7380, "idst_bert_p1": 0.7645}
    assert {name: round(compute_ndcg(name), 4) for name in published} == published
