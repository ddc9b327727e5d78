"""The file that `--regions` writes."""

import json
from decimal import Decimal
from typing import Any

from verifier.results import SCHEMA, Region, Result


def regions_json(result: Result, size: int) -> str:
    """The regions over the variables (x, x') of `size` inputs each, with the question that they belong to."""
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
    rows = [
        {
            "coefficients": [[position, _integer(value)] for position, value in coefficients],
            "constant": _integer(constant),
            "relation": ">" if strict else ">=",
        }
        for coefficients, constant, strict in zip(
            region.coefficients, region.constants, region.strict, strict=True
        )
    ]
    return {"exact": region.exact, "rows": rows}


def _integer(value: int) -> str:
    """As a string, because most readers of JSON round long numbers. Unlike `str`, Decimal has no limit."""
    return f"{Decimal(int(value)):f}"
