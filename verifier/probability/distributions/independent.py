"""Independent inputs, each with a distribution from scipy.stats."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from numbers import Real
from typing import Any, Literal

import numpy as np

from domains.interval import Interval
from domains.rounding import Array
from frontends.data.model_columns import ModelColumns
from frontends.data.numbers import read_number
from frontends.errors import InputError, inside
from verifier.probability.distributions.independent_law import IndependentLaw
from verifier.probability.distributions.law import Closeness, Distribution, PairLaw
from verifier.probability.distributions.marginals import Atoms, Marginal, marginal
from verifier.probability.distributions.normal import Normal
from verifier.probability.distributions.parameters import (
    Bounds,
    as_units,
    limits,
    numbers,
    recorded_bounds,
    require_width,
    widened_box,
    worded_bounds,
)
from verifier.probability.distributions.points import MarginalPoints
from verifier.probability.distributions.scipy_laws import ScipyLaw, categorical, is_scipy, scipy_laws
from verifier.probability.distributions.source import checked_names, named
from verifier.probability.distributions.uniform import Uniform


@dataclass(frozen=True, eq=False, init=False)
class Independent(Distribution):
    """Independent inputs, with one scipy.stats distribution for all, or a list with a distribution or constant each.

    With `bounds` = (low, high), each input's distribution is truncated to them. In the list, a dict such as
    {"female": 0.4, "male": 0.6} gives an input of categories their shares.
    """

    laws: Any
    _limits: Interval = field(repr=False)
    _laws: tuple[ScipyLaw | float, ...] = field(repr=False)
    _marginals: tuple[Marginal, ...] = field(repr=False)
    _width: int | None = field(repr=False)
    """The number of inputs, or None if one distribution serves any number of them."""

    def __init__(
        self, laws: Any, *, bounds: Bounds | None = None, names: Sequence[str] | None = None
    ) -> None:
        listed = isinstance(laws, Iterable) and not isinstance(laws, str) and not is_scipy(laws)
        given = tuple(laws.ravel() if isinstance(laws, np.ndarray) else laws) if listed else laws
        read = _read_each(given) if listed else scipy_laws(given)
        box, labels = limits(bounds), checked_names(names)
        counted = {
            "laws": len(read) if isinstance(read, list) else None,
            "bounds": len(box) if box.lower.ndim else None,
            "names": None if labels is None else len(labels),
        }
        counts = {name: count for name, count in counted.items() if count is not None}
        if len(set(counts.values())) > 1:
            found = " and ".join(f"{count} {name}" for name, count in counts.items())
            raise InputError(f"there are {found}; give one of each for each input")
        width = max(counts.values(), default=None)
        each = read if isinstance(read, list) else [read] * (width or 1)
        ends = widened_box(box, len(each), "the bounds")
        # Bounds are for numbers.
        is_text = np.array([isinstance(law, ScipyLaw) and bool(law.texts) for law in each])
        low, high = np.where(is_text, -np.inf, ends.lower), np.where(is_text, np.inf, ends.upper)
        marginals = tuple(map(cache(marginal), each, low.tolist(), high.tolist()))
        vars(self).update(
            laws=given, _limits=box, _laws=tuple(each), _marginals=marginals, _width=width, _names=labels
        )

    def _for_model(self, model: ModelColumns) -> "Independent":
        order = model.order(self._names, "the distribution") or list(range(len(self._laws)))
        if not (self._has_shares or model.categories) and order == list(range(len(self._laws))):
            return self
        stated = self.laws if self._has_shares else self._laws
        given = [one for law in stated for one in ([law] if isinstance(law, Mapping) else _read(law))]
        if self._width is None:  # one law serves all inputs
            for categories in model.categories.values():
                _in_codes(given[0], categories)
            return self
        names = self._names and [self._names[place] for place in order]
        laws, ends = [], widened_box(self._limits, len(given), "the bounds")
        for entry, place in enumerate(order):
            with inside(f"input {names[entry]!r}" if names else f"input {entry}"):
                laws.append(_in_codes(given[place], model.categories.get(entry)))
        return Independent(laws, bounds=(ends.lower[order], ends.upper[order]), names=names)

    @property
    def _has_shares(self) -> bool:
        return isinstance(self.laws, tuple) and any(isinstance(law, Mapping) for law in self.laws)

    def _values(self, entry: int, size: int) -> Array | None:
        found = self._for(size)[entry]
        return found.values if isinstance(found, Atoms) and found.is_complete else None

    def _simplest(self) -> Distribution:
        """Returns an equivalent Uniform or Normal, whose box probabilities are exact. Returns self if there is none."""
        if self._has_shares:  # their names must be kept until a model gives the codes
            return self
        low, high = np.array([(m.low, m.high) for m in self._marginals]).T
        varying = [law for law, varies in zip(self._laws, low < high, strict=True) if varies]
        laws = [law for law in varying if isinstance(law, ScipyLaw)]
        families, shape = {law.name for law in laws}, () if self._width is None else (-1,)
        if families <= {"uniform"}:
            return named(Uniform(low.reshape(shape), high.reshape(shape)), self._names)
        if families == {"norm"} and (np.isinf(low) & np.isinf(high))[low < high].all():
            mean, std = low.copy(), np.zeros(len(low))
            mean[low < high] = [law.parameters.get("loc", 0.0) for law in laws]
            std[low < high] = [law.parameters.get("scale", 1.0) for law in laws]
            return named(Normal(mean.reshape(shape), std.reshape(shape)), self._names)
        return self

    def _for(self, size: int) -> tuple[Marginal, ...]:
        if self._width is None:
            return self._marginals * size
        require_width(self._width, size, "the distribution")
        return self._marginals

    def _pair_law(self, closeness: Closeness) -> PairLaw:
        marginals, simplest = self._for(closeness.size), self._simplest()
        return IndependentLaw(closeness, marginals) if simplest is self else simplest._pair_law(closeness)

    def _point_law(self, size: int) -> PairLaw:
        marginals, simplest = self._for(size), self._simplest()
        return MarginalPoints(marginals) if simplest is self else simplest._point_law(size)

    def _spread(self, kind: Literal["range", "std"], size: int) -> Array:
        spreads = {m: m.std() if kind == "std" else m.high - m.low for m in set(self._marginals)}
        return as_units(np.array([spreads[m] for m in self._for(size)]), kind)

    def _record(self) -> dict[str, Any]:
        words = [f"{law:g}" if isinstance(law, float) else str(law) for law in self._laws]
        if len(set(words)) == 1:
            description = f"independent inputs, each {words[0]}"
        else:
            description = f"independent inputs {', '.join(words[:4])}"
            description += f" and {len(words) - 4} more" if len(words) > 4 else ""
        return {
            "kind": "independent",
            "description": description + worded_bounds(self._limits),
            "laws": [{"constant": law} if isinstance(law, float) else law.record() for law in self._laws],
            "bounds": recorded_bounds(self._limits),
            **({} if self._names is None else {"names": list(self._names)}),
        }


def _in_codes(law: Any, categories: Sequence[str] | None) -> Any:
    """Converts a dict of shares for an input with these categories, if any. Other laws give the codes themselves."""
    if isinstance(law, Mapping):
        return categorical(law, categories)
    is_coded = isinstance(law, ScipyLaw) and law.texts
    for code, text in enumerate(() if is_coded else categories or ()):
        if read_number(text, ".") not in (None, code):
            raise InputError(
                f"the model takes texts that look like numbers, such as {text!r}, so a law of numbers is ambiguous; "
                'give each category its share, with law = "categorical" or in Python a dict'
            )
    return law


def _read_each(laws: tuple[Any, ...]) -> list[ScipyLaw | float]:
    """Converts scipy.stats distributions to ScipyLaws. A repeated object is converted only once, to save work."""
    if not laws:
        raise InputError("the list of laws is empty; give one law, or one for each input")
    read = {key: _read(law) for key, law in {id(law): law for law in laws}.items()}
    return [one for law in laws for one in read[id(law)]]


def _read(law: Any) -> Sequence[ScipyLaw | float]:
    if isinstance(law, ScipyLaw):
        return [law]
    if isinstance(law, Mapping):  # texts get provisional codes, until `_for_model` knows the model's
        values = {read_number(str(key), ".") for key in law}
        are_numbers = None not in values and len(values) == len(law)
        return [categorical(law, None if are_numbers else sorted(map(str, law)))]
    if isinstance(law, Real):
        return [float(numbers(law, "a constant input"))]
    read = scipy_laws(law)
    return read if isinstance(read, list) else [read]
