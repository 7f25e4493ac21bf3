"""Published figures of TREC's Deep Learning tracks and of LLMJudge, through the commands."""

import ir_measures
import pandas as pd
import pytest
from ir_measures import AP, RR, Bpref, P, R, nDCG

KAPPAS_AND_TAUS = {
    "trec-dl19": {
        "gpt-4o": (0.363, 0.916),
        "DSV3": (0.360, 0.901),
        "Llama-3-8B-Instruct": (0.108, 0.898),
        "flan-t5-large": (0.050, 0.871),
    },
    "trec-dl20": {
        "gpt-4o": (0.341, 0.946),
        "DSV3": (0.358, 0.940),
        "Llama-3-8B-Instruct": (0.115, 0.869),
        "flan-t5-large": (0.036, 0.717),
    },
}
DL20_TOP_TAUS = {"gpt-4o": 0.73, "Llama-3-8B-Instruct": -0.02}
MEASURES = [nDCG @ 10, nDCG, AP, AP(rel=2), RR(rel=2), P @ 10, P(rel=2) @ 20, R(rel=2) @ 100, Bpref(rel=2)]


@pytest.mark.long
@pytest.mark.parametrize(("track", "run_count"), [("trec-dl19", 37), ("trec-dl20", 59)])
def test_a_track_gives_its_published_figures(data, run_command, tmp_path, track, run_count):
    directory = data / "evaluation" / track
    files = ["--qrels", directory / "nist.qrels", "--run-files", *sorted(directory.glob("runs/*"))]
    result = run_command("compare", "dl", *files, "--measures", *MEASURES, "--json")
    assert len(result["systems"]) == run_count
    published = pd.read_csv(directory / "published-ndcg10-by-topic.csv", dtype={"runid": str, "topic": str})
    published = published.set_index(["runid", "topic"])["ndcg_cut_10"].to_dict()
    for run, scores in result["scores"]["nDCG@10"].items():
        assert scores == pytest.approx([published[run, query] for query in result["queries"]], abs=5.1e-5), (
            run
        )

    run_command("export", "dl", "qrels", "--labels", "reference", "--out", tmp_path / "qrels")
    evaluator = ir_measures.pytrec_eval.evaluator(
        MEASURES, ir_measures.read_trec_qrels(str(tmp_path / "qrels"))
    )
    for row in result["systems"]:
        run_command("export", "dl", "run", "--run", row["run"], "--out", tmp_path / "run")
        expected = evaluator.calc_aggregate(ir_measures.read_trec_run(str(tmp_path / "run")))
        assert {measure: row[str(measure)] for measure in MEASURES} == pytest.approx(expected, abs=1e-9), row[
            "run"
        ]

    for model, expected in KAPPAS_AND_TAUS[track].items():
        run_command(
            "import_labels",
            "dl",
            directory / f"llm/{model}.qrels",
            "--name",
            model,
            "--source",
            "model",
            "--grades",
            4,
        )
        against = run_command("compare", "dl", "--against", model, "--measures", "nDCG@10", "--json")[
            "against"
        ]
        assert (against["kappa"], against["measures"][0]["tau"]) == pytest.approx(expected, abs=5e-4), model
        if track == "trec-dl20" and model in DL20_TOP_TAUS:
            assert against["measures"][0]["tau_top"] == pytest.approx(DL20_TOP_TAUS[model], abs=5e-3)


def test_llmjudges_best_kappa_reproduces_without_any_run(data, run_command):
    directory = data / "evaluation/llmjudge"
    model_labels = directory / "llm/willia-umbrela1.txt"
    run_command("import_labels", "judge", directory / "human-test.qrels", "--grades", 4)
    run_command("import_labels", "judge", model_labels, "--name", "umbrela", "--source", "model")
    against = run_command("compare", "judge", "--against", "umbrela", "--json")["against"]
    assert (against["pairs"], round(against["kappa"], 4)) == (4423, 0.2863)
    assert "umbrela (model-labelled)" in run_command("compare", "judge", "--against", "umbrela")


def test_runs_of_depth_1000_give_nists_figures(data, run_command):
    directory = data / "runs/trec-dl19-passage"
    names = {"map": "AP", "bpref": "Bpref", "recip_rank": "RR", "P_100": "P@100", "recall_1000": "R@1000"}
    files = ["--qrels", next(directory.glob("qrels*")), "--run-files", next(directory.rglob("bm25base_p*"))]
    result = run_command("compare", "dl", *files, "--threshold", 2, "--measures", *names.values(), "--json")
    published = pd.read_csv(directory / "published.tsv", sep="\t").query(
        "run == 'bm25base_p' and relevance_level == 2"
    )
    expected = published.set_index("measure")["value"][list(names)].tolist()
    assert [result["systems"][0][measure] for measure in result["measures"]] == pytest.approx(
        expected, abs=5.1e-5
    )
