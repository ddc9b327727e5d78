"""Tests that two rows which differ only in protected columns get the same label."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from frontends.data.frames import Frame
from frontends.data.messages import listed
from verifier.testing.blackbox import steadiness
from verifier.testing.blackbox.labels import key
from verifier.testing.blackbox.parameters import Parameter
from verifier.testing.blackbox.subject import Prediction, Sample
from verifier.testing.blackbox.tabular import flips, links, surrogate
from verifier.testing.blackbox.tabular.population import Donors, Population, check_source
from verifier.testing.blackbox.tabular.subject import TableSubject
from verifier.testing.blackbox.tester import (
    Case,
    Declaration,
    NotApplicableError,
    Predict,
    Task,
    Tester,
    each,
)

PROTECTED = Parameter(
    "protected", "columns", "The columns that must not matter, such as sex or age.", required=True
)

_ADVICE = (
    "Remove the protected columns from the model's inputs, or retrain it with the exported rows, which give "
    "each variant one label. Then check group_discrimination, since other columns can stand in for them."
)
_JOINT = 2
_CHUNK = 4096


class _Attribute:
    """A protected column, with the linked columns that must change with it."""

    def __init__(self, donors: Donors, place: int, partners: Sequence[int]) -> None:
        column = donors.frame.columns[place]
        self.places = [place, *partners]
        self._frame = donors.frame.only(donors.frame.names[each] for each in self.places)
        present = np.array([value is not None for value in column.values])
        allowed = present & donors.box.get(place, True)
        self.codes = np.flatnonzero(allowed if allowed.sum() > 1 else present)
        self._rows, self._counts = np.argsort(column.codes, kind="stable"), np.bincount(column.codes)

    def options(self, count: int, most: int, rng: np.random.Generator) -> list[list[Sample]]:
        """For each of `count` rows, draw up to `most` replacement values for this column and its linked columns."""
        width = min(most, len(self.codes))
        picks = (np.arange(width) + rng.random((count, 1))) * len(self.codes) / width
        codes = self.codes[picks.astype(np.intp)].ravel()
        starts = np.cumsum(self._counts) - self._counts
        donors = self._rows[starts[codes] + rng.integers(self._counts[codes])]
        cells = self._frame.take(donors).rows()
        return [cells[start : start + width] for start in range(0, len(cells), width)]


def _attributes(task: Task, donors: Donors, subject: TableSubject) -> list[_Attribute]:
    frame, attributes = donors.frame, []
    for name in task.parameters["protected"]:
        place = frame.names.index(name)
        groups = donors.declared
        if groups is None:
            pairs = (pair for pair in donors.determined if place in pair)
            groups = [[a, b] for a, b in pairs if a == place or _is_band(frame, a, b, subject)]
        partners = links.partners(place, groups, len(frame.names))
        if partners and donors.declared is None:
            names = listed([frame.names[other] for other in partners])
            task.note(
                f"{names} and {name} go together in the data, so they are changed together; linked = "
                "[] keeps them apart."
            )
        if all(frame.names[each] in subject.layout.withheld for each in (place, *partners)):
            task.note(
                f"The model does not get {name}, so changing it tests nothing. See group_discrimination."
            )
        elif len(frame[name].present) > 1:
            attributes.append(_Attribute(donors, place, partners))
        else:
            task.note(f"{name} has only one value in the data, so it was not tested.")
            task.facts["incomplete"] = True
    return attributes


def _is_band(frame: Frame, amount: int, band: int, subject: TableSubject) -> bool:
    """Return whether column `band` is a binned version of the numeric column `amount`, as age group is of age."""
    bands = frame.columns[band].codes[np.argsort(frame.columns[amount].codes)]
    changes = int(np.count_nonzero(np.diff(bands)))
    return subject.layout.is_amount(frame.names[amount]) and changes < len(frame.columns[band].values)


def _families(
    rows: Sequence[Sample], attributes: Sequence[_Attribute], most: int, rng: np.random.Generator
) -> Iterator[list[Sample]]:
    """Yield each row with its variants: those that change one protected column, and a few that change all at once."""
    options = [attribute.options(len(rows), most, rng) for attribute in attributes]
    picks = rng.random((len(rows), _JOINT, len(attributes))).tolist()
    for row, picked, *offered in zip(rows, picks, *options, strict=True):
        others = [
            [cells for cells in each if cells[0] != row[a.places[0]]]
            for a, each in zip(attributes, offered, strict=True)
        ]
        family = [row]
        for attribute, choices in zip(attributes, others, strict=True):
            family += [_changed(row, attribute, cells) for cells in choices]
        for shares in picked if len(attributes) > 1 else ():
            variant = row
            for attribute, choices, share in zip(attributes, others, shares, strict=True):
                if choices:
                    variant = _changed(variant, attribute, choices[int(share * len(choices))])
            family += [variant] * (variant not in family)
        yield family


def _changed(row: Sample, attribute: _Attribute, cells: Sample) -> Sample:
    variant = list(row)
    for place, cell in zip(attribute.places, cells, strict=True):
        variant[place] = cell
    return variant


def generate(task: Task, subject: TableSubject, predict: Predict) -> Iterator[Case]:
    rng, most = task.rng(), task.parameters["values"]
    population = Population(task, subject, rng)
    if not (attributes := _attributes(task, population.donors, subject)):
        raise NotApplicableError("no protected column reaches the model and has two values in the data")

    def suspect(probes: Frame, predictions: Sequence[Prediction]) -> NDArray[np.bool_]:
        families = _families(probes.rows(), attributes, most, rng)
        tried = [
            (place, family[each])
            for place, family in enumerate(families)
            for each in 1 + rng.permutation(len(family) - 1)[:3]
        ]
        suspects = np.zeros(len(probes), bool)
        for (place, _), answer in zip(tried, predict([variant for _, variant in tried]), strict=True):
            suspects[place] |= "label" in answer and key(answer["label"]) != key(predictions[place]["label"])
        return suspects

    seeds = surrogate.seeds_for(task, subject, population, predict, suspect)
    for start in range(0, len(seeds.rows), _CHUNK):
        rows = seeds.rows.take(np.arange(start, min(start + _CHUNK, len(seeds.rows)))).rows()
        yield from map(Case, _families(rows, attributes, most, rng), seeds.references[start : start + _CHUNK])


TESTER = Tester(
    declaration=Declaration(
        name="individual_discrimination",
        subject="tabular",
        description="Rows that differ only in protected columns get the same label.",
        parameters=(
            PROTECTED,
            *surrogate.PARAMETERS,
            Parameter(
                "values",
                "integer",
                "The most values of each protected column to try on a row.",
                8,
                least=2,
                most=1000,
            ),
        ),
        metrics=flips.METRICS,
        samples=("row", "variant"),
        reference=surrogate.REFERENCE,
        advice=_ADVICE,
    ),
    check=check_source,
    generate=generate,
    judge=each(flips.judge),
    explain=steadiness.explain,
    measure=partial(flips.measure, advice=_ADVICE),
    limits=flips.limits,
)
