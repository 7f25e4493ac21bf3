import ir_measures
import pandas as pd
import pytest
from django.core.management import CommandError
from ir_measures import AP, P, nDCG
from scipy import stats

from analysis.models import Comparison
from analysis.reporting.latex import escape_latex
from analysis.systems.runs import list_systems
from annotation.label_sets.storing import add_labels, create_label_set
from annotation.models import Pair, RankedList, Study
from tests.support.factories import add_judgment, add_member, make_study
from tests.support.latex import compile_latex
from tests.support.rankings import add_results
from tests.support.simulated_runs import simulate_runs, write_files
from tests.support.workers import run_queued_jobs

BEST = "=<b>_50% & co"


def add_run(study, name, ranking, **fields):
    run = study.runs.create(name=name, published=True, **fields)
    add_results(run, {key: {doc: -rank for rank, doc in enumerate(docs)} for key, docs in ranking.items()})


def test_one_command_goes_from_files_to_the_reference_tools_scores(run_command, input_files):
    qrels, runs = input_files
    arguments = ["compare", "new", "--qrels", qrels, "--run-files", *runs, "--json"]
    result = run_command(*arguments)
    assert result["systems"][0]["run"] == BEST
    for row in result["systems"]:
        files = (
            ir_measures.read_trec_qrels(str(qrels)),
            ir_measures.read_trec_run(f"{qrels.parent}/{row['run']}.run"),
        )
        for measure, expected in ir_measures.calc_aggregate([nDCG @ 10, AP, P @ 10], *files).items():
            assert row[f"{measure}_low"] < row[str(measure)] == pytest.approx(expected)
    assert run_command(*arguments) == result
    assert (len(Study.objects.get().grades), Study.objects.get().runs.count()) == (4, 3)


def test_a_baseline_is_tested_against_each_run_with_holms_correction(run_command, scored_study):
    arguments = ["compare", "runs", "--baseline", "weak", "--measures", "nDCG@10"]
    result = run_command(*arguments, "--json")
    scores, (best, plain) = result["scores"]["nDCG@10"], result["tests"]
    p_values = [stats.ttest_rel(scores[name], scores["weak"]).pvalue for name in (BEST, "plain")]
    assert [best["p_holm"], plain["p_holm"]] == pytest.approx([2 * p_values[0], p_values[1]])
    assert (best["run"], best["other"], best["verdict"], plain["verdict"]) == (
        BEST,
        "weak",
        "better",
        "not_significant",
    )
    text = run_command(*arguments)
    assert "Against the baseline “weak”, 1 run is significantly better and 1 run shows no significant" in text
    assert f"{result['systems'][0]['nDCG@10']:.4f} ↑" in text


def test_the_files_hold_the_figures_and_keep_names_as_text(run_command, scored_study, tmp_path):
    result = run_command("compare", "runs", "--out", tmp_path / "out", "--json")
    systems, queries = (pd.read_csv(tmp_path / f"out/tables/{name}.csv") for name in ("systems", "queries"))
    assert systems["AP"].tolist() == pytest.approx([row["AP"] for row in result["systems"]])
    assert queries.groupby("run", sort=False)["AP"].mean().tolist() == pytest.approx(systems["AP"].tolist())
    assert (systems["run"][0], set(systems["labels"])) == (f"'{BEST}", {"reference"})
    table = (tmp_path / "out/tables/systems.tex").read_text()
    assert (
        rf"1 & =$<$b$>$\_50\% \& co & \textbf{{{systems['nDCG@10'][0]:.4f}}}\textsuperscript{{2,3}}" in table
    )
    assert r"\label{tab:runs-systems}" in table and "Holm's correction over all 12 tests" in table


@pytest.mark.slow
@pytest.mark.parametrize("arguments", [[], ["--baseline", "r_0 & #", "--against", "model"]])
def test_the_latex_compiles_and_fits_its_pages(run_command, tmp_path, arguments):
    grades, runs = simulate_runs(0, [number / 20 for number in range(45)], judged_share=0.9)
    qrels, paths = write_files(tmp_path, grades, {f"r_{number} & #": run for number, run in enumerate(runs)})
    run_command("import_runs", "many_runs", *paths, "--qrels", qrels)
    run_command("import_labels", "many_runs", qrels, "--name", "model", "--source", "model")
    run_command("compare", "many_runs", "--gain", "exponential", "--out", tmp_path / "out", *arguments)
    log = compile_latex(tmp_path / "out")
    assert "too large" not in log and "Overfull" not in log and "multiply" not in log
    assert (tmp_path / "out/tables/systems.tex").read_text().count(r"r\_") >= 45


