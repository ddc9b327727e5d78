"""Converts results to the files that commands write, such as counterexamples, regions and VNN-COMP results."""

import io
import json
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import numpy as np

from frontends.data.dataset import Examples
from verifier.api.reading import Reading
from verifier.report import junit
from verifier.report.wording.tensors import positions_of
from verifier.results import SCHEMA, Region, Result


def contents(reading: Reading) -> dict[str, Callable[[Any], str | bytes | None]]:
    """For each output-file option, return a function that makes the file's content from a result (None: no file)."""
    return {
        "junit": junit,
        "counterexamples": _counterexamples_npz,
        "certificate": lambda result: result.certificate or "",
        "regions": lambda result: regions_json(result, reading.network.input_size),
        "result_file": competition_result,
        "save": lambda coverage: coverage.state or None,
        "subset": lambda coverage: _chosen_rows(vars(reading.request)["data"], coverage.subset),
        "witnesses": lambda coverage: npy_file(coverage.witnesses) if coverage.reachable else None,
    }


def npy_file(array: Any) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def _counterexamples_npz(result: Result) -> bytes:
    """Return the counterexamples as a .npz file. If there are none, return an empty one, to replace any stale file."""
    buffer = io.BytesIO()
    np.savez_compressed(buffer, **(result.counterexamples or {}), schema=np.array(SCHEMA))
    return buffer.getvalue()


def _chosen_rows(examples: Examples, rows: tuple[int, ...] | None) -> bytes | None:
    if rows is None:
        return None
    parts, start = [], 0
    for batch in examples.read(256):
        parts.append(batch[np.isin(start + np.arange(len(batch)), rows)])
        if (start := start + len(batch)) > max(rows, default=0):
            break
    return npy_file(examples.form.stored(np.concatenate(parts)))


def competition_result(result: Result) -> str:
    """Return the verdict in VNN-COMP's format. It is `sat` only if onnxruntime confirms the counterexample."""
    found = result.counterexample
    if result.verdict == "violated" and found and found.replays and found.y_runtime:
        x, y = ([f"{Decimal(repr(value)):f}" for value in values] for values in (found.x, found.y_runtime))
        tensors = result.question.get("specification", {}).get("tensors")
        return f"sat\n{_by_tensor(tensors, x, y) if tensors else _by_scalar(x, y)}\n"
    if result.verdict == "holds":
        return "unsat\n"
    return "timeout\n" if result.stopped == "timeout" else "unknown\n"


def _by_scalar(x: list[str], y: list[str]) -> str:
    """Format the assignment of VNN-LIB 1, a list of (variable value) pairs."""
    sides = (("X", x), ("Y", y))
    return "(" + "\n".join(f"({name}_{i} {v})" for name, values in sides for i, v in enumerate(values)) + ")"


def _by_tensor(tensors: list[dict[str, Any]], x: list[str], y: list[str]) -> str:
    """Format the assignment of VNN-LIB 2: each tensor's declaration, and then its entries in row-major order."""
    lines = []
    for tensor in tensors:
        shape, values = tensor["shape"], x if tensor["role"] == "input" else y
        lines.append(f"{tensor['name']} {tensor['type']} [{','.join(map(str, shape))}]")
        lines += [values[position] for position in positions_of(tensor)]
    return "\n".join(lines)


def regions_json(result: Result, size: int) -> str:
    """Return as JSON the polyhedra that enclose the violating input pairs (x, x'). The model has `size` inputs."""
    if result.regions is None:
        raise ValueError("the result holds no regions")
    document = {
        "schema": SCHEMA,
        "variables": [f"{copy}[{i}]" for copy in ("x", "x_prime") for i in range(size)],
        "question": result.question,
        "model": result.model,
        "regions": [_region(region) for region in result.regions],
    }
    return json.dumps(document, allow_nan=False) + "\n"


def _region(region: Region) -> dict[str, Any]:
    rows = []
    for terms, constant, strict in zip(region.coefficients, region.constants, region.strict, strict=True):
        coefficients = [[position, _integer(value)] for position, value in terms]
        relation = ">" if strict else ">="
        rows.append({"coefficients": coefficients, "constant": _integer(constant), "relation": relation})
    return {"exact": region.exact, "rows": rows}


def _integer(value: int) -> str:
    """Format an integer of any length as a string (`str` has a digit limit), since JSON readers round long numbers."""
    return f"{Decimal(int(value)):f}"
