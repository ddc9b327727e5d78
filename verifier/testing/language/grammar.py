"""Handles English agreement, verb forms and contractions on spaCy's tokens."""

from typing import Literal

from lemminflect import getAllLemmas, getInflection
from spacy.tokens import Span, Token

from verifier.testing.language.splices import Splice, cased

Person = Literal["I", "it", "they"]
"""The grammatical person and number of a subject, named by a pronoun that takes the same verb forms."""

SUBJECTS = ("nsubj", "nsubjpass", "expl", "csubj", "csubjpass")
AUXILIARIES = ("aux", "auxpass")
FINITE = ("VBZ", "VBP", "VBD", "MD")
NOT = ("n't", "n\u2019t", "nt")

_PLURAL = {"we", "us", "you", "they", "them", "these", "those", "both", "many", "few", "several", "people"}
_BE = {"I": ("am", "was"), "it": ("is", "was"), "they": ("are", "were")}
_PARTICIPLES = {
    "be": "been", "get": "got", "bear": "borne", "prove": "proved", "show": "shown", "wake": "woken",
}  # fmt: skip
_PARTITIVES = ("all", "some", "most", "lot", "lots", "any", "none", "half")


def child(token: Token, *relations: str) -> Token | None:
    return next((each for each in token.children if each.dep_ in relations), None)


def children(token: Token, *relations: str) -> list[Token]:
    return [each for each in token.children if each.dep_ in relations]


def next_or_last(token: Token) -> Token:
    return token.doc[min(token.i + 1, len(token.doc) - 1)]


def phrase(token: Token) -> Span:
    return token.doc[token.left_edge.i : token.right_edge.i + 1]


def verb_of(finite: Token) -> Token:
    """Return the main verb that an auxiliary belongs to ("eaten" for "has eaten"). Return any other verb unchanged."""
    return finite.head if finite.dep_ in AUXILIARIES else finite


def subject_of(verb: Token) -> Token | None:
    """Return a verb's subject. A conjoined verb without its own shares that of the verb before it."""
    own = child(verb, *SUBJECTS)
    return subject_of(verb.head) if own is None and verb.dep_ == "conj" else own


def person_of(noun: Token) -> Person:
    if noun.lower_ in ("who", "which", "that") and noun.head.dep_ == "relcl":
        return person_of(noun.head.head)
    if noun.dep_ == "expl" and (thing := child(noun.head, "attr")) is not None:
        return person_of(thing)
    if noun.lower_ in _PARTITIVES and (of := child(noun, "prep")):
        return person_of(whole) if (whole := child(of, "pobj")) is not None else "it"
    is_joined = child(noun, "conj") is not None and any(each.lower_ in ("and", "&") for each in noun.children)
    if is_joined or noun.tag_ in ("NNS", "NNPS") or noun.lower_ in _PLURAL:
        return "they"
    return "I" if noun.lower_ in ("i", "me") else "it"


def lemma_of(verb: Token) -> str:
    """Return a token's lemma, fixing spaCy's errors on contractions, such as reading "he's gone" as "he is gone"."""
    word = verb.lower_.lstrip("'\u2019")
    if word == "s":
        is_perfect = (verb.dep_ == "aux" and verb.head.tag_ == "VBN") or next_or_last(verb).lower_ == "been"
        return "have" if is_perfect else "be"
    if word == "d" and verb.head.tag_ in ("VBN", "VBD") and len(children(verb.head, *AUXILIARIES)) == 1:
        return "have"
    short = {"m": "be", "re": "be", "ve": "have", "ll": "will", "wo": "will", "ca": "can", "d": "would"}
    return short.get(word) or verb.lemma_.lower()


def is_verb(token: Token) -> bool:
    """Return whether a dictionary confirms that the token is a verb. spaCy tags misspelt words as verbs."""
    known = getAllLemmas(token.lower_)
    verbs = (*known.get("VERB", ()), *known.get("AUX", ()), "be", "have")
    return token.pos_ == "AUX" or lemma_of(token) in verbs


def finite(lemma: str, person: Person, *, past: bool) -> str:
    if lemma == "be":
        return _BE[person][past]
    if lemma in ("can", "will"):
        return {"can": "could", "will": "would"}[lemma] if past else lemma
    return str(getInflection(lemma, "VBD" if past else "VBZ")[0]) if past or person == "it" else lemma


def participle(lemma: str) -> str:
    return _PARTICIPLES.get(lemma) or str(getInflection(lemma, "VBN")[0])


def negated(auxiliary: str) -> str:
    return {"am": "am not", "will": "won't", "can": "can't"}.get(auxiliary, f"{auxiliary}n't")


def replaced(token: Token, new: str) -> Splice:
    """Return the edit that replaces a token, handling contractions: "it's" to "it was", "can't" to "couldn't"."""
    end, doc = token.idx + len(token), token.doc
    if not token.whitespace_ and token.i + 1 < len(doc) and doc[token.i + 1].lower_ in NOT:
        first, _, rest = new.partition(" ")
        new, end = f"{negated(first)} {rest}".strip(), end + len(doc[token.i + 1])
    is_attached = token.i > 0 and not doc[token.i - 1].whitespace_ and doc[token.i - 1].text[-1].isalnum()
    return Splice(token.idx, end, f" {new}" if is_attached else cased(new, token.text))


def after(token: Token, words: str) -> Splice:
    end = token.idx + len(token)
    return Splice(end, end, f" {words}")


def is_inverted(finite_verb: Token) -> bool:
    subject = child(verb_of(finite_verb), *SUBJECTS)
    return subject is not None and subject.i > finite_verb.i


def following(auxiliary: str, lemma: str) -> str:
    """Return the form that a verb takes after this auxiliary in an active clause."""
    if auxiliary == "be":
        return str(getInflection(lemma, "VBG")[0])
    return participle(lemma) if auxiliary == "have" else lemma


def substituted(old: Token, word: str) -> list[Splice]:
    """Return the splices that replace a word and make a preceding "a" or "an" agree with it."""
    splices = [Splice(old.idx, old.idx + len(old), cased(word, old.text))]
    if old.i and (article := old.nbor(-1)).lower_ in ("a", "an"):
        sounds_like_you = word.startswith(("use", "usu", "uniq", "eu"))
        new = "an" if word.startswith((*"aeiou", "honest")) and not sounds_like_you else "a"
        splices.append(Splice(article.idx, article.idx + len(article), cased(new, article.text)))
    return splices


def inflected_like(word: Token, model: Token) -> str | None:
    if word.tag_ == model.tag_:
        return word.lower_
    forms = getInflection(lemma_of(word), model.tag_, inflect_oov=False) if word.pos_ == "VERB" else ()
    return str(forms[0]) if forms else None


def is_quoted(token: Token) -> bool:
    """Return whether the token is inside quotation marks, or between capitalised words as in a title."""
    beside = [token.doc[place] for place in (token.i - 1, token.i + 1) if 0 <= place < len(token.doc)]
    is_title = len(beside) == 2 and all(
        each.is_title and not each.is_sent_start and each.text != "I" for each in beside
    )
    return is_title or sum(map(token.doc.text[: token.idx].count, '"\u201c\u201d')) % 2 == 1
