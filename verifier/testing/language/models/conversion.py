"""Converts the safetensors of a GPT-2 or T5 model for CTranslate2, whose own converter would need torch."""

import json
import shutil
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from ctranslate2 import specs
from safetensors import SafetensorError
from safetensors.numpy import load_file
from tokenizers import Tokenizer

from frontends.errors import InputError
from frontends.ir import Array
from verifier.testing.language.models.downloads import DownloadError

Weights = Mapping[str, Array]


def convert(name: str, file: Callable[[str], Path], folder: Path) -> None:
    """Convert a model and save it in `folder`. `file` maps the name of one of the model's files to its path."""
    try:
        config = json.loads(file("config.json").read_text())
        if (kind := config.get("model_type")) not in _KINDS:
            raise InputError(
                f"{name} is a {kind} model, and only T5 models are converted; give a Python function that runs it"
            )
        shutil.copyfile(file("tokenizer.json"), folder / "tokenizer.json")
        known = Tokenizer.from_file(str(folder / "tokenizer.json")).id_to_token
        tokens = [known(number) or f"<unused {number}>" for number in range(config["vocab_size"])]
        make, quantization = _KINDS[kind]
        spec = make(config, _weights(file), tokens)
    except (FileNotFoundError, KeyError, json.JSONDecodeError, SafetensorError, TypeError) as error:
        raise InputError(
            f"{name} cannot be read ({error}); give a model with config.json, tokenizer.json and safetensors"
        ) from None
    spec.validate()
    spec.optimize(quantization)
    spec.save(str(folder))


def _weights(file: Callable[[str], Path]) -> Weights:
    try:
        return dict(load_file(file("model.safetensors")))
    except (FileNotFoundError, DownloadError):
        with suppress(FileNotFoundError, DownloadError):
            parts = set(json.loads(file("model.safetensors.index.json").read_text())["weight_map"].values())
            return {name: each for part in parts for name, each in load_file(file(part)).items()}
        raise


def _gpt2(config: Mapping[str, Any], stored: Weights, tokens: list[str]) -> Any:
    weights = {name.removeprefix("transformer."): each for name, each in stored.items()}

    def norm(spec: Any, name: str) -> None:
        spec.gamma, spec.beta = weights[f"{name}.weight"], weights[f"{name}.bias"]

    def linear(spec: Any, name: str) -> None:
        spec.weight, spec.bias = np.ascontiguousarray(weights[f"{name}.weight"].T), weights[f"{name}.bias"]

    spec = specs.TransformerDecoderModelSpec.from_config(
        config["n_layer"], config["n_head"], pre_norm=True, activation=specs.Activation.GELUTanh
    )
    decoder = spec.decoder
    decoder.scale_embeddings = False
    decoder.embeddings.weight = decoder.projection.weight = weights["wte.weight"]
    decoder.position_encodings.encodings = weights["wpe.weight"]
    norm(decoder.layer_norm, "ln_f")
    for number, layer in enumerate(decoder.layer):
        norm(layer.self_attention.layer_norm, f"h.{number}.ln_1")
        linear(layer.self_attention.linear[0], f"h.{number}.attn.c_attn")
        linear(layer.self_attention.linear[1], f"h.{number}.attn.c_proj")
        norm(layer.ffn.layer_norm, f"h.{number}.ln_2")
        linear(layer.ffn.linear_0, f"h.{number}.mlp.c_fc")
        linear(layer.ffn.linear_1, f"h.{number}.mlp.c_proj")
    spec.register_vocabulary(tokens)
    spec.config.bos_token = spec.config.eos_token = spec.config.unk_token = tokens[config["eos_token_id"]]
    return spec


def _t5(config: Mapping[str, Any], weights: Weights, tokens: list[str]) -> Any:
    is_gated = config.get("feed_forward_proj", "relu").startswith("gated")
    spec = specs.TransformerSpec.from_config(
        (config["num_layers"], config.get("num_decoder_layers") or config["num_layers"]),
        config["num_heads"],
        pre_norm=True,
        activation=specs.Activation.GELUTanh if is_gated else specs.Activation.RELU,
        ffn_glu=is_gated,
        relative_attention_bias=True,
        rms_norm=True,
    )
    shared = weights["shared.weight" if "shared.weight" in weights else "decoder.embed_tokens.weight"]
    spec.encoder.embeddings[0].weight = spec.decoder.embeddings.weight = shared
    is_tied = config.get("tie_word_embeddings", True)
    spec.decoder.projection.weight = shared if is_tied else weights["lm_head.weight"]
    if is_tied:
        spec.decoder.scale_outputs = config["d_model"] ** -0.5
    for side in ("encoder", "decoder"):
        _t5_stack(getattr(spec, side), side, weights, config.get("relative_attention_max_distance", 128))
    spec.register_source_vocabulary(tokens)
    spec.register_target_vocabulary(tokens)
    spec.config.bos_token = spec.config.decoder_start_token = tokens[config["decoder_start_token_id"]]
    spec.config.eos_token, spec.config.unk_token = tokens[config["eos_token_id"]], "<unk>"
    return spec


def _t5_stack(stack: Any, side: str, weights: Weights, distance: int) -> None:
    def attend(spec: Any, layer: str, kind: str, groups: list[str]) -> None:
        spec.queries_scale, spec.layer_norm.gamma = 1.0, weights[f"{layer}.layer_norm.weight"]
        for linear, group in zip(spec.linear, groups, strict=True):
            linear.weight = np.concatenate([weights[f"{layer}.{kind}.{letter}.weight"] for letter in group])

    stack.scale_embeddings, stack.layer_norm.gamma = False, weights[f"{side}.final_layer_norm.weight"]
    bias = weights[f"{side}.block.0.layer.0.SelfAttention.relative_attention_bias.weight"]
    for number, layer in enumerate(stack.layer):
        block = f"{side}.block.{number}.layer"
        attend(layer.self_attention, f"{block}.0", "SelfAttention", ["qkv", "o"])
        layer.self_attention.relative_attention_bias = bias
        layer.self_attention.relative_attention_max_distance = np.int32(distance)
        if side == "decoder":
            attend(layer.attention, f"{block}.1", "EncDecAttention", ["q", "kv", "o"])
        last = f"{block}.{1 + (side == 'decoder')}"
        layer.ffn.layer_norm.gamma = weights[f"{last}.layer_norm.weight"]
        is_gated = hasattr(layer.ffn, "linear_0_noact")
        names = {"linear_0": "wi_0", "linear_0_noact": "wi_1"} if is_gated else {"linear_0": "wi"}
        for part, name in (names | {"linear_1": "wo"}).items():
            getattr(layer.ffn, part).weight = weights[f"{last}.DenseReluDense.{name}.weight"]


# GPT-2 is not quantised: its scores are compared to a fraction of a nat, which 8 bits do not preserve.
_KINDS = {"gpt2": (_gpt2, None), "t5": (_t5, "int8"), "mt5": (_t5, "int8")}
