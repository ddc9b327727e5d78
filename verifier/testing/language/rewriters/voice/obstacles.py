"""Finds why a clause's voice cannot be changed: its grammar, an idiom, or a doubtful parse."""

from itertools import pairwise

from spacy.tokens import Span, Token

from verifier.testing.language import grammar
from verifier.testing.language.grammar import child, children, lemma_of
from verifier.testing.language.meaning import NEGATION
from verifier.testing.language.models.wordnet import WordNet
from verifier.testing.language.rewriters.voice.clauses import (
    CAUSATIVE,
    FOR_A_PURPOSE,
    MODALS,
    OBJECTIVE,
    Clause,
    trailing_of,
)

_LONGEST = 12  # tokens of a phrase that is moved
_LIGHT = {
    "make", "take", "do", "give", "keep", "pay", "lose", "go", "come", "run", "work", "feel", "look", "hit",
    "put", "say", "mind", "turn",
}  # fmt: skip
"""Light verbs, which form idioms with a bare noun: "make sense" has no passive."""
_BOUND = {
    "any", "anything", "anyone", "anybody", "ever", "each", "every", "own", "another", "other", "much",
    "same",
}  # fmt: skip
"""Words that change or lose their meaning when they move to the other side of the verb."""
_OF_ONESELF = (
    "head", "hand", "eye", "face", "foot", "heart", "mind", "breath", "tooth", "ball", "way", "time",
)  # fmt: skip
_IMPERSONAL = (("you", "how do"), ("they", "do"), ("they", "how do"))
_SENDING = {
    "send", "transfer", "add", "give", "link", "move", "change", "convert", "exchange", "bring", "deliver", "pay",
    "recommend", "report", "return", "connect", "apply", "ship", "mail", "switch", "show", "charge", "attach",
}  # fmt: skip


def can_turn(clause: Clause, wordnet: WordNet) -> bool:
    return _is_safe(clause) and not (_is_idiom(clause, wordnet) or _is_misparsed(clause))


def _is_safe(clause: Clause) -> bool:
    verb, other = clause.verb, clause.other
    is_negated = any(each.dep_ == "neg" for each in clause.chain)
    if _is_leant_on(clause) or not (_is_simple(clause) and _is_movable(clause.subject, is_negated=True)):
        return False
    if clause.is_fronted:
        return _asks_simply(clause)
    if verb.dep_ == "relcl" or not _is_movable(other, is_negated=is_negated):
        return False
    if clause.is_passive:
        return other.root.ent_type_ not in ("DATE", "TIME") and child(verb, "dobj") is None
    return not _is_set_phrase(clause)


def _is_simple(clause: Clause) -> bool:
    verb, chain = clause.verb, clause.chain
    are_auxiliaries = all(lemma_of(each) in ("be", "have", "do", *MODALS) for each in clause.auxiliaries)
    if not (grammar.is_verb(verb) and are_auxiliaries):
        return False
    if not all(_stands_alone(each, clause) for each in children(verb, "conj", "advcl", "xcomp")):
        return False
    has_more = children(verb, "oprd", "acomp") or any(each.i > verb.i for each in children(verb, "ccomp"))
    has_two = len(children(verb, "dobj", "dative")) > 1 + (clause.other.root.dep_ == "dative")
    has_two |= clause.other.root.dep_ == "dative" and child(verb, "prt") is not None
    dangles = any(child(each, "pobj") is None for each in children(verb, "prep"))
    is_split = sum(each.dep_ not in grammar.AUXILIARIES for each in chain) > 1 and chain[0].dep_ == "advmod"
    lemma = lemma_of(verb)
    hides_tense = not clause.auxiliaries and verb.lower_ == grammar.finite(lemma, "it", past=True) == lemma
    is_ongoing = verb.tag_ == "VBG" and len(clause.auxiliaries) != 1
    following = verb.doc[trailing_of(clause).end :][:1]
    runs_on = verb.dep_ != "relcl" and any(
        each.pos_ in ("NOUN", "PROPN", "ADJ", "VERB")
        and not (each.is_sent_start or each.ent_type_ or each.lower_ == "using")
        for each in following
    )
    return not (has_more or has_two or dangles or is_split or is_ongoing or hides_tense or runs_on)


def _is_leant_on(clause: Clause) -> bool:
    """Return whether a change of voice would break the words after the clause, as in "... and I didn't"."""
    verb, rest = clause.verb, clause.verb.doc[trailing_of(clause).end :]
    echoes = any(
        (lemma_of(each) == "do" or each.tag_ == "MD") and each.dep_ != "aux" and child(each, "dobj") is None
        for each in rest
    )
    following = rest[0].lower_ if len(rest) else ""
    is_cut = following in ("up", "off", "out") or (following in ("and", "or") and child(verb, "conj") is None)
    bound = ("as", "by", "like", *(("with", "in") if lemma_of(verb) in ("like", "love", "present") else ()))
    return echoes or is_cut or any(each.lower_ in bound for each in children(verb, "prep", "advcl"))


def _is_misparsed(clause: Clause) -> bool:
    """Return whether the clause is of a kind that the parser often gets wrong, such as "see them open it"."""
    verb, subject, doc = clause.verb, clause.subject, clause.verb.doc
    before = doc[subject.start - 1].pos_ if subject.start else ""
    is_relative = subject.root.lower_ == "that" and before in ("NOUN", "PROPN", "PRON", "ADP", "ADV")
    words = {each.lower_ for each in clause.other}
    is_seen = verb.dep_ == "ccomp" and lemma_of(verb.head) == "see" and before == "VERB"
    hides_a_verb = lemma_of(verb) in CAUSATIVE and bool(words & {"work", "stop", "function"})
    hides_a_verb |= any(each.pos_ == "VERB" and each.dep_ not in ("relcl", "amod") for each in clause.other)
    is_topped = lemma_of(verb) == "top" or clause.other[-1].lower_ == "top"
    return verb.is_upper or is_relative or is_seen or hides_a_verb or is_topped or _tears_a_phrase(clause)


