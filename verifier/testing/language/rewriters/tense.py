"""Changes the tense of a sentence, unless a word such as "yesterday" ties it to a time.

Present becomes past, except in conditionals and "do" questions, whose main clause becomes future.
Past becomes present for stative verbs ("was", "liked"), and present perfect for other verbs.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import Literal

from spacy.tokens import Doc, Span, Token

from verifier.testing.language import grammar
from verifier.testing.language.checking import Proposals, by_rule
from verifier.testing.language.grammar import child, children, lemma_of, replaced, subject_of, verb_of
from verifier.testing.language.models.toolkit import Toolkit
from verifier.testing.language.rewriting import Rewritten, Settings, Source
from verifier.testing.language.splices import Splice, spliced

_MOST_LOSS = 10.0
_CONDITIONS = {"if", "unless", "until", "when", "once", "before", "after", "whenever"}
_NOT_PAST = {
    "now", "today", "tonight", "tomorrow", "currently", "nowadays", "soon", "next", "ago", "far", "asap",
}  # fmt: skip
_PAST = {
    "yesterday", "ago", "last", "then", "earlier", "originally", "initially", "first", "while", "until", "since",
}  # fmt: skip
_PERIODS = ("week", "weekend", "month", "year")
_STATES = {
    "be", "have", "seem", "love", "like", "hate", "look", "feel", "need", "want", "sound", "lack", "suck",
}  # fmt: skip
_REMARKS = {
    "think", "know", "believe", "guess", "hope", "suppose", "wonder", "say", "mean", "understand", "see", "admit",
}  # fmt: skip
_AFTER_AUXILIARY = (*grammar.NOT, "not", "never", "also", "still", "ever")


Tense = Literal["past", "perfect", "present", "future"]


class _UnsafeError(Exception):
    """No rule fits the sentence."""


def rewrite(sources: Sequence[Source], settings: Settings) -> list[Rewritten]:
    return by_rule(_propose, _MOST_LOSS, sources, settings)


def _propose(doc: Doc, _: Toolkit) -> Proposals:
    tensed = {sentence: verbs for sentence in doc.sents if (verbs := list(filter(_is_tensed, sentence)))}
    groups: dict[Tense, list[Splice]] = {}
    for sentence, verbs in tensed.items():
        with suppress(_UnsafeError):
            tense, splices = _shifted(sentence, verbs)
            groups.setdefault(tense, []).extend(splices)
    # Sentences that move in different directions would clash.
    return [[spliced(doc.text, each)] for each in groups.values() if each] if tensed else None


def _is_tensed(token: Token) -> bool:
    """Return whether the token carries tense. A plain verb form without a subject is an imperative, and does not."""
    if token.tag_ == "MD":
        return lemma_of(token) in ("can", "will") and token.lower_ not in ("could", "would")
    return token.tag_ in ("VBZ", "VBD") or (token.tag_ == "VBP" and subject_of(verb_of(token)) is not None)


def _shifted(sentence: Span, verbs: list[Token]) -> tuple[Tense, list[Splice]]:
    root, words = sentence.root, {token.lower_ for token in sentence}
    main = next((each for each in verbs if verb_of(each) == root), None)
    if not all(map(_is_plain, verbs)):
        raise _UnsafeError
    if all(each.tag_ == "VBD" for each in verbs):
        has_date = any(each.ent_type_ in ("DATE", "TIME") for each in sentence)
        is_dated = has_date or words & (_PAST | _CONDITIONS)
        if is_dated or main is None or any(each.tag_ == "MD" for each in sentence):
            raise _UnsafeError
        if not all(map(_is_state, verbs)):
            return "perfect", _perfect(main)
        if _sharing(root):
            raise _UnsafeError
        return "present", list(map(_present, verbs))
    conditions = [each.head for each in sentence if each.lower_ in _CONDITIONS and each.head.dep_ == "advcl"]
    has_condition = any(each.head == root and children(each, *grammar.SUBJECTS) for each in conditions)
    asks = main is not None and lemma_of(main) == "do" and grammar.is_inverted(main) and "why" not in words
    if main is not None and main.tag_ != "VBD" and (has_condition or asks):
        return "future", _future(main)
    is_now = any(each.lower_ == "this" and each.head.lower_ in _PERIODS for each in sentence)
    if has_condition or is_now or words & {"if", "unless", *_NOT_PAST}:
        raise _UnsafeError
    if main is None or _is_remark(main):
        reported = {each for clause in children(root, "ccomp") for each in clause.subtree}
        verbs = [each for each in verbs if each in reported]
    moved = (each for each in verbs if each.tag_ != "VBD" and not _is_remark(each))
    return "past", [splice for each in moved for splice in _past(each)]


def _is_plain(verb: Token) -> bool:
    """Return whether the verb looks correctly parsed, and is not part of an idiom such as "have got" or "ain't"."""
    is_first = all(each.i >= verb.i for each in children(verb_of(verb), *grammar.AUXILIARIES))
    is_idiom = verb.lower_ == "ai" or (verb.dep_ == "aux" and verb.head.lower_ == "got")
    is_clause = verb.dep_ not in ("compound", "amod", "pobj", "dobj", "nsubj", "xcomp", "acl", "attr", "nmod")
    is_alone = not any(each.tag_ in ("VBZ", "VBP", "VBD") for each in verb.doc[verb.i + 1 : verb_of(verb).i])
    return is_first and is_alone and is_clause and grammar.is_verb(verb) and not is_idiom


def _is_remark(finite: Token) -> bool:
    """Return whether the verb is in a phrase like "I think" or "can you", whose tense must stay the present."""
    verb = verb_of(finite)
    speaker = subject.lower_ if (subject := subject_of(verb)) is not None else ""
    if finite.tag_ == "MD" and speaker == "you" and grammar.is_inverted(finite):
        return True
    reports = child(verb, "ccomp") is not None or verb.dep_ == "parataxis"
    return speaker in ("i", "you") and lemma_of(verb) in _REMARKS and reports


def _is_state(finite: Token) -> bool:
    return lemma_of(verb_of(finite)) in _STATES and not (finite.dep_ == "aux" and lemma_of(finite) == "have")


def _person(finite: Token) -> grammar.Person:
    """Return the grammatical person of the verb's subject. The forms "was" and "were" override the parser."""
    if (subject := subject_of(verb_of(finite))) is None:
        raise _UnsafeError
    person = grammar.person_of(subject)
    return "they" if finite.lower_ == "were" else "it" if finite.lower_ == "was" and person != "I" else person


