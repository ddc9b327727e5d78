"""Adds typos: a neighbouring key, two letters swapped, one dropped, or one repeated."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np

from verifier.testing.language.meaning import NEGATION
from verifier.testing.language.rewriting import Rewritten, Settings, Source
from verifier.testing.language.splices import Splice
from verifier.testing.language.surface import free, varied

_KEYBOARDS = (
    ("qwertyuiop", "asdfghjkl", "zxcvbnm"),
    ("йцукенгшщзхъ", "фывапролджэ", "ячсмитьбю"),
    (" ςερτυθιοπ", "ασδφγηξκλ", "ζχψωβνμ"),
    ("  קראטוןםפ", "שדגכעיחלךף", "זסבהנמצתץ"),
    ("ضصثقفغعهخحجد", "شسيبلاتنمكط", "ئءؤر ىةوزظ"),
)
_NEIGHBOURS = {
    key: "".join(
        rows[row + down][column + across]
        for down, across in ((0, -1), (0, 1), (-1, 0), (-1, 1), (1, -1), (1, 0))
        if 0 <= row + down < len(rows) and 0 <= column + across < len(rows[row + down])
    ).replace(" ", "")
    for rows in _KEYBOARDS
    for row, keys in enumerate(rows)
    for column, key in enumerate(keys)
}
_SAFE = 4  # letters, from which a word stays recognisable with one of them wrong
_LONGEST_WORD = 40


def rewrite(sources: Sequence[Source], settings: Settings) -> Iterator[Rewritten]:
    for source in sources:
        words = free(source, [each for each in _words(source.text) if not NEGATION.fullmatch(each.text)])
        long = [word for word in words if len(word.text) >= _SAFE]
        chosen = long if len(long) >= settings.level else words
        yield varied(source, chosen, lambda word: _slipped(word, settings), settings)


def _words(text: str) -> Iterator[Splice]:
    """Yield the runs of letters and combining marks. Long runs, as in scripts without spaces, are cut up."""
    start = 0
    runs = groupby(text, lambda each: unicodedata.category(each)[0] in "LM" or each in "'\u2019")
    for is_word, run in runs:
        word = "".join(run)
        for place in range(0, len(word) if is_word else 0, _LONGEST_WORD):
            if any(map(str.isalpha, part := word[place : place + _LONGEST_WORD])):
                yield Splice(start + place, start + place + len(part), part)
        start += len(word)


def _slipped(word: Splice, settings: Settings) -> Splice | None:
    letters: list[str] = []
    for character in word.text:
        if letters and unicodedata.category(character)[0] == "M":
            letters[-1] += character
        else:
            letters.append(character)
    new = "".join(_slip(letters, settings.rng))
    is_another_word = new.lower() in settings.vocabulary or NEGATION.fullmatch(new)
    return None if is_another_word or new == word.text else word._replace(text=new)


def _slip(letters: list[str], rng: np.random.Generator) -> list[str]:
    """Add one typo, sparing the first letter, which readers rely on. CJK characters are only ever repeated."""
    places = [place for place, letter in enumerate(letters) if letter[0].isalpha()]
    place = int(rng.choice(places[1:] or places))
    before, letter, rest = letters[:place], letters[place], letters[place + 1 :]
    typos = [[letter, letter, *rest]]
    is_cjk = re.match("CJK|HANGUL|HIRAGANA|KATAKANA", unicodedata.name(letter[0], ""))
    if len(letters) >= _SAFE and not is_cjk:
        typos += [rest, *[[*rest[:1], letter, *rest[1:]]] * bool(rest)]
        if near := _NEIGHBOURS.get(letter.lower()):
            key = near[rng.integers(len(near))]
            typos.append([key.upper() if letter.isupper() else key, *rest])
    return before + typos[rng.integers(len(typos))]
