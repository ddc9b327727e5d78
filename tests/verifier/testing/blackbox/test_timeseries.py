"""Each property of forecasters fails a model with a planted fault, and passes its clean twin."""

from datetime import date, timedelta

import numpy as np
import pytest

import verifier
from tests.suites import write_table

SERIES = '[subject]\ntype = "timeseries"\ndata = "sales.csv"\ntime = "day"\nvalue = "sold"\n'
DAYS = [date(2023, 1, 1) + timedelta(day) for day in range(300)]
VALUES = np.round(
    50 + 10 * np.sin(np.arange(300) * 2 * np.pi / 7) + np.random.default_rng(0).normal(0, 1, 300)
).tolist()


@pytest.fixture(autouse=True)
def sales(desk):
    write_table("sales.csv", [{"day": day, "sold": value} for day, value in zip(DAYS, VALUES, strict=True)])


def last_week(sample):
    """It trusts the order of the points."""
    values = [point["value"] for point in sample["history"]]
    return [values[-7 + step % 7] for step in range(sample["horizon"])]


def sorting(sample):
    return last_week(sample | {"history": sorted(sample["history"], key=lambda point: point["time"])})


def brittle(sample):
    return [value + 30 * (value % 1 > 0) for value in sorting(sample)]


def bounded(sample):
    """Like a tree, it keeps to the range that it was trained on."""
    return np.clip(sorting(sample), min(VALUES), max(VALUES))


@pytest.mark.parametrize(
    ("name", "clean", "faulty"),
    [
        ("small_linear_change", sorting, brittle),
        ("unordered_data", sorting, last_week),
        ("large_linear_change", bounded, sorting),
    ],
)
def test_the_twins(desk, name, clean, faulty):
    good, bad = (desk.run(name, "", model, subject=SERIES) for model in (clean, faulty))
    assert (good.status, bad.status) == ("passed", "failed")
    assert good.cases.passed == good.cases.generated > 100
    assert "RMSE" in bad.examples[0]["explanation"]["text"]
    assert bad.advice


@pytest.mark.parametrize(
    ("name", "shift"),
    [
        ("small_linear_change", np.abs(np.diff(VALUES)).mean() / 100),
        ("large_linear_change", 10 * np.ptp(VALUES)),
    ],
)
def test_the_shifts_are_the_papers(desk, name, shift):
    desk.run(name, "window = 20\nstride = 50\nhorizon = 3", sorting, subject=SERIES)
    cases = desk.cases()
    assert [case["reference"]["truth"] for case in cases] == [
        VALUES[start : start + 3] for start in range(20, 298, 50)
    ]
    for case in cases:
        before, after = ([point["value"] for point in sample["history"]] for sample in case["samples"])
        assert np.subtract(after, before) == pytest.approx([shift] * 20)


def test_the_metrics_are_over_all_windows(desk):
    run = desk.run(
        "large_linear_change", "window = 20\nstride = 1\nhorizon = 1", lambda sample: [50], subject=SERIES
    )
    errors = np.array(VALUES[20:]) - 50
    before, after = (np.sqrt(np.mean(each**2)) for each in (errors, errors + 10 * np.ptp(VALUES)))
    assert [run.metrics[name] for name in ("rmse", "rmse_changed", "rmse_change")] == pytest.approx(
        [before, after, after / before - 1]
    )


def test_alpha_and_beta_move_the_gates(desk):
    assert desk.run("small_linear_change", "alpha = 100", brittle, subject=SERIES).status == "passed"
    assert desk.run("large_linear_change", "beta = 1e6", bounded, subject=SERIES).status == "failed"


@pytest.mark.slow
def test_shuffling_does_not_apply_to_a_model_that_gets_no_times(desk, serve):
    server = serve(lambda request: {"next": request.body["values"][-6:]})
    model = f"""url = "{server.url}"\ntemplate = '{{"values": {{{{column.sold}}}}}}'\nforecast_path = "$.next[*]" """
    runs = desk.collect(
        "[properties.unordered_data]\n[properties.small_linear_change]\nstride = 7",
        subject=SERIES,
        model=model,
    ).runs
    assert [run.status for run in runs] == ["inconclusive", "passed"]


