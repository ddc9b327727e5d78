"""Loads each language resource when it is first needed, and shares it between all threads."""

import threading
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, TypeVar

import spacy
from spacy.tokens import Doc
from vaderSentiment.vaderSentiment import SentimentIntensityAnalyzer

from verifier.testing.language.models import neural, resources
from verifier.testing.language.models.wordnet import WordNet

Loaded = TypeVar("Loaded")


class Toolkit:
    def __init__(self, where: resources.Resources) -> None:
        self._where, self._lock = where, threading.RLock()
        self._loaded: dict[str, Any] = {}
        self._parsed = lru_cache(4096)(lambda text: self._get("parser", spacy.load)(text))
        self.valences: dict[str, float] = SentimentIntensityAnalyzer().lexicon
        """VADER's sentiment score of each word, from -4 for the most negative to 4 for the most positive."""

    def parse(self, text: str) -> Doc:
        with self._lock:
            doc: Doc = self._parsed(text)
        return doc

    @property
    def wordnet(self) -> WordNet:
        return self._get("wordnet", WordNet)

    def losses(self, pairs: Sequence[tuple[str, str]]) -> list[float]:
        return self._get(resources.LANGUAGE_MODEL, neural.LanguageModel).losses(pairs) if pairs else []

    def similarity(self, one: str, other: str) -> float:
        return self._get(resources.SIMILARITY, neural.Embedding).similarity(one, other)

    def translator(self, name: str) -> neural.Translator:
        return self._get(name, neural.Translator)

    def _get(self, name: str, load: Callable[[Path], Loaded]) -> Loaded:
        with self._lock:
            if name not in self._loaded:
                self._loaded[name] = load(self._where.path(name))
        found: Loaded = self._loaded[name]
        return found


_MAKING, _made = threading.Lock(), cache(Toolkit)


def toolkit(where: resources.Resources) -> Toolkit:
    with _MAKING:
        return _made(where)
