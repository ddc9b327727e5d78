"""Synthetic rows follow the data, and the what-if conditions."""

import numpy as np
import pytest
from scipy.stats import ks_2samp

import verifier
from tests.suites import TABLE, people, write_table


def drawn(desk, what_if="", count=6000):
    run = desk.run(
        "group_discrimination",
        f'protected = ["region"]\ncases = {count}',
        subject=f"{TABLE}[what_if]\n{what_if}",
    )
    assert run.status != "error", run.message
    return desk.cases()[0]["samples"]


def column(rows, name):
    return [row[name] for row in rows]


def share(rows, name, value):
    return column(rows, name).count(value) / len(rows)


def test_margins_dependence_and_gaps_are_those_of_the_data(desk):
    real, made = people(1500), drawn(desk)
    for name in ("age", "income"):
        assert ks_2samp(column(real, name), column(made, name)).statistic < 0.03
    for name, value in (("region", "west"), ("sex", "male"), ("debt", None)):
        assert share(made, name, value) == pytest.approx(share(real, name, value), abs=0.02)
    correlations = [np.corrcoef(column(rows, "age"), column(rows, "income"))[0, 1] for rows in (real, made)]
    assert correlations[1] == pytest.approx(correlations[0], abs=0.15)
    assert {(row["age"], row["band"]) for row in made} <= {(row["age"], row["band"]) for row in real}
    copies = {tuple(row.values())[:-1] for row in real}
    assert np.mean([tuple(row.values()) in copies for row in made]) < 0.2


def test_a_range_takes_the_columns_that_depend_on_it_along(desk):
    made = drawn(desk, "age = { min = 18, max = 25 }")
    assert (set(column(made, "age")), set(column(made, "band"))) == (set(range(18, 26)), {"young"})
    real = [row for row in people(1500) if row["age"] <= 25]
    assert np.mean(column(made, "income")) == pytest.approx(np.mean(column(real, "income")), abs=2)


def test_fixed_values_ranges_and_shares_hold_together(desk):
    made = drawn(
        desk,
        'band = "senior"\nincome = { max = 45 }\nsex = { shares = { female = 0.8, male = 0.2 } '
        "}\nregion = { shares = { west = 0.5 } }",
    )
    assert set(column(made, "band")) == {"senior"}
    assert max(column(made, "income")) <= 45
    assert (share(made, "sex", "female"), share(made, "region", "west")) == pytest.approx(
        (0.8, 0.5), abs=0.005
    )


@pytest.mark.slow
def test_a_range_beyond_the_data_is_obeyed_with_a_note(desk):
    made = drawn(desk, "income = { min = 200, max = 300 }")
    assert 200 <= min(column(made, "income")) < max(column(made, "income")) <= 300
    assert "few or no rows" in desk.verify("runs show").out


@pytest.mark.slow_except("individual_discrimination")
@pytest.mark.parametrize("name", ["individual_discrimination", "adversarial_robustness"])
def test_the_rows_of_spread_cases_obey_too(desk, name):
    what_if = "[what_if]\nage = { min = 30, max = 40 }\nsex = { shares = { female = 0.9, male = 0.1 } }"
    desk.run(name, subject=f'{TABLE}protected = ["sex"]\n{what_if}')
    cases = desk.cases()
    assert all(30 <= sample["age"] <= 40 for case in cases for sample in case["samples"])
    assert share([case["samples"][0] for case in cases], "sex", "female") == pytest.approx(0.9, abs=0.02)


@pytest.mark.parametrize(
    ("what_if", "cause"),
    [
        ("agee = 30", "did you mean 'age'"),
        ('sex = "Female"', "did you mean 'female'"),
        ("age = { min = 50, max = 40 }", "no value lies between"),
        ("sex = { min = 1 }", "a column of numbers"),
        ("sex = { shares = { female = 0.8, male = 0.8 } }", "add up to 1.6"),
        ('age = { max = 25 }\nband = "senior"', "no row meets"),
        ('outcome = "good"', "not an input"),
        ("age = 2024-01-01", "in quotes"),
    ],
)
def test_conditions_that_cannot_be_met_are_refused(desk, what_if, cause):
    with pytest.raises(verifier.InputError, match=cause):
        drawn(desk, what_if)


def test_the_seed_fixes_the_cases(desk):
    def cases(seed):
        desk.run("adversarial_robustness", "cases = 50", top=f"seed = {seed}")
        return [case["samples"] for case in desk.cases()]

    assert cases(1) == cases(1) != cases(2)


@pytest.mark.slow_except("1")
@pytest.mark.parametrize("count", [1, 2, 3, 7])
def test_a_tiny_table_breaks_nothing(desk, count):
    write_table("train.csv", [row | {"debt": 5} for row in people(count)])
    names = ("correctness", "group_discrimination", "individual_discrimination", "adversarial_robustness")
    runs = desk.collect(
        "".join(f"[properties.{name}]\n" for name in names),
        subject=TABLE + 'protected = ["sex"]\nheader = true',
    ).runs
    assert [run.message for run in runs if run.status == "error"] == []


@pytest.mark.parametrize("shares", ["middle = 0", "middle = 0.5", "senior = 0.5"])
def test_shares_that_a_linked_range_rules_out_are_refused(desk, shares):
    with pytest.raises(verifier.InputError, match="go together"):
        desk.collect(
            "[properties.adversarial_robustness]\n[what_if]\nage = { min = 40, max = 50 }\n"
            f"band = {{ shares = {{ {shares} }} }}"
        )
