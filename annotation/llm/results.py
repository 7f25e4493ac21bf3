"""What a run produces, and the interface of the store that receives it."""

from dataclasses import dataclass, field
from typing import Protocol

from annotation.llm.answers import Answer
from annotation.llm.config import Endpoint, JudgeConfig, Usage
from annotation.llm.prompts import ChatRequest, PairInput
from annotation.text.hashing import hash_content


@dataclass(frozen=True)
class PairOutcome:
    pair: PairInput
    answers: list[Answer]  # one for each turn that succeeded
    error: str = ""


@dataclass
class AnswerBatch:
    """What has been paid for since the last write."""

    answers: dict[str, Answer] = field(default_factory=dict)  # by request digest
    usage: Usage = field(default_factory=Usage)
    rejected_parameters: frozenset[str] = frozenset()


class ResultStore(Protocol):
    def find_answer(self, digest: str) -> Answer | None:
        """Return the stored answer to the request with `digest`, or None."""

    def write_answers(self, batch: AnswerBatch) -> None:
        """Store `batch`, which may be empty."""

    def write_outcomes(self, outcomes: list[PairOutcome]) -> None:
        """Store finished pairs. It is also called periodically with none, and may raise to end the run."""


def compute_request_digest(endpoint: Endpoint, config: JudgeConfig, request: ChatRequest) -> str:
    """Return the key under which the answer to `request` is stored."""
    return hash_content(endpoint.url, config.model, float(config.temperature), request.messages)
