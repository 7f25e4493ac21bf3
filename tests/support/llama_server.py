"""llama.cpp's server with a small real model, converted from its Hugging Face checkpoint."""

import json
import socket
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import requests

from tests.support.programs import find_program
from tests.support.site import wait_until

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def convert_model(output_path):
    """Write `MODEL` as GGUF. conda-forge's llama.cpp does not include its own conversion script."""
    import gguf
    from huggingface_hub import snapshot_download
    from safetensors.torch import load_file

    directory = Path(snapshot_download(MODEL, allow_patterns=["*.json", "merges.txt", "model.safetensors"]))
    config = json.loads((directory / "config.json").read_text())
    writer = gguf.GGUFWriter(output_path, "llama")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])

    vocabulary = json.loads((directory / "vocab.json").read_text())
    tokens = sorted(vocabulary, key=vocabulary.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token.startswith("<|") else gguf.TokenType.NORMAL for token in tokens]
    )
    gguf.SpecialVocab(directory, load_merges=True).add_to_gguf(writer)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head_size = config["hidden_size"] // config["num_attention_heads"]
    for name, tensor in load_file(directory / "model.safetensors").items():
        weights = tensor.float().numpy()
        if "q_proj" in name or "k_proj" in name:  # llama.cpp interleaves the two halves of a rotary embedding
            weights = weights.reshape(-1, 2, head_size // 2, weights.shape[1]).swapaxes(1, 2)
            weights = weights.reshape(tensor.shape)
        dtype = "float16" if weights.ndim == 2 else "float32"
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), weights.astype(dtype))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@contextmanager
def start_llama_server(directory, key):
    """Yield the base URL of a server that requires `key`."""
    program, model_path = find_program("llama-server"), directory / "model.gguf"
    convert_model(model_path)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    url, log_path = f"http://127.0.0.1:{port}", directory / "llama-server.log"
    options = f"--host 127.0.0.1 --port {port} --ctx-size 4096 --threads 1 --api-key {key}".split()

    def is_ready():
        assert server.poll() is None, log_path.read_text()
        with suppress(requests.ConnectionError):
            return requests.get(f"{url}/health", timeout=10).ok

    with (
        log_path.open("w") as log,
        subprocess.Popen([program, "--model", model_path, *options], stdout=log, stderr=log) as server,
    ):
        try:
            wait_until(is_ready, 120)
            yield f"{url}/v1"
        finally:
            server.kill()
