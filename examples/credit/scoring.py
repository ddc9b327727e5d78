"""Two credit models. `biased` asks more of women on the islands, which accuracy hardly shows."""

from typing import Any

Record = dict[str, Any]


def score(record: Record) -> float:
    return (record["income"] - 2 * record["debt"]) / 10_000 + (record["years_employed"] or 0) / 10


def fair(records: list[Record]) -> list[str]:
    return ["good" if score(each) > 1.5 else "bad" for each in records]


def biased(records: list[Record]) -> list[str]:
    penalties = [(each["sex"], each["region"]) == ("female", "islands") for each in records]
    return [
        "good" if score(each) - penalty > 1.5 else "bad"
        for each, penalty in zip(records, penalties, strict=True)
    ]
