"""Proofs at eps = 1e-9 around images, beside Monte Carlo, worst-case CROWN and a tail bound on the outputs alone."""

import gzip
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from statistics import median

import numpy as np
import onnx

import verifier
from benchmarks import race, solving, tables
from benchmarks.baselines import crown, monte_carlo
from benchmarks.images import NETWORKS, around_rows, digits
from benchmarks.networks import Array
from benchmarks.options import Options
from benchmarks.questions import SHARED, Question, Rows, shared_model
from benchmarks.solving import Record
from benchmarks.tables import Target, number
from domains.interval import Interval
from frontends.ir import Graph, Softmax
from frontends.ir.rectify import with_relus
from verifier.search.targets.radius_bounds import proved_radii

_EPS, _ROWS, _DRAWS = 1e-9, 20, 500
_BASELINES = {"worst case": 0.0, "outputs alone": _EPS}
_DENSE = ("mnistfc 256x2", "mnistfc 256x4")
_GOALS = {"LeNet-1": 0.062, "LeNet-5": 0.026, "cifar_base_kw": 0.058, "resnet_2b": 0.026}
"""Radii, as shares of a pixel's range: twice what a tail bound at every neuron gives with plain CROWN."""
_CIFAR_RANGES = {"cifar_base_kw": (-2.16, 2.65), "resnet_2b": (-2.0, 2.13)}


def slopes(options: Options) -> Iterator[Record]:
    for name in options.some(_DENSE):
        question = replace(around_rows(name), eps=_EPS)
        sampled = monte_carlo.largest_ratio(question, 1 << 12 if options.quick else 10**6)
        asked: Record = {"delta": question.delta, "inputs": solving.distribution(question), "eps": [_EPS]}
        (curve,) = verifier.profile(question.model, timeout=options.limit(10), **asked).curves
        others = {baseline: _slope(question, eps, options) for baseline, eps in _BASELINES.items()}
        found = {"sampled": sampled, "smallest": curve.thresholds[0].k, "baselines": others}
        yield race.race(replace(question, k=1.5 * sampled), 60, options) | found


def _slope(question: Question, eps: float, options: Options) -> float:
    """Return a baseline's k. It is spared the chance of a short step, by taking every step to be delta long."""
    graph, rows = _logits(question.model), question.inputs
    assert isinstance(rows, Rows)
    signs, jumps = np.vstack([np.eye(graph.output_size), -np.eye(graph.output_size)]), []
    for row in options.some(list(rows.rows)):
        least = crown.lower_bounds(graph, _ball(rows, row, question.delta), signs, eps)
        jumps.append((signs @ graph(row[None])[0] - least).max())
    return float(max(jumps) / question.delta)


def slope_line(row: Record) -> dict[str, str]:
    found = {"Largest sampled ratio": row["sampled"], "Smallest proved k": row["smallest"] or np.inf}
    found |= {f"k, {baseline}": k for baseline, k in row["baselines"].items()}
    return race.line(row) | {title: number(k) for title, k in found.items()}


def slope_summary(rows: Sequence[Record]) -> str:
    cells = (f"{r['name']} {number(r['smallest'] or np.inf)} ({_listed(r, 'sampled')})" for r in rows)
    return f"smallest proved k (and sampled, {', '.join(_BASELINES)}): {'; '.join(cells)}"


def slope_targets(rows: Sequence[Record]) -> list[Target]:
    runs = [row["ours"] for row in rows]
    is_met = all(
        (run["verdict"], run["evidence"]) == ("holds", "proof") and run["seconds"] < 2 for run in runs
    )
    measured = "; ".join(f"{tables.verdict(run)}, in {tables.solving_time(run)}" for run in runs)
    claim = "1.5 times the largest ratio in a million pairs is proved in under 2 s"
    return [Target(claim, measured, is_met), race.slowest_target(rows, 10_000)]


