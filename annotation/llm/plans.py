"""What a run would send, where to, and at what cost; and the state of a label set. Nothing here writes."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from django.db.models import Count, Q, Sum
from django.utils import timezone

from annotation.formats.errors import format_count
from annotation.llm import pairs
from annotation.llm.answers import Answer
from annotation.llm.config import Endpoint, JudgeConfig, JudgeRecord, RunOptions, Usage
from annotation.llm.loading import find_llm_label_set
from annotation.llm.prompts import build_request
from annotation.llm.results import compute_request_digest
from annotation.llm.storing import find_answer
from annotation.models import LabelSet, Study
from jobs.errors import InputError

_SAMPLE_PAIR_COUNT = 300
_TYPICAL_ANSWER = Answer(0, "word " * 40)
_OUTPUT_TOKENS = 60  # of a typical answer without quotes
_QUOTE_TOKENS = 90
_MAX_LISTED_ERRORS = 5


@dataclass(frozen=True)
class RunPlan:
    endpoint: str
    config: JudgeConfig
    options: RunOptions
    pair_count: int
    without_body_count: int
    usage: Usage  # estimated
    used: Usage  # by the set's earlier runs

    def to_json(self) -> dict[str, Any]:
        return {
            "endpoint": self.endpoint,
            "model": self.config.model,
            "pairs": self.pair_count,
            "pairs_without_a_body": self.without_body_count,
            **asdict(self.usage),
            "cost": self.options.compute_cost(self.usage),
        }

    def describe(self) -> list[str]:
        """Return the sentences that a user reads before confirming."""
        if not self.pair_count:
            return ["Every selected pair already has its label, so nothing will be sent."]
        usage, options = self.usage, self.options
        sentences = [
            f"The prompt, and the query, result and page text of {format_count(self.pair_count, 'pair')}, "
            f"will go to {self.endpoint}, for the model {self.config.model}.",
            f"Estimate: {format_count(usage.requests, 'request')}, about {usage.input_tokens:,} input tokens "
            f"and {usage.output_tokens:,} output tokens. A reasoning model uses more output tokens.",
        ]
        if usage.requests < self.pair_count * self.config.turn_count:
            sentences.append("Requests that have a stored answer are not sent again.")
        if (cost := options.compute_cost(usage)) is not None:
            sentences.append(f"Estimated cost: {format_cost(cost)}.")
        else:
            example = format_cost(usage.tokens / 1e6)
            sentences.append(f"No prices were given. At $1 per million tokens, the cost is about {example}.")
        caps = [
            *([f"{options.max_tokens:,} tokens"] if options.max_tokens is not None else []),
            *([format_cost(options.max_cost)] if options.max_cost is not None else []),
        ]
        if not caps:
            sentences.append("No cap is set.")
        elif options.exceeds_cap(self.used + usage):
            sentences.append(f"The cap of {' or '.join(caps)} will probably stop it before the last pair.")
        else:
            sentences.append(f"The cap is {' or '.join(caps)}.")
        if caps and self.used.requests:
            sentences.append(f"The {self.used.tokens:,} tokens of earlier runs count towards the cap.")
        if self.without_body_count:
            sentences.append(f"Left out for lack of a body: {format_count(self.without_body_count, 'pair')}.")
        return sentences


def format_cost(dollars: float) -> str:
    """Return `dollars` with cents or, below ten cents, with four decimals."""
    return f"${dollars:,.2f}" if dollars >= 0.1 or not dollars else f"${dollars:.4f}"


def plan_run(
    study: Study, name: str, endpoint: Endpoint, config: JudgeConfig, options: RunOptions
) -> RunPlan:
    """Return the plan for the pairs that the set `name` lacks, including its failures."""
    label_set = find_llm_label_set(study, name)
    selection = pairs.select_pending_pairs(study, label_set, options, timezone.now())
    if not selection.total_count:
        raise InputError(_describe_missing_pairs(study, options))
    used = JudgeRecord.from_json(label_set.details).usage if label_set else Usage()
    usage = _estimate_usage(study, endpoint, config, selection.pending_ids)
    without_body_count = pairs.count_pairs_without_body(study)
    return RunPlan(endpoint.url, config, options, len(selection.pending_ids), without_body_count, usage, used)


def plan_trial(study: Study, endpoint: Endpoint, config: JudgeConfig, options: RunOptions) -> RunPlan:
    """Return the plan for a trial of the prompt."""
    if not (pair_ids := pairs.select_trial_pairs(study)):
        raise InputError(_describe_missing_pairs(study, options))
    usage = _estimate_usage(study, endpoint, config, pair_ids)
    return RunPlan(endpoint.url, config, options, len(pair_ids), 0, usage, Usage())


def _describe_missing_pairs(study: Study, options: RunOptions) -> str:
    if pairs.select_pairs(study).exists() and options.judged_only:
        return f"People have not judged any pair of study {study.slug} that the model could judge."
    if pairs.count_pairs_without_body(study):
        return (
            f"No pair of study {study.slug} has a body, which the second turn needs. Fetch the pages first."
        )
    return f"Study {study.slug} has no pairs to judge. Import some first."


def _estimate_usage(study: Study, endpoint: Endpoint, config: JudgeConfig, pair_ids: Sequence[int]) -> Usage:
    """Extrapolate from an evenly spaced sample of `pair_ids`. A request with a stored answer is free."""
    sample_count = min(len(pair_ids), _SAMPLE_PAIR_COUNT)
    sample_ids = [pair_ids[index * len(pair_ids) // sample_count] for index in range(sample_count)]
    usage = Usage()
    for pair in pairs.load_pair_inputs(study, sample_ids):
        answers: list[Answer] = []
        for turn in range(1, config.turn_count + 1):
            request = build_request(config, pair, answers)
            answer = find_answer(study, compute_request_digest(endpoint, config, request))
            if answer is None:
                has_quotes = turn == config.turn_count and bool(pair.body)
                usage += Usage(1, request.estimate_tokens(), _OUTPUT_TOKENS + _QUOTE_TOKENS * has_quotes)
            answers.append(answer or _TYPICAL_ANSWER)
    scale = len(pair_ids) / max(1, sample_count)
    return Usage(**{name: round(value * scale) for name, value in asdict(usage).items()})


def summarise_label_set(label_set: LabelSet) -> dict[str, Any]:
    """Return the counts, usage and most frequent errors of a set that `judge` made, as JSON."""
    record = JudgeRecord.from_json(label_set.details)
    judgments = label_set.llm_judgments
    counts = judgments.aggregate(
        labelled=Count("pk", filter=Q(error="")),
        failed=Count("pk", filter=~Q(error="")),
        truncated_pages=Count("truncated_at"),
        unmatched_quotes=Sum("unmatched_quote_count", default=0),
    )
    errors = judgments.exclude(error="").values("error").annotate(pairs=Count("pk"))
    untried = pairs.select_pairs(label_set.study).exclude(pk__in=judgments.values("pair"))
    return {
        "name": label_set.name,
        "model": record.config.model,
        **counts,
        "pending": untried.count(),
        **asdict(record.usage),
        "cost": record.options.compute_cost(record.usage),
        "rejected_parameters": record.rejected_parameters,
        "errors": list(errors.order_by("-pairs", "error")[:_MAX_LISTED_ERRORS]),
    }
