"""Compares the verifier with Marabou on the local robustness of MNIST digits."""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import onnx

import verifier
from benchmarks import images, solving, tables
from benchmarks.baselines import marabou_files
from benchmarks.networks import Array, Layer, layers_of
from benchmarks.options import Options
from benchmarks.questions import SHARED
from benchmarks.solving import Record
from benchmarks.tables import Target

_DIGITS, _RADIUS, _LIMIT = 25, 0.03, 20.0


def measure(options: Options) -> Iterator[Record]:
    model, limit = SHARED / "data" / images.NETWORKS["mnistfc 256x2"], options.limit(_LIMIT)
    network, digits = verifier.load(model), images.digits().rows
    for number in options.some(range(_DIGITS)):
        data = verifier.Data(digits[number : number + 1], bounds=(0, 1))
        result = verifier.verify_local(network, data, delta=_RADIUS, timeout=limit)
        ranked = np.argsort(-network(data.rows)[0], kind="stable").tolist()
        label, ours = ranked[0], solving.brief(result)
        theirs = _by_marabou(layers_of(onnx.load(model)), digits[number], ranked, limit)
        # If the verdicts conflict then one of the tools is wrong, so flag the row for inspection.
        ours["wrong"] = theirs is not None and {ours["verdict"], theirs["verdict"]} == {"holds", "violated"}
        yield {"name": str(number), "label": label, "ours": ours, "marabou": theirs}


def _by_marabou(layers: list[Layer], digit: Array, ranked: list[int], limit: float) -> Record | None:
    """Ask Marabou, for each other label from the runner-up down, whether it can overtake the predicted label."""
    spent, (weights, bias) = 0.0, layers[-1]
    with tempfile.TemporaryDirectory() as folder:
        model, claim = Path(folder, "lead.nnet"), Path(folder, "digit.txt")
        sides = ((">=", (digit - _RADIUS).clip(0, 1)), ("<=", (digit + _RADIUS).clip(0, 1)))
        bounds = (f"x{i} {relation} {end:.17f}\n" for relation, ends in sides for i, end in enumerate(ends))
        claim.write_text("".join(bounds) + "y0 >= 0\n")
        for rival in ranked[1:]:
            lead = weights[:, [rival]] - weights[:, ranked[:1]], bias[[rival]] - bias[ranked[:1]]
            model.write_text(marabou_files.nnet([*layers[:-1], lead]))
            if (found := marabou_files.solve(model, claim, limit - spent)) is None:
                return None
            spent += found["seconds"]
            if found["outcome"] != "holds":
                break
    return found and found | {"seconds": spent, "limit": limit}


def line(row: Record) -> dict[str, str]:
    cells = {"Digit": row["name"], "Label": str(row["label"]), "Verdict": row["ours"]["verdict"]}
    return cells | tables.against_marabou(row)


def targets(rows: Sequence[Record]) -> list[Target]:
    claim = "agrees with Marabou wherever both decide"
    if not all(row["marabou"] for row in rows):
        return [Target(claim, "Marabou is not installed", None)]
    ours, theirs = (
        {row["name"] for row in rows if row[tool]["verdict"] != "unknown"} for tool in ("ours", "marabou")
    )
    agreed = len(ours & theirs) - sum(row["ours"]["wrong"] for row in rows)
    decided = f"of {len(rows)} digits it decides {len(ours)}, and Marabou {len(theirs)}"
    measured = f"{agreed} of {len(ours & theirs)}; {decided}"
    return [Target(claim, measured, agreed == len(ours & theirs) if ours & theirs else None)]
