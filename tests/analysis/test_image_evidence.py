import pandas as pd
import pytest

from analysis.stats.data import Data
from analysis.stats.rankers import ReportConfig
from analysis.study_report.evidence import build_image_block
from analysis.study_report.question import ReportContext

IMAGE, SPANS = ["0" * 64], [[0, 4]]
ANSWERS = [  # utsb_label, highlights, marked_images, reason, views_used; every UTS label is 2
    (4, None, IMAGE, "", "reader"),
    (4, SPANS, IMAGE, "", "original"),
    (0, SPANS, None, "", "reader original"),
    (0, None, None, "video", "reader"),
    (0, None, None, "other", "reader"),
    (2, None, None, "", "reader"),
    (4, None, None, "video", "text"),
    (4, SPANS, None, "", ""),
]


def build_block(answers):
    judgments = pd.DataFrame(
        answers, columns=["utsb_label", "highlights", "marked_images", "reason", "views_used"]
    )
    judgments = judgments.assign(
        query_id="q", doc_id=list(map(str, judgments.index)), assessor="a", uts_label=2
    )
    pairs = judgments[["query_id", "doc_id"]].assign(
        query="egg", url="", title="", snippet="", body="Boil it."
    )
    return build_image_block(ReportContext(Data(pairs, judgments), ReportConfig(), {}))


def test_shares_are_of_the_judgments_with_evidence_that_could_mark_an_image():
    block = build_block(ANSWERS)
    assert block.table.rows["share"].tolist() == pytest.approx([2 / 5, 1 / 5, 2 / 5])
    assert block.table.rows["underestimates"].tolist() == pytest.approx([1, 1 / 2, 1 / 2])
    assert block.text.startswith("Of 5 judgments with evidence on pages shown with their images, 40% marked")


def test_without_images_only_the_reason_is_reported():
    block = build_block(ANSWERS[-2:])
    assert block.table.rows["evidence"].tolist() == ["no_text"]
    assert block.text.startswith("Of 2 judgments with evidence, 50% gave a video or an image as the reason")
