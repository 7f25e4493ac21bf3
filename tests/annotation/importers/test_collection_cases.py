"""Collections as they are really distributed. The inputs under tests/cases are made up."""

import json
import shutil
from pathlib import Path

import pytest
from django.core.management import CommandError, call_command

from annotation.models import Document, Pair, Query, Run, Study
from tests.support.rankings import list_results

pytestmark = pytest.mark.django_db

CASES = Path(__file__).parents[2] / "cases"
OPTIONS = {"topics": "--topics", "docs": "--documents", "passages": "--documents", "qrels": "--qrels"}


@pytest.fixture
def run_command(tmp_path, monkeypatch, capsys):
    """A function that writes `files`, runs a command among them, and returns its counts and joined notes."""
    monkeypatch.chdir(tmp_path)

    def run_command(command, **files):
        for name, content in files.items():
            Path(name).write_text(content)
        call_command(*command.split(), "--json")
        summary = json.loads(capsys.readouterr().out)
        return summary | {"notes": " ".join(summary["notes"])}

    return run_command


@pytest.fixture
def import_case(run_command):
    def import_case(number, options=""):
        (directory,) = CASES.glob(f"{number:02}-*")
        shutil.copytree(directory, ".", dirs_exist_ok=True)
        sources = [
            "set" if path.is_dir() else f"{OPTIONS.get(path.stem, '--runs')} {path.name}"
            for path in directory.iterdir()
        ]
        return run_command(f"import_collection s {' '.join(sources)} --qrels-grades 2 {options}")

    return import_case


def get_pool():
    return list(Pair.objects.order_by("pk").values_list("document__key", flat=True))


@pytest.mark.parametrize(
    ("number", "expected"),
    [
        (
            2,
            {
                "W1": "Canteen menu: crème brûlée, pâté and café au lait.",
                "W2": "Kiosk menu: jalapeño rolls and piña juice.",
            },
        ),
        (
            3,
            {
                "NP-0001": "A maker of garden gnomes agreed to buy the valley pencil factory for nine "
                "million crowns.\n\nThe deal should close in the spring."
            },
        ),
        (4, {"RG-1": "Beehive permits for 2031-32 cover long-term keepers on form B-7."}),
        (
            5,
            {
                "p_10": "Slice the apples thinly and hang the rings on a string.",
                "p_55": "Dry them for four days in a warm, airy room.",
            },
        ),
        (15, {"doc_3#0_0": "Clean a gutter with a small trowel and a bucket."}),
    ],
)
def test_documents_have_their_text(import_case, number, expected):
    import_case(number)
    assert dict(Document.objects.values_list("key", "body")) == expected


@pytest.mark.parametrize(
    ("number", "expected"),
    [
        (6, ("https://kitchen.example/porridge", "Porridge")),
        (15, ("https://house.example/gutters", "Gutters")),
    ],
)
def test_documents_have_their_url_and_title(import_case, number, expected):
    import_case(number)
    assert Pair.objects.values_list("document__url", "title").get() == expected


@pytest.mark.parametrize(
    ("number", "key", "text", "description"),
    [
        (
            9,
            "11",
            "tidal mills",
            "Find articles on restored tidal mills.\n\nSeveral coastal villages have rebuilt their mills. "
            "Articles about windmills are not relevant.",
        ),
        (10, "21", "Roof gardens", "Find plans for roof gardens.\n\nWindow boxes do not count."),
        (12, "301", "honey sore throat", "Does honey soothe a sore throat?"),
        (13, "G1", "tulip planting time", ""),
    ],
)
def test_topics_have_their_text(import_case, number, key, text, description):
    import_case(number)
    assert Query.objects.values_list("key", "text", "description").get() == (key, text, description)


def test_column_overrides_the_passage_id(import_case):
    with pytest.raises(
        CommandError, match=r"None of the pooled documents \(p_10, p_55\) is in the corpus \(d_1"
    ):
        import_case(5, "--column doc_id=docid")


def test_a_querys_own_document_is_left_out_of_the_pool_and_the_run(import_case):
    assert "own document was left out for 1 topic" in import_case(7)["notes"]
    assert get_pool() == [row[2] for row in list_results()] == ["cars-con"]


def test_keep_own_id_keeps_it(import_case):
    import_case(7, "--keep-own-id")
    assert get_pool() == ["cars-pro", "cars-con"]


def test_a_further_run_loses_the_querys_own_document_too(import_case, run_command):
    import_case(7)
    run_command("import_runs s dense", dense="cars-pro Q0 cars-pro 1 2 x\ncars-pro Q0 cars-con 2 1 x\n")
    assert [row[2] for row in list_results(name="dense")] == ["cars-con"]


def test_outside_beir_a_document_is_the_querys_own_only_if_it_has_the_same_text(run_command):
    files = {"topics": "1\teggs\n2\ttoast\n", "docs": "1\tboil eggs\n2\ttoast\n3\tbutter toast\n"}
    run_command("import_collection s --topics topics --documents docs", **files)
    assert get_pool() == ["1", "3"]


