"""The pipeline of the English rewriters: parse, propose rewrites, check their meaning, and score their fluency."""

from collections.abc import Callable, Sequence

from spacy.tokens import Doc

from verifier.testing.language import meaning
from verifier.testing.language.models.toolkit import Toolkit, toolkit
from verifier.testing.language.rewriting import Rewritten, Settings, Source, outcome

LONGEST = 1000
"""The most characters that a text may have. A longer text is skipped."""

Proposals = Sequence[Sequence[str]] | None
"""Groups of alternative rewrites, of which the likeliest is kept. None means that the text is ineligible."""


def by_rule(
    propose: Callable[[Doc, Toolkit], Proposals],
    most_loss: float,
    sources: Sequence[Source],
    settings: Settings,
) -> list[Rewritten]:
    tools = toolkit(settings.where)
    proposals = [
        None if not is_english(text) else [] if len(text) > LONGEST else propose(tools.parse(text), tools)
        for text, _ in sources
    ]
    return checked(sources, proposals, most_loss, settings)


def checked(
    sources: Sequence[Source], proposals: Sequence[Proposals], most_loss: float, settings: Settings
) -> list[Rewritten]:
    """Keep the proposed rewrites that preserve meaning and lose at most `most_loss` nats of log-likelihood."""
    tools = toolkit(settings.where)
    guarded, pairs = [], []
    for source, proposed in zip(sources, proposals, strict=True):
        first = (proposed or ())[: settings.variants]
        groups = [[each for each in group if _is_faithful(source, each, tools)] for group in first]
        guarded.append(groups)
        pairs += [(source.text, each) for group in groups for each in group]
    losses = dict(zip(pairs, tools.losses(pairs), strict=True))
    results = []
    for source, proposed, groups in zip(sources, proposals, guarded, strict=True):
        best = [min((losses[source.text, each], each) for each in group) for group in groups if group]
        fluent = [each for loss, each in best if loss <= most_loss]
        unmade = Rewritten("ineligible" if proposed is None else "skipped")
        results.append(outcome(source, fluent, settings.variants) if proposed else unmade)
    return results


def is_english(text: str) -> bool:
    """Return whether a text may be English, judging only by its letters."""
    letters = [character for character in text[:LONGEST] if character.isalpha()]
    return len(letters) > 1 and sum(map(str.isascii, letters)) > 0.9 * len(letters) and _is_unicode(text)


def _is_unicode(text: str) -> bool:
    """Return whether the text has no lone surrogate, which JSON can hold and the parser cannot."""
    return text.encode(errors="ignore").decode() == text


def _is_faithful(source: Source, rewrite: str, tools: Toolkit) -> bool:
    return source.is_kept_in(rewrite) and not meaning.lost(tools.parse(source.text), rewrite, tools.valences)
