"""Checks that a rewrite keeps the words that carry meaning. A language model's fluency score misses a lost "not"."""

import re
from collections import Counter
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from spacy.tokens import Doc

NEGATION = re.compile(
    r"not|no|never|none|nothing|nobody|nowhere|neither|nor|without|hardly|barely|scarcely|cannot|\w+n['\u2019]t"
    r"|(ca|wo|do|does|did|is|are|was|were|has|have|had|could|would|should|ai)nt",
    re.IGNORECASE,
)
_WORD = re.compile(r"\w+(?:'\w+)?")
_NUMBER = re.compile(r"\d+(?:[.,:]\d+)*|[$€£¥%]")
_COUNTS = {
    "zero", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve",
    "twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety", "hundred", "thousand",
    "million", "twice", "half",
}  # fmt: skip
_NAMED = ("PERSON", "ORG", "GPE", "LOC", "PRODUCT", "NORP", "FAC", "WORK_OF_ART")
_CHARGED = 1.0  # a valence from which a word is clearly good or bad


def words_of(text: str) -> list[str]:
    return _WORD.findall(text.lower().replace("\u2019", "'"))


def lost(doc: "Doc", rewrite: str, valences: Mapping[str, float]) -> str | None:
    """Name what the rewrite fails to keep (negation, numbers, sentence type, names or polarity), or return None."""
    measures: dict[str, Callable[[str], object]] = {
        "negation": lambda text: sum(bool(NEGATION.fullmatch(word)) for word in words_of(text)),
        "numbers": lambda text: Counter(_NUMBER.findall(text) + [w for w in words_of(text) if w in _COUNTS]),
        "sentence type": lambda text: "?" in text,
    }
    for name, measure in measures.items():
        if measure(doc.text) != measure(rewrite):
            return name
    if not _names(doc) <= set(words_of(rewrite)):
        return "names"
    return "polarity" if _turns(words_of(doc.text), words_of(rewrite), valences) else None


def _names(doc: "Doc") -> set[str]:
    """Return the words of proper names. A sentence's first word counts only if it is tagged as a named entity."""
    nouns = (token for token in doc if token.pos_ == "PROPN")
    named = (each for each in nouns if each.ent_type_ in _NAMED or not (each.is_lower or each.is_sent_start))
    return {token.lower_ for token in named} & set(words_of(doc.text))


def _turns(old: list[str], new: list[str], valences: Mapping[str, float]) -> bool:
    """Return whether the removed words and the added words have clearly opposite sentiment."""
    gone, come = (
        sum(valences.get(word, 0) for word in (Counter(one) - Counter(other)).elements())
        for one, other in ((old, new), (new, old))
    )
    return gone * come < 0 and max(abs(gone), abs(come)) >= _CHARGED
