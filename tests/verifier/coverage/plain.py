"""Coverage by its definition, with every triplet listed. It shares no code with the product."""

from itertools import combinations, pairwise, product

import numpy as np

from tests.models import chain


def random_layers(rng, widths, activation="Relu", bias=0.5):
    layers = []
    for before, after in pairwise(widths):
        weights = rng.normal(size=(after, before)).astype(np.float32)
        layers += [(weights, (bias * rng.normal(size=after)).astype(np.float32)), activation]
    return layers[:-1]


def random_network(rng, widths, **options):
    layers = random_layers(rng, widths, **options)
    return chain(*layers), layers


_FUNCTIONS = {
    "Relu": lambda x: np.maximum(x, 0),
    "Tanh": np.tanh,
    "LeakyRelu": lambda x: np.where(x < 0, 0.01 * x, x),
    "Softmax": lambda x: np.exp(x) / np.exp(x).sum(axis=1, keepdims=True),
}


def values_of(layers, rows):
    """Of each layer of a `chain`, in float64."""
    values = [np.asarray(rows, np.float64)]
    for layer in layers:
        if not isinstance(layer, str):
            values.append(values[-1] @ np.array(layer[0], np.float64).T + layer[1])
        elif layer == "Softmax":
            values.append(_FUNCTIONS[layer](values[-1]))
        else:
            values[-1] = _FUNCTIONS[layer](values[-1])
    return values[1:]


def states_of(values, scaled=True, threshold=0.0):
    """From layers as (row, neuron) or (row, channel, ...)."""
    states = []
    for layer in values:
        layer = np.array(layer, np.float64).reshape(*layer.shape[:2], -1)
        if scaled:
            for row in layer:
                row[...] = (row - row.min()) / (row.max() - row.min()) if row.max() > row.min() else 0
        states.append(layer.mean(axis=2) > threshold)
    return states


def scores_of(states, links=None):
    """Triplets, those that are covered, and the coverage."""

    def complete(first, second):
        return len(set(zip(first, second, strict=True))) == 4

    counts = [
        complete(i, j) + complete(i, q) + complete(j, q)
        for a, b in links or pairwise(range(len(states)))
        for (i, j), q in product(combinations(states[a].T.tolist(), 2), states[b].T.tolist())
    ]
    return len(counts), counts.count(3), sum(counts) / (3 * len(counts))
