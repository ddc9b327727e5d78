"""Proves bounds on the slope of networks with 16 to 50 inputs, on the cube [-1, 1], and checks each certificate."""

from collections.abc import Iterator, Sequence
from math import prod, sqrt

import numpy as np

import verifier
from benchmarks import networks, questions, solving, steepest, tables
from benchmarks.networks import Array
from benchmarks.options import Options
from benchmarks.solving import Record
from benchmarks.tables import Target, number
from domains.interval import Interval
from domains.norms import DUAL, Norm
from domains.zonotope import Zonotope
from frontends.ir import Affine, Graph, Smooth
from verifier.engine.elementwise import slope_range
from verifier.engine.lipsdp.branching import falling_bounds
from verifier.engine.lipsdp.sectors import system_on
from verifier.engine.zonotopes import Twin, propagate
from verifier.probability.band import rounded_up

_WIDTHS = ([32, 64, 64, 64, 4], [50, 256, 256, 5], [16, *[32] * 6, 2])
_SEARCH_SECONDS = 4.0  # estimated, and about what `verify profile` spends on this by default
_GOAL = 17.8
_CLIMBERS, _CLIMBS, _NUDGE = 64, 400, 1e-6


def measure(options: Options) -> Iterator[Record]:
    models = {
        name: questions.shared_model(f"exports/{name}.onnx") for name in ("controller", "controller_gelu")
    }
    models |= {"-".join(map(str, widths)): networks.random_dense(widths) for widths in _WIDTHS}
    for name, norm in options.some([(name, norm) for name in models for norm in DUAL]):
        network = verifier.load(models[name])
        graph = network._graph
        assert graph is not None
        ones = np.ones(graph.input_size)
        cube, layers = Interval(-ones, ones), networks.dense_layers(models[name])
        k = rounded_up(min(falling_bounds(system_on(graph, cube, ones, norm), np.inf, _SEARCH_SECONDS)))
        found = _steepest(graph, norm)
        if layers is not None and (name, norm) == ("controller", "inf") and not options.quick:
            found = max(found, steepest.steepest(layers, questions.Box(-ones, ones), starts=1024)[0])
        asked: Record = {"k": k, "eps": 1e-9, "delta": 0.01, "norm": norm, "inputs": verifier.Uniform(-1, 1)}
        result = verifier.verify(network, certificate=True, timeout=options.limit(60), **asked)
        assert result.certificate is not None
        checked = verifier.check(result.certificate, network, require="proof")
        yield {
            "name": name,
            "norm": norm,
            "steepest": found,
            "spectral": _by_spectral_norms(graph, norm),
            "zonotope": _by_zonotopes(graph, cube, norm),
            "k": k,
            "ours": solving.brief(result) | {"wrong": result.verdict == "violated" or k < found},
            "check": {
                "outcome": checked.outcome,
                "seconds": checked.seconds,
                "bytes": len(result.certificate),
            },
        }


def line(row: Record) -> dict[str, str]:
    check = row["check"]
    return {
        "Network": row["name"],
        "Norm": row["norm"],
        "Steepest slope": number(row["steepest"]),
        "Spectral norms": number(row["spectral"]),
        "Zonotopes": number(row["zonotope"]),
        "k": number(row["k"]),
        "Verdict": f"{tables.verdict(row['ours'])}, in {tables.solving_time(row['ours'])}",
        "Certificate": f"{number(check['bytes'] / 1e3)} kB, {check['outcome']} in {tables.duration(check['seconds'])}",
    }


def targets(rows: Sequence[Record]) -> list[Target]:
    first, confirmed = rows[0], sum(row["check"]["outcome"] == "confirmed" for row in rows)
    is_met = first["k"] <= _GOAL and (first["ours"]["verdict"], first["ours"]["evidence"]) == (
        "holds",
        "proof",
    )
    return [
        Target(
            f"k = {_GOAL} is proved for `controller.onnx` in the max norm within 60 s",
            f"k = {number(first['k'])} in {tables.solving_time(first['ours'])}",
            is_met,
        ),
        Target(
            "`verify check` confirms each k by proof", f"{confirmed} of {len(rows)}", confirmed == len(rows)
        ),
    ]


def summary(rows: Sequence[Record]) -> str:
    above = tables.span(row["k"] / row["steepest"] for row in rows)
    below = tables.span(min(row["spectral"], row["zonotope"]) / row["k"] for row in rows)
    seconds = tables.span((row["ours"]["seconds"] for row in rows), tables.duration)
    return (
        f"{tables.decided(rows)} in {seconds}; k is {above} times the steepest slope found, and the better of the "
        f"other two bounds is {below} times k"
    )


def _steepest(graph: Graph, norm: Norm) -> float:
    """Return the largest norm of the Jacobian, by finite differences, that a random ascent finds in the cube."""
    rng, inputs = np.random.default_rng(0), graph.input_size

    def jacobians(points: Array) -> Array:
        moved = graph((points[:, None] + _NUDGE * np.eye(inputs)).reshape(-1, inputs))
        found: Array = (moved.reshape(len(points), inputs, -1) - graph(points)[:, None]) / _NUDGE
        return found.swapaxes(1, 2)

    points, slopes = rng.uniform(-1, 1, (_CLIMBERS, inputs)), np.zeros(_CLIMBERS)
    for stride in np.geomspace(0.3, 0.01, _CLIMBS):
        tried = np.clip(points + stride * rng.standard_normal(points.shape), -1, 1 - _NUDGE)
        reached = np.linalg.norm(jacobians(tried), float(norm), axis=(1, 2))
        points, slopes = np.where((reached > slopes)[:, None], tried, points), np.maximum(reached, slopes)
    return float(slopes.max())


def _by_spectral_norms(graph: Graph, norm: Norm) -> float:
    """Bound the slope of a chain of layers by the product of their 2-norms, converted to the given norm."""
    factors = [sqrt({"inf": graph.input_size, "2": 1, "1": graph.output_size}[norm])]
    for step, shape in zip(graph.steps, graph.shapes, strict=False):
        if isinstance(step.node, Affine):
            factors.append(float(np.linalg.norm(step.node.operators[0](np.eye(prod(shape))), 2)))
        elif isinstance(step.node, Smooth):
            everywhere = Interval(np.array(-np.inf), np.array(np.inf))
            factors.append(float(slope_range(step.node, everywhere).magnitude))
    return prod(factors)


def _by_zonotopes(graph: Graph, box: Interval, norm: Norm) -> float:
    symbols = graph.input_size + graph.entries
    step = Zonotope.of_ball(np.ones(graph.input_size), norm, 1, symbols)
    return float(
        propagate(graph, Twin(Zonotope.of_box(box[None], symbols), step)).difference.longest(norm)[0]
    )