def test_runs_score_on_topics_that_later_qrels_add(run_command, input_files, tmp_path):
    qrels, runs = input_files
    lines = qrels.read_text().splitlines(keepends=True)
    (tmp_path / "early").write_text("".join(line for line in lines if not line.startswith("q1")))
    early = run_command("compare", "grown", "--qrels", tmp_path / "early", "--run-files", *runs, "--json")
    assert "without a label" in early["notes"][0]
    grown = run_command("compare", "grown", "--qrels", qrels, "--run-files", *runs, "--json")
    whole = run_command("compare", "whole", "--qrels", qrels, "--run-files", *runs, "--json")
    assert grown["systems"] == whole["systems"]


def test_pooling_fewer_topics_of_a_stored_run_adds_no_run(run_command, tmp_path):
    files = {"qrels": "1 0 a 1\n", "bm25": "1 Q0 a 1 2 x\n1 Q0 b 2 1 x\n2 Q0 a 1 2 x\n"}
    files |= {"topics.tsv": "1\tboil eggs\n", "documents.tsv": "a\tBoil them.\nb\tFry them.\n"}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    qrels, run, topics, documents = (tmp_path / name for name in files)
    run_command("import_runs", "pool", run, "--qrels", qrels)
    run_command("import_collection", "pool", "--topics", topics, "--documents", documents, "--runs", run)
    assert [system.name for system in list_systems(Study.objects.get())] == ["bm25"]


def test_latex_spells_greek_letters_and_breaks_ligatures():
    expected = r"$\lambda$-MART-{}-$\beta$$\geq$1 \textasciigrave{}a'{}' b"
    assert escape_latex("λ-MART--β≥1 `a''\fb") == expected


def test_rankers_and_the_engines_order_are_compared_on_the_studys_judgments(run_command, study):
    member = add_member(study)
    for pair in study.pairs.all():
        add_judgment(member, pair, 4 * (pair.rank == 1), 4 * (pair.rank == 2))
    for view, order in [("uts", "321"), ("utsb", "213")]:
        add_run(
            study, "bert", {f"q{query}": [f"d{query}-{rank}" for rank in order] for query in "12"}, view=view
        )
    for view, expected in [("utsb", [0.5, 1, 0.5]), ("uts", [1 / 3, 0.5, 1])]:
        result = run_command("compare", "eggs", "--measures", "RR", "--view", view, "--json")
        scores = {row["run"]: row["RR"] for row in result["systems"]}
        assert scores == pytest.approx(
            dict(zip(["UTS: bert", "UTSB: bert", "Search engine"], expected, strict=True))
        )
    assert {test["verdict"] for test in result["tests"]} == {"untested"}
    assert "needs 5 queries" in run_command("compare", "eggs")


def test_ranks_for_only_some_queries_are_not_a_system(study):
    assert [system.name for system in list_systems(study)] == ["Search engine"]
    study.pairs.filter(query__key="q2").update(rank=None)
    assert list_systems(study) == []


def test_a_configuration_is_its_newest_run_and_a_missing_query_scores_0(run_command, db):
    study = make_study(queries=0)
    label_set = create_label_set(study, "reference", source="human", grade_count=2)
    add_labels(label_set, {(query, "a"): 1 for query in ["q1", "q2", "q3", "unused"]})
    add_run(study, "live@1", {"q1": ["b"]}, configuration="live")
    add_run(
        study, "live@2", {"q1": ["a"], "new": ["a"]}, configuration="live", details={"empty_queries": ["q2"]}
    )
    add_run(study, "other", {"q1": ["a"], "q2": ["a"], "q3": ["a"]})
    result = run_command("compare", "eggs", "--measures", "RR", "--runs", "live", "--json")
    assert result["scores"] == {"RR": {"live": [1, 0, 0]}}
    assert result["notes"] == [
        "Left out: 1 labelled topic that no run has (unused).",
        "Left out: 1 topic without a label (new).",
        "“live” has no results for 1 topic (q3), where it scores 0.",
    ]


def test_exactly_the_holes_that_could_change_a_verdict_are_queued(run_command, db):
    study = make_study(queries=6, results=4, overlap=1)
    Pair.objects.update(rank=None)
    label_set = create_label_set(study, "reference", source="human", grade_count=5)
    add_labels(label_set, {(f"q{query}", f"d{query}-1"): 1 for query in range(1, 7)})
    for name, order in [("old", "134"), ("new", "234")]:
        add_run(study, name, {f"q{query}": [f"d{query}-{rank}" for rank in order] for query in range(1, 7)})
    arguments = ["compare", "eggs", "--measures", "DCG@2", "--labels", "reference"]
    text = run_command(*arguments, "--queue-holes")
    assert "1 verdict is withheld. Labels for 6 unjudged results would settle it." in text
    assert "Queued 6 pairs" in text and "reference, then human" in text
    queued = study.pairs.filter(queued=True)
    assert {pair.document.key for pair in queued} == {f"d{query}-2" for query in range(1, 7)}
    for pair in queued:
        add_judgment(add_member(study), pair, 4, 4)
    [test] = run_command(*arguments, "human", "--json")["tests"]
    assert (test["run"], test["difference"], test["verdict"]) == ("old", -3, "worse")