def test_a_relevant_document_with_its_querys_id_is_kept(run_command):
    files = {"topics": "1\teggs\n", "docs": "1\teggs\n", "qrels": "1 0 1 4\n"}
    run_command("import_collection s --topics topics --documents docs --qrels qrels", **files)
    assert get_pool() == ["1"]


def test_ids_match_across_topics_qrels_and_runs(import_case, run_command):
    summary = import_case(8)
    assert summary["reference_labels_on_a_pair"] == 2
    assert "query '1' was matched to topic 'MB001'" in summary["notes"]
    notes = run_command("import_runs s mine", mine="MB01 Q0 901 1 1 x\nMB01 Q0 77 2 0 x\n")["notes"]
    assert {row[1] for row in list_results(name="mine")} == {"MB001"}
    assert "1 of 2 results kept are among" in notes
    assert "mine has no results for 1 topic: MB002." in notes
    run_command("import_collection s --topics again --runs mine", again="1\tbridge closure\n")
    assert Query.objects.count() == 2


def test_an_ms_marco_run_is_ordered_by_rank(import_case):
    import_case(14)
    assert get_pool() == ["7001", "7950", "7302"]


def test_distances_are_refused_until_the_ranks_are_trusted(import_case):
    with pytest.raises(CommandError, match=r"scores rise with the rank.*--order-by rank"):
        import_case(18)
    assert not Study.stored.exists()
    import_case(18, "--order-by rank")
    assert get_pool() == [f"d{rank}" for rank in range(1, 11)]
    assert list_results()[0][2] == "d1"


@pytest.mark.parametrize("option", ["--qrels", "--runs"])
def test_a_file_that_matches_no_topic_is_an_error(run_command, option):
    files = {"topics": "1\teggs\n", "docs": "a\teggs\n", "other": "9 0 a 4" + " 1 x" * (option == "--runs")}
    with pytest.raises(CommandError, match=r"other: none of its queries \(9\) is among the topics \(1\)"):
        run_command(f"import_collection s --topics topics --documents docs {option} other", **files)
    assert not Study.stored.exists()


def test_qrels_that_miss_the_pool_are_reported(run_command):
    files = {"topics": "1\teggs\n", "docs": "a\teggs\n", "qrels": "1 0 A 4\n2 0 A 0\n"}
    notes = run_command("import_collection s --topics topics --documents docs --qrels qrels", **files)[
        "notes"
    ]
    assert "No label in qrels is on a pooled pair. Compare its document ids (A) with the pool's (a)." in notes
    assert "also has labels for 1 unknown topic: 2." in notes


def test_topics_runs_and_qrels_may_be_keyed_by_the_querys_text(run_command):
    files = {
        "topics": "query\nboil eggs\ntoast\n",
        "results.csv": "query,docid,rank\nBoil  eggs,a,1\nfry eggs,b,1\n",
        "qrels": "query,docid,rating\nboil eggs,a,4\n",
    }
    summary = run_command("import_collection s --topics topics --runs results.csv --qrels qrels", **files)
    assert (summary["reference_labels_on_a_pair"], Run.objects.get().name) == (1, "results")
    assert Pair.objects.values_list("query__text", "document__key").get() == ("boil eggs", "a")
    assert "1 unknown topic left out: fry eggs." in summary["notes"]


def test_a_run_table_may_name_documents_by_url(study, run_command):
    run_command("import_runs eggs mine", mine="qid,link,score\nq1,https://example.org/d1-2,0.5\n")
    assert [row[1:] for row in list_results()] == [("q1", "d1-2", 0.5)]


def test_encoding_and_column_apply_to_every_file(run_command):
    Path("topics").write_bytes("nr;dotaz\n1;vařit vejce\n".encode("cp1250"))
    Path("docs").write_bytes("id;obsah\na;Vařte je.\n".encode("cp1250"))
    Path("mine").write_bytes("dotaz;id;skóre\nvařit vejce;a;0,5\n".encode("cp1250"))
    options = "--encoding cp1250 --column query=dotaz --column score=skóre"
    sources = "--topics topics --documents docs --runs mine --column query_id=nr --column body=obsah"
    notes = run_command(f"import_collection s {sources} {options}")["notes"]
    assert Pair.objects.values_list("query__key", "query__text", "document__body").get() == (
        "1",
        "vařit vejce",
        "Vařte je.",
    )
    assert all(f"{name} is cp1250 text" in notes for name in ("topics", "docs", "mine"))
    assert run_command(f"import_runs s mine {options}")["new_runs"] == 0


def test_a_run_finds_a_document_whose_id_has_a_space(run_command):
    files = {"topics": "1\teggs\n", "docs": "my file\tBoil.\n", "mine": "1 Q0 my%20file 1 1 x\n"}
    run_command("import_collection s --topics topics --documents docs --runs mine", **files)
    assert Document.objects.get().body == "Boil."
