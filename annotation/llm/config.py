"""The endpoint, the settings that determine a model's labels, and the limits of one run."""

import os
import re
from dataclasses import asdict, dataclass, field, fields
from typing import Any
from urllib.parse import urlsplit

from jobs.errors import InputError

_MIN_SECRET_LENGTH = 8  # a shorter key is a placeholder, and could also occur in an answer by chance


@dataclass(frozen=True)
class Endpoint:
    url: str  # the base URL, without /chat/completions
    key: str = field(default="", repr=False)

    def redact_key(self, text: str) -> str:
        """Return `text` without the key, which a server may echo, literally or escaped for JSON or a URL."""
        if len(self.key) < _MIN_SECRET_LENGTH:
            return text
        return re.sub("".join(map(_build_character_pattern, self.key)), "[key]", text)


def _build_character_pattern(character: str) -> str:
    """Return a regex for `character` and its escapes. An answer is JSON within JSON, so they can nest."""
    if character.isalnum():
        return character
    return rf"(?:\\{{0,3}}{re.escape(character)}|(?i:\\{{1,2}}u00|%)(?i:{ord(character):02x}))"


def read_endpoint() -> Endpoint:
    """Return the endpoint that the environment sets. Raise InputError if it is missing or malformed."""
    url = os.environ.get("QRELAB_LLM_URL", "").strip().rstrip("/").removesuffix("/chat/completions")
    key = os.environ.get("QRELAB_LLM_KEY", "").strip()
    if not url:
        raise InputError(
            "No LLM endpoint is set. The operator sets QRELAB_LLM_URL to the base URL of an "
            "OpenAI-compatible server, such as http://localhost:11434/v1, and QRELAB_LLM_KEY to its key."
        )
    # These messages omit the values, which may contain a secret.
    if not _is_base_url(url) or Endpoint(url, key).redact_key(url) != url:
        raise InputError(
            "QRELAB_LLM_URL must be like https://example.org/v1, with no key, password or parameters."
        )
    if not (key.isascii() and key.isprintable()):
        raise InputError("QRELAB_LLM_KEY must contain only printable ASCII characters.")
    return Endpoint(url, key)


def _is_base_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        has_address = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    return has_address and url.isprintable() and not set(url) & set("@?# ")


@dataclass(frozen=True)
class JudgeConfig:
    """What determines the labels. It is stored with a label set, and never changes."""

    model: str
    prompt: str
    grade_count: int
    is_one_step: bool = False
    temperature: float = 0.0
    max_page_chars: int = 20_000

    @property
    def turn_count(self) -> int:
        return 1 if self.is_one_step else 2


@dataclass
class Usage:
    requests: int = 0
    input_tokens: int = 0
    output_tokens: int = 0

    def __add__(self, other: Usage) -> Usage:
        return Usage(
            self.requests + other.requests,
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
        )

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens


@dataclass(frozen=True)
class RunOptions:
    """What may differ between the runs that fill one label set. The caps apply to the sum of those runs."""

    judged_only: bool = False
    max_pairs: int | None = None
    input_price: float | None = None  # in dollars per million tokens
    output_price: float | None = None
    max_cost: float | None = None
    max_tokens: int | None = None
    max_output_tokens: int = 2000
    concurrency: int = 8
    timeout: float = 120.0

    def compute_cost(self, usage: Usage) -> float | None:
        """Return the cost of `usage` in dollars, or None without prices."""
        if self.input_price is None or self.output_price is None:
            return None
        return (usage.input_tokens * self.input_price + usage.output_tokens * self.output_price) / 1e6

    def exceeds_cap(self, usage: Usage) -> bool:
        """Return whether `usage` is above `max_tokens` or `max_cost`."""
        if self.max_tokens is not None and usage.tokens > self.max_tokens:
            return True
        return self.max_cost is not None and (self.compute_cost(usage) or 0) > self.max_cost


@dataclass
class JudgeRecord:
    """How a label set was made. Its JSON form is the set's `details`."""

    config: JudgeConfig
    options: RunOptions  # of the latest run
    usage: Usage = field(default_factory=Usage)
    endpoints: list[str] = field(default_factory=list)
    rejected_parameters: list[str] = field(default_factory=list)  # that the server did not accept

    def to_json(self) -> dict[str, Any]:
        details = asdict(self)
        return {**details.pop("config"), **details}

    @classmethod
    def from_json(cls, details: dict[str, Any]) -> JudgeRecord:
        config = JudgeConfig(**{setting.name: details[setting.name] for setting in fields(JudgeConfig)})
        options, usage = RunOptions(**details["options"]), Usage(**details["usage"])
        return cls(config, options, usage, details["endpoints"], details["rejected_parameters"])
