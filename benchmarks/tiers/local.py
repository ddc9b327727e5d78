"""Local robustness of MNIST digits, against Marabou."""

import tempfile
from collections.abc import Iterator, Sequence
from decimal import Decimal
from pathlib import Path

import verifier
from benchmarks import images, solving, tables
from benchmarks.baselines import marabou_files
from benchmarks.networks import Array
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
        label, ours = int(network(data.rows).argmax()), solving.brief(result)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "digit.vnnlib")
            path.write_text(_specification(digits[number], label, network.output_size))
            theirs = marabou_files.solve(model, path, limit)
        # Or Marabou is: either way, someone must look.
        ours["wrong"] = theirs is not None and {ours["verdict"], theirs["verdict"]} == {"holds", "violated"}
        yield {"name": str(number), "label": label, "ours": ours, "marabou": theirs}


def _specification(digit: Array, label: int, outputs: int) -> str:
    lines = [
        f"(declare-const {side}_{i} Real)"
        for side, n in (("X", len(digit)), ("Y", outputs))
        for i in range(n)
    ]
    for relation, ends in ((">=", digit - _RADIUS), ("<=", digit + _RADIUS)):
        lines += [
            f"(assert ({relation} X_{i} {Decimal(repr(end)):f}))"
            for i, end in enumerate(ends.clip(0, 1).tolist())
        ]
    rivals = " ".join(f"(and (>= Y_{rival} Y_{label}))" for rival in range(outputs) if rival != label)
    return "\n".join([*lines, f"(assert (or {rivals}))", ""])


def line(row: Record) -> dict[str, str]:
    return {
        "Digit": row["name"],
        "Label": str(row["label"]),
        "Verdict": row["ours"]["verdict"],
    } | tables.against_marabou(row)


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
