"""Builds the property and distribution from a certificate's question, using its numbers and never its descriptions."""

import re
from collections.abc import Callable
from copy import copy
from fractions import Fraction
from functools import cached_property
from math import inf, prod
from typing import Any, Literal, NamedTuple

import numpy as np

from frontends import vnnlib
from frontends.data.pixels import ImageLayout
from frontends.ir import Array, Maximum
from frontends.network import Network
from verifier.checker import marginals
from verifier.checker.clauses import Clauses, OnRegions
from verifier.checker.document import Record, attachment
from verifier.checker.graphs import with_pools, without_maxima
from verifier.checker.labels import Labels
from verifier.checker.laws import Around, Closeness, Law, Uniform
from verifier.checker.noises import Changed, Noisy
from verifier.checker.normals import Mixture, Normal
from verifier.checker.outcomes import UndecidedError
from verifier.checker.properties import Lipschitz, Property, Unsafe
from verifier.checker.runs import LabelsInFile, LipschitzInFile, UnsafeInFile, blank

_THRESHOLD = re.compile(r"threshold:\s*([+-]?[\d.]{1,201}([eE][+-]?\d{1,2})?)\s*", re.ASCII)
_NOISES = {None: "", "normal": ", with normal noise", "shift": ", with a shift"}
_NOISES |= {kind: f", with a change of {kind}" for kind in ("brightness", "contrast")}
_MOST_SHOWN, _MOST_COMPONENTS = 8, 100


class Question(NamedTuple):
    property: Property
    eps: float
    exhaustive: bool
    """Whether no pair at all may violate. That is stronger than eps = 0, which ignores sets of probability 0."""
    pooled: Property
    """The same property, on a graph that keeps the model's max pools. Only `is_safe_on` can use it."""


