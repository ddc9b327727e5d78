"""The compiled listing of linear regions, against the exact one and against exact slopes."""

import numpy as np
import pytest

from domains.exact import nearest
from domains.interval import Interval
from domains.linear_programs import SimplexSolver
from frontends.ir.rectify import rectified
from tests.models import chain, random_model
from tests.reference import PIECEWISE_LINEAR, evaluate, length, points_in, precise, random_graph
from verifier import load
from verifier.engine.exact.linear_regions import linear_regions
from verifier.engine.exact.rational import RationalGraph
from verifier.engine.kernels.bounds import Kernel
from verifier.engine.kernels.lowering import lowered
from verifier.engine.kernels.vertices import Folds, steep_regions


def listed(graph, box, norm="inf", k=0.0, scales=None, most_work=10**9):
    scales = np.ones(len(box)) if scales is None else scales
    centres, reaches = box[None].centred()
    _, folds, _ = Kernel(lowered(graph), len(scales)).differences(centres, reaches, scales, norm, 40)
    if not 0 < folds.cases[0] <= 40:
        return None
    steep, _ = steep_regions(Folds(*folds), centres, reaches, scales, norm, k, most_work)
    return type(steep)(*(part[0] for part in steep))


def unit_box(inputs):
    return Interval(np.zeros(inputs), np.ones(inputs))


class Unbounded(dict):
    """Leaves every ReLU open, so that the exact listing relies on no bound."""

    def __missing__(self, node):
        return Interval(np.full(node.size, -np.inf), np.full(node.size, np.inf))


@pytest.mark.parametrize("norm", ["inf", "2", "1"])
@pytest.mark.parametrize("seed", range(6))
def test_the_bound_and_the_steep_box_are_those_of_the_exact_regions(norm, seed):
    rng, solver = np.random.default_rng(seed), SimplexSolver()
    inputs = 1 + seed % 3
    graph, box = rectified(load(random_model(rng, [inputs, 4, 3, 2]))._graph), unit_box(inputs)
    regions = list(
        linear_regions(RationalGraph.of(graph).folded(box, Unbounded(), lambda: None), box, solver)
    )
    slopes = np.array([np.linalg.norm(nearest(jacobian), float(norm)) for _, jacobian in regions])
    k = 0.71 * slopes.max()
    steep = listed(graph, box, norm, k)
    assert slopes.max() <= steep.bound <= 1.0001 * slopes.max()

    axes = np.eye(1 + inputs, dtype=int).astype(object)[1:]
    boxes = [
        region.bounds(axes, solver) for (region, _), slope in zip(regions, slopes, strict=True) if slope > k
    ]
    lower, upper = np.min([b.lower for b in boxes], axis=0), np.max([b.upper for b in boxes], axis=0)
    assert ((lower - 1e-6 <= steep.lower) & (steep.lower <= lower)).all()
    assert ((upper <= steep.upper) & (steep.upper <= upper + 1e-6)).all()
    [jacobian] = (jacobian for region, jacobian in regions if region.contains(precise(steep.point)))
    np.testing.assert_allclose(steep.jacobian, nearest(jacobian), atol=1e-12)


@pytest.mark.parametrize("norm", ["inf", "2", "1"])
def test_no_exact_ratio_exceeds_the_bound_on_graphs_that_cancel(norm):
    bounded = 0
    for seed in range(40):
        rng = np.random.default_rng(seed)
        graph, scales = random_graph(rng, rng.choice([*PIECEWISE_LINEAR, "root"], 2)), rng.uniform(0.5, 2, 3)
        centre, reach = rng.normal(size=3), 10.0 ** rng.uniform(-1, 0.3, 3)
        box = Interval(centre - reach, centre + reach)
        steep = listed(rectified(graph), box, norm, scales=scales)
        if steep is None or np.isinf(steep.bound):
            continue
        bounded += 1
        x = np.clip(steep.point, box.lower, box.upper)
        along = np.clip(x + 1e-6 * scales * np.sign(steep.jacobian[0]), box.lower, box.upper)
        for a, b in [(x, along), *points_in(rng, box, 6).reshape(3, 2, 3)]:
            step = length((precise(b) - precise(a)) / precise(scales), norm)
            assert length(evaluate(graph, b) - evaluate(graph, a), norm) <= steep.bound * step
    assert bounded >= 20


@pytest.mark.parametrize(
    ("weights", "bias", "signs", "slope"),
    [
        ([[1, 1], [1, -1]], [-1, 0], [1, 2], 4),
        ([[1, 0], [0, 1], [1, 1]], [-0.5, -0.5, -1], [1, 1, 1], 4),
        ([[1, 1], [1, 1]], [-1, -1 - 2.0**-50], [1e9, -1e9], 2e9),
        ([[1, 1], [1, 0]], [-2 + 2.0**-51, -0.5], [1e9, 1], 2e9 + 1),
    ],
    ids=["through corners", "three lines through a point", "a sliver", "a speck in a corner"],
)
def test_degenerate_cuts_lose_no_region(weights, bias, signs, slope):
    graph = load(chain((weights, bias), "Relu", ([signs], [0]), dtype=np.float64))._graph
    assert slope <= listed(graph, unit_box(2)).bound <= 1.0001 * slope


def test_too_much_work_gives_no_bound():
    graph = load(random_model(np.random.default_rng(0), [3, 12, 1]))._graph
    assert np.isinf(listed(graph, unit_box(3), most_work=5000).bound)
