"""Writes a clause in the other voice."""

from itertools import pairwise

from spacy.tokens import Span, Token

from verifier.testing.language import grammar
from verifier.testing.language.grammar import child, children, lemma_of
from verifier.testing.language.rewriters.voice.clauses import (
    MODALS,
    NOMINATIVE,
    OBJECTIVE,
    Clause,
    trailing_of,
)
from verifier.testing.language.splices import Splice, cased

_MANNER = ("highly", "strongly", "fully", "thoroughly", "easily", "completely", "totally", "greatly")


def restated(clause: Clause) -> list[Splice]:
    """Repeat the subject before conjoined verbs: "I paid it and left" becomes "it was paid by me and I left"."""
    joined = (each for each in children(clause.verb, "conj") if child(each, *grammar.SUBJECTS) is None)
    starts = (each.left_edge.idx for each in joined)
    return [Splice(start, start, f"{_words(clause.subject, {})} ") for start in starts]


def turned(clause: Clause) -> Splice:
    verb, span = clause.verb, clause.span
    subject = _words(clause.other, NOMINATIVE)
    verbs = _verbs(clause, grammar.person_of(clause.other.root))
    first = next(iter(clause.auxiliaries), verb)
    adverbs = [each.lower_ for each in clause.chain if each.dep_ not in grammar.AUXILIARIES]
    if contracted := [each for each in adverbs if each in grammar.NOT]:
        adverbs.remove(contracted[0])
        verbs[0] = grammar.negated(verbs[0])
    if not clause.is_passive:
        verbs[-1] = " ".join([*(each for each in adverbs if each in _MANNER), verbs[-1]])
        adverbs = [each for each in adverbs if each not in _MANNER]
    if grammar.is_inverted(first) and not clause.is_fronted:
        words = [verbs[0], subject, *adverbs, *verbs[1:]]
    else:
        words = [subject, *verbs[:-1][:1], *adverbs, *verbs[len(verbs) > 1 :]]
    trailing = trailing_of(clause)
    words += [each.lower_ for each in children(verb, "prt")] + [trailing.text] * bool(len(trailing))
    words += ["by"] * (not clause.is_passive) + [_words(clause.subject, OBJECTIVE)]
    text = " ".join(words)
    is_attached = span.start > 0 and not span[0].nbor(-1).whitespace_ and span[0].nbor(-1).text[-1].isalnum()
    begins = _begins(span[0]) and span.text[0].isupper()
    text = " " * is_attached + (cased(text, "A") if begins else text)
    return Splice(span.start_char, (trailing or span).end_char, text)


def _verbs(clause: Clause, person: grammar.Person) -> list[str]:
    """Return the clause's auxiliaries and verb in the other voice, with the same tense, aspect and modal."""
    verb, auxiliaries = clause.verb, clause.auxiliaries
    first, lemmas = next(iter(auxiliaries), verb), list(map(lemma_of, auxiliaries))
    chain = [each for each in lemmas if each != "do"]
    if clause.is_passive:
        chain = chain[:-1]
        is_negated = any(each.lower_ in ("not", *grammar.NOT) for each in clause.chain)
        needs_do = is_negated or grammar.is_inverted(first)
        chain = [*(chain or ["do"] * needs_do), lemma_of(verb)]
        forms = [grammar.following(*pair) for pair in pairwise(chain)]
    else:
        chain.append("be")
        forms = [grammar.following(*pair) for pair in pairwise(chain)] + [grammar.participle(lemma_of(verb))]
    if lemmas[:1] and lemmas[0] in MODALS:
        return [first.lower_ if first.lower_ in MODALS else lemmas[0], *forms]
    return [grammar.finite(chain[0], person, past=first.tag_ in ("VBD", "MD")), *forms]


def _words(part: Span, pronouns: dict[str, str]) -> str:
    """Return a phrase's text with its pronouns in their new case, and without a sentence-initial capital."""
    heads = (part.root, *part.root.conjuncts)
    words = [
        pronouns.get(each.lower_, each.text) if each in heads and each.pos_ == "PRON" else each.text
        for each in part
    ]
    if _begins(part[0]) and part[0].pos_ != "PROPN" and words[0] != "I" and not words[0][1:].isupper():
        words[0] = words[0][0].lower() + words[0][1:]
    return "".join(word + each.whitespace_ for word, each in zip(words, part, strict=True)).rstrip()


def _begins(token: Token) -> bool:
    return all(each.is_punct or each.is_space for each in token.doc[token.sent.start : token.i])
