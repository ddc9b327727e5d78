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
from frontends.classes import are_comparable
from frontends.data.pixels import ImageLayout
from frontends.data.source import Source
from frontends.ir import Array, Graph, Maximum
from frontends.network import Network
from frontends.product import Copy, product_of
from verifier.checker import equivalence, fairness, marginals, monotone
from verifier.checker.clauses import Clauses, OnRegions
from verifier.checker.document import Record, attachment, specification
from verifier.checker.graphs import fed, side_by_side, with_pools, without_maxima
from verifier.checker.labels import Labels
from verifier.checker.laws import Around, Closeness, Law, Uniform
from verifier.checker.noises import Changed, Noisy
from verifier.checker.normals import Mixture, Normal
from verifier.checker.outcomes import UndecidedError
from verifier.checker.properties import Lipschitz, Property, Unsafe
from verifier.checker.runs import InFile, LabelsInFile, LipschitzInFile, UnsafeInFile, blank
from verifier.checker.trends import Trends

_THRESHOLD = re.compile(r"threshold:\s*([+-]?[\d.]{1,201}([eE][+-]?\d{1,2})?)\s*", re.ASCII)
_NOISES = {None: "", "normal": ", with normal noise", "shift": ", with a shift"}
_NOISES |= {kind: f", with a change of {kind}" for kind in ("brightness", "contrast")}
_MOST_SHOWN, _MOST_COMPONENTS = 8, 100
_NORMS = ("inf", "2", "1")


class Question(NamedTuple):
    property: Property
    eps: float
    exhaustive: bool
    """Whether no pair at all may violate. That is stronger than eps = 0, which ignores sets of probability 0."""
    pooled: Property
    """The same property, on a graph that keeps the model's max pools. Only `is_safe_on` can use it."""


class Reader:
    """Reads a certificate's question. A malformed one raises ValueError, KeyError or a similar built-in error."""

    _network: Network
    """The model or, in a question about two, their product."""
    _graph: Graph
    _exhaustive: bool

    def __init__(self, document: Record, network: Network, other: Network | None = None) -> None:
        self._document, stated = document, document["question"]
        self._stated = stated
        kind = self._kind = _KINDS[kind_of(stated)]
        if document["schema"] < 4 and stated["property"] in ("equivalence", "fairness", "monotone"):
            raise ValueError(f"schema {document['schema']} has no property {stated['property']}")
        network = self._network = kind.network(self, network, other)
        self._size, self.runs_as_shipped = network.input_size, network._runtime.is_exact_copy
        if network._graph is None:
            self._graph = blank(network)
        else:
            self._graph = side_by_side(self._copies) if network._copies else without_maxima(network._graph)
        self._eps = _number(stated["eps"], 0, 0 if kind.scope == "region" else 1)
        self._exhaustive = kind.scope != "pairs" and self._eps == 0
        self._clauses = self._unsafe if stated["property"] == "spec" else None
        self._closeness = self._measures()
        self.law = self._law(stated["distribution"])
        self.count = stated["rows"] if kind.scope == "rows" else 1
        """How many questions the certificate answers."""
        if kind.scope == "rows" and not (self.law.rows is not None and 1 <= self.count <= len(self.law.rows)):
            raise ValueError("the rows of a local question are not among its data")
        if kind.scope == "region" and self.law.rows is not None:
            raise ValueError("a global question is not about rows")
        if kind.scope == "inputs" and self._closeness.delta and self.law.rows is None:
            raise ValueError("single inputs have a delta only around rows")
        if kind.scope != "inputs" and not self.law.moving.any():
            raise ValueError("no input can differ within a pair")

    def question(self, number: int) -> Question:
        """Returns the question of claim `number`, about the model evaluated in exact real arithmetic."""
        if self._network._graph is None:
            reasons = "; ".join(self._network._unsupported)
            raise UndecidedError(f"The model is outside the IR ({reasons}), so nothing can be derived again.")
        law, readers = self._law_of(number), (self, *self._with_pools)
        found = [self._kind.real(each, law) for each in readers]
        return Question(found[0], self._eps, self._exhaustive, found[-1])

    def on_file(self, number: int) -> Question:
        """Returns the question of claim `number`, about the ONNX file as onnxruntime runs it."""
        found = self._kind.in_file(self, self._law_of(number))
        return Question(found, self._eps, self._exhaustive, found)

    @cached_property
    def _with_pools(self) -> tuple["Reader", ...]:
        """A reader whose graph keeps the model's max pools, if it has any."""
        graph, other = self._network._graph, copy(self)
        if (
            graph is None
            or not self._kind.keeps_pools
            or not any(isinstance(step.node, Maximum) for step in graph.steps)
        ):
            return ()
        other._graph = with_pools(graph)
        vars(other).pop("_unsafe", None)  # it holds the graph
        return (other,)

    def _alone(self, network: Network, other: Network | None) -> Network:
        if other is not None:
            raise ValueError("this property is about one model")
        return network

    def _compared(self, network: Network, other: Network | None) -> Network:
        if other is None:
            raise ValueError("this property is about two models")
        reads = equivalence.reads_of(network, other, self._stated["other"]["reads"])
        return product_of([Copy.of(network), Copy.of(other, reads)])

    def _declared(self, network: Network, other: Network | None) -> Network:
        return vnnlib.joint_network(self._vnnlib, network, other)

    @cached_property
    def _copies(self) -> list[Graph]:
        """The graph of each model of a product, on the joint input."""
        graphs = ((copy.network._graph, copy.reads) for copy in self._network._copies)
        return [fed(without_maxima(graph), reads, self._size) for graph, reads in graphs if graph is not None]

    @cached_property
    def _vnnlib(self) -> Source:
        return specification(self._document)

    @cached_property
    def _alternatives(self) -> fairness.Alternatives:
        return fairness.Alternatives(self._stated["protected"], self.law)

    @cached_property
    def _trends(self) -> Trends:
        return Trends(self._stated, self._network, self.law, exhaustive=self._exhaustive)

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

    def _tolerance(self) -> equivalence.Distance:
        stated, (first, second) = self._stated, (copy.network.output_size for copy in self._network._copies)
        if first != second or stated["norm"] not in _NORMS:
            raise ValueError("the two models have different numbers of outputs, or the norm is unknown")
        units = self._units(stated["output_units"], first)
        return equivalence.Distance(_number(stated["tolerance"], 0, 1.7e308), units, stated["norm"])

    @cached_property
    def _unsafe(self) -> Clauses:
        read = vnnlib.parse_vnnlib(self._vnnlib.name, self._vnnlib.stored, self._network)
        return Clauses(vnnlib.clauses(read, self._size, self._graph.output_size), self._graph)

    def _measures(self) -> Closeness:
        stated = self._stated
        if self._clauses is not None or (self._kind.scope == "inputs" and "delta" not in stated):
            return Closeness(0.0, "inf", np.ones(self._size), np.ones(self._size, bool))
        if stated["norm"] not in _NORMS or not set(stated["fixed"]) <= set(range(self._size)):
            raise ValueError("the norm or a fixed input is unknown")
        units = self._units(stated["input_units"], self._size)
        fixed = np.isin(range(self._size), stated["fixed"])
        return Closeness(_number(stated["delta"], 1e-100, 1e100), stated["norm"], units, fixed)

    def _decision(self) -> str | Fraction:
        return _decision(self._stated["decision"], self._network)

    def _decisions(self) -> list[str | Fraction]:
        """Reads the decision of each of two models. Unless one is a model's own, they are the same."""
        models, texts = (
            [copy.network for copy in self._network._copies],
            [self._stated["decision"], self._stated["other"]["decision"]],
        )
        given = [text for text, model in zip(texts, models, strict=True) if model._decision is None]
        if len(given) == 1:
            given.append("argmax")
        if len(set(given)) > 1 or not are_comparable(*models):
            raise ValueError("the labels of the two models cannot be compared")
        return list(map(_decision, texts, models))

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
                return marginals.Independent(laws, closeness, words, by_values=self._document["schema"] >= 4)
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
    real: Callable[[Reader, Law], Property]
    in_file: Callable[[Reader, Law], InFile]
    network: Callable[[Reader, Network, Network | None], Network] = Reader._alone
    """Returns the network that the property is about: the model, or its product with the other one."""
    keeps_pools: bool = True
    """Whether the property can be built on a graph that keeps its max pools."""


