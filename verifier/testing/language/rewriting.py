"""Rewrites texts, keeps the rewrites that pass every check, and records why the others were dropped."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from typing import Literal, NamedTuple

import numpy as np

from verifier.testing.language.models import resources

Fate = Literal["ineligible", "skipped", "pruned", "tested"]
"""What became of a text: nothing to rewrite, no safe rule, every rewrite failed a check, or some were kept."""

Translate = Callable[[Sequence[str], str, str], Sequence[Sequence[str]]]
"""A function of texts, a source language and a target language that returns a few translations of each text."""

_RULES = ("parser", "wordnet", resources.LANGUAGE_MODEL)
REWRITERS: Mapping[str, Sequence[str]] = {
    "typo": (),
    "noise": (),
    "adjective": _RULES,
    "tense": _RULES,
    "voice": _RULES,
    "paraphrase": (*_RULES, resources.SIMILARITY),
}
"""The resources that each rewriter needs. A rewriter is a module of `rewriters` with a function `rewrite`."""


class Source(NamedTuple):
    text: str
    keep: Sequence[str] = ()
    """The substrings of the text that a rewrite must leave unchanged."""

    def is_kept_in(self, rewrite: str) -> bool:
        return all(_count(part, rewrite) == _count(part, self.text) and part in rewrite for part in self.keep)


class Rewritten(NamedTuple):
    fate: Fate
    texts: Sequence[str] = ()


@dataclass(frozen=True, kw_only=True)
class Settings:
    rng: np.random.Generator
    level: int = 1
    variants: int = 3
    vocabulary: Collection[str] = ()
    """Real words, in lower case, which a typo must not produce."""
    where: resources.Resources = field(default_factory=lambda: resources.Resources.of(None))
    languages: Sequence[str] = ()
    translators: tuple[Translate, Translate] | None = None
    """The translator from English, and the translator back into English."""


def rewrite(name: str, sources: Sequence[Source], settings: Settings) -> list[Rewritten]:
    """Rewrite each text with the named rewriter. No rewrite equals its text."""
    module = import_module(f"verifier.testing.language.rewriters.{name}")
    return list(module.rewrite(sources, settings))


def outcome(source: Source, texts: Sequence[str], most: int) -> Rewritten:
    """Return up to `most` distinct rewrites that differ from the source and keep its protected substrings."""
    kept = [each for each in dict.fromkeys(texts) if each != source.text and source.is_kept_in(each)]
    return Rewritten("tested", kept[:most]) if kept else Rewritten("pruned")


def _count(part: str, text: str) -> int:
    return len(re.findall(rf"(?<!\w){re.escape(part)}(?!\w)", text))
