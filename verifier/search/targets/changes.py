"""Proves that no change of an image, by the amounts in a box, takes it into an unsafe set."""

import numpy as np

from domains.rounding import Array
from domains.zonotope import Zonotope
from verifier.engine.zonotopes import Twin, motionless, propagate
from verifier.probability.distributions.law import Cells
from verifier.search.targets.question import Reach


def stays_safe(question: Reach, cells: Cells, inputs: Zonotope) -> Array:
    """Mark the cells whose zonotope of `inputs` is proved not to reach the unsafe set of the cell's data row."""
    assert question.graph is not None
    outputs = propagate(question.graph, Twin(inputs, motionless(inputs))).value
    safe = np.zeros(len(cells), bool)
    for target, places in question.targets(inputs.bounds, cells.part):
        owner, clauses = target.meeting(inputs.bounds[places], target.boxes)
        _, by_forms = target.compare(target.on_zonotopes(inputs, outputs)[places], clauses, owner)
        _, by_ranges = target.decide(inputs.bounds[places], outputs.bounds[places], clauses, owner)
        safe[np.delete(places, owner[by_forms & by_ranges])] = True
    return safe
