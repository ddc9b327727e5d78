"""The loop and its frontiers, on the problem of covering a range of whole numbers."""

import numpy as np
import pytest

from verifier.engine.branch_and_bound import BestFirst, BranchAndBound, DepthFirst

RANGE = np.dtype([("first", int), ("size", int), ("bounded", bool)])


def halves(parents):
    children = parents.repeat(2)
    children["size"] //= 2
    children["first"][1::2] += children["size"][1::2]
    return children


def singles(ranges):
    return ranges[ranges["size"] > 1], ranges["first"][ranges["size"] == 1].tolist()


def roots():
    return np.array([(0, 16, False), (16, 1, False)], RANGE)


@pytest.mark.parametrize("count", [1, 3, 100])
@pytest.mark.parametrize("kind", [BestFirst, DepthFirst])
def test_every_leaf_is_reached_once(kind, count):
    frontier, found = kind(roots(), lambda ranges: ranges["first"]), []
    while frontier if kind is DepthFirst else len(frontier.open):
        found += BranchAndBound(frontier, halves, singles).step(count)[1][0]
    assert sorted(found) == list(range(17))
    assert count > 1 or found[:3] == [16, 14, 15]


@pytest.mark.parametrize("kind", [BestFirst, DepthFirst])
def test_a_bounder_that_raises_loses_no_subproblem(kind):
    frontier = kind(roots(), lambda ranges: ranges["first"])
    with pytest.raises(ZeroDivisionError):
        BranchAndBound(frontier, halves, lambda _: 1 / 0).step(2)
    assert frontier.select(9).tolist() == roots().tolist()
