"""The [S] and [T] markers. They go in the tokenizer's template, so any program that loads it adds them."""

import torch
from tokenizers import Tokenizer
from tokenizers.processors import TemplateProcessing
from transformers import PreTrainedTokenizerFast

from ranking.checkpoints import Checkpoint

MARKERS = ["[S]", "[T]"]


def add_markers(checkpoint: Checkpoint) -> None:
    """Add the markers to the tokenizer and the embeddings of `checkpoint`, unless it has them."""
    original, model = checkpoint.tokenizer, checkpoint.model
    backend = Tokenizer.from_str(original.backend_tokenizer.to_str())
    backend.no_padding()
    backend.no_truncation()
    if MARKERS[0] in backend.encode("a", "a").tokens:
        return
    backend.add_special_tokens(MARKERS)
    special_ids = {marker: backend.token_to_id(marker) for marker in MARKERS}

    def build_template(second: str | None) -> list[str]:
        example, pieces = backend.encode("a", second), []
        for token, segment, type_id in zip(
            example.tokens, example.sequence_ids, example.type_ids, strict=True
        ):
            if segment is None:
                special_ids[token] = backend.token_to_id(token)
                pieces.append(f"{token}:{type_id}")
            elif (text := f"${'AB'[segment]}:{type_id}") not in pieces:
                pieces += [f"{MARKERS[segment]}:{type_id}", text]
        return pieces

    single, pair = build_template(None), build_template("a")
    backend.post_processor = TemplateProcessing(single, pair, list(special_ids.items()))
    # A model's own tokenizer class would rebuild the template on loading, and so drop the markers.
    checkpoint.tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=backend,
        model_max_length=original.model_max_length,
        model_input_names=original.model_input_names,
        split_special_tokens=True,  # "[T]he" in a quotation is text
        **original.special_tokens_map,
    )
    row_count = max(len(model.get_input_embeddings().weight), backend.get_vocab_size())
    weights = model.resize_token_embeddings(row_count, mean_resizing=False).weight
    with torch.no_grad():
        weights[[special_ids[marker] for marker in MARKERS]] = weights[: len(original)].mean(0)
