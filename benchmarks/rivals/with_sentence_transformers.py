"""A base in int8, by sentence-transformers, with a linear head, behind mosec. It explains nothing.

Run with `export`, it writes that backend's model to FOLDER, calibrated on the texts there.
"""

import os
import sys
from pathlib import Path

import mosec
import numpy as np
import orjson

BACKEND, FOLDER = os.environ["BACKEND"], Path(os.environ["FOLDER"])
FILES = {"onnx": "onnx/model_int8.onnx", "openvino": "openvino/openvino_model_int8.xml"}


def export():
    import sentence_transformers as library

    model = library.SentenceTransformer(os.environ["BASE"], backend=BACKEND)
    model.save_pretrained(saved := str(FOLDER / BACKEND))
    if BACKEND == "onnx":
        from optimum.onnxruntime import AutoQuantizationConfig

        # Fused first. Signed weights are the fast ones, and in 7 bits they are right without VNNI.
        library.export_optimized_onnx_model(model, "O2", saved)
        fused = {"file_name": "onnx/model_O2.onnx"}
        model = library.SentenceTransformer(saved, backend="onnx", model_kwargs=fused)
        config = AutoQuantizationConfig.avx512(is_static=False, reduce_range=True)
        quantize = library.export_dynamic_quantized_onnx_model
        try:
            quantize(model, config, saved, file_suffix="int8")
        except RuntimeError:  # some releases cannot quantise a fused graph
            plain = {"file_name": "onnx/model.onnx"}
            model = library.SentenceTransformer(saved, backend="onnx", model_kwargs=plain)
            quantize(model, config, saved, file_suffix="int8")
    else:
        texts = {"dataset_config_name": "default", "dataset_split": "train", "column_name": "text"}
        library.export_static_quantized_openvino_model(
            model, None, saved, str(FOLDER / "texts"), **texts, file_suffix="int8"
        )


class Worker(mosec.Worker):
    def __init__(self):
        import onnxruntime
        import torch
        from sentence_transformers import SentenceTransformer

        super().__init__()
        torch.set_num_threads(1)  # it has one core
        (options := onnxruntime.SessionOptions()).intra_op_num_threads = 1
        own = {"file_name": FILES[BACKEND]}
        own |= {"session_options": options} if BACKEND == "onnx" else {}
        self.model = SentenceTransformer(str(FOLDER / BACKEND), backend=BACKEND, model_kwargs=own)
        # Untrained, which changes nothing about the speed.
        self.head = np.ones((len(self.model.encode("a")), int(os.environ["LABELS"])), np.float32)

    def deserialize(self, data):
        return orjson.loads(data)["text"]

    def forward(self, data):
        # It sorts by length, so smaller parts have less padding.
        vectors = self.model.encode(data, batch_size=int(os.environ["PART"]))
        return [{"label": int(logits.argmax())} for logits in vectors @ self.head]

    def serialize(self, data):
        return orjson.dumps(data)


if __name__ == "__main__" and sys.argv[1:] == ["export"]:
    export()
elif __name__ == "__main__":
    sys.argv += ["--address", "127.0.0.1", "--port", os.environ["PORT"], "--log-level", "warning"]
    sys.argv += ["--timeout", "60000"]
    server = mosec.Server()
    server.append_worker(Worker, max_batch_size=64, max_wait_time=5, route="/classify")
    server.run()
