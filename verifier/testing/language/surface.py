"""Applies a few small edits at random places of a text in any script. The typo and noise rewriters share it."""

import re
from collections.abc import Callable, Sequence

from verifier.testing.language.rewriting import Rewritten, Settings, Source, outcome
from verifier.testing.language.splices import Splice, spliced

_CODE = re.compile(r"[\d@#/_\\]")
_TRIES = 4


def free(source: Source, splices: Sequence[Splice]) -> list[Splice]:
    """Return the splices that touch neither the source's protected substrings nor numbers, addresses and the like."""
    text, held = source.text, bytearray(len(source.text) + 1)
    spans = [found.span() for part in source.keep for found in re.finditer(re.escape(part), text)]
    for found in re.finditer(r"[!-~]+", text):
        if _CODE.search(found[0]):
            spans.append((found.start(), found.start() + len(found[0].rstrip(".,!?;"))))
    for start, end in spans:
        held[start:end] = b"\1" * (end - start)
    return [each for each in splices if not any(held[each.start : each.end])]


def varied(
    source: Source, places: Sequence[Splice], change: Callable[[Splice], Splice | None], settings: Settings
) -> Rewritten:
    """Make random variants of a text, each with up to `settings.level` edits, no two of them adjacent."""
    if not places:
        return Rewritten("ineligible")
    texts = []
    for _ in range(_TRIES * settings.variants):
        chosen: list[Splice] = []
        for number in settings.rng.permutation(len(places))[: _TRIES * settings.level]:
            place = places[number]
            is_apart = all(place.end < other.start or other.end < place.start for other in chosen)
            if is_apart and len(chosen) < settings.level and (splice := change(place)) is not None:
                chosen.append(splice)
        texts.append(spliced(source.text, chosen))
        if len(outcome(source, texts, settings.variants).texts) == settings.variants:
            break
    return outcome(source, texts, settings.variants)
