"""Replaces one adjective by a synonym, taken from a built-in table of common words or else from WordNet."""

from collections.abc import Sequence
from functools import cache
from importlib.resources import files

from spacy.tokens import Doc, Token

from verifier.testing.language import grammar
from verifier.testing.language.checking import Proposals, by_rule
from verifier.testing.language.models.toolkit import Toolkit
from verifier.testing.language.models.wordnet import WordNet
from verifier.testing.language.rewriting import Rewritten, Settings, Source
from verifier.testing.language.splices import spliced

_MOST_LOSS = 8.0
_ALTERNATIVES, _FEW_SENSES = 2, 1
_COUNTING = {
    "many", "much", "few", "fewer", "little", "less", "least", "more", "most", "other", "same", "own", "last",
    "next", "first", "second", "third", "such", "several", "only",
}  # fmt: skip
_IN_IDIOMS = ("fan", "deal", "way", "time", "thing", "idea", "guy", "news", "day", "point", "sense", "world")
_SET_PHRASES = (
    "any good", "no good", "for good", "the odd", "whole new", "brand new", "for sure", "make sure", "and fast",
    "a real", "the poor", "good bye", "good morning", "good afternoon", "good evening", "good night",
    "good luck", "best price", "best prices", "best rate", "best deal",
)  # fmt: skip
_BEFORE_WRONG = {"go", "do", "get", "what", "something", "anything", "nothing", "there"}
_FIXED_ROLES = ("compound", "pobj", "advmod", "dobj")
_GOVERNED = ("with", "of", "about", "by", "from", "to", "at")
_DEGREES = {
    "very", "too", "extremely", "fairly", "rather", "how", "more", "less", "most", "highly", "as", "bit",
}  # fmt: skip
_UTMOST = {
    "great", "excellent", "superb", "terrific", "fantastic", "wonderful", "marvelous", "outstanding", "awful",
    "dreadful", "terrible", "horrible", "flawless", "ideal", "enormous", "huge", "tiny", "brand-new",
    "amazing", "astonishing", "essential",
}  # fmt: skip
"""Adjectives that cannot be graded: nothing is "very excellent", and "not excellent" says less than "not good"."""


def rewrite(sources: Sequence[Source], settings: Settings) -> list[Rewritten]:
    return by_rule(_propose, _MOST_LOSS, sources, settings)


def _propose(doc: Doc, tools: Toolkit) -> Proposals:
    words = (each for each in doc if each.pos_ == "ADJ" and each.is_alpha and each.lower_ not in _COUNTING)
    adjectives = [each for each in words if tools.wordnet.has(each.lemma_.lower(), "ADJ")]
    groups = []
    for each in adjectives:
        if not _is_fixed(each, tools.wordnet):
            alternatives = synonyms(each, tools.wordnet)[:_ALTERNATIVES]
            groups.append([spliced(doc.text, grammar.substituted(each, word)) for word in alternatives])
    return list(filter(None, groups)) if adjectives else None


def _is_fixed(adjective: Token, wordnet: WordNet) -> bool:
    """Return whether the adjective must stay, as in a name, an idiom, "well-made" or "high school"."""
    doc, place = adjective.doc, adjective.i
    beside = [doc[each] for each in (place - 1, place + 1) if 0 <= each < len(doc)]
    if any(each.text == "-" and not doc[min(each.i, place)].whitespace_ for each in beside):
        return True
    if (adjective.is_title and not adjective.is_sent_start) or adjective.dep_ in _FIXED_ROLES:
        return True
    if grammar.is_quoted(adjective) or sum(each.lower_ == adjective.lower_ for each in doc) > 1:
        return True
    before = {each.lower_ for each in adjective.lefts}
    is_narrowed = any(word.endswith("ally") for word in before - {"really", "totally"})
    if any(doc[start : start + 2].text.lower() in _SET_PHRASES for start in (max(place - 1, 0), place)):
        return True
    # "What is wrong" and "it went wrong" speak of trouble, not of a mistake.
    head = adjective.head.lemma_.lower()
    if adjective.lower_ == "wrong" and _BEFORE_WRONG & {
        head,
        *(each.lower_ for each in adjective.head.lefts),
    }:
        return True
    is_verb = adjective.dep_ == "conj" and adjective.head.pos_ != "ADJ"
    is_idiom = adjective.dep_ == "amod" and head in _IN_IDIOMS and adjective.tag_ == "JJ"
    if is_narrowed or is_verb or is_idiom:
        return True
    following = (each for each in beside if each.i > place)
    return any(wordnet.has(f"{adjective.lower_} {each.lemma_.lower()}", "NOUN") for each in following)


def synonyms(adjective: Token, wordnet: WordNet) -> list[str]:
    word, table, complement = adjective.lower_, _table(), _complement(adjective)
    before = adjective.nbor(-1).lower_ if adjective.i else ""
    if before == "as" or (before == "most" and word == "recent"):
        return []
    if adjective.dep_ == "amod" and adjective.head.i < adjective.i:
        return []
    if complement:
        words = table.get(f"{word} {complement}", [])
    elif word in table:
        words = table.get(f"{word} *" if adjective.dep_ == "amod" else f"* {word}", table[word])
    else:
        words = _of_first_sense(word, wordnet) if adjective.tag_ == "JJ" else []
    is_graded = before in _DEGREES
    is_graded |= any(each.dep_ == "neg" for each in adjective.head.children) and word not in _UTMOST
    present = {token.lower_ for token in adjective.sent}
    return [each for each in words if each not in present and not (is_graded and each in _UTMOST)]


def _complement(adjective: Token) -> str | None:
    """Return the preposition or "that" which the adjective governs, since a synonym may need a different one."""
    following = adjective.nbor() if adjective.i + 1 < len(adjective.doc) else None
    if following is not None and following.lower_ in _GOVERNED:
        return following.lower_
    has_clause = grammar.child(adjective, "ccomp") is not None
    return "that" if has_clause or (following is not None and following.lower_ == "that") else None


def _of_first_sense(word: str, wordnet: WordNet) -> list[str]:
    """Return an adjective's common synonyms, where both it and the synonym have exactly one sense in WordNet."""
    senses = wordnet.senses(word, "ADJ")
    if not 0 < len(senses) <= _FEW_SENSES:
        return []
    # A synonym with the same first four letters is usually a spelling variant.
    others = (each for each in senses[0].words if each[:4] != word[:4] and each.isalpha() and each.islower())
    same = (each for each in others if wordnet.senses(each, "ADJ") == senses[:1])
    return [each for each in same if wordnet.is_common(each, "ADJ")]


@cache
def _table() -> dict[str, list[str]]:
    lines = (files(__package__) / "adjectives.txt").read_text().splitlines()
    entries = (each.partition(":") for line in lines if not line.startswith("#") for each in line.split(";"))
    return {
        key.strip(): [word.strip() for word in words.split(",") if word.strip()] for key, _, words in entries
    }
