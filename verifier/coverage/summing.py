"""Computes the figures and notes of a `Coverage` result from the tables of combinations."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from frontends.data.messages import counted, listed
from frontends.ir import Array
from verifier.coverage import criteria, scores
from verifier.coverage.criteria import CRITERIA
from verifier.coverage.neurons import Neurons
from verifier.coverage.results import LayerCoverage
from verifier.coverage.tables import Tables
from verifier.coverage.tally import Tally
from verifier.coverage.wiring import Pair

_MAP_SIDE = 256


def figures_of(tally: Tally) -> dict[str, Any]:
    """Return the fields of a `Coverage` result that follow from the running measurement `tally`."""
    tables, wiring = tally.tables, tally.tables.wiring
    layers = tuple(_layer(tally.neurons, tables, number) for number in range(len(wiring.widths)))
    return {
        "triplets": wiring.triplets,
        "covered": sum(layer.covered for layer in layers),
        "coverage": scores.coverage(tables),
        "neuron_coverage": scores.neuron_coverage(tables),
        "deepgauge": {
            name: criteria.score(tally.marks[name]) if name in tally.marks else None for name in CRITERIA
        },
        "combinations": 4 * sum(map(wiring.pairs_of, wiring.memberships)),
        "seen": len(tables),
        "layers": layers,
        "rows": tally.rows,
        "data": tuple(tally.sources),
        "_maps": _maps(~tables),
    }


def with_proof(figures: dict[str, Any], settled: Tables) -> dict[str, Any]:
    """Add to `figures` each layer's coverage, counting all `settled` (seen or unreachable) combinations as seen."""
    layers = []
    for number, layer in enumerate(figures["layers"]):
        links = [link for link in settled.wiring.links if link[1] == number]
        layers.append(replace(layer, reachable_coverage=scores.coverage(settled, links) if links else None))
    return figures | {"layers": tuple(layers), "_maps": _maps(~settled)}


def notes_on(neurons: Neurons, layers: tuple[LayerCoverage, ...]) -> list[str]:
    definition, notes = neurons.definition, []
    always_on = [layer for layer in layers if layer.positions > 1 and layer.never_off == layer.neurons]
    if always_on and definition.threshold == 0:
        notes.append(
            f"Every channel of {counted(len(always_on), 'layer')} was on for every input, as is usual at threshold 0, "
            "so no pair there is complete. --threshold mean or --per-position tells their states apart."
        )
    lone = [layer.name for layer in layers if layer.neurons == layer.positions == 1]
    if lone and definition.scaled:
        notes.append(
            f"A single neuron is constant when scaled, and so never on ({listed(lone)}). See --unscaled."
        )
    return notes


def _layer(neurons: Neurons, tables: Tables, number: int) -> LayerCoverage:
    wiring, layer = tables.wiring, neurons.layers[number]
    links = [link for link in wiring.links if link[1] == number]
    never_off, never_on = (~tables.singles.reshape(2, -1)[:, wiring.spans[number]]).sum(axis=1).tolist()
    return LayerCoverage(
        name=layer.name,
        kind=layer.kind,
        neurons=wiring.widths[number],
        positions=neurons.channels[number].positions,
        before=layer.before,
        triplets=sum(map(wiring.triplets_of, links)),
        covered=sum(scores.covered(tables, link) for link in links),
        coverage=scores.coverage(tables, links) if links else None,
        reachable_coverage=None,
        neuron_coverage=scores.neuron_coverage(tables, wiring.spans[number]),
        never_on=never_on,
        never_off=never_off,
    )


def _maps(missing: Tables) -> Mapping[Pair, Array]:
    """Return heat maps of how many on/off combinations each neuron pair lacks.

    The triangular table of the pairs within a layer is mirrored, and large tables are subsampled.
    """
    maps = {}
    for (a, b), mask in missing.masks.items():
        rows, columns = (-(-side // _MAP_SIDE) for side in mask.shape)
        counts = np.bitwise_count(mask[::rows, ::columns])
        maps[a, b] = counts + counts.T if a == b else counts
    return maps
