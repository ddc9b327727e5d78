"""Matches a table to a model that takes its columns by name, and some of them as texts."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from frontends.data.messages import listed, quoted
from frontends.data.numbers import is_missing, read_number
from frontends.data.summary_rows import data_rows
from frontends.data.table import Table
from frontends.errors import InputError

_TRUTHS = ("False", "True")


@dataclass(frozen=True)
class ModelColumns:
    """What a model says of its inputs. The keys are places in its flat input."""

    names: Sequence[str] | None = None
    categories: Mapping[int, Sequence[str]] = field(default_factory=dict)
    fills: Mapping[int, float] = field(default_factory=dict)
    """What the model's own imputer makes of a missing value."""

    def order(self, given: Sequence[str] | None, source: str) -> list[int] | None:
        """Return where each input is among the names `given`, or None if inputs are to be matched by position."""
        if not (self.names and given):
            return None
        # Exporters turn every character of a name that is no letter or digit into an underscore.
        bare = [_bare(name) for name in given]
        found = [_places(name, given) or _places(_bare(name), bare) for name in self.names]
        for name, places in zip(self.names, found, strict=True):
            if len(places) > 1:
                raise InputError(
                    f"{source} has {len(places)} columns for the input {quoted(name)}; rename one"
                )
        if all(found) and len({places[0] for places in found}) == len(found):
            return [places[0] for places in found]
        in_place = all(places in ([], [number]) for number, places in enumerate(found))
        if not any(found) or (in_place and not self.categories):
            return None
        lacking = [quoted(name) for name, places in zip(self.names, found, strict=True) if not places]
        raise InputError(
            f"the model takes its inputs by name, and {source} has none for {listed(lacking)}; add or rename them, "
            "or for a table list the model's inputs in order with --columns"
        )


def code_of(text: str, categories: Sequence[str]) -> int | None:
    """Return the code of a category, or None. Spaces around it and the form of its accents do not matter.

    Nor does the spelling of a number, since spreadsheets and pandas save the category 01 as 1 or 1.0.
    """
    if text in categories:
        return categories.index(text)
    if tuple(categories) == _TRUTHS:
        return code_of(text.strip(), ("0", "1"))
    alike = [code for code, each in enumerate(categories) if _spelt(each) == _spelt(text)]
    if not alike and (number := read_number(text, ".")) is not None and abs(number) < 2**53:
        alike = [code for code, each in enumerate(categories) if read_number(each, ".") == number]
    return alike[0] if len(alike) == 1 else None


def codes_in(table: Table, categories: Mapping[int, Sequence[str]]) -> dict[int, NDArray[np.float64]]:
    """Read the columns at these places as codes. A text that the model does not know is refused.

    Most encoders would take such a text for none of their categories, and a misspelt column would then pass any test.
    """
    found: dict[int, list[int]] = {column: [] for column in categories}
    known: dict[tuple[int, str], int | None] = {}
    for line, cells in data_rows(table) if categories else ():
        for column, own in categories.items():
            if (key := (column, cells[column])) not in known:
                known[key] = code_of(cells[column], own)
            if (code := known[key]) is None:
                fault = (
                    "is a missing value"
                    if is_missing(cells[column])
                    else "is no category that the model knows"
                )
                raise InputError(
                    f"{table.cell(line, column)}: {quoted(cells[column])} {fault}; correct it to one of "
                    f"{listed([quoted(each) for each in own])}, or delete the row"
                )
            found[column].append(code)
    return {column: np.array(codes, float) for column, codes in found.items()}


def _places(name: str, names: Sequence[str]) -> list[int]:
    return [place for place, each in enumerate(names) if each == name]


def _bare(name: str) -> str:
    return re.sub(r"[\W_]+", "_", normalize("NFC", name).strip().casefold()).strip("_")


def _spelt(text: str) -> str:
    return " ".join(normalize("NFC", text).split())
