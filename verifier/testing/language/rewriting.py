"""Rewrites texts, keeps the rewrites that pass every check, and records why the others were dropped."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from typing import Literal, NamedTuple

import numpy as np

from verifier.testing.language.models import resources

Fate = Literal["ineligible", "skipped", "pruned", "tested"]
"""A text lacks the construction; has it, but no rule is safe; gave only rewrites that a check refused; or gave some."""

Translate = Callable[[Sequence[str], str, str], Sequence[Sequence[str]]]
"""From texts, their language and the one that is wanted, to a few translations of each."""

_RULES = ("parser", "wordnet", resources.LANGUAGE_MODEL)
REWRITERS: Mapping[str, Sequence[str]] = {
    "typo": (),
    "noise": (),
    "adjective": _RULES,
    "tense": _RULES,
    "voice": _RULES,
    "paraphrase": (*_RULES, resources.SIMILARITY),
}
"""Each is a module of `rewriters` with a function `rewrite`, and needs these resources."""


class Source(NamedTuple):
    text: str
    keep: Sequence[str] = ()
    """Parts of it that must stay as they are."""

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
    """Out of English, and back."""


def rewrite(name: str, sources: Sequence[Source], settings: Settings) -> list[Rewritten]:
    """Rewrites each text with the named rewriter. No rewrite equals its text."""
    module = import_module(f"verifier.testing.language.rewriters.{name}")
    return list(module.rewrite(sources, settings))


def outcome(source: Source, texts: Sequence[str], most: int) -> Rewritten:
    """For a text that had proposals, of which these are left."""
    kept = [each for each in dict.fromkeys(texts) if each != source.text and source.is_kept_in(each)]
    return Rewritten("tested", kept[:most]) if kept else Rewritten("pruned")


def _count(part: str, text: str) -> int:
    return len(re.findall(rf"(?<!\w){re.escape(part)}(?!\w)", text))
