"""Rewrites a ReLU-only graph, exactly, so that ReLUs with equal or opposite arguments become one.

A relaxation treats relu(t) and relu(-t) as independent, so it allows both to be on and misses that their difference is
t. Writing relu(-t) as relu(t) - t leaves one ReLU.
"""

import numpy as np

from frontends.ir import INPUT, Affine, Array, Builder, Dense, Gather, Graph, Hinge, Scale, Step


def without_twins(graph: Graph) -> Graph:
    builder = Builder(graph.input_shape)
    keep = builder.copying(graph)

    def relu(node: Hinge, source: int) -> int:
        match builder.steps[source - 1] if source != INPUT else None:
            case Step(Affine((Dense(weights, 1),), bias)):
                kept, twin, opposite = _twins(np.column_stack([weights, bias]))
                if len(kept) < node.size:
                    arguments = builder.add(Affine((Gather.of(kept),), np.zeros(len(kept))), source)
                    cases = builder.add(Hinge.relu(len(kept)), arguments)
                    less = Gather(-opposite[:, None].astype(float), twin[:, None])
                    return builder.add(Affine((Gather.of(twin), less), np.zeros(node.size)), cases, arguments)
        return keep(node, source)

    return builder.graph(graph.forward(INPUT, {Affine: keep, Scale: keep, Hinge: relu}))


def _twins(rows: Array) -> tuple[Array, Array, Array]:
    """Group rows equal up to sign. Return each group's first row, each row's group, and a mask of the negated rows."""
    signs = np.where(rows[np.arange(len(rows)), (rows != 0).argmax(axis=1)] < 0, -1.0, 1.0)
    kinds: dict[bytes, int] = {}
    twin = np.array([kinds.setdefault(row.tobytes(), len(kinds)) for row in rows * signs[:, None] + 0.0])
    kept = np.unique(twin, return_index=True)[1]
    return kept, twin, signs != signs[kept[twin]]