class Reader:
    """Reads a certificate's question. A malformed one raises ValueError, KeyError or a similar built-in error."""

    def __init__(self, document: Record, network: Network) -> None:
        self._document, self._network, self._size = document, network, network.input_size
        self._graph = blank(network) if network._graph is None else without_maxima(network._graph)
        self.runs_as_shipped = network._runtime.is_exact_copy
        stated = self._stated = document["question"]
        if stated["property"] not in _KINDS:
            raise ValueError(f"{stated['property']!r} is no property")
        kind = self._kind = _KINDS[stated["property"]]
        self._eps = _number(stated["eps"], 0, 0 if kind.scope == "region" else 1)
        self._exhaustive = kind.scope != "pairs" and self._eps == 0
        self._clauses = None if kind.clauses is None else kind.clauses(self)
        self._closeness = self._measures()
        self.law = self._law(stated["distribution"])
        self.count = stated["rows"] if kind.scope == "rows" else 1
        """How many questions the certificate answers."""
        if kind.scope == "rows" and not (self.law.rows is not None and 1 <= self.count <= len(self.law.rows)):
            raise ValueError("the rows of a local question are not among its data")
        if kind.scope == "region" and self.law.rows is not None:
            raise ValueError("a global question is not about rows")
        if kind.scope != "inputs" and not self.law.moving.any():
            raise ValueError("no input can differ within a pair")

    def question(self, number: int) -> Question:
        """Returns the question of claim `number`, about the model evaluated in exact real arithmetic."""
        if self._network._graph is None:
            reasons = "; ".join(self._network._unsupported)
            raise UndecidedError(f"The model is outside the IR ({reasons}), so nothing can be derived again.")
        law, readers = self._law_of(number), (self, *self._with_pools)
        found = [self._kind.real(each._graph, law, *self._kind.parameters(each)) for each in readers]
        return Question(found[0], self._eps, self._exhaustive, found[-1])

    def on_file(self, number: int) -> Question:
        """Returns the question of claim `number`, about the ONNX file as onnxruntime runs it."""
        found = self._kind.in_file(self._network, self._law_of(number), *self._kind.parameters(self))
        return Question(found, self._eps, self._exhaustive, found)

    @cached_property
    def _with_pools(self) -> tuple["Reader", ...]:
        """A reader whose graph keeps the model's max pools, if it has any."""
        graph, other = self._network._graph, copy(self)
        if graph is None or not any(isinstance(step.node, Maximum) for step in graph.steps):
            return ()
        other._graph = with_pools(graph)
        other._clauses = None if self._kind.clauses is None else self._kind.clauses(other)
        return (other,)

    def _law_of(self, number: int) -> Law:
        stated, law = self._stated, self.law
        if self._kind.scope != "rows":
            return law
        assert law.rows is not None
        return self._around(law.rows[[number]], stated["distribution"], law.words)

    def _around(self, rows: Array, record: Record, words: str) -> Around:
        arguments, noise = (
            (rows, *self._bounds(record), self._closeness, words),
            record.get("noise", "uniform"),
        )
        if noise == "uniform":
            return Around(*arguments)
        if not self._closeness.delta or (noise == "normal" and not self._eps):
            raise ValueError(f"this question cannot have the noise {noise!r}")
        if noise == "normal":
            return Noisy(*arguments)
        layout = ImageLayout(**record.get("image", {"height": self._size, "width": 1}))
        if layout.size != self._size:
            raise ValueError("the image does not fit the model")
        return Changed(*arguments, noise, layout.places)

    def _slope(self) -> tuple[float, Array]:
        units = self._units(self._stated["output_units"], self._graph.output_size)
        return _number(self._stated["k"], 0, 1.7e308), units

    def _specification(self) -> Clauses:
        stored = attachment(self._document, self._stated["specification"]["sha256"])
        read = vnnlib.parse_vnnlib("the certificate's specification", stored, self._network)
        return Clauses(vnnlib.clauses(read, self._size, self._graph.output_size), self._graph)

    def _measures(self) -> Closeness:
        stated = self._stated
        if self._clauses is not None:
            return Closeness(0.0, "inf", np.ones(self._size), np.ones(self._size, bool))
        if stated["norm"] not in ("inf", "2", "1") or not set(stated["fixed"]) <= set(range(self._size)):
            raise ValueError("the norm or a fixed input is unknown")
        units = self._units(stated["input_units"], self._size)
        fixed = np.isin(range(self._size), stated["fixed"])
        return Closeness(_number(stated["delta"], 1e-100, 1e100), stated["norm"], units, fixed)

    def _decision(self) -> str | Fraction:
        text: str = self._stated["decision"]
        if (own := self._network._decision) is not None and text != (own.rule or "own"):
            raise ValueError(f"{text!r} is not the decision that gives the model's output '{own.output}'")
        if own is not None and own.rule is None:
            return text
        if self._graph.output_size > 1 and text in ("argmax", "argmin"):
            return text
        if self._graph.output_size == 1 and (match := _THRESHOLD.fullmatch(text)):
            return Fraction(match[1])
        raise ValueError(f"{text!r} is no decision for this model")

    def _law(self, record: Any) -> Law:
        closeness, clauses = self._closeness, self._clauses
        if clauses is not None and self._exhaustive:
            ends: Array = np.unique(np.array(clauses.boxes), axis=0)
            return Law(ends[:, 0], ends[:, 1], closeness, "anywhere that the specification allows")
        match record["kind"]:
            case "region" if clauses is not None:
                regions, words = clauses.regions, "uniform on the input region of the specification"
                if len(regions) == 1 and not len(regions[0][2]) and np.abs(regions[0][:2]).max() < 1e300:
                    return Uniform(regions[0][0], regions[0][1], closeness, words)
                return OnRegions(regions, closeness, words)
            case "uniform":
                low, high = self._vector(record["low"]), self._vector(record["high"])
                _require(low <= high, "a side of the box ends before it starts")
                return Uniform(low, high, closeness, f"uniform from {_shown(low)} to {_shown(high)}")
            case "normal" if "std" in record:
                mean, std = self._vector(record["mean"]), self._vector(record["std"])
                _require(std >= 0, "a standard deviation is negative")
                words = f"normal with mean {_shown(mean)} and standard deviation {_shown(std)}"
                return Normal(mean, std, closeness, words)
            case "normal" | "mixture":
                return self._mixture(record)
            case "data":
                rows = self._attached(record["sha256"], [max(record["rows"], 1), self._size])
                low, high = self._bounds(record)
                _require(np.abs(rows) <= 1e300, "a number is missing or too large")
                _require((low <= rows) & (rows <= high), "a row lies outside the bounds")
                words = f"{'around' if closeness.delta else 'one of'} {len(rows):,} rows (SHA-256 {record['sha256']})"
                return self._around(rows, record, words + _NOISES[record.get("noise")] + self._within(record))
            case "independent" if all(map(marginals.is_known, record["laws"])):
                each = record["laws"] * (self._size if len(record["laws"]) == 1 else 1)
                laws = [marginals.Marginal(*law) for law in zip(each, *self._bounds(record), strict=True)]
                words = f"independent, with the laws {record['laws'][:_MOST_SHOWN]}{self._within(record)}"
                return marginals.Independent(laws, closeness, words)
            case "independent" | "sampler":
                words = f"drawn by code that the certificate does not hold{self._within(record)}"
                return Law(*self._bounds(record), closeness, words)
        raise ValueError(f"{record['kind']!r} is no distribution")

    def _mixture(self, record: Record) -> Mixture:
        parts, weights = record.get("components", [record]), self._array(record.get("weights", [1]))
        if len(parts) > _MOST_COMPONENTS:
            raise UndecidedError(f"The checker reads mixtures of at most {_MOST_COMPONENTS} components.")
        means = np.array([self._vector(part["mean"]) for part in parts])
        covs = np.array(
            [self._array(p["cov"]) if "cov" in p else np.diag(self._vector(p["std"]) ** 2) for p in parts]
        )
        constant = np.diagonal(covs[0]) <= 0
        transposed = covs.reshape(len(weights), self._size, self._size).swapaxes(1, 2)
        _require(covs == transposed, "a cov is not symmetric")
        agree = (means == means[0])[:, constant] & ~covs[:, constant].any(axis=2)
        _require(agree, "components differ in a constant")
        _require((weights >= 0) & (weights.sum() > 0), "a weight is negative")
        words = f"a mixture of {len(parts)} normal laws" if len(parts) > 1 else "normal and correlated"
        words += f", with mean {_shown(weights @ means / weights.sum())}"
        return Mixture(weights, means, covs, self._closeness, words)

    def _bounds(self, record: Record) -> tuple[Array, Array]:
        low, high = record["bounds"] or (None, None)
        ends = self._vector(low, -inf), self._vector(high, inf)
        _require(ends[0] <= ends[1], "a bound ends before it starts")
        return ends

    def _within(self, record: Record) -> str:
        if not record["bounds"]:
            return ""
        return ", cut to the bounds {} and {}".format(*map(_shown, self._bounds(record)))

    def _units(self, record: Any, size: int) -> Array:
        if record is None:
            return np.ones(size)
        return np.array([_number(unit, 1e-100, 1e100) for unit in record]).reshape(size)

    def _vector(self, record: Any, open_end: float | None = None) -> Array:
        return np.broadcast_to(self._array(record, open_end).ravel(), self._size)

    def _array(self, record: Any, open_end: float | None = None) -> Array:
        """Reads an array that is stated inline or, if long, as an attachment. A null entry stands for `open_end`."""
        attached = isinstance(record, dict)
        if attached and prod(map(int, record["shape"])) > max(self._size**2, _MOST_COMPONENTS):
            raise ValueError("a parameter has too many numbers for this model")
        values = self._attached(record["sha256"], record["shape"]) if attached else np.array(record, float)
        if open_end is not None:
            values = np.where(np.isnan(values), open_end, values)
        _require((np.abs(values) <= 1e300) | (values == open_end), "a number is missing or too large")
        return values

    def _attached(self, sha256: str, shape: list[int]) -> Array:
        values = np.frombuffer(attachment(self._document, sha256), "<f8").reshape(shape)
        if list(values.shape) != shape:
            raise ValueError("an attachment does not have its stated shape")
        return values


