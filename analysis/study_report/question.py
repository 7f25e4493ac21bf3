"""The definition of a report's question, and the context from which its blocks are built."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pandas as pd

from analysis.reporting.blocks import ReportBlock
from analysis.stats import Lacking
from analysis.stats.data import Data
from analysis.stats.ebm import FittedEbm
from analysis.stats.llm_judge import JudgeComparison, LlmJudge
from analysis.stats.rankers import ReportConfig, RunComparison


@dataclass(frozen=True)
class QuerySelection:
    """The rows that a figure counts, where no filter of the Queries page selects exactly those."""

    title: str
    unit: str  # what a row is, such as "judgment"; empty if a row is a query
    counts: dict[str, int]  # rows by query id


@dataclass
class ReportContext:
    """The data, configuration and cached intermediate results of one report."""

    data: Data
    settings: ReportConfig
    record: dict[str, Any]  # from the caller: `study`, `gate`, `one_step`, `sampled`, and `left_out`
    models: dict[bool, tuple[dict[str, FittedEbm], str]] = field(default_factory=dict)  # by `adjusted`
    selections: dict[str, QuerySelection] = field(default_factory=dict)  # by the value of the filter `figure`
    llm: LlmJudge | None = None
    llm_models: dict[bool, FittedEbm] = field(default_factory=dict)  # by `adjusted`

    @property
    def is_one_step(self) -> bool:
        return bool(self.record.get("one_step"))

    @cached_property
    def judge_comparison(self) -> JudgeComparison:
        if self.llm is None:
            raise Lacking("This needs a model-labelled set on the study's scale. The LLMs page makes one.")
        return JudgeComparison(self.data, self.llm)

    @cached_property
    def comparison(self) -> RunComparison:
        return RunComparison(self.data, self.settings)

    def create_link(self, key: str, title: str, rows: pd.DataFrame, unit: str = "") -> dict[str, str]:
        """Register `rows`, which have a `query_id`, and return the entry of `links` that lists them."""
        counts = {str(query_id): int(count) for query_id, count in rows["query_id"].value_counts().items()}
        self.selections[key] = QuerySelection(title, unit, counts)
        return {title: f"figure={key}"}


BlockBuilder = Callable[[ReportContext], ReportBlock]


@dataclass(frozen=True)
class ReportQuestion:
    key: str  # in report.json and in URLs
    tab: str
    text: str
    defaults: dict[str, Any] = field(default_factory=dict)  # what report.json holds even without data
    comparison_text: str = ""  # replaces `text` for two separate runs, with {first} and {second}
    builders: dict[str, BlockBuilder] = field(default_factory=dict)  # by title, in page order
    two_view_titles: set[str] = field(default_factory=set)  # the blocks that a one-step study omits

    def register[Builder: BlockBuilder](
        self, title: str, *, needs_both_views: bool = False
    ) -> Callable[[Builder], Builder]:
        """Return a decorator that appends a block. `title` is also its key under `needs` in report.json."""

        def add_builder(builder: Builder) -> Builder:
            self.builders[title] = builder
            if needs_both_views:
                self.two_view_titles.add(title)
            return builder

        return add_builder

    def build_blocks(self, context: ReportContext) -> dict[str, ReportBlock]:
        """Return the blocks by title. One whose builder raises Lacking holds that message."""
        blocks = {}
        for title, build in self.builders.items():
            if context.is_one_step and title in self.two_view_titles:
                continue
            try:
                blocks[title] = build(context)
            except Lacking as error:
                blocks[title] = ReportBlock(str(error), lacking=True)
        return blocks
