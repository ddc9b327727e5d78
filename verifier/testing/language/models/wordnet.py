"""Looks up word senses and synonyms directly in WordNet's database files."""

import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

_PARTS = {"NOUN": "noun", "VERB": "verb", "ADJ": "adj", "ADV": "adv"}
_USUAL = 3


class Sense(NamedTuple):
    number: int
    words: tuple[str, ...]


class WordNet:
    """A reader of WordNet's files. Parts of speech have the names that the parser uses."""

    def __init__(self, folder: Path) -> None:
        self._data = {part: (folder / f"data.{name}").read_bytes() for part, name in _PARTS.items()}
        self._index = {
            part: dict(line.split(" ", 1) for line in (folder / f"index.{name}").read_text().splitlines())
            for part, name in _PARTS.items()
        }
        self.senses = cache(self._senses)

    def has(self, word: str, part: str) -> bool:
        return bool(word) and word.replace(" ", "_") in self._index[part]

    def is_common(self, word: str, part: str) -> bool:
        """Return whether the word occurs in the tagged corpus from which WordNet took its sense frequencies."""
        fields = self._index[part][word].split()
        return fields[-int(fields[1]) - 1] != "0"

    def are_synonyms(self, one: str, other: str, part: str) -> bool:
        """Return whether the commonest sense of `one` is among the three commonest senses of `other`.

        Rare senses are ignored, since they would make "full" a synonym of "good" in any context.
        """
        return bool(set(self.senses(one, part)[:1]) & set(self.senses(other, part)[:_USUAL]))

    def _senses(self, word: str, part: str) -> tuple[Sense, ...]:
        """Return a word's senses, the commonest first."""
        if part not in _PARTS or not self.has(word, part):
            return ()
        fields = self._index[part][word.replace(" ", "_")].split()
        return tuple(self._sense(int(offset), part) for offset in fields[-int(fields[1]) :])

    def _sense(self, offset: int, part: str) -> Sense:
        data = self._data[part]
        fields = data[offset : data.index(b"|", offset)].decode().split()
        words = fields[4 : 4 + 2 * int(fields[3], 16) : 2]
        return Sense(offset, tuple(re.sub(r"\(.*", "", word).replace("_", " ") for word in words))