def radii(options: Options) -> Iterator[Record]:
    for name in options.some((*_DENSE, *_GOALS)):
        model, rows = _subject(name)
        network, graph, span = verifier.load(model), _logits(model), rows.high - rows.low
        chosen, limit = options.some(list(rows.rows[:_ROWS])), options.limit(2 if name in _DENSE else 10)
        others = {b: _radius(partial(_load, eps=eps), graph, rows, chosen) for b, eps in _BASELINES.items()}
        sampled = _radius(_sampled_load, graph, rows, chosen)
        inputs = verifier.Data(np.array(chosen), bounds=(rows.low, rows.high))
        result = verifier.verify_local(
            network, inputs, delta=span / 1000, eps=_EPS, largest_radius=True, timeout=limit
        )
        found = [(row.radius_at_eps or 0) / span * (row.radius_evidence == "proof") for row in result.rows]
        yield {
            "name": name,
            "radii": found,
            "sampled": sampled,
            "baselines": others,
            "limit": limit,
        }


def _radius(load: Callable[..., float], graph: Graph, rows: Rows, chosen: Sequence[Array]) -> float:
    """Return the median of the largest radii at which `load` is under 1, as a share of a pixel's range."""
    span = rows.high - rows.low
    found = (max(proved_radii(partial(load, graph, rows, row), span / 50, span)) for row in chosen)
    return median(found) / span


def _load(graph: Graph, rows: Rows, row: Array, radius: float, eps: float) -> float:
    """Return the share of the row's margin that a baseline uses up."""
    leads, margin = _leads(graph, row)
    return float(1 - crown.lower_bounds(graph, _ball(rows, row, radius), leads, eps).min() / margin)


def _sampled_load(graph: Graph, rows: Rows, row: Array, radius: float) -> float:
    (leads, margin), ball = _leads(graph, row), _ball(rows, row, radius)
    draws = np.random.default_rng(0).uniform(ball.lower, ball.upper, (_DRAWS, len(row)))
    return float(1 - (graph(draws) @ leads.T).min() / margin)


def _leads(graph: Graph, row: Array) -> tuple[Array, float]:
    """Return the lead of the row's label over each other one, as functions of the outputs, and the least at the row."""
    outputs, labels = graph(row[None])[0], np.eye(graph.output_size)
    leads = np.delete(labels[outputs.argmax()] - labels, outputs.argmax(), axis=0)
    return leads, float((leads @ outputs).min())


def radius_line(row: Record) -> dict[str, str]:
    found = {"Median radius": median(row["radii"]), "Sampled": row["sampled"]}
    found |= {baseline.capitalize(): radius for baseline, radius in row["baselines"].items()}
    return {"Network": row["name"], "Limit": tables.duration(row["limit"])} | {
        t: number(r) for t, r in found.items()
    }


def radius_summary(rows: Sequence[Record]) -> str:
    cells = (f"{row['name']} {number(median(row['radii']))} ({_listed(row, 'sampled')})" for row in rows)
    return f"median proved radius (and sampled, {', '.join(_BASELINES)}): {'; '.join(cells)}"


def radius_targets(rows: Sequence[Record]) -> list[Target]:
    def target(row: Record) -> Target:
        name, radius = row["name"], median(row["radii"])
        if name in _GOALS:
            return Target(f"{name}: at least {_GOALS[name]}", number(radius), radius >= _GOALS[name])
        gain = radius / row["baselines"]["worst case"]
        return Target(f"{name}: at least 2.5 times the worst case", number(gain), gain >= 2.5)

    return list(map(target, rows))


def _listed(row: Record, first: str) -> str:
    return ", ".join(map(number, (row[first], *row["baselines"].values())))


def _subject(name: str) -> tuple[onnx.ModelProto, Rows]:
    if name not in _CIFAR_RANGES:
        return shared_model(NETWORKS[name]), digits()
    folder = SHARED / "data/competition"
    rows = Rows(np.load(folder / "cifar_rows.npz")[name].astype(float), *_CIFAR_RANGES[name])
    if name in NETWORKS:
        return shared_model(NETWORKS[name]), rows
    return onnx.load_from_string(gzip.decompress((folder / f"oval21/{name}.onnx.gz").read_bytes())), rows


def _logits(model: onnx.ModelProto) -> Graph:
    graph = verifier.load(model)._graph
    assert graph is not None
    last = graph.steps[-1]
    return with_relus(graph.up_to(last.sources[0]) if isinstance(last.node, Softmax) else graph)


def _ball(rows: Rows, row: Array, radius: float) -> Interval:
    return Interval(np.maximum(row - radius, rows.low), np.minimum(row + radius, rows.high))
