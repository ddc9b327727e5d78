"""Runs VNN-COMP's ACAS Xu instances: against Marabou, in deployed arithmetic, and for one's unsafe share."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median

import verifier
from benchmarks import questions, solving, tables
from benchmarks.baselines import marabou_files
from benchmarks.options import Options
from benchmarks.questions import SHARED
from benchmarks.solving import Record
from benchmarks.tables import Target

_LIMIT, _SHARE_LIMIT = 116.0, 15.0
_SHARE = 0.01435  # so close to the true unsafe share that the bounds never decide the question


def measure(options: Options) -> Iterator[Record]:
    cases = list(questions.cases("vnncomp"))
    verifier.verify_spec(*files(cases[0]))  # loads the kernel
    for case in options.some(cases, 2):
        model, specification = files(case)
        result = verifier.verify_spec(verifier.load(model), specification, timeout=options.limit(_LIMIT))
        ours = solving.brief(result)
        ours["wrong"] = ours["verdict"] not in ("unknown", case["expect"])
        theirs = marabou_files.solve(model, specification, options.marabou_limit(ours["seconds"]))
        name = case["name"].removeprefix("acas-")
        yield {"name": name, "expect": case["expect"], "ours": ours, "marabou": theirs}


def files(case: Record) -> tuple[Path, Path]:
    model, specification = map(Path, case["args"][1:3])
    return model, specification


def line(row: Record) -> dict[str, str]:
    return {"Instance": row["name"], "Verdict": row["ours"]["verdict"]} | tables.against_marabou(row)


def targets(rows: Sequence[Record]) -> list[Target]:
    found = [_enough_decided(rows, 183)]
    claim = "a lower median time than Marabou"
    if not all(row["marabou"] for row in rows):
        return [*found, Target(claim, "Marabou is not installed", None)]
    ours, theirs = (median(row[tool]["seconds"] for row in rows) for tool in ("ours", "marabou"))
    measured = f"{_median(rows, 'ours')} against {_median(rows, 'marabou')}"
    return [*found, Target(claim, measured, ours < theirs)]


def _enough_decided(rows: Sequence[Record], least: int) -> Target:
    decided, longest = _decided(rows, "ours"), max(row["ours"]["seconds"] for row in rows)
    measured = f"{decided} of {len(rows)}; longest {tables.duration(longest)}"
    return Target(f"at least {least} of the 186 decided within 116 s", measured, decided >= least)


def _decided(rows: Sequence[Record], tool: str) -> int:
    return sum(bool(row[tool]) and row[tool]["verdict"] == row["expect"] for row in rows)


def _median(rows: Sequence[Record], tool: str) -> str:
    """Format a tool's median time. Timed-out runs count as their limit, with "over" if that lowers the median."""
    if not all(row[tool] for row in rows):
        return "not installed"
    runs = [row[tool] for row in rows]
    least: float = median(run["seconds"] for run in runs)
    most: float = median(float("inf") if run["verdict"] == "unknown" else run["seconds"] for run in runs)
    return "over " * (most > least) + tables.duration(least)


def deployed(options: Options) -> Iterator[Record]:
    cases = list(questions.cases("vnncomp"))
    verifier.verify_spec(*files(cases[0]), arithmetic="deployed")  # loads the kernel
    for case in options.some(cases, 2):
        model, specification = files(case)
        limit = options.limit(_LIMIT)
        ours = solving.brief(verifier.verify_spec(model, specification, arithmetic="deployed", timeout=limit))
        ours["wrong"] = ours["verdict"] not in ("unknown", case["expect"])
        yield {"name": case["name"].removeprefix("acas-"), "expect": case["expect"], "ours": ours}


def deployed_line(row: Record) -> dict[str, str]:
    run = row["ours"]
    cost = {"Time": tables.duration(run["seconds"]), "Boxes": f"{run['cells']:,}"}
    return {"Instance": row["name"], "Verdict": run["verdict"]} | cost


def deployed_targets(rows: Sequence[Record]) -> list[Target]:
    return [_enough_decided(rows, 180)]


def share(options: Options) -> Iterator[Record]:
    folder = SHARED / "data/nets/acasxu"
    files = verifier.load(folder / "ACASXU_run2a_4_3_batch_2000.onnx"), folder / "prop_2.vnnlib"
    verifier.verify_spec(*files, eps=_SHARE, require="proof", timeout=0.5)  # loads the kernel
    for workers in options.some((2, 1)):
        limit = options.limit(_SHARE_LIMIT)
        result = verifier.verify_spec(*files, eps=_SHARE, require="proof", timeout=limit, workers=workers)
        yield {"name": f"{workers}", "ours": solving.brief(result)}


def share_line(row: Record) -> dict[str, str]:
    run = row["ours"]
    return {
        "Cores": row["name"],
        "Time": tables.duration(run["seconds"]),
        "Proved bounds": f"{run['lower']:.5f} to {run['upper']:.5f}",
        "Width": tables.number(run["upper"] - run["lower"]),
        "Boxes": f"{run['cells']:,}",
        "Samples": str(run["samples"]),
    }


def share_targets(rows: Sequence[Record]) -> list[Target]:
    widths = [row["ours"]["upper"] - row["ours"]["lower"] for row in rows]
    parts = (f"{tables.number(width)} on {row['name']}" for width, row in zip(widths, rows, strict=True))
    measured = f"{'; '.join(parts)} of the cores"
    met = max(widths) < 0.005 and not any(row["ours"]["samples"] for row in rows)
    return [Target("bounds narrower than 0.005 within 15 s, without sampling", measured, met)]
