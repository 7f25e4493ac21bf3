"""An asynchronous client of an OpenAI-compatible server's `/chat/completions`."""

import asyncio
import json
from dataclasses import dataclass
from typing import Any

import httpx2

from annotation.llm.answers import Answer, AnswerError, format_excerpt, parse_answer
from annotation.llm.config import Endpoint, JudgeConfig, RunOptions, Usage
from annotation.llm.prompts import ChatRequest, estimate_tokens
from annotation.llm.throttle import Throttle
from jobs.errors import InputError

RETRY_DELAYS = (0.5, 2.0, 8.0)  # in seconds, after a connection error or a 5xx status
MAX_THROTTLED_SECONDS = 600
_MAX_RESPONSE_BYTES = 4_000_000
# An error that echoes the request names all of these, so the one that affects the labels comes last.
_OPTIONAL_PARAMETERS = ("response_format", "max_tokens", "temperature")


class EndpointError(InputError):
    """No request can succeed at present, so the run stops and its pairs stay pending."""


class _TransientError(AnswerError):
    """The server did not complete the request, which is therefore safe to send again."""


@dataclass(frozen=True)
class Completion:
    usage: Usage
    answer: Answer | None = None
    error: str = ""  # why there is no answer


class ChatClient:
    def __init__(self, endpoint: Endpoint, config: JudgeConfig, options: RunOptions) -> None:
        self._endpoint, self._config, self._options = endpoint, config, options
        self.throttle = Throttle(options.concurrency)
        self.rejected_parameters: frozenset[str] = frozenset()  # that requests only succeeded without
        self.is_stopping = False  # once set, no further request is sent
        self._has_response = False
        self.http = httpx2.AsyncClient(
            headers={"Authorization": f"Bearer {endpoint.key}"} if endpoint.key else {},
            timeout=httpx2.Timeout(None, connect=options.timeout / 2),
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=options.concurrency),
        )

    async def complete(self, request: ChatRequest) -> Completion | None:
        """Return the outcome of `request`, or None if the client was stopped before the server took it."""
        retry_delays = list(RETRY_DELAYS)
        omitted = self.rejected_parameters
        while True:
            try:
                async with self.throttle.acquire_slot():
                    if self.is_stopping:
                        return None
                    omitted |= self.rejected_parameters
                    response, text = await self._post(self._build_body(request, omitted))
                    if response.status_code == 429:
                        self._back_off(response, text)
                        continue
                if response.is_success:
                    self.throttle.record_success()
                    self.rejected_parameters |= omitted
                    self._has_response = True
                    return self._read_completion(request, text)
                omitted |= {self._find_rejected_parameter(response.status_code, text, omitted)}
            except TimeoutError:
                # The server may have done the work, so this is counted, and is not sent again unasked.
                error = f"The server did not respond within the timeout of {self._options.timeout:g} s."
                return Completion(Usage(1, request.estimate_tokens()), error=error)
            except (httpx2.RequestError, _TransientError) as error:
                if not retry_delays:
                    return self._report_last_error(error)
                await asyncio.sleep(retry_delays.pop(0))
            except AnswerError as error:
                return Completion(Usage(), error=str(error))

    def _build_body(self, request: ChatRequest, omitted: frozenset[str]) -> dict[str, Any]:
        json_schema = {"name": "judgment", "strict": True, "schema": request.schema}
        limit_name = "max_completion_tokens" if "max_tokens" in omitted else "max_tokens"
        body = {
            "model": self._config.model,
            "messages": request.messages,
            "temperature": self._config.temperature,
            "response_format": {"type": "json_schema", "json_schema": json_schema},
            limit_name: self._options.max_output_tokens,
        }
        return {name: value for name, value in body.items() if name not in omitted}

    async def _post(self, body: dict[str, Any]) -> tuple[httpx2.Response, str]:
        """Return the response and its text. The timeout covers the whole exchange."""
        url, content = f"{self._endpoint.url}/chat/completions", bytearray()
        async with (
            asyncio.timeout(self._options.timeout),
            self.http.stream("POST", url, json=body) as response,
        ):
            async for chunk in response.aiter_bytes():
                content += chunk
                if len(content) > _MAX_RESPONSE_BYTES:
                    raise AnswerError(f"The response is longer than {_MAX_RESPONSE_BYTES:,} bytes.")
        return response, self._endpoint.redact_key(content.decode(errors="replace"))

    def _back_off(self, response: httpx2.Response, text: str) -> None:
        if "insufficient_quota" in text:
            raise EndpointError(f"The account's quota is used up. {_describe_error(429, text)}")
        header = response.headers.get("Retry-After", "")
        retry_after = float(header) if header.replace(".", "", 1).isdecimal() else None
        if self.throttle.record_rejection(retry_after) > MAX_THROTTLED_SECONDS:
            minutes = MAX_THROTTLED_SECONDS / 60
            raise EndpointError(
                f"The rate limit lasts over {minutes:g} minutes. {_describe_error(429, text)}"
            )

    def _find_rejected_parameter(self, status: int, text: str, omitted: frozenset[str]) -> str:
        """Return the parameter to omit after an error response. Raise if omitting one cannot help."""
        url, description = self._endpoint.url, _describe_error(status, text)
        if status == 401:  # its text may contain a part of the key
            raise EndpointError(f"{url} did not accept the key (HTTP 401). Check QRELAB_LLM_KEY.")
        if status < 400:
            raise EndpointError(f"{url} redirects (HTTP {status}). Set QRELAB_LLM_URL to the final URL.")
        if status in (402, 404, 405) or (status == 403 and not self._has_response):
            advice = "Check the model's name, the account, and that QRELAB_LLM_URL has its path, such as /v1."
            raise EndpointError(f"{description} {advice}")
        is_invalid = status in (400, 422, 501)
        candidates = [name for name in _OPTIONAL_PARAMETERS if name not in omitted]
        for name in candidates:
            # Errors about the context length also name max_tokens, so look for its replacement's name.
            if (is_invalid or status == 500) and name.replace("max_", "max_completion_") in text:
                return name
        has_structured_output = self._has_response and "response_format" not in self.rejected_parameters
        if is_invalid and "response_format" in candidates and not has_structured_output:
            return "response_format"  # not every server that lacks structured output says so
        raise _TransientError(description) if status >= 500 or status == 408 else AnswerError(description)

    def _report_last_error(self, error: Exception) -> Completion:
        if isinstance(error, _TransientError):
            return Completion(Usage(), error=str(error))
        cause = self._endpoint.redact_key(str(error) or type(error).__name__).rstrip(".")
        if isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError):
            raise EndpointError(f"Cannot connect to {self._endpoint.url}: {cause}.") from None
        return Completion(Usage(), error=f"The connection failed: {cause}.")

    def _read_completion(self, request: ChatRequest, text: str) -> Completion:
        try:
            payload = json.loads(text)
            choice = payload["choices"][0]
            content, refusal = _join_parts(choice["message"].get("content")), choice["message"].get("refusal")
        except ValueError, LookupError, TypeError, AttributeError, RecursionError:
            error = f"The response is not a chat completion: {format_excerpt(text)}"
            return Completion(Usage(1, request.estimate_tokens()), error=error)
        usage = Usage(
            1,
            _read_token_count(payload, "prompt_tokens") or request.estimate_tokens(),
            _read_token_count(payload, "completion_tokens") or estimate_tokens(ascii(content)),
        )
        if refusal or choice.get("finish_reason") == "content_filter":
            return Completion(usage, error=f"The model refused: {format_excerpt(str(refusal or 'filtered'))}")
        try:
            return Completion(usage, parse_answer(content, self._config.grade_count))
        except AnswerError as error:
            if choice.get("finish_reason") != "length":
                return Completion(usage, error=str(error))
            limit = f"the limit of {self._options.max_output_tokens:,} output tokens, or the context length"
            return Completion(usage, error=f"The answer was cut off at {limit}: {format_excerpt(content)}")


def _join_parts(content: Any) -> str:
    """Return a message's text. Some servers send it as a list of typed parts."""
    if isinstance(content, str):
        return content
    return "".join(part["text"] for part in content or [] if part["type"] == "text")


def _read_token_count(payload: dict[str, Any], name: str) -> int | None:
    count = usage.get(name) if isinstance(usage := payload.get("usage"), dict) else None
    return count if isinstance(count, int) and 0 < count < 2**31 else None


def _describe_error(status: int, text: str) -> str:
    try:
        message = str(json.loads(text)["error"]["message"])
    except ValueError, LookupError, TypeError, RecursionError:
        message = text
    return f"The server answered HTTP {status}" + (f": {format_excerpt(message)}" if message.strip() else ".")
