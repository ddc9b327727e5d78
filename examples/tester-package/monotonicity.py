"""A tester in a package: more of a good thing must not cost the favourable label. It imports nothing of probverify."""

import random
from collections.abc import Callable, Iterator
from typing import Any

Json = dict[str, Any]

declaration = {
    "schema": 1,
    "name": "monotonicity",
    "subject": "tabular",
    "description": "Raising a column never turns the favourable label into another.",
    "parameters": [
        {
            "name": "rising",
            "type": "column",
            "required": True,
            "description": "The column of which more is better.",
        },
        {
            "name": "favourable",
            "type": "value",
            "required": True,
            "description": "The label that people want.",
        },
        {
            "name": "cases",
            "type": "integer",
            "default": 500,
            "least": 1,
            "description": "The most rows to try.",
        },
    ],
    "metrics": [{"name": "least_rise", "description": "The smallest rise that cost the label."}],
    "samples": ["row", "raised row"],
    "reference": {"rise": "What was added to the column."},
    "advice": "Train the model with a monotonic constraint on the column.",
}


def generate(task: Json, data: Json, predict: Callable[[list[Json]], list[Json]]) -> Iterator[Json]:
    """Only a row that has the favourable label can lose it."""
    given, rng = task["parameters"], random.Random(task["seed"])
    column = given["rising"]
    rows = [row for row in data["data"]["samples"] if row[column] is not None]
    values = [row[column] for row in rows]
    rows = rng.sample(rows, min(given["cases"], len(rows)))
    for row, prediction in zip(rows, predict(rows), strict=True):
        higher = max(rng.choices(values, k=4))
        if prediction.get("label") == given["favourable"] and higher > row[column]:
            yield {"samples": [row, row | {column: higher}], "reference": {"rise": higher - row[column]}}


def judge(task: Json, cases: list[Json]) -> Iterator[Json]:
    column, favourable = task["parameters"]["rising"], task["parameters"]["favourable"]
    for case in cases:
        before, after = (each["label"] for each in case["predictions"])
        if before == favourable != after:
            text = f"Raising {column} by {case['reference']['rise']:g} turns {before} into {after}."
            yield {"outcome": "failed", "explanation": text, "lessons": [[1, favourable]]}
        else:
            yield {"outcome": "passed"}


def measure(task: Json, cases: list[Json]) -> Json:
    rises = [case["reference"]["rise"] for case in cases if case["outcome"] == "failed"]
    return {"least_rise": min(rises, default=None)}
