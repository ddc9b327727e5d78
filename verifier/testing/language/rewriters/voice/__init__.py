"""Changes the voice of a clause that has both an agent and an object: active to passive, or passive to active."""

from collections.abc import Sequence

from spacy.tokens import Doc

from verifier.testing.language.checking import Proposals, by_rule
from verifier.testing.language.models.toolkit import Toolkit
from verifier.testing.language.rewriters.voice.clauses import clause_of, roles_of
from verifier.testing.language.rewriters.voice.obstacles import can_turn
from verifier.testing.language.rewriters.voice.turning import restated, turned
from verifier.testing.language.rewriting import Rewritten, Settings, Source
from verifier.testing.language.splices import spliced

_MOST_LOSS = 26.0  # a passive is longer, and rarer, without being wrong


def rewrite(sources: Sequence[Source], settings: Settings) -> list[Rewritten]:
    return by_rule(_propose, _MOST_LOSS, sources, settings)


def _propose(doc: Doc, tools: Toolkit) -> Proposals:
    found = [(verb, *roles) for verb in doc if (roles := roles_of(verb))]
    clauses = [clause for each in found if (clause := clause_of(*each)) and can_turn(clause, tools.wordnet)]
    return [[spliced(doc.text, [turned(clause), *restated(clause)])] for clause in clauses] if found else None
