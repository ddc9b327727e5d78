"""Evaluates candidate inputs on the models under test, always through onnxruntime, and applies the oracle."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from frontends.ir import Array
from frontends.network import Network
from verifier.coverage.neurons import Neurons
from verifier.engine.workers import Workers
from verifier.generation.constraints import Freedom
from verifier.generation.oracles import Oracle


class Judged(NamedTuple):
    """The results of running some inputs. `states` (neurons on or off) and `outputs` have one array for each model."""

    states: list[Array]
    outputs: list[Array]
    valid: Array
    """For each input, True unless it is a blank image or makes a model overflow."""
    finds: Array


class Panel:
    def __init__(self, models: Sequence[Neurons], oracle: Oracle, seeds: Array, freedom: Freedom) -> None:
        self.models, self.oracle, self.seeds, self.freedom = models, oracle, seeds, freedom
        self.space = freedom.space

    def judge(
        self, inputs: Array, seeds: Array, workers: Workers | None = None, *, quick: bool = False
    ) -> Judged:
        """Run inputs, in the data's units, on all models, and flag the failures. `seeds[i]` indexes input i's seed.

        Exposing hidden layers keeps onnxruntime from fusing nodes, so the outputs come from a second run of the
        unchanged ONNX file. `quick` skips that run, except for a quantized model, whose results depend on fusion.
        """
        points = self.space.units.to_model(inputs)
        mapped = map if workers is None else workers.map
        readings = list(mapped(lambda model: model.read(points), self.models))
        outputs = [
            as_it_runs(model.network, points)
            if not quick or model.network._runtime.is_quantized
            else reading.outputs
            for model, reading in zip(self.models, readings, strict=True)
        ]
        valid = ~self.freedom.is_blank(inputs, self.seeds[seeds])
        for reading, each in zip(readings, outputs, strict=True):
            valid &= reading.finite & np.isfinite(each).all(axis=1)
        with np.errstate(all="ignore"):
            finds = valid & self.oracle.finds(outputs, seeds)
        states = [model.states(reading) for model, reading in zip(self.models, readings, strict=True)]
        return Judged(states, outputs, valid, finds)

    def changes(self, inputs: Array, seeds: Array) -> Array:
        """Return each row's max-norm distance from its seed, with each feature measured as a fraction of its range."""
        widths = self.space.ends.upper - self.space.ends.lower
        shares = np.abs(inputs - self.seeds[seeds]) / np.where(widths > 0, widths, np.inf)
        return np.asarray(shares.max(axis=1))


def as_it_runs(network: Network, points: Array) -> Array:
    return network._runtime.run(points)[:, : network.output_size]
