"""Paraphrases a text by back-translation. If a translation changes the meaning, only its safe edits are applied."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice, product

from verifier.testing.language.alignment import safe_changes, says_the_same
from verifier.testing.language.checking import LONGEST, Proposals, checked, is_english
from verifier.testing.language.meaning import words_of
from verifier.testing.language.models.toolkit import Toolkit, toolkit
from verifier.testing.language.rewriting import Rewritten, Settings, Source
from verifier.testing.language.splices import Splice, spliced

_MOST_LOSS = 5.0
_MOST_WORDS, _MOST_SENTENCES, _ALTERNATIVES = 60, 3, 2
_RANKS = 3
_SENTENCE = re.compile(r"\S.*?(?:[.!?](?=\s+[A-Z])|\S(?=\s*\Z))", re.DOTALL)


def rewrite(sources: Sequence[Source], settings: Settings) -> list[Rewritten]:
    """Paraphrase each text one sentence at a time, since a translator drops parts of a longer text."""
    places = {text: _sentences(text) for text, _ in sources if _is_sentence(text)}
    found = _paraphrases([each.text for own in places.values() for each in own], settings)
    proposals: list[Proposals] = []
    for text, _ in sources:
        groups = [
            [spliced(text, [place._replace(text=each)]) for each in group]
            for place in places.get(text, ())
            for group in found[place.text]
        ]
        # An empty group stands for translations that were all refused.
        proposals.append(sorted(groups, key=lambda group: not group) if text in places else None)
    return checked(sources, proposals, _MOST_LOSS, settings)


def _sentences(text: str) -> list[Splice]:
    matches = _SENTENCE.finditer(text if len(text) <= LONGEST else "")
    parts = (Splice(*found.span(), found[0]) for found in matches)
    usable = [each for each in parts if _is_sentence(each.text) and len(each.text.split()) <= _MOST_WORDS]
    return usable[:_MOST_SENTENCES]


def _paraphrases(sentences: Sequence[str], settings: Settings) -> dict[str, list[list[str]]]:
    """Return each sentence's paraphrases, grouped by the intermediate translation that they came from."""
    assert settings.translators is not None
    tools, (out, back) = toolkit(settings.where), settings.translators
    found: dict[str, list[list[str]]] = {each: [] for each in sentences}
    if not found:
        return found
    pivots = {language: out(list(found), "English", language) for language in settings.languages}
    for rank, language in product(range(_RANKS), settings.languages):
        ranked = zip(found, pivots[language], strict=True)
        left = {
            text: each[rank] for text, each in ranked if rank < len(each) and not (rank and any(found[text]))
        }
        returns = back(list(left.values()), language, "English") if left else ()
        for text, returned in zip(left, returns, strict=True):
            taken = [words_of(each) for group in ([text], *found[text]) for each in group]
            new = (each for each in _usable(text, returned, tools) if words_of(each) not in taken)
            found[text].append(list(dict.fromkeys(islice(new, _ALTERNATIVES))))
    return found


def _usable(sentence: str, returned: Sequence[str], tools: Toolkit) -> Iterator[str]:
    doc = tools.parse(sentence)
    if "?" not in sentence:  # a translator puts in the mark that the writer left out
        returned = [each.removesuffix("?") for each in returned]
    others = [tools.parse(each) for each in returned if is_english(each) and len(each) <= LONGEST]
    yield from (other.text for other in others if says_the_same(doc, other, tools))
    yield from (safe_changes(doc, other, tools) for other in others)


def _is_sentence(text: str) -> bool:
    return is_english(text) and len(text.split(maxsplit=1)) > 1
