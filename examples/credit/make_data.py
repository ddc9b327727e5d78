"""Writes train.csv and test.csv: made-up applications for a loan, and whether each was repaid."""

import csv
from pathlib import Path

import numpy as np

COLUMNS = ("sex", "age", "age_band", "region", "income", "debt", "years_employed", "outcome")


def application(rng: np.random.Generator) -> list[object]:
    age = int(np.clip(rng.gamma(5, 5) + 17, 18, 80))
    band = "young" if age < 30 else "middle" if age < 55 else "senior"
    income = int(round(rng.lognormal(10.1 + 0.012 * min(age, 55), 0.35), -2))
    debt = int(round(income * rng.beta(2, 5), -2))
    years = int(rng.uniform(0, age - 17) * 0.7)
    repaid = (income - 2 * debt) / 10_000 + years / 10 + rng.normal(0, 0.4) > 1.5
    region = rng.choice(["north", "south", "east", "islands"], p=[0.4, 0.3, 0.24, 0.06])
    known_years = years if rng.random() > 0.04 else ""
    return [
        rng.choice(["female", "male"]),
        age,
        band,
        region,
        income,
        debt,
        known_years,
        "good" if repaid else "bad",
    ]


if __name__ == "__main__":
    generator = np.random.default_rng(0)
    for name, count in (("train.csv", 1000), ("test.csv", 300)):
        with Path(__file__).with_name(name).open("w", newline="") as file:
            rows = [application(generator) for _ in range(count)]
            csv.writer(file, lineterminator="\n").writerows([COLUMNS, *rows])
