"""The complete report of a study, computed from DataFrames: its results, pages and files."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from analysis.reporting import archive
from analysis.reporting.blocks import ReportBlock
from analysis.reporting.tables import ResultTable
from analysis.stats import PAIR, Lacking
from analysis.stats.data import Data
from analysis.stats.llm_judge import LlmJudge
from analysis.stats.rankers import ReportConfig
from analysis.stats.run_names import RunNames
from analysis.study_report import (
    agreement,
    assessors,
    captions,
    cost,
    evidence,
    llm,
    rankers,
    reactions,
    record,
)
from analysis.study_report.question import ReportContext, ReportQuestion
from jobs.progress import Progress, ignore_progress

QUESTIONS = [
    module.QUESTION for module in (agreement, assessors, rankers, reactions, evidence, cost, llm, record)
]
# A one-step study omits the first, and shows only those blocks of the second for which it has data.
_TWO_VIEW_KEYS, _OPTIONAL_KEYS = {"assessors", "reactions", "cost"}, {"rankers", "evidence"}
_ONE_STEP_ANSWER = "This does not apply: the study asks for one label of each pair."
SIMULATED_NOTE = "Simulated assessors"


@dataclass
class QuestionAnswer:
    question: ReportQuestion
    blocks: dict[str, ReportBlock]
    run_names: RunNames = field(default_factory=RunNames)

    @property
    def compares_separate_runs(self) -> bool:
        """Whether the heading and LaTeX captions must name the two runs."""
        return bool(self.question.comparison_text) and not self.run_names.is_page_effect

    @property
    def heading(self) -> str:
        if self.compares_separate_runs:
            return self.question.comparison_text.format_map(asdict(self.run_names))
        return self.question.text

    @property
    def lead_block(self) -> ReportBlock:
        """The first block with a table, or else the first block, which says what data it needs."""
        blocks = list(self.blocks.values())
        return next((block for block in blocks if block.table), blocks[0])

    @property
    def summary(self) -> str:
        if not self.blocks:
            return _ONE_STEP_ANSWER
        others = [block.summary for block in self.blocks.values() if block is not self.lead_block]
        return " ".join([self.lead_block.text, *filter(None, others)])

    def to_dict(self) -> dict[str, Any]:
        """Return this question's entry in report.json."""
        results = {"answer": self.summary} | self.question.defaults
        for block in self.blocks.values():
            results |= block.values
            if block.table:
                results[block.table.name] = block.table.values.to_dict("records")
        needs = {title: block.text for title, block in self.blocks.items() if block.lacking}
        return results | {"needs": needs}


class Analysis:
    def __init__(
        self,
        data: Data,
        settings: ReportConfig | None = None,
        *,
        record: dict[str, Any] | None = None,
        llm: LlmJudge | None = None,
        progress: Progress = ignore_progress,
    ) -> None:
        self.context = ReportContext(data, settings or ReportConfig(), record or {}, llm=llm)
        self.simulated = bool(data.with_excluded["simulated"].any())
        self._progress = progress
        self.answers = []
        for index, question in enumerate(QUESTIONS):
            progress("Computing statistics", index, len(QUESTIONS))
            self.answers.append(QuestionAnswer(question, self._build_blocks(question), data.run_names))

    def _build_blocks(self, question: ReportQuestion) -> dict[str, ReportBlock]:
        if self.context.is_one_step and question.key in _TWO_VIEW_KEYS:
            return {}
        blocks = question.build_blocks(self.context)
        if self.context.is_one_step and question.key in _OPTIONAL_KEYS:
            return {title: block for title, block in blocks.items() if not block.lacking}
        return blocks

    @cached_property
    def results(self) -> dict[str, Any]:
        """The content of report.json. Undefined values are None."""
        results: dict[str, Any] = {"study": self.context.record.get("study"), "simulated": self.simulated}
        results |= {answer.question.key: answer.to_dict() for answer in self.answers}
        judgments = self.context.data.judgments
        results["assessors"]["judgments"] = len(judgments)
        if len(judgments) and judgments["uts_label"].isna().all():
            results["assessors"] |= {"overestimated": None, "underestimated": None}
        encoded = json.dumps(results, default=np.generic.item)
        return dict(json.loads(encoded, parse_constant=lambda name: None))

    @cached_property
    def figures(self) -> dict[str, str]:
        """The SVG of each figure, by file stem."""
        specs = {
            f"{answer.question.key}-{name}": spec
            for answer in self.answers
            for block in answer.blocks.values()
            for name, spec in block.figures.items()
        }
        return archive.render_charts(specs, self._progress, SIMULATED_NOTE if self.simulated else "")

    def iter_pages(self) -> Iterator[dict[str, Any]]:
        """Yield the fields of a `Page` for each question that applies to the study."""
        for answer in self.answers:
            if not answer.blocks or (answer.question is llm.QUESTION and self.context.llm is None):
                continue
            key, blocks, seen_texts = answer.question.key, [], {answer.lead_block.text}
            for title, block in answer.blocks.items():
                if block.lacking and block.text in seen_texts:
                    continue
                serialized = archive.serialize_block(key, title, block, self.figures)
                blocks.append(serialized | {"text": "" if block is answer.lead_block else block.text})
                seen_texts.add(block.text)
            titles = {"slug": key, "tab": answer.question.tab, "question": answer.heading}
            yield titles | {"answer": answer.summary, "blocks": blocks}

    def iter_files(self) -> Iterator[tuple[str, bytes]]:
        """Yield the path and content of every report file except report.html."""
        yield "report.json", json.dumps(self.results, indent=2, ensure_ascii=False).encode()
        note = "simulated" if self.simulated else ""
        yield "features.csv", self.build_feature_table().to_csv(note)
        for answer in self.answers:
            key, data = answer.question.key, self.context.data
            scope = f", {answer.run_names.transition}" * answer.compares_separate_runs
            for title, block in answer.blocks.items():
                caption = f"{title}{scope}.{f' {SIMULATED_NOTE}.' * self.simulated}"
                if block.table:
                    table = captions.add_table_note(key, block.table, data)
                    yield from archive.iter_table_files(key, caption, replace(block, table=table), note)
                if block.combined_figure:
                    caption += f" {captions.describe_shapes_figure(data)}"
                    yield from archive.iter_combined_files(
                        key, caption, block, SIMULATED_NOTE * self.simulated
                    )
        yield from archive.iter_figure_files(self.figures)

    def build_feature_table(self) -> ResultTable:
        """Return each pair's features, labels, delta label and delta rank."""
        data = self.context.data
        rows = data.pairs.drop(columns=["ruling", "set_aside"]).merge(data.labels)
        with suppress(Lacking):
            changes = data.changes.groupby(PAIR, as_index=False).agg(delta_label=("change", "mean"))
            rows = rows.merge(changes, how="left")
        with suppress(Lacking):
            moves = self.context.comparison.rank_changes
            rows = rows.merge(moves[PAIR].assign(delta_rank=moves["move"]), how="left")
        return ResultTable("features", rows, {})
