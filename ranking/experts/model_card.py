"""The model card of a trained retriever."""

from typing import Any

from ranking.training.driver import format_model_name

_MIXTURE_DESCRIPTIONS = {
    "bloom": "six experts, weighted by a gate that predicts a text's Bloom levels",
    "uniform": "six experts of equal weight",
    "none": "no experts",
}
_CARD = """---
pipeline_tag: sentence-similarity
tags: [bi-encoder, qrelab]
---

# A bi-encoder with {mixture}

```python
from ranking.experts.retriever import Retriever

model = Retriever.load("this/directory")
model.encode(["a query"], "query") @ model.encode(["a text"], "document").T  # scores
```

Another library loads only the encoder, without any experts.
The licences of the base models and of the data apply.
"""
_TRAINING_SECTION = """
## Training of the {part}

From `{base}`, on `{source}`: {items:,} examples.
The checkpoint of step {best[0]:,} of {history[steps]:,} did best on dev, with {measure} {best[1]:.3f}.
That figure chose it, so expect less on new texts.

| Setting | Value |
|---|---|
{rows}
"""


def render_retriever_card(record: dict[str, Any], mixture: str) -> str:
    """Return the README.md of a retriever with the training `record`."""
    parts = [_render_training_section(part, record[part]) for part in ("gate", "retriever") if part in record]
    return _CARD.format(mixture=_MIXTURE_DESCRIPTIONS[mixture]) + "".join(parts)


def _render_training_section(part: str, metadata: dict[str, Any]) -> str:
    names = {name: format_model_name(metadata[name]) for name in ("base", "source")}
    rows = "\n".join(
        f"| {name} | {value} |"
        for name, value in (metadata.get("design", {}) | metadata["settings"]).items()
        if value is not None
    )
    return _TRAINING_SECTION.format(**metadata | names, part=part, rows=rows)
