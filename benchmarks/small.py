"""Questions at eps = 0 that are small enough for every method."""

import numpy as np
import onnx

from benchmarks.networks import layers_of, random_dense
from benchmarks.questions import ROOT, Box, Question, acas, property_box
from benchmarks.steepest import steepest


def small_questions() -> list[Question]:
    """Return two questions for each small network, with k 10% above and 10% below the steepest slope found."""
    centre = (property_box().low + property_box().high) / 2
    subjects = {
        "dense 2-6-2": (random_dense([2, 6, 2]), Box.cube(-1, 1, 2), 0.01),
        "dense 2-8-8-2": (random_dense([2, 8, 8, 2]), Box.cube(-1, 1, 2), 0.01),
        "dense 4-12-3": (random_dense([4, 12, 3]), Box.cube(-1, 1, 4), 0.01),
        "pendulum": (onnx.load(ROOT / "examples/pendulum.onnx"), Box.cube(-1, 1, 2), 0.01),
        "1_1, box of side 0.004": (acas("1_1"), Box(centre - 0.002, centre + 0.002), 0.001),
    }
    found = []
    for name, (model, box, delta) in subjects.items():
        slope = steepest(layers_of(model), box, starts=128)[0]
        for factor, expect in ((1.1, "holds"), (0.9, "violated")):
            k = float(np.format_float_scientific(factor * slope, 2))
            found.append(Question(f"{name}/{expect}", model, box, k, delta, 0.0, expect))
    return found
