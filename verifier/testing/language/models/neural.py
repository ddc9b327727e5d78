"""Runs a language model, a sentence embedding model and translation models on the CPU."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import ctranslate2
import numpy as np
import psutil
from tokenizers import Tokenizer

from frontends.ir import Array
from frontends.onnx.black_box import BlackBox
from verifier.testing.language.differences import shared

_CORES = psutil.cpu_count(logical=False) or 1
_START = "<|endoftext|>"
_BEFORE, _AFTER = 8, 3  # tokens scored around a change, which barely affects the likelihood of others
_BATCH_TOKENS, _BATCH = 512, 16


def _tokenizer(folder: Path) -> Tokenizer:
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(512)
    return tokenizer


class LanguageModel:
    def __init__(self, folder: Path) -> None:
        self._tokenizer = _tokenizer(folder)
        self._model = ctranslate2.Generator(str(folder), inter_threads=_CORES, intra_threads=1)

    def losses(self, pairs: Sequence[tuple[str, str]]) -> list[float]:
        """Return, for each text and its rewrite, how much less likely the rewrite is, in nats."""
        windows = [self._windows(*pair) for pair in pairs]
        different = list(dict.fromkeys(window for pair in windows for window in pair))
        results = self._model.score_batch(
            [[_START, *window] for window in different], max_batch_size=_BATCH_TOKENS, batch_type="tokens"
        )
        scores = {window: sum(result.log_probs) for window, result in zip(different, results, strict=True)}
        return [scores[old] - scores[new] for old, new in windows]

    def _windows(self, text: str, rewrite: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
        old, new = (self._tokenizer.encode(each).tokens for each in (text, rewrite))
        head = shared(old, new)
        tail = shared(old[head:][::-1], new[head:][::-1])
        start, cut = max(head - _BEFORE, 0), max(tail - _AFTER, 0)
        return tuple(old[start : len(old) - cut]), tuple(new[start : len(new) - cut])


class Embedding:
    def __init__(self, folder: Path) -> None:
        self._tokenizer, self._model = _tokenizer(folder), BlackBox(str(folder / "model.onnx"))
        self._vector = lru_cache(1024)(self._embedded)

    def similarity(self, one: str, other: str) -> float:
        """Return the cosine similarity of the two texts' mean token embeddings."""
        return float(self._vector(one) @ self._vector(other))

    def _embedded(self, text: str) -> Array:
        ids = np.array([self._tokenizer.encode(text).ids])
        feeds = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        vectors = self._model.run([feeds[inlet.name] for inlet in self._model.inlets])[self._model.outputs[0]]
        mean: Array = np.reshape(vectors, (ids.size, -1)).mean(axis=0)
        return mean / float(np.linalg.norm(mean))


class Translator:
    def __init__(self, folder: Path) -> None:
        self._tokenizer = _tokenizer(folder)
        self._model = ctranslate2.Translator(str(folder), inter_threads=_CORES, intra_threads=1)

    def __call__(self, prompts: Sequence[str], count: int) -> list[list[str]]:
        """Return the `count` likeliest translations of each prompt."""
        tokens = [self._tokenizer.encode(prompt).tokens for prompt in prompts]
        results = self._model.translate_batch(
            tokens,
            beam_size=max(count, 2),
            num_hypotheses=count,
            max_batch_size=_BATCH,
            max_decoding_length=2 * max(map(len, tokens), default=0) + 8,
        )
        return [list(map(self._text, result.hypotheses)) for result in results]

    def _text(self, tokens: Sequence[str]) -> str:
        numbers = map(self._tokenizer.token_to_id, tokens)
        return str(self._tokenizer.decode([number for number in numbers if number is not None]))