class _Kind(NamedTuple):
    """One kind of property that a certificate can state, with the functions that read and build it."""

    scope: Literal["pairs", "region", "rows", "inputs"]
    """What the property ranges over: random pairs, all pairs of a region, each data row's pairs, or single inputs."""
    real: Callable[..., Property]
    in_file: Callable[..., Property]
    parameters: Callable[[Reader], tuple[Any, ...]]
    """Reads the arguments that `real` and `in_file` take after the model and the distribution."""
    clauses: Callable[[Reader], Clauses] | None = None
    """Reads the unsafe set, for a property of single inputs."""


_LABELS = Labels, LabelsInFile, lambda reader: (reader._decision(),)
_UNSAFE = Unsafe, UnsafeInFile, lambda reader: (reader._clauses, not reader._exhaustive)
_KINDS = {
    "lipschitz": _Kind("pairs", Lipschitz, LipschitzInFile, Reader._slope),
    "label": _Kind("pairs", *_LABELS),
    "global": _Kind("region", *_LABELS),
    "local": _Kind("rows", *_LABELS),
    "spec": _Kind("inputs", *_UNSAFE, Reader._specification),
}


def _number(value: Any, least: float, most: float) -> float:
    if isinstance(value, bool) or not least <= value <= most:
        raise ValueError(f"{value!r} is out of range")
    return float(value)


def _require(holds: Array, fault: str) -> None:
    if not holds.all():
        raise ValueError(fault)


def _shown(values: Array) -> str:
    if (values == values[0]).all():
        return f"{values[0]:.10g}"
    return f"({', '.join(f'{value:.10g}' for value in values[:_MOST_SHOWN])}{', ...' * (len(values) > _MOST_SHOWN)})"
