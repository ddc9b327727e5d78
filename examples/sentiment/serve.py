"""Serves DistilBERT, fine-tuned on SST-2, in the protocol of Hugging Face's endpoints. It needs no torch.

python serve.py 8080
"""

import json
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from safetensors.numpy import load_file
from scipy.special import erf, softmax
from tokenizers import BertWordPieceTokenizer

MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
LABELS, LAYERS, HEADS = ("NEGATIVE", "POSITIVE"), 6, 12
WEIGHTS = load_file(hf_hub_download(MODEL, "model.safetensors"))
TOKENIZER = BertWordPieceTokenizer(hf_hub_download(MODEL, "vocab.txt"))
TOKENIZER.enable_truncation(512)


def linear(x: NDArray[Any], name: str) -> Any:
    return x @ WEIGHTS[f"{name}.weight"].T + WEIGHTS[f"{name}.bias"]


def normalised(x: NDArray[Any], name: str) -> Any:
    x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-12)
    return x * WEIGHTS[f"{name}.weight"] + WEIGHTS[f"{name}.bias"]


def classify(text: str) -> list[dict[str, Any]]:
    ids, start = TOKENIZER.encode(text).ids, "distilbert.embeddings"
    x = (
        WEIGHTS[f"{start}.word_embeddings.weight"][ids]
        + WEIGHTS[f"{start}.position_embeddings.weight"][: len(ids)]
    )
    x = normalised(x, f"{start}.LayerNorm")
    for layer in (f"distilbert.transformer.layer.{number}" for number in range(LAYERS)):
        q, k, v = (
            linear(x, f"{layer}.attention.{part}_lin").reshape(len(ids), HEADS, -1).swapaxes(0, 1)
            for part in "qkv"
        )
        mixed = (
            (softmax(q @ k.swapaxes(1, 2) / q.shape[2] ** 0.5, axis=2) @ v).swapaxes(0, 1).reshape(x.shape)
        )
        x = normalised(x + linear(mixed, f"{layer}.attention.out_lin"), f"{layer}.sa_layer_norm")
        hidden = linear(x, f"{layer}.ffn.lin1")
        x = normalised(
            x + linear(hidden * (1 + erf(hidden / 2**0.5)) / 2, f"{layer}.ffn.lin2"),
            f"{layer}.output_layer_norm",
        )
    scores = softmax(linear(np.maximum(linear(x[0], "pre_classifier"), 0), "classifier"))
    return [{"label": label, "score": float(score)} for label, score in zip(LABELS, scores, strict=True)]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        texts = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["inputs"]
        reply = json.dumps([classify(text) for text in texts]).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)


if __name__ == "__main__":
    server = HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler)
    print(f"http://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()