def test_holes_are_not_queued_for_labels_on_another_scale(run_command, study):
    add_labels(create_label_set(study, "binary", source="human", grade_count=2), {("q1", "d1-1"): 0})
    add_run(study, "reversed", {"q1": ["d1-3", "d1-2", "d1-1"]})
    with pytest.raises(CommandError, match=r"judge on 5 grades.*binary, which has 2"):
        run_command("compare", "eggs", "--queue-holes")
    assert not study.pairs.filter(queued=True).exists()


def test_reversed_labels_reverse_the_conclusions(run_command, scored_study):
    rows = scored_study.label_sets.get().labels.values_list("query_key", "doc_key", "grade")
    label_set = create_label_set(scored_study, "llm", source="model", grade_count=4)
    add_labels(label_set, {(query, doc): 3 - grade for query, doc, grade in rows if query != "q0"})
    arguments = ["compare", "runs", "--against", "llm", "--measures", "DCG@10"]
    against = run_command(*arguments, "--json")["against"]
    assert (against["pairs"], against["accuracy"], against["query_count"]) == (570, 0, 19)
    assert against["measures"] == [
        {
            "measure": "DCG@10",
            "tau": -1,
            "tau_top": -1,
            "kept": 0,
            "lost": 0,
            "gained": 0,
            "reversed": 2,
            "undecided": 0,
        }
    ]
    assert "on changing to llm (model-labelled): 0 kept, 0 lost, 0 gained, 2 reversed." in run_command(
        *arguments
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--baseline", "none"], "has no run named 'none'. Its runs: weak"),
        (["--labels", "none"], "has no label set 'none'"),
        (["--labels", "human"], "has no UTSB labels yet"),
        (["--measures", "F1"], "'F1' is not a measure"),
        (["--threshold", 4], "the top grade of reference is 3"),
        (["--queue", "--out", "out"], "Leave out --out"),
    ],
)
def test_invalid_options_are_refused_with_their_cause(run_command, scored_study, arguments, message):
    with pytest.raises(CommandError, match=message):
        run_command("compare", "runs", *arguments)


def test_a_bad_run_file_creates_no_study(run_command, input_files):
    qrels, runs = input_files
    runs[1].write_text("q1 Q0 d1 1 high tag\n")
    with pytest.raises(CommandError, match="line 1"):
        run_command("compare", "new", "--qrels", qrels, "--run-files", *runs)
    assert not Study.stored.exists() and not RankedList.objects.exists()


@pytest.mark.parametrize("command", [["undo_import"], ["delete_study"], ["remove", "--run", "weak"]])
def test_deleting_runs_deletes_their_results_and_comparisons(run_command, scored_study, command):
    run_command("compare", "runs", "--queue")
    run_queued_jobs()
    assert len(Comparison.objects.get().summary["systems"]) == 3
    batch = [scored_study.batches.get().pk] * (command == ["undo_import"])
    run_command(command[0], "runs", *batch, *command[1:], "--confirm", "runs")
    assert not Comparison.objects.exists()
    assert RankedList.objects.count() == (40 if command[0] == "remove" else 0)


def test_trec_eval_reads_an_exported_run_in_our_order_despite_float32(run_command, tmp_path):
    (tmp_path / "qrels").write_text("q 0 a 1\nq 0 b 0\n")
    (tmp_path / "close").write_text(
        "q Q0 a 1 1.00000002 t\nq Q0 c 2 1.00000001 t\nq Q0 b 3 1.00000001 t\nq Q0 d 4 0.5 t\n"
    )
    files = ["--qrels", tmp_path / "qrels", "--run-files", tmp_path / "close"]
    assert run_command("compare", "new", *files, "--json")["systems"][0]["AP"] == 1
    run_command("export", "new", "run", "--run", "close", "--out", tmp_path / "exported")
    exported = list(ir_measures.read_trec_run(str(tmp_path / "exported")))
    assert ir_measures.calc_aggregate([AP], {"q": {"a": 1}}, exported) == {AP: 1}
    assert [row.score for row in exported] == pytest.approx([1, 1, 1, 0.5], abs=1e-6)