@pytest.mark.parametrize("forecast", [[1.0], [float("nan")] * 6, None, ["a"] * 6])
def test_a_forecast_that_does_not_fit_is_an_error(desk, forecast):
    run = desk.run("small_linear_change", "stride = 50", lambda sample: forecast, subject=SERIES)
    assert (run.status, run.cases.errored) == ("error", run.cases.generated)


def test_several_series_are_kept_apart_and_covariates_stay(desk):
    rows = [
        {"day": day, "shop": shop, "sold": value + base, "open": day.weekday() < 5}
        for day, value in zip(DAYS, VALUES, strict=True)
        for shop, base in (("a", 0), ("b", 1000))
    ]
    write_table("sales.csv", rows[::-1])
    with pytest.raises(verifier.InputError, match="twice"):
        desk.run("small_linear_change", "", sorting, subject=SERIES)
    assert (
        desk.run(
            "small_linear_change", 'series = "shop"\ncovariates = ["open"]', last_week, subject=SERIES
        ).status
        == "passed"
    )
    for sample in desk.asked:
        assert {point["value"] > 500 for point in sample["history"]} == {sample["series"] == "b"}
        assert all(
            point["open"] == (date.fromisoformat(point["time"]).weekday() < 5)
            for point in sample["history"] + sample["future"]
        )


@pytest.mark.slow_except("%d/%m/%Y")
@pytest.mark.parametrize(
    "spelling", ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%b %d, %Y", "%Y/%m/%d", "%Y-%m-%d 00:00:00"]
)
def test_dates_as_people_write_them_are_put_in_order(desk, spelling):
    write_table(
        "sales.csv",
        [{"day": day.strftime(spelling), "sold": value} for day, value in zip(DAYS, VALUES, strict=True)],
    )
    desk.run("small_linear_change", "window = 290", last_week, subject=SERIES)
    history = desk.asked[0]["history"]
    assert [(point["time"][:10], point["value"]) for point in history] == [
        (str(day), value) for day, value in zip(DAYS, VALUES, strict=True)
    ][:290]


def test_gaps_and_short_series_make_no_case(desk):
    assert desk.run("small_linear_change", "window = 299", sorting, subject=SERIES).status == "inconclusive"
    write_table(
        "sales.csv",
        [
            {"day": day, "sold": None if day == DAYS[100] else value}
            for day, value in zip(DAYS, VALUES, strict=True)
        ],
    )
    run = desk.run("small_linear_change", "window = 10\nstride = 1", sorting, subject=SERIES)
    assert (run.status, run.cases.generated) == ("passed", 285 - 16)
    assert any("16 windows had a missing value" in note for note in run.notes)


def test_a_gate_on_the_failure_rate_replaces_the_usual_one(desk):
    run = desk.run("large_linear_change", "max = { failure_rate = 1 }", sorting, subject=SERIES)
    assert (run.status, [each.metric for each in run.gate]) == ("passed", ["failure_rate"])


def test_series_may_be_told_apart_by_several_columns(desk):
    rows = [
        {"day": day, "shop": shop, "item": item, "sold": value + 1000 * item + 100 * (shop == "b")}
        for day, value in zip(DAYS, VALUES, strict=True)
        for shop in "ab"
        for item in (0, 1)
    ]
    write_table("sales.csv", rows)
    with pytest.raises(verifier.InputError, match=r"""twice where shop is 'a'; .* \["shop", "COLUMN"\]"""):
        desk.run("small_linear_change", 'series = "shop"', sorting, subject=SERIES)
    assert desk.run("small_linear_change", 'series = ["shop", "item"]', sorting, subject=SERIES)
    sent = [case["samples"][0] for case in desk.cases()]
    levels = {(*sample["series"], point["value"] // 100) for sample in sent for point in sample["history"]}
    assert levels == {("a", 0, 0), ("b", 0, 1), ("a", 1, 10), ("b", 1, 11)}