_LABELS = _Kind(
    "pairs",
    lambda read, law: Labels(read._graph, law, read._decision()),
    lambda read, law: LabelsInFile(read._network, law, read._decision()),
)
_KINDS = {
    "lipschitz": _Kind(
        "pairs",
        lambda read, law: Lipschitz(read._graph, law, *read._slope()),
        lambda read, law: LipschitzInFile(read._network, law, *read._slope()),
    ),
    "label": _LABELS,
    "global": _LABELS._replace(scope="region"),
    "local": _LABELS._replace(scope="rows"),
    "spec": _Kind(
        "inputs",
        lambda read, law: Unsafe(
            read._graph, law, read._unsafe, not read._exhaustive, bool(read._network._copies)
        ),
        lambda read, law: UnsafeInFile(read._network, law, read._unsafe),
        Reader._declared,
    ),
    "equivalence": _Kind(
        "inputs",
        lambda read, law: equivalence.Tolerance(read._copies, law, read._tolerance()),
        lambda read, law: equivalence.ToleranceInFile(read._network, law, read._tolerance()),
        Reader._compared,
        keeps_pools=False,
    ),
    "agreement": _Kind(
        "inputs",
        lambda read, law: equivalence.Agreement(read._copies, law, read._decisions()),
        lambda read, law: equivalence.AgreementInFile(read._network, law, read._decisions()),
        Reader._compared,
        keeps_pools=False,
    ),
    "fairness": _Kind(
        "inputs",
        lambda read, law: fairness.Fairness(read._graph, law, read._decision(), read._alternatives),
        lambda read, law: fairness.FairnessInFile(read._network, law, read._decision(), read._alternatives),
        keeps_pools=False,
    ),
    "monotone": _Kind(
        "inputs",
        lambda read, law: monotone.Monotone(read._graph, law, read._trends),
        lambda read, law: monotone.MonotoneInFile(read._network, law, read._trends),
        keeps_pools=False,
    ),
}


def kind_of(question: Record) -> str:
    """Returns a question's property, or "agreement" for the equivalence of labels."""
    if (name := question["property"]) not in _KINDS or name == "agreement":
        raise ValueError(f"{name!r} is no property")
    return "agreement" if name == "equivalence" and "decision" in question else str(name)


def _decision(text: str, network: Network) -> str | Fraction:
    if (own := network._decision) is not None and text != (own.rule or "own"):
        raise ValueError(f"{text!r} is not the decision that gives the model's output '{own.output}'")
    if own is not None and own.rule is None:
        return text
    if network.output_size > 1 and text in ("argmax", "argmin"):
        return text
    if network.output_size == 1 and (match := _THRESHOLD.fullmatch(text)):
        return Fraction(match[1])
    raise ValueError(f"{text!r} is no decision for this model")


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
