"""sentence-transformers in a process of its own, since its back ends need other library versions.

Arguments: a model's directory and a back end. Each line of input is a request, and gets a line in answer.
"""

import json
import os
import sys
import time
from pathlib import Path


def load_peer(directory, backend):
    import torch
    from sentence_transformers import CrossEncoder, export_dynamic_quantized_onnx_model

    options = {"device": "cpu", "max_length": 512}
    if backend in ("torch", "torch-bf16"):
        dtype = torch.float32 if backend == "torch" else torch.bfloat16
        return CrossEncoder(directory, model_kwargs={"dtype": dtype}, **options)
    kind = backend.split("-")[0]
    exported = f"{directory}-{kind}"
    if not Path(exported).exists():
        model = CrossEncoder(directory, backend=kind, **options)
        model.save_pretrained(exported)
        if kind == "onnx":
            export_dynamic_quantized_onnx_model(model, "avx512_vnni", exported, file_suffix="int8")
    settings = {
        "onnx": {"file_name": "onnx/model.onnx"},
        "onnx-int8": {"file_name": "onnx/model_int8.onnx"},
        # Left to itself, OpenVINO computes in bfloat16 on a processor that can.
        "openvino": {"ov_config": {"INFERENCE_PRECISION_HINT": "f32"}},
        "openvino-bf16": {"ov_config": {"INFERENCE_PRECISION_HINT": "bf16"}},
    }
    return CrossEncoder(exported, backend=kind, model_kwargs=settings[backend], **options)


def main():
    # These back ends report their use to their makers unless told not to. The model is a local directory.
    os.environ.update(
        ORT_DISABLE_TELEMETRY="1", OPENVINO_TELEMETRY_OPTOUT="1", NNCF_CI="1", CI="true", HF_HUB_OFFLINE="1"
    )
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # The exporters print.
    model = load_peer(*sys.argv[1:])
    for line in sys.stdin:
        request = json.loads(line)
        start = time.perf_counter()
        logits = model.predict(request["pairs"], batch_size=request["batch"], activation_fn=lambda x: x)
        print(json.dumps([time.perf_counter() - start, logits.tolist()]), file=answers, flush=True)


if __name__ == "__main__":
    main()
