"""The coverage criteria of DeepGauge (Ma et al., 2018). To add one, write a function and a row of `CRITERIA`."""

from collections.abc import Callable
from hashlib import blake2b
from typing import NamedTuple

import numpy as np

from frontends.ir import Array
from verifier.coverage.neurons import Neurons


class Reference(NamedTuple):
    """Each neuron's range and mean activation on the reference (training) data, which `sha256` identifies."""

    sha256: str
    least: Array
    most: Array
    mean_level: Array


class Criterion(NamedTuple):
    title: str
    marks: Callable[[Array, Neurons, Reference], Array]
    """Maps (inputs, neurons) activations to a mask of the coverage targets met, or to hashes of the patterns seen."""
    needs_reference: bool


def joined(first: Array, second: Array) -> Array:
    return first | second if first.dtype == bool else np.union1d(first, second)


def score(marks: Array) -> float:
    return float(marks.mean()) if marks.dtype == bool else len(marks)


def _sections(values: Array, neurons: Neurons, reference: Reference) -> Array:
    count, spread = neurons.definition.sections, reference.most - reference.least
    rows, columns = np.nonzero((values >= reference.least) & (values <= reference.most))
    shares = (values[rows, columns] - reference.least[columns]) / np.where(spread > 0, spread, 1)[columns]
    marks = np.zeros((values.shape[1], count), bool)
    marks[columns, np.minimum((shares * count).astype(int), count - 1)] = True
    return marks


def _boundaries(values: Array, neurons: Neurons, reference: Reference) -> Array:
    return np.array([(values < reference.least).any(axis=0), _strong(values, neurons, reference)])


def _strong(values: Array, _: Neurons, reference: Reference) -> Array:
    return np.asarray((values > reference.most).any(axis=0))


def _top_neurons(values: Array, neurons: Neurons, _: Reference) -> Array:
    marks = np.zeros(values.shape[1], bool)
    marks[_top_k(values, neurons)] = True
    return marks


def _top_patterns(values: Array, neurons: Neurons, _: Reference) -> Array:
    patterns = np.sort(_top_k(values, neurons), axis=1).astype("<u4")
    hashes = b"".join(blake2b(pattern.tobytes(), digest_size=8).digest() for pattern in patterns)
    return np.unique(np.frombuffer(hashes, "<u8"))


def _top_k(values: Array, neurons: Neurons) -> Array:
    """Return, for each input, the indices of every layer's k most active neurons. Ties go to the lower index."""
    left, rows, largest = values.copy(), np.arange(len(values)), []
    for span in neurons.wiring.spans:
        for _ in range(min(neurons.definition.top_k, span.stop - span.start)):
            largest.append(span.start + left[:, span].argmax(axis=1))
            left[rows, largest[-1]] = -np.inf
    return np.column_stack(largest)


CRITERIA = {
    "kmnc": Criterion("k-multisection coverage", _sections, True),
    "nbc": Criterion("neuron boundary coverage", _boundaries, True),
    "snac": Criterion("strong activation coverage", _strong, True),
    "tknc": Criterion("top-k neuron coverage", _top_neurons, False),
    "tknp": Criterion("top-k patterns", _top_patterns, False),
}
