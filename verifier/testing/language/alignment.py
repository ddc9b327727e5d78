"""Compares a sentence with its back-translation: whether it says the same, and which of its changes are safe."""

from collections import Counter
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import product

from spacy.tokens import Doc, Span, Token

from verifier.testing.language import grammar
from verifier.testing.language.grammar import lemma_of
from verifier.testing.language.models.toolkit import Toolkit
from verifier.testing.language.models.wordnet import WordNet
from verifier.testing.language.rewriters import adjective
from verifier.testing.language.splices import Splice, cased, spliced

_LEAST_SIMILARITY, _LEAST_FOR_A_WORD = 0.85, 0.88
_CONTENT = ("NOUN", "PROPN", "VERB", "ADJ", "ADV")
_ALIKE = {
    each: group.partition("|")[0]
    for group in (
        "a|an", "this|that", "these|those", "what|which",
        "if|whether", "but|however", "to|into", "someone|somebody", "anyone|anybody", "hi|hello", "not|n't|nt",
        "be|'s|'m|'re", "have|'ve", "can|ca", "will|wo|'ll",
    )
    for each in group.split("|")
}  # fmt: skip
"""Maps each function word to a representative of the words that can replace it."""
_SPELT_OUT = {
    "n't": "not", "nt": "not", "'m": "am", "'re": "are", "'ve": "have", "'ll": "will", "'d": "would",
    "ca": "can", "wo": "will",
}  # fmt: skip
_PHRASES = [
    set(group.split("|"))
    for group in (
        "can i|may i|could i|am i able to", "i can|i am able to", "can you|could you", "need to|have to|must",
        "want to|would like to", "someone|somebody", "hi|hello", "very|really|extremely", "is there a|is there any",
        "how do i|how can i", "where do i|where can i", "what do i do|what should i do|what can i do", "ok|okay",
        "tell me|let me know", "help me|assist me", "a lot of|lots of", "maybe|perhaps", "at the moment|right now",
    )
]  # fmt: skip
_ADDED = {"of", "on", "for", "this"}
"""The words that a paraphrase of a full clause may add, as in "a limit on transfers" for "a transfer limit"."""


def says_the_same(doc: Doc, other: Doc, tools: Toolkit) -> bool:
    old, new = _small_words(doc), _small_words(other)
    is_clause = any(each.tag_ in grammar.FINITE for each in doc)
    may_move = bool({"of", "on", "for"} & set(new - old))
    allowed = _ADDED | ({"the", "a"} if may_move else set())
    if old - new or not set(new - old) <= (allowed if is_clause else set()) or _shape(doc) != _shape(other):
        return False
    order = _order(_content(doc), _content(other), tools.wordnet)
    if order is None or not (may_move or order == sorted(order)):
        return False
    return tools.similarity(doc.text, other.text) >= _LEAST_SIMILARITY


def safe_changes(doc: Doc, other: Doc, tools: Toolkit) -> str:
    """Return the text of `doc` with only those changes from its back-translation `other` that keep the meaning."""
    kept: list[Splice] = []
    for change in (*_synonyms(doc, other, tools), *_phrases(doc, other)):
        if all(one.end <= two.start or two.end <= one.start for one in kept for two in change):
            kept += change
    return spliced(doc.text, kept)


def _synonyms(doc: Doc, other: Doc, tools: Toolkit) -> Iterator[list[Splice]]:
    gone, come = (
        [each for each in _content(one) if not any(lemma_of(each) == lemma_of(word) for word in two)]
        for one, two in ((doc, other), (other, doc))
    )
    for old, new in product(gone, come):
        if _is_synonym(old, new, tools.wordnet) and (word := grammar.inflected_like(new, old)):
            change = grammar.substituted(old, word)
            if tools.similarity(doc.text, spliced(doc.text, change)) >= _LEAST_FOR_A_WORD:
                yield change


def _phrases(doc: Doc, other: Doc) -> Iterator[list[Splice]]:
    old, new = ([_plain(each) for each in parsed] for parsed in (doc, other))
    for kind, a, b, c, d in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        if kind != "equal" and (spans := _same_phrase(doc, other, (a, b, c, d))):
            was, now = spans
            like = was.text[0] if was[0].lower_ != "i" or not was.start else ""
            yield [Splice(was.start_char, was.end_char, cased(_lowered(now), like))]


