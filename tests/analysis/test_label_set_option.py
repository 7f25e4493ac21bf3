import pytest
from django.urls import reverse

from annotation.label_sets.storing import add_labels, create_label_set
from annotation.models import Role, Run
from tests.support.factories import add_judgment, add_member, create_client
from tests.support.rankings import add_results


def test_the_report_and_its_query_page_use_one_label_set(study, report):
    for name, scores in [("a", {"d1-1": 2, "d1-2": 1}), ("b", {"d1-1": 1, "d1-2": 2})]:
        add_results(Run.objects.create(study=study, name=name, published=True), {"q1": scores})
    pair = study.pairs.get(document__key="d1-1")
    add_judgment(add_member(study), pair, 4, 4)
    label_set = create_label_set(study, "llm", source="model", grade_count=3)
    add_labels(label_set, {("q1", "d1-1"): 0, ("q1", "d1-2"): 1})
    client = create_client(add_member(study, Role.RESEARCHER))
    # RBP is 20 times the gain at rank 1 plus 16 times the gain at rank 2.
    for options, title, expected in [
        ([], "human", [20, 16]),
        (["--labels", "llm"], label_set.title, [8, 10]),
    ]:
        results = report("eggs", "--uts-run", "a", "--utsb-run", "b", "--partly-judged", *options)["rankers"]
        assert results["labels"] == title
        assert [results["rbp"][-1][run] for run in ("uts", "utsb")] == pytest.approx(expected)
        page = client.get(reverse("query", args=["eggs", pair.query_id])).text
        assert f"Label set: {title}" in page
        assert ("Page label" in page, "Label in llm" in page) == (not options, bool(options))
