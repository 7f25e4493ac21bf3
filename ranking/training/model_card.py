"""The model card of a trained ranker."""

import json
from typing import Any

from ranking.config import MAX_TOKENS, RankingTask
from ranking.training.driver import format_model_name

_CARD = """---
pipeline_tag: text-ranking
tags: [cross-encoder, qrelab]
base_model: {quoted_base}
---

# A ranker for the {task} task

Fine-tuned with Qrelab from `{base}`, on `{source}`: {pairs:,} pairs of {queries:,} queries.
The checkpoint of step {step:,} of {steps:,} did best on dev, with {measure} {value:.3f}. That figure
chose it, so expect less on new queries.

| Setting | Value |
|---|---|
{settings_rows}
{intervention_text}
## Input

`{layout}`, in at most {longest} tokens. The query has up to {query_tokens} word pieces, its {kept} ones, and
the text its first {text_tokens} that fit. Another library adds the same special tokens, but cuts a long
input in its own way.

```python
from ranking.scoring import Ranker

Ranker.load("this/directory").score([("a query", "a text")])  # logits
```

## Limits

`qrelab.json` holds digests of the queries that it saw, with its curves. Its scores on those queries say
nothing of its quality. The licences of the base model and of the data apply.
"""


def build_ranker_card(record: dict[str, Any], task: RankingTask) -> str:
    """Return the README.md of a ranker with this training `record`."""
    step, value = record["best"]
    values = record | {name: format_model_name(record[name]) for name in ("base", "source")}
    return _CARD.format(
        **values,
        quoted_base=json.dumps(record["base"]),
        intervention_text=_describe_intervention(record["intervention"]) if "intervention" in record else "",
        step=step,
        steps=record["history"]["steps"],
        value=value,
        settings_rows="\n".join(f"| {name} | {setting} |" for name, setting in record["settings"].items()),
        layout="[CLS] [S] query [SEP] [T] text [SEP]" if task.markers else "[CLS] query [SEP] text [SEP]",
        longest=MAX_TOKENS,
        query_tokens=task.format.query_tokens if task.markers else "about 254",
        kept="last" if task.format.dialogue else "first",
        text_tokens=task.format.text_tokens,
    )


def _describe_intervention(intervention: dict[str, Any]) -> str:
    method, labeller = intervention["method"], format_model_name(intervention["labeller"])
    text = (
        f"\n## Intervention\n\nIt had a {method} intervention with the factor {intervention['factor']}. "
        f"Its training pairs were model-labelled for that factor, by `{labeller}`.\n"
    )
    if method == "feature":
        text += "It reads those labels when it scores, so it needs `labeller/`, and only Qrelab can run it.\n"
    return text
