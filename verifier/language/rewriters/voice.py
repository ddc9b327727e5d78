"""Turns a clause that names both who acts and what is acted on: active to passive, or passive to active."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from spacy.tokens import Doc, Span, Token

from verifier.language import grammar
from verifier.language.checking import Proposals, by_rule
from verifier.language.grammar import child, children, lemma_of, phrase
from verifier.language.meaning import NEGATION
from verifier.language.models.toolkit import Toolkit
from verifier.language.models.wordnet import WordNet
from verifier.language.rewriting import Rewritten, Settings, Source
from verifier.language.splices import Splice, cased, spliced

_MOST_LOSS = 26.0  # a passive is longer, and rarer, without being wrong
_LONGEST = 12  # tokens of a phrase that is moved

_NO_PASSIVE = {
    "be", "have", "get", "lack", "cost", "fit", "suit", "resemble", "mean", "become", "weigh", "last",
    "equal", "seem", "let", "suck", "want", "contain", "own", "possess", "deserve", "miss",
}  # fmt: skip
_LIGHT = {
    "make", "take", "do", "give", "keep", "pay", "lose", "go", "come", "run", "work", "feel", "look", "hit",
    "put", "say", "mind", "turn",
}  # fmt: skip
"""With a bare noun, these make idioms: "make sense" has no passive."""
_OBJECTIVE = {"i": "me", "we": "us", "he": "him", "she": "her", "they": "them"}
_NOMINATIVE = {"me": "I", "us": "we", "him": "he", "her": "she", "them": "they"}
_BOUND = {
    "any", "anything", "anyone", "anybody", "ever", "each", "every", "own", "another", "other", "much",
    "same",
}  # fmt: skip
"""These mean something else, or nothing, on the other side of the verb."""
_MANNER = ("highly", "strongly", "fully", "thoroughly", "easily", "completely", "totally", "greatly")
_OF_ONESELF = (
    "head",
    "hand",
    "eye",
    "face",
    "foot",
    "heart",
    "mind",
    "breath",
    "tooth",
    "ball",
    "way",
    "time",
)
_CAUSATIVE = ("help", "let", "make", "watch", "hear")
_FOR_A_PURPOSE = (
    "use",
    "make",
    "charge",
    "pay",
    "take",
    "choose",
    "recommend",
    "blame",
    "thank",
    "contact",
    "call",
    "ask",
)
"""After these, "for", "of" and "about" belong to the verb."""
_SENDING = {
    "send", "transfer", "add", "give", "link", "move", "change", "convert", "exchange", "bring", "deliver", "pay",
    "recommend", "report", "return", "connect", "apply", "ship", "mail", "switch", "show", "charge", "attach",
}  # fmt: skip
_MODALS = ("can", "will", "would", "could", "should", "must", "may", "might", "shall")


class _Clause(NamedTuple):
    verb: Token
    subject: Span
    other: Span
    """The object, or the agent of a passive."""
    chain: list[Token]
    """The auxiliaries and adverbs, in order."""
    span: Span
    """From the first to the last of all those."""

    @property
    def auxiliaries(self) -> list[Token]:
        return [each for each in self.chain if each.dep_ in grammar.AUXILIARIES]

    @property
    def is_fronted(self) -> bool:
        """As in "which cards do you take" and "the fee that I paid"."""
        return self.other.start < self.subject.start

    @property
    def is_passive(self) -> bool:
        return self.subject.root.dep_ == "nsubjpass"


def rewrite(sources: Sequence[Source], settings: Settings) -> list[Rewritten]:
    return by_rule(_propose, _MOST_LOSS, sources, settings)


def _propose(doc: Doc, tools: Toolkit) -> Proposals:
    found = [(verb, *roles) for verb in doc if (roles := _roles(verb))]
    clauses = [
        clause
        for each in found
        if (clause := _clause(*each))
        and _is_safe(clause)
        and not (_is_idiom(clause, tools.wordnet) or _is_misparsed(clause))
    ]
    return (
        [[spliced(doc.text, [_turned(clause), *_restated(clause)])] for clause in clauses] if found else None
    )


def _roles(verb: Token) -> tuple[Token, Token] | None:
    """Of a finite clause. With two objects, the first is the one that a passive is about."""
    first = next(iter(children(verb, *grammar.AUXILIARIES)), verb)
    is_bare = first == verb and verb.dep_ == "ccomp" and lemma_of(verb.head) in _CAUSATIVE
    if verb.pos_ != "VERB" or lemma_of(verb) in _NO_PASSIVE or first.tag_ not in grammar.FINITE or is_bare:
        return None
    subject, other = child(verb, "nsubj"), child(verb, "dobj")
    if other is not None and (given := child(verb, "dative")) is not None and verb.i < given.i < other.i:
        other = given
    if (by := child(verb, "agent")) is not None:
        subject, other = child(verb, "nsubjpass"), child(by, "pobj")
    return None if subject is None or other is None or other.pos_ in ("ADJ", "ADV") else (subject, other)


def _clause(verb: Token, subject: Token, other: Token) -> _Clause | None:
    """None unless the parts stand side by side in the usual order, with nothing between them."""
    moved = phrase(other)
    # The parser often hangs on the verb what belongs to the object, as in "find the code for my card".
    for each in children(verb, "prep") if other.dep_ == "dobj" and other.pos_ == "NOUN" else ():
        if (
            each.i == moved.end > verb.i
            and each.lower_ in ("for", "of", "about")
            and _is_thing(child(each, "pobj"))
            and lemma_of(verb) not in _FOR_A_PURPOSE
        ):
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
    return _Clause(verb, phrase(subject), moved, chain, verb.doc[start:end])


def _is_thing(noun: Token | None) -> bool:
    return noun is not None and noun.pos_ != "PRON" and noun.ent_type_ not in ("DATE", "TIME", "MONEY")


def _is_safe(clause: _Clause) -> bool:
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


def _is_simple(clause: _Clause) -> bool:
    """Whether nothing else in the sentence leans on the clause as it stands."""
    verb, chain = clause.verb, clause.chain
    if not grammar.is_verb(verb) or any(
        lemma_of(each) not in ("be", "have", "do", *_MODALS) for each in clause.auxiliaries
    ):
        return False
    if not all(_stands_alone(each, clause) for each in children(verb, "conj", "advcl", "xcomp")):
        return False
    has_more = child(verb, "oprd", "acomp") is not None or any(
        each.i > verb.i for each in children(verb, "ccomp")
    )
    has_two = len(children(verb, "dobj", "dative")) > 1 + (clause.other.root.dep_ == "dative")
    has_two |= clause.other.root.dep_ == "dative" and child(verb, "prt") is not None
    dangles = any(child(each, "pobj") is None for each in children(verb, "prep"))
    is_split = sum(each.dep_ not in grammar.AUXILIARIES for each in chain) > 1 and chain[0].dep_ == "advmod"
    hides_tense = not clause.auxiliaries and verb.lower_ == grammar.finite(
        lemma_of(verb), "it", past=True
    ) == lemma_of(verb)
    is_ongoing = verb.tag_ == "VBG" and len(clause.auxiliaries) != 1
    following = verb.doc[_trailing(clause).end :][:1]
    runs_on = any(
        each.pos_ in ("NOUN", "PROPN", "ADJ", "VERB")
        and not (each.is_sent_start or each.ent_type_ or each.lower_ == "using")
        for each in following
    )
    return not (
        has_more
        or has_two
        or dangles
        or is_split
        or is_ongoing
        or hides_tense
        or (runs_on and verb.dep_ != "relcl")
    )


def _is_leant_on(clause: _Clause) -> bool:
    """By what follows: "and I didn't", "as a child", the rest of "top up", or more of a joined object."""
    verb, rest = clause.verb, clause.verb.doc[_trailing(clause).end :]
    echoes = any(
        (lemma_of(each) == "do" or each.tag_ == "MD") and each.dep_ != "aux" and child(each, "dobj") is None
        for each in rest
    )
    following = rest[0].lower_ if len(rest) else ""
    is_cut = following in ("up", "off", "out") or (following in ("and", "or") and child(verb, "conj") is None)
    bound = ("as", "by", "like", *(("with", "in") if lemma_of(verb) in ("like", "love", "present") else ()))
    return echoes or is_cut or any(each.lower_ in bound for each in children(verb, "prep", "advcl"))


def _is_misparsed(clause: _Clause) -> bool:
    """As capitals, "see them open it", "cards that hold money" and "top it all up" often are."""
    verb, subject, doc = clause.verb, clause.subject, clause.verb.doc
    before = doc[subject.start - 1].pos_ if subject.start else ""
    is_relative = subject.root.lower_ == "that" and before in ("NOUN", "PROPN", "PRON", "ADP", "ADV")
    words = {each.lower_ for each in clause.other}
    is_seen = verb.dep_ == "ccomp" and lemma_of(verb.head) == "see" and before == "VERB"
    hides_a_verb = lemma_of(verb) in _CAUSATIVE and bool(words & {"work", "stop", "function"})
    hides_a_verb |= any(each.pos_ == "VERB" and each.dep_ not in ("relcl", "amod") for each in clause.other)
    is_topped = lemma_of(verb) == "top" or clause.other[-1].lower_ == "top"
    return verb.is_upper or is_relative or is_seen or hides_a_verb or is_topped or _tears_a_phrase(clause)


def _tears_a_phrase(clause: _Clause) -> bool:
    """As in "release the sequel | to it", or where "for me" or "about it" would go along with the object."""
    other, lemma = clause.other, lemma_of(clause.verb)
    following = other.doc[other.end : other.end + 2]
    is_cut = len(following) == 2 and following[0].tag_ == "IN" and following[0].lower_ == "to"
    is_cut = is_cut and (lemma not in _SENDING or any(each.lower_ == "from" for each in other))
    pairs = {f"{one.lower_} {two.lower_}" for one, two in pairwise(other)}
    drags = bool(pairs & {"for me", "for us", "back in"}) or (
        lemma in _FOR_A_PURPOSE and any(each.lower_ == "about" for each in other[1:])
    )
    return drags or (is_cut and not clause.is_fronted)


def _is_idiom(clause: _Clause, wordnet: WordNet) -> bool:
    """As "drop the ball", "bury one's head" and "would like" are."""
    lemma, thing = lemma_of(clause.verb), clause.other.root
    is_wish = any(lemma_of(each) == "would" for each in clause.auxiliaries) and (
        lemma in ("like", "love", "mind") or grammar.is_inverted(clause.auxiliaries[0])
    )
    is_wish |= any(each.lower_ in ("rather", "better") for each in clause.chain)
    # In "how do you boil an egg" and "do they speak Dutch there", nobody in particular acts.
    subject, opening = clause.subject.root, clause.verb.doc[clause.verb.sent.start : clause.subject.start]
    is_general = (subject.lower_, opening.text.lower()) in (
        ("you", "how do"),
        ("they", "do"),
        ("they", "how do"),
    )
    is_listed = wordnet.has(f"{lemma} {clause.other.text.lower()}", "VERB") and thing.pos_ != "PRON"
    is_left = lemma == "forget" and child(clause.verb, "prep") is not None
    is_own = lemma_of(thing) in _OF_ONESELF or clause.other[-1].lower_ == "times"
    return is_wish or is_general or is_listed or is_left or is_own or lemma == "regret"


def _asks_simply(clause: _Clause) -> bool:
    verb, other = clause.verb, clause.other
    asks = other[0].lower_ in ("what", "which", "that") or other[:2].text.lower() in ("how many", "how much")
    is_stranded = any(verb.dep_ == "relcl" or child(each, "pobj") is None for each in children(verb, "prep"))
    has_modal = any(each.tag_ == "MD" for each in clause.auxiliaries)
    is_empty = lemma_of(verb) in ("say", "think") or (lemma_of(verb) == "do" and not has_modal)
    is_misread = clause.subject[0].tag_ == "NN" or child(verb, "prt") is not None
    return asks and not (clause.is_passive or is_stranded or is_empty or is_misread)


def _is_set_phrase(clause: _Clause) -> bool:
    """An idiom, a request, or an object that refers back to the subject."""
    lemma, subject, thing = lemma_of(clause.verb), clause.subject.root.lower_, clause.other.root
    is_bare = thing.tag_ == "NN" and child(thing, "det", "poss") is None
    is_idiom = lemma in _LIGHT and (is_bare or thing.ent_type_ in ("DATE", "TIME") or thing.lower_ == "it")
    is_empty = (lemma == "do" and thing.pos_ != "PRON") or subject == "it"
    owns = subject not in ("i", "we", "you") and any(
        e.lower_ in ("his", "her", "its", "their") for e in clause.other
    )
    asks = grammar.is_inverted(next(iter(clause.auxiliaries), clause.verb))
    is_request = (
        asks and subject == "you" and thing.lower_ in ("me", "us") and clause.auxiliaries[0].tag_ == "MD"
    )
    repeats = any(each.lower_ == _OBJECTIVE.get(subject) for each in _trailing(clause))
    return is_idiom or is_empty or owns or is_request or repeats


def _stands_alone(other: Token, clause: _Clause) -> bool:
    """Whether another verb of the clause can do without its subject, or can be given it again."""
    if child(other, *grammar.SUBJECTS) is not None or other.lower_ == "using":
        return True
    if other.dep_ == "conj":
        first = next(iter(children(other, *grammar.AUXILIARIES)), other)
        is_finite = first.tag_ in ("VBD", "VBZ", "MD") and (first != other or not clause.auxiliaries)
        return is_finite and clause.subject.root.tag_ == "PRP" and not clause.is_fronted
    is_purpose = any(each.tag_ == "TO" for each in other.children) and not clause.is_passive
    return is_purpose and (other.dep_ == "advcl" or lemma_of(clause.verb) == "use")


def _restated(clause: _Clause) -> list[Splice]:
    """ "I paid it and left" becomes "it was paid by me and I left"."""
    joined = (each for each in children(clause.verb, "conj") if child(each, *grammar.SUBJECTS) is None)
    return [
        Splice(each.left_edge.idx, each.left_edge.idx, f"{_words(clause.subject, {})} ") for each in joined
    ]


def _trailing(clause: _Clause) -> Span:
    """A second object, and short phrases such as "back" or "to a friend", which read better before the agent."""
    start = clause.other.end if clause.other.root.dep_ == "dative" else clause.span.end
    end = clause.span.end
    phrases = [each for each in children(clause.verb, "advmod", "prep") if each.i >= end]
    for each in () if clause.is_passive else phrases:
        part = phrase(each)
        is_plain = len(part) <= 6 and not any(
            e.is_punct or e.is_space or e.pos_ in ("VERB", "AUX") for e in part
        )
        if (
            part.start == end
            and is_plain
            and each.lower_ not in ("by", "too", "though", "yet", "please", "since")
        ):
            end = part.end
        elif each.dep_ == "prep" and phrases[0].dep_ == "prep":
            end = clause.span.end
            break
    return clause.verb.doc[start:end]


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


def _turned(clause: _Clause) -> Splice:
    verb, span = clause.verb, clause.span
    subject = _words(clause.other, _NOMINATIVE)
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
    trailing = _trailing(clause)
    words += [each.lower_ for each in children(verb, "prt")] + [trailing.text] * bool(len(trailing))
    words += ["by"] * (not clause.is_passive) + [_words(clause.subject, _OBJECTIVE)]
    text = " ".join(words)
    is_attached = span.start > 0 and not span[0].nbor(-1).whitespace_ and span[0].nbor(-1).text[-1].isalnum()
    begins = _begins(span[0]) and span.text[0].isupper()
    return Splice(
        span.start_char,
        (trailing or span).end_char,
        " " * is_attached + (cased(text, "A") if begins else text),
    )


def _verbs(clause: _Clause, person: grammar.Person) -> list[str]:
    """In the other voice, with the same tense, aspect and modal."""
    verb, auxiliaries = clause.verb, clause.auxiliaries
    first, lemmas = next(iter(auxiliaries), verb), list(map(lemma_of, auxiliaries))
    chain = [each for each in lemmas if each != "do"]
    if clause.is_passive:
        chain = chain[:-1]
        needs_do = grammar.is_inverted(first) or any(
            each.lower_ in ("not", *grammar.NOT) for each in clause.chain
        )
        chain = [*(chain or ["do"] * needs_do), lemma_of(verb)]
        forms = [grammar.following(*pair) for pair in pairwise(chain)]
    else:
        chain.append("be")
        forms = [
            *(grammar.following(*pair) for pair in pairwise(chain)),
            grammar.participle(lemma_of(verb)),
        ]
    if lemmas[:1] and lemmas[0] in _MODALS:
        return [first.lower_ if first.lower_ in _MODALS else lemmas[0], *forms]
    return [grammar.finite(chain[0], person, past=first.tag_ in ("VBD", "MD")), *forms]


def _words(part: Span, pronouns: dict[str, str]) -> str:
    """In their new case, and without a capital that only began the sentence."""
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
