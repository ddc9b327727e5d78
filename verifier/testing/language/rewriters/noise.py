"""Changes case, punctuation and spacing. Every word keeps its letters, and a question keeps its question mark."""

import re
from collections.abc import Callable, Iterator, Sequence

from verifier.testing.language.rewriting import Rewritten, Settings, Source
from verifier.testing.language.splices import Splice
from verifier.testing.language.surface import free, varied

_MARK = r"[.!?,;。！？、，؟،।]"  # noqa: RUF001


def _other_case(word: str) -> str:
    """Change a word's case, unless that could change its meaning (US and us) or its letters (ß)."""
    new = word.upper() if word.islower() else word if word.isupper() else word.lower()
    return new if new.lower() == word.lower() and len(word) > 2 else word


_CHANGES: Sequence[Sequence[tuple[str, Callable[[str], str]]]] = (
    (
        (r"(?<![\w'\u2019])[^\W\d_]+(?![\w'\u2019])", _other_case),
        (r"^[^\W\d_](?=[a-z ])", str.swapcase),
    ),
    (
        (rf"(?<!{_MARK})[.。।](?=\s*$)", lambda _: ""),
        (rf"(?<!{_MARK}){_MARK}(?=\s|$)", lambda mark: mark * 2),
        (r"(?<=[^\W\d])['\u2019](?=[^\W\d])", lambda mark: "\u2019" if mark == "'" else "'"),
        (r"(?<=\w)\Z", lambda _: "."),
    ),
    (
        (r"(?<=\S) (?=\S)", lambda _: "  "),
        (rf"(?<=\w){_MARK}(?=\s|$)", lambda mark: f" {mark}"),
        (r"(?<=[^\W\d],) (?=[^\W\d])", lambda _: ""),
        (r"\A(?=\S)|(?<=\S)\Z", lambda _: " "),
    ),
)
"""Three groups of changes, for case, punctuation and spacing. Each change is a pattern and its replacement."""

_OF_EACH = 8


def rewrite(sources: Sequence[Source], settings: Settings) -> Iterator[Rewritten]:
    for source in sources:
        # Each kind gets about as many chances, although a text has more words than marks.
        kinds = [splices for kind in _CHANGES if (splices := free(source, _splices(source.text, kind)))]
        most = _OF_EACH * settings.level
        choices = [each[place] for each in kinds for place in settings.rng.permutation(len(each))[:most]]
        yield varied(source, choices, lambda splice: splice, settings)


def _splices(text: str, changes: Sequence[tuple[str, Callable[[str], str]]]) -> list[Splice]:
    return [
        Splice(*found.span(), new)
        for pattern, change in changes
        for found in re.finditer(pattern, text)
        if (new := change(found[0])) != found[0]
    ]
