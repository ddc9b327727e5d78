"""Matches a model's spelling of a label, such as "Positive.", to a known label, such as "positive"."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from verifier.testing.blackbox.labels import key

_WRAPPING = "\"'`*“”„«» "
_FINAL = ".!?,;:…\N{IDEOGRAPHIC FULL STOP}\N{FULLWIDTH EXCLAMATION MARK}\N{FULLWIDTH QUESTION MARK}"
"""The trailing characters to ignore: only sentence punctuation, since "A+" and "A-" are different labels."""
_SPACE = re.compile(r"(?<!\d) | (?!\d)")
_FAST_TEXT = "__label__"


class Spellings:
    """Maps a model's spelling of a label to the spelling in the data, or else to that in the suite (`given`)."""

    def __init__(self, of_the_data: Sequence[Any], given: Sequence[Any]) -> None:
        self._exact: dict[str, Any] = {}
        self._loose: dict[str, list[Any]] = defaultdict(list)
        self._add(of_the_data)
        are_distinct = len(set(map(_loose, given))) == len(given)
        self._add([each for each in given if not (are_distinct and self.knows(each))])

    def knows(self, label: Any) -> bool:
        return key(self.spelt(label)) in self._exact

    def spelt(self, label: Any) -> Any:
        """Return the known label that `label` matches, or `label` itself if it matches none or several."""
        if not isinstance(label, str):
            return label
        if key(label) in self._exact:
            return self._exact[key(label)]
        fitting = self._loose.get(_loose(label), ())
        return fitting[0] if len(fitting) == 1 else label

    def _add(self, labels: Sequence[Any]) -> None:
        for label in labels:
            if key(label) not in self._exact:
                self._exact[key(label)] = label
                self._loose[_loose(label)].append(label)


def _loose(label: Any) -> str:
    bare = key(label).removeprefix(_FAST_TEXT).lstrip(_WRAPPING).rstrip(_WRAPPING + _FINAL)
    return key(_SPACE.sub("", bare.casefold())) or key(label)