def _tears_a_phrase(clause: Clause) -> bool:
    """Return whether the parser seems to have ended the clause's object at the wrong word.

    It may take only "the sequel" from "the sequel to it", or all of "it for me" where the object is "it".
    """
    other, lemma = clause.other, lemma_of(clause.verb)
    following = other.doc[other.end : other.end + 2]
    is_cut = len(following) == 2 and following[0].tag_ == "IN" and following[0].lower_ == "to"
    is_cut = is_cut and (lemma not in _SENDING or any(each.lower_ == "from" for each in other))
    pairs = {f"{one.lower_} {two.lower_}" for one, two in pairwise(other)}
    drags = bool(pairs & {"for me", "for us", "back in"})
    drags |= lemma in FOR_A_PURPOSE and any(each.lower_ == "about" for each in other[1:])
    return drags or (is_cut and not clause.is_fronted)


def _is_idiom(clause: Clause, wordnet: WordNet) -> bool:
    """Return whether the clause is an idiom, such as "drop the ball", "bury one's head" or "would like"."""
    lemma, thing = lemma_of(clause.verb), clause.other.root
    is_wish = any(lemma_of(each) == "would" for each in clause.auxiliaries) and (
        lemma in ("like", "love", "mind") or grammar.is_inverted(clause.auxiliaries[0])
    )
    is_wish |= any(each.lower_ in ("rather", "better") for each in clause.chain)
    # In "how do you boil an egg" and "do they speak Dutch there", nobody in particular acts.
    subject, opening = clause.subject.root, clause.verb.doc[clause.verb.sent.start : clause.subject.start]
    is_general = (subject.lower_, opening.text.lower()) in _IMPERSONAL
    is_listed = wordnet.has(f"{lemma} {clause.other.text.lower()}", "VERB") and thing.pos_ != "PRON"
    is_left = lemma == "forget" and child(clause.verb, "prep") is not None
    is_own = lemma_of(thing) in _OF_ONESELF or clause.other[-1].lower_ == "times"
    return is_wish or is_general or is_listed or is_left or is_own or lemma == "regret"


def _asks_simply(clause: Clause) -> bool:
    verb, other = clause.verb, clause.other
    asks = other[0].lower_ in ("what", "which", "that") or other[:2].text.lower() in ("how many", "how much")
    is_stranded = any(verb.dep_ == "relcl" or child(each, "pobj") is None for each in children(verb, "prep"))
    has_modal = any(each.tag_ == "MD" for each in clause.auxiliaries)
    is_empty = lemma_of(verb) in ("say", "think") or (lemma_of(verb) == "do" and not has_modal)
    is_misread = clause.subject[0].tag_ == "NN" or child(verb, "prt") is not None
    return asks and not (clause.is_passive or is_stranded or is_empty or is_misread)


def _is_set_phrase(clause: Clause) -> bool:
    """Return whether the clause is an idiom or a request, or has an object that refers back to the subject."""
    lemma, subject, thing = lemma_of(clause.verb), clause.subject.root.lower_, clause.other.root
    is_bare = thing.tag_ == "NN" and child(thing, "det", "poss") is None
    is_idiom = lemma in _LIGHT and (is_bare or thing.ent_type_ in ("DATE", "TIME") or thing.lower_ == "it")
    is_empty = (lemma == "do" and thing.pos_ != "PRON") or subject == "it"
    has_possessive = any(each.lower_ in ("his", "her", "its", "their") for each in clause.other)
    owns = has_possessive and subject not in ("i", "we", "you")
    asks = grammar.is_inverted(next(iter(clause.auxiliaries), clause.verb))
    asks_for_us = asks and subject == "you" and thing.lower_ in ("me", "us")
    is_request = asks_for_us and clause.auxiliaries[0].tag_ == "MD"
    repeats = any(each.lower_ == OBJECTIVE.get(subject) for each in trailing_of(clause))
    return is_idiom or is_empty or owns or is_request or repeats


def _stands_alone(other: Token, clause: Clause) -> bool:
    """Return whether the dependent verb `other` stays grammatical when a change of voice replaces the subject."""
    if child(other, *grammar.SUBJECTS) is not None or other.lower_ == "using":
        return True
    if other.dep_ == "conj":
        first = next(iter(children(other, *grammar.AUXILIARIES)), other)
        is_finite = first.tag_ in ("VBD", "VBZ", "MD") and (first != other or not clause.auxiliaries)
        return is_finite and clause.subject.root.tag_ == "PRP" and not clause.is_fronted
    is_purpose = any(each.tag_ == "TO" for each in other.children) and not clause.is_passive
    return is_purpose and (other.dep_ == "advcl" or lemma_of(clause.verb) == "use")


def _is_movable(part: Span, *, is_negated: bool) -> bool:
    return (
        len(part) <= _LONGEST
        and child(part.root, "acl", "appos") is None
        and part.root.pos_ in ("NOUN", "PROPN", "PRON")
        and part[-1].pos_ not in ("PART", "ADP", "AUX", "CCONJ")
        and not any(
            (each.tag_.startswith("W") and each.head.dep_ != "relcl")
            or (each.lower_ in _BOUND and (is_negated or each.lower_ not in ("any", "another")))
            or each.lower_.endswith(("self", "selves"))
            or NEGATION.fullmatch(each.text)
            or (each.is_punct and each.text != "-")
            or each.is_space
            for each in part
        )
    )
