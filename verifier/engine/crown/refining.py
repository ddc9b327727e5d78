"""Optimised intermediate bounds, as in alpha-CROWN (Xu and others, 2021).

Each end of a neuron's range is itself an objective, whose relaxations gradient ascent can tune. That costs as much as
some twenty runs of CROWN, and so is left for the questions that branching has found hard.
"""

from collections.abc import Iterator

import numpy as np

from domains.rounding import Array, down
from frontends.ir import Hinge
from verifier.engine.crown.bounds import Crown
from verifier.engine.crown.forward import Map
from verifier.engine.crown.neuron_splits import Clauses, NeuronSplits

_ROUNDS = 8
_TASK_SECONDS, _TASKS_A_TURN = 0.1, 4


def refining_seconds(crown: Crown) -> float:
    """Estimate what `refine` would cost. An average neuron lies halfway through the network."""
    neurons = sum(int(each.nonlinear_count.sum()) for each in crown.relaxations.values())
    return 2 * neurons * _ROUNDS * NeuronSplits(crown, _ends(1, np.zeros(0))).pass_seconds


def refine(crown: Crown, each: Map) -> Iterator[float]:
    """Narrow the ranges of an analysis of one box that has been built. Yield the estimated seconds of each piece."""
    for step in crown.graph.steps:
        if step.node not in crown.relaxations:
            continue
        value, relaxation = step.sources[0], crown.relaxations[step.node]
        neurons = relaxation.relaxed[crown.sensitivities[value][relaxation.relaxed] > 0]
        if len(neurons) and (part := crown.up_to(value)).relaxations:
            yield from _narrow(part, neurons, isinstance(step.node, Hinge), each)
            yield from crown.build(0, each)


def _narrow(crown: Crown, neurons: Array, are_relus: bool, each: Map) -> Iterator[float]:
    """Narrow the range of these outputs in place. The ascent on a ReLU's bound stops once that has passed 0."""
    known = crown.ranges[-1]
    least = np.concatenate([known.lower[0], -known.upper[0]])
    goals = np.zeros(len(least)) if are_relus else -np.roll(least, len(least) // 2)
    splits = NeuronSplits(crown, _ends(len(least) // 2, goals), _ROUNDS)
    sides = np.concatenate([neurons, neurons + len(least) // 2])
    size = min(max(16, int(_TASK_SECONDS / splits.seconds)), crown.forms_at_once)
    tasks = np.array_split(sides, -(-len(sides) // size))
    for turn in (tasks[start : start + _TASKS_A_TURN] for start in range(0, len(tasks), _TASKS_A_TURN)):
        found = list(each(lambda task: splits.margins(task, 0 * task), turn))
        for task, (margins, _) in zip(turn, found, strict=True):
            with np.errstate(invalid="ignore"):  # an unbounded range has an infinite goal
                least[task] = np.fmax(least[task], down(goals[task] + np.minimum(margins, 0)))
        yield sum(seconds for _, seconds in found)
    lower, negated = np.split(least, 2)
    known.lower[0], known.upper[0] = lower, -negated


def _ends(size: int, goals: Array) -> Clauses:
    """Return a clause for each output and then for each negated output, which says that it is at most its goal."""
    return Clauses(size, np.arange(len(goals))[:, None], np.ones((len(goals), 1), bool), goals[:, None])
