"""Finds the clauses whose voice can change: active ones with an object, and passive ones with a "by" phrase."""

from typing import NamedTuple

from spacy.tokens import Span, Token

from verifier.testing.language import grammar
from verifier.testing.language.grammar import child, children, lemma_of, phrase

_NO_PASSIVE = {
    "be", "have", "get", "lack", "cost", "fit", "suit", "resemble", "mean", "become", "weigh", "last",
    "equal", "seem", "let", "suck", "want", "contain", "own", "possess", "deserve", "miss",
}  # fmt: skip
OBJECTIVE = {"i": "me", "we": "us", "he": "him", "she": "her", "they": "them"}
NOMINATIVE = {"me": "I", "us": "we", "him": "he", "her": "she", "them": "they"}
CAUSATIVE = ("help", "let", "make", "watch", "hear")
FOR_A_PURPOSE = (
    "use", "make", "charge", "pay", "take", "choose", "recommend", "blame", "thank", "contact", "call", "ask",
)  # fmt: skip
"""After these verbs, a phrase with "for", "of" or "about" belongs to the verb and not to its object."""
MODALS = ("can", "will", "would", "could", "should", "must", "may", "might", "shall")


class Clause(NamedTuple):
    verb: Token
    subject: Span
    other: Span
    """The object, or the agent of a passive."""
    chain: list[Token]
    """The auxiliaries and adverbs, in order."""
    span: Span
    """The tokens from the first to the last part of the clause."""

    @property
    def auxiliaries(self) -> list[Token]:
        return [each for each in self.chain if each.dep_ in grammar.AUXILIARIES]

    @property
    def is_fronted(self) -> bool:
        """Whether the object precedes the subject, as in "which cards do you take" and "the fee that I paid"."""
        return self.other.start < self.subject.start

    @property
    def is_passive(self) -> bool:
        return self.subject.root.dep_ == "nsubjpass"


def roles_of(verb: Token) -> tuple[Token, Token] | None:
    """Return a finite verb's subject and its first object (in the passive, its agent), or None if one is missing."""
    first = next(iter(children(verb, *grammar.AUXILIARIES)), verb)
    is_bare = first == verb and verb.dep_ == "ccomp" and lemma_of(verb.head) in CAUSATIVE
    if verb.pos_ != "VERB" or lemma_of(verb) in _NO_PASSIVE or first.tag_ not in grammar.FINITE or is_bare:
        return None
    subject, other = child(verb, "nsubj"), child(verb, "dobj")
    if other is not None and (given := child(verb, "dative")) is not None and verb.i < given.i < other.i:
        other = given
    if (by := child(verb, "agent")) is not None:
        subject, other = child(verb, "nsubjpass"), child(by, "pobj")
    return None if subject is None or other is None or other.pos_ in ("ADJ", "ADV") else (subject, other)


def clause_of(verb: Token, subject: Token, other: Token) -> Clause | None:
    """Build the Clause, or return None unless its parts are adjacent and in the usual order."""
    moved = phrase(other)
    # The parser often attaches to the verb what belongs to the object, as in "find the code for my card".
    for each in children(verb, "prep") if other.dep_ == "dobj" and other.pos_ == "NOUN" else ():
        follows = each.i == moved.end > verb.i and each.lower_ in ("for", "of", "about")
        if follows and _is_thing(child(each, "pobj")) and lemma_of(verb) not in FOR_A_PURPOSE:
            moved = verb.doc[moved.start : each.right_edge.i + 1]
    start = min(each.left_edge.i for each in (subject, other, *children(verb, *grammar.AUXILIARIES)))
    chain = [each for each in children(verb, "aux", "auxpass", "neg", "advmod") if start <= each.i < verb.i]
    kept = [each for thing in children(verb, "dobj") if other.dep_ == "dative" for each in thing.subtree]
    parts = {verb, *chain, *subject.subtree, *moved, *kept, *children(verb, "prt", "agent")}
    end = max(each.i for each in parts) + 1
    if verb.i < subject.i or len(parts) != end - start or min(each.i for each in parts) != start:
        return None
    if subject.i < other.i < verb.i or any(each.left_edge != each.right_edge for each in chain):
        return None
    return Clause(verb, phrase(subject), moved, chain, verb.doc[start:end])


def _is_thing(noun: Token | None) -> bool:
    return noun is not None and noun.pos_ != "PRON" and noun.ent_type_ not in ("DATE", "TIME", "MONEY")


def trailing_of(clause: Clause) -> Span:
    """Return the words that go before "by ..." in the passive: a second object, or a phrase like "to a friend"."""
    start = clause.other.end if clause.other.root.dep_ == "dative" else clause.span.end
    end = clause.span.end
    phrases = [each for each in children(clause.verb, "advmod", "prep") if each.i >= end]
    for each in () if clause.is_passive else phrases:
        part = phrase(each)
        is_broken = any(word.is_punct or word.is_space or word.pos_ in ("VERB", "AUX") for word in part)
        stays_last = each.lower_ in ("by", "too", "though", "yet", "please", "since")
        if part.start == end and len(part) <= 6 and not (is_broken or stays_last):
            end = part.end
        elif each.dep_ == "prep" and phrases[0].dep_ == "prep":
            end = clause.span.end
            break
    return clause.verb.doc[start:end]
