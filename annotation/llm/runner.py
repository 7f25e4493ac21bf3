"""Running pairs through their turns concurrently, within the caps. It does not use Django."""

import asyncio
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import ALL_COMPLETED, FIRST_COMPLETED, Future, wait
from dataclasses import dataclass

from anyio.from_thread import start_blocking_portal

from annotation.llm.answers import Answer
from annotation.llm.client import ChatClient, Completion, EndpointError
from annotation.llm.config import Endpoint, JudgeConfig, RunOptions, Usage
from annotation.llm.prompts import PairInput, build_request
from annotation.llm.results import AnswerBatch, PairOutcome, ResultStore, compute_request_digest

MAX_CONSECUTIVE_FAILURES = 50
_MAX_OUTCOMES_PER_WRITE = 100
_MAX_UNBUFFERED_REQUESTS = 8
_POLL_SECONDS = 0.5
_DRAIN_SECONDS = 5  # after an interrupt, for requests that are already being paid for


@dataclass
class _PendingRequest:
    digest: str
    reserved: Usage  # the most that it can use
    pairs: list[PairOutcome]  # that wait for this answer; pairs with the same input share a request


class JudgeRunner:
    """Requests run on an event loop in a second thread. `store` is only used in the calling thread."""

    def __init__(
        self, endpoint: Endpoint, config: JudgeConfig, options: RunOptions, store: ResultStore, used: Usage
    ) -> None:
        self._endpoint, self._config, self._options, self._store = endpoint, config, options, store
        self._client = ChatClient(endpoint, config, options)
        self._used = used
        self._ready: deque[PairOutcome] = deque()  # pairs whose next turn can be sent
        self._pending: dict[Future[Completion | None], _PendingRequest] = {}
        self._batch = AnswerBatch()
        self._outcomes: list[PairOutcome] = []
        self._failure_count = 0
        self._error: EndpointError | None = None
        self.is_capped = False

    @property
    def is_throttled(self) -> bool:
        return self._client.throttle.is_paused

    def stop(self) -> None:
        """Send no further request. `run` returns once those in progress are stored."""
        self._client.is_stopping = True

    def run(self, pairs: Iterable[PairInput]) -> None:
        """Judge `pairs`, until a cap or `stop`. Raise EndpointError if the endpoint cannot be used."""
        new_pairs = (PairOutcome(pair, []) for pair in pairs)
        with start_blocking_portal() as portal, portal.wrap_async_context_manager(self._client.http):
            loop = portal.call(asyncio.get_running_loop)  # the portal's own methods wait for that thread
            try:
                self._send_requests(loop, new_pairs)
                while self._pending or self._outcomes:
                    self._collect_responses(0 if self._outcomes else _POLL_SECONDS, FIRST_COMPLETED)
                    self._write_results()
                    self._send_requests(loop, new_pairs)
            except BaseException:
                self.stop()
                try:
                    self._collect_responses(_DRAIN_SECONDS, ALL_COMPLETED)
                    self._write_results()
                finally:
                    for future in self._pending:
                        future.cancel()
                raise
        if self._error:
            raise self._error

    def _send_requests(self, loop: asyncio.AbstractEventLoop, new_pairs: Iterator[PairOutcome]) -> None:
        # At a high concurrency, further requests wait in the client, so that no slot idles during a write.
        max_pending = max(self._options.concurrency, 2 * self._options.concurrency - _MAX_UNBUFFERED_REQUESTS)
        while (
            len(self._pending) < max_pending
            and len(self._outcomes) < _MAX_OUTCOMES_PER_WRITE
            and not self._client.is_stopping
            and (state := self._ready.popleft() if self._ready else next(new_pairs, None))
        ):
            request = build_request(self._config, state.pair, state.answers)
            digest = compute_request_digest(self._endpoint, self._config, request)
            if duplicate := next((sent for sent in self._pending.values() if sent.digest == digest), None):
                duplicate.pairs.append(state)
            elif answer := self._store.find_answer(digest):
                self._advance_pair(state, answer)
            else:
                reserved = Usage(1, request.compute_max_tokens(), self._options.max_output_tokens)
                self.is_capped = self._could_exceed_cap(reserved)
                if self.is_capped:
                    self._ready.appendleft(state)
                    return
                future = asyncio.run_coroutine_threadsafe(self._client.complete(request), loop)
                self._pending[future] = _PendingRequest(digest, reserved, [state])

    def _could_exceed_cap(self, reserved: Usage) -> bool:
        if self._options.max_cost is None and self._options.max_tokens is None:
            return False
        worst_case = sum((other.reserved for other in self._pending.values()), self._used + reserved)
        return self._options.exceeds_cap(worst_case)

    def _collect_responses(self, timeout: float, return_when: str) -> None:
        for future in wait(self._pending, timeout, return_when).done:
            request = self._pending.pop(future)
            try:
                completion = future.result()
            except EndpointError as error:
                self._abort(error)
            else:
                if completion:
                    self._record_completion(request, completion)

    def _record_completion(self, request: _PendingRequest, completion: Completion) -> None:
        self._used += completion.usage
        self._batch.usage += completion.usage
        if completion.answer:
            self._batch.answers[request.digest] = completion.answer
            for state in request.pairs:
                self._advance_pair(state, completion.answer)
            return
        self._outcomes += [PairOutcome(s.pair, s.answers, completion.error) for s in request.pairs]
        self._failure_count += 1
        if self._failure_count == MAX_CONSECUTIVE_FAILURES:
            summary = f"Stopped after {MAX_CONSECUTIVE_FAILURES} pairs in a row failed."
            self._abort(EndpointError(f"{summary} {completion.error}"))

    def _advance_pair(self, state: PairOutcome, answer: Answer) -> None:
        state = PairOutcome(state.pair, [*state.answers, answer])
        if len(state.answers) == self._config.turn_count:
            self._outcomes.append(state)
            self._failure_count = 0
        else:
            self._ready.append(state)

    def _abort(self, error: EndpointError) -> None:
        self._error = self._error or error
        self.stop()

    def _write_results(self) -> None:
        self._batch.rejected_parameters = self._client.rejected_parameters
        self._store.write_answers(self._batch)
        self._batch = AnswerBatch()
        self._store.write_outcomes(self._outcomes)
        self._outcomes = []