def _plain(token: Token) -> str:
    return token.lower_.replace("\u2019", "'")


def _lowered(span: Span) -> str:
    return "".join(("I" if each.lower_ == "i" else each.lower_) + each.whitespace_ for each in span).rstrip()


def _is_content(token: Token) -> bool:
    return token.pos_ in _CONTENT and lemma_of(token) not in ("be", "do") and _plain(token) not in _ALIKE


def _content(doc: Doc) -> list[Token]:
    return list(filter(_is_content, doc))


def _small_words(doc: Doc) -> Counter[str]:
    small = (each for each in doc if not (_is_content(each) or each.is_punct or each.is_space))
    words = (
        lemma_of(each) if each.pos_ in ("AUX", "VERB") and each.tag_ != "MD" else _plain(each)
        for each in small
    )
    return Counter(_ALIKE.get(word, word) for word in words if word not in ("be", "do", "have"))


def _shape(doc: Doc) -> list[tuple[bool, bool, bool, bool]]:
    """Return, for each finite verb, whether it is past, passive, inverted as in a question, and third person."""
    return [
        (
            each.tag_ == "VBD" or (lemma_of(each) == "have" and each.dep_ == "aux"),
            grammar.child(grammar.verb_of(each), "auxpass") is not None,
            grammar.is_inverted(each),
            each.tag_ == "VBZ",
        )
        for each in doc
        if each.tag_ in grammar.FINITE
    ]


def _order(old: list[Token], new: list[Token], wordnet: WordNet) -> list[int] | None:
    """Return the index in `new` of each old word or its synonym, or None if the words do not pair up."""
    order: list[int] = []
    for token in old:
        fitting = (
            place
            for place, each in enumerate(new)
            if place not in order
            and (_is_same(token, each) or (token.tag_ == each.tag_ and _is_synonym(token, each, wordnet)))
        )
        if (place := next(fitting, None)) is None:
            return None
        order.append(place)
    return order if len(old) == len(new) else None


def _is_same(one: Token, other: Token) -> bool:
    is_same_verb = one.pos_ == "VERB" == other.pos_ and lemma_of(one) == lemma_of(other)
    return one.lower_ == other.lower_ or is_same_verb


def _is_synonym(one: Token, other: Token, wordnet: WordNet) -> bool:
    """Return whether `other`, which back-translation put in place of `one`, is a safe synonym by WordNet."""
    old, new, part = lemma_of(one), lemma_of(other), one.pos_
    is_free = grammar.child(one, "prt") is None and part != "PROPN" and one.is_alpha and other.is_alpha
    is_light = bool({old, new} & {"be", "have", "do", "make", "take", "go", "give", "become"})
    if not is_free or is_light or old == new or part != other.pos_ or grammar.is_quoted(one):
        return False
    if grammar.next_or_last(one).lower_ == "like" or (part == "VERB" and one.dep_ == "amod"):
        return False
    if part == "ADJ":
        return other.lower_ in adjective.synonyms(one, wordnet)
    is_rare = wordnet.has(new, part) and not wordnet.is_common(new, part)
    return part != "ADV" and not is_rare and wordnet.are_synonyms(old, new, part)


def _same_phrase(doc: Doc, other: Doc, ends: tuple[int, int, int, int]) -> tuple[Span, Span] | None:
    """Find equivalent phrases around a difference between two sentences, adding up to two tokens on each side."""
    a, b, c, d = ends
    for before, after in product(range(3), repeat=2):
        if before <= min(a, c) and b + after <= len(doc) and d + after <= len(other):
            spans = doc[a - before : b + after], other[c - before : d + after]
            phrases = {" ".join(map(_spelt_out, span)) for span in spans}
            are_whole = all(map(len, spans)) and all(map(_is_whole, spans))
            if are_whole and (len(phrases) == 1 or any(phrases <= each for each in _PHRASES)):
                return spans
    return None


def _spelt_out(token: Token) -> str:
    if _plain(token) in ("'s", "s") and token.pos_ in ("AUX", "VERB"):
        return "has" if lemma_of(token) == "have" else "is"
    return _SPELT_OUT.get(_plain(token), _plain(token))


def _is_whole(span: Span) -> bool:
    text = span.doc.text
    beside = text[max(span.start_char - 1, 0) : span.start_char] + text[span.end_char : span.end_char + 1]
    return not any(each.isalnum() or each in "'\u2019" for each in beside)
