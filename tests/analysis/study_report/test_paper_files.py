"""The report's LaTeX, the paper's Table 4 and Figure 2, and the label set that each of them names."""

import re

import pandas as pd
import pytest

from analysis.answers import Analysis
from analysis.reporting import charts
from analysis.stats.rankers import ReportConfig
from analysis.study_report import rankers
from analysis.study_report.question import ReportContext
from tests.support.latex import compile_latex
from tests.support.simulated_studies import simulate_study


@pytest.fixture(scope="module")
def analysis():
    study = simulate_study(queries=12, results=6, assessors=6, effect=1)
    study.pairs = study.pairs.drop(columns="popularity")  # so that it is estimated, and has a footnote
    return Analysis(study.data())


def test_table_4_has_each_models_five_largest_importances(analysis):
    results = analysis.results["reactions"]
    importances, top = pd.DataFrame(results["importances"]), pd.DataFrame(results["top_features"])
    assert top["rank"].tolist() == [1, 2, 3, 4, 5]
    for model, prefix in [("People", "delta_label_"), ("Ranker", "delta_rank_")]:
        expected = importances[importances["model"] == model].nlargest(5, "importance")
        for column in ["feature", "importance", "significant"]:
            assert top[prefix + column].tolist() == expected[column].tolist()


def test_each_caption_explains_the_marks_of_its_table(analysis, monkeypatch):
    monkeypatch.setattr(charts, "render_chart", lambda spec, note: "<svg/>")
    monkeypatch.setattr(charts, "convert_to_pdf", str.encode)
    files = {path: content.decode() for path, content in analysis.iter_files() if path.endswith(".tex")}
    del analysis.figures
    assert r"{figures/reactions-shapes.pdf}" in files.pop("figures/reactions-shapes.tex")
    explanations = {r" to \S+\{\]\}": "Brackets give", "& -- ": "A dash", r"Holm\)": "Holm's correction"}
    explanations[r"tail\{\*\}"] = "An open estimate"
    for mark, explanation in explanations.items():
        marked = {path: text for path, text in files.items() if re.search(mark, text.split(r"\toprule")[1])}
        assert marked and [path for path, text in marked.items() if explanation not in text] == []
    assert len({re.search(r"\\label\{tab:.+\}", text)[0] for text in files.values()}) == len(files)
    for name in ["rankers-rbp", "rankers-ndcg", "rankers-segments", "cost-policies", "cost-systems"]:
        assert "Label set: human (simulated assessors)" in files[f"tables/{name}.tex"]


def test_a_models_set_is_named_in_the_text_table_and_figure():
    study = simulate_study(queries=6, results=4, assessors=3)
    reference = study.pairs[["query_id", "doc_id"]].assign(grade=[0, 1, 2, 3] * 6)
    data = study.data(reference=reference, reference_grades=4, reference_title="llm (model-labelled)")
    block = rankers.build_ndcg_block(ReportContext(data, ReportConfig(), {}))
    figure = charts.render_chart(block.figures["ndcg"])
    for text in [block.caption, block.table.to_latex(""), figure]:
        assert "Label set: llm (model-labelled)" in text
    assert set(block.table.rows["labels"]) == {"llm (model-labelled)"}


@pytest.mark.slow
def test_the_reports_latex_compiles_with_one_figure_of_all_shapes(analysis, tmp_path):
    for path, content in analysis.iter_files():
        (tmp_path / path).parent.mkdir(exist_ok=True)
        (tmp_path / path).write_bytes(content)
    assert not re.search("Overfull|Float too large|multiply.defined", compile_latex(tmp_path))
    figure = (tmp_path / "figures/reactions-shapes.svg").read_text()
    assert figure.count(">Assessors<") == figure.count(">Ranker<") == 1
    for row in analysis.results["reactions"]["importances"]:
        assert (f">{row['name']}<" in figure) == (row["importance"] is not None)