def _past(finite: Token) -> list[Splice]:
    person: grammar.Person = "they" if finite.lower_.endswith("re") else "it"
    splices = [replaced(finite, grammar.finite(lemma_of(finite), person, past=True))]
    if finite.lower_ == "can" and not finite.whitespace_ and finite.i + 1 < len(finite.doc):
        splices += [Splice(finite.idx + 3, finite.idx + 3, " ")] * (finite.nbor().lower_ == "not")
    # The parser takes the second of "I call and ask" for a plain form.
    joined = (each for each in _sharing(finite) if each.tag_ == "VB")
    return splices + [replaced(each, grammar.finite(lemma_of(each), "it", past=True)) for each in joined]


def _present(finite: Token) -> Splice:
    return replaced(finite, grammar.finite(lemma_of(finite), _person(finite), past=False))


def _perfect(finite: Token) -> list[Splice]:
    verb, lemma = verb_of(finite), lemma_of(finite)
    have = grammar.finite("have", _person(finite), past=False)
    if (lemma == "have" and finite != verb) or child(verb, "ccomp") is not None or _is_state(finite):
        raise _UnsafeError
    if lemma == "be":
        return _split(finite, have, "been")
    joined = [replaced(each, grammar.participle(lemma_of(each))) for each in _sharing(verb)]
    if any(child(each, *grammar.AUXILIARIES) is not None for each in _sharing(verb)):
        raise _UnsafeError
    if finite != verb:
        return [replaced(finite, have), replaced(verb, grammar.participle(lemma_of(verb))), *joined]
    return [*_before_adverbs(finite, have, grammar.participle(lemma)), *joined]


def _future(finite: Token) -> list[Splice]:
    verb, lemma = verb_of(finite), lemma_of(finite)
    if finite.tag_ == "MD" or _sharing(verb) or _is_remark(finite) or (lemma == "have" and finite != verb):
        raise _UnsafeError
    if lemma == "be":
        return _split(finite, "will", "be")
    if finite != verb:
        return [replaced(finite, "will")]
    return _before_adverbs(finite, "will", lemma)


def _split(be: Token, auxiliary: str, form: str) -> list[Splice]:
    """Replace a form of "be" by two words: "is there" by "will there be", or "it is not" by "it will not be"."""
    verb = verb_of(be)
    subject = child(verb, *grammar.SUBJECTS)
    has_being = any(each.lower_ == "being" for each in verb.children)
    if subject is None or _sharing(verb) or verb.lower_ == "going" or has_being:
        raise _UnsafeError
    last = subject.right_edge if subject.i > be.i else be
    if subject.i > be.i and (last.i >= verb.i > be.i or last.i - be.i > 4):
        raise _UnsafeError
    while last.i + 1 < len(be.doc) and last.nbor().lower_ in _AFTER_AUXILIARY:
        last = last.nbor()
    return [replaced(be, auxiliary), grammar.after(last, form)]


def _before_adverbs(verb: Token, auxiliary: str, form: str) -> list[Splice]:
    """Put an auxiliary before the verb's adverbs, so that "I never saw" becomes "I have never seen"."""
    first = verb
    while first.i and first.nbor(-1).pos_ == "ADV" and first.nbor(-1).head == verb:
        first = first.nbor(-1)
    if (subject := subject_of(verb)) is None or subject.right_edge.i + 1 != first.i:
        raise _UnsafeError
    return [Splice(first.idx, first.idx, f"{auxiliary} "), replaced(verb, form)]


def _sharing(verb: Token) -> list[Token]:
    """Return the verbs that are conjoined to this verb and have no subject of their own."""
    joined = [each for each in children(verb, "conj") if child(each, *grammar.SUBJECTS) is None]
    return [each for first in joined for each in (first, *_sharing(first)) if each.tag_.startswith("VB")]
