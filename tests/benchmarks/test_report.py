"""Results become targets and tables that say what was measured, and what was not."""

import re

import pytest

from benchmarks import race, report, results, solving
from benchmarks.options import Options
from benchmarks.tiers import TIERS


def row(verdict="holds", projected=None, wrong=False):
    ours = {"verdict": verdict, "seconds": 2.0, "projected": projected, "wrong": wrong}
    return {"name": "a", "ours": ours, "monte_carlo": {"seconds": 100.0, "extrapolated": True}}


@pytest.mark.parametrize(
    ("record", "measured", "met"),
    [(row(), "50†", True), (row("unknown", 25.0), "4††", False), (row("unknown"), "under 50", False)],
)
def test_a_run_that_was_cut_off_is_not_counted_as_done(record, measured, met):
    assert race.speed_targets([record], 5)[0][1:] == (f"{measured}, on 1 of the 15 networks", met, True)


def test_a_time_is_projected_from_the_second_half_of_a_run():
    trace = [[t, 0.0, 1e-6 / max(t - 3, 0.01)] for t in range(1, 11)]
    assert solving.projected_seconds(trace, 1e-9) == pytest.approx(1003)
    in_mid_round = [*trace, [30, 0.0, trace[-1][2]]]
    assert solving.projected_seconds(in_mid_round, 1e-9) == pytest.approx(1023)
    assert solving.projected_seconds([[1.0, 0.0, 0.1], [3.0, 0.0, 0.1]], 1e-9) is None


def test_a_wrong_verdict_reaches_the_table_of_targets(tmp_path):
    results.save(tmp_path, "tight", [row(), row(wrong=True)], Options(), 1.0)
    assert "| no wrong verdict | 1 | **missed** |" in report.summaries(results.load(tmp_path))


def test_the_page_summarises_each_tier_once_and_is_up_to_date():
    page = report.PAGE.read_text()
    assert sorted(" ".join(re.findall("<!-- begin (.+) -->", page)).split()) == sorted([*TIERS, "machine"])
    assert report.filled(page, results.load(results.FOLDER)) == page


def test_only_the_marked_sections_are_rewritten(tmp_path):
    results.save(tmp_path, "wide", [row()], Options(), 1.0)
    page = "before\n<!-- begin tight wide -->\nstale\n<!-- end -->\nafter"
    lines = report.filled(page, results.load(tmp_path)).splitlines()
    assert (lines[0], lines[-1], "stale" in lines) == ("before", "after", False)
    assert "1 of 1 decided; runs take 2 s; Monte Carlo takes 100 s†, or 50† times as long" in lines[5]


def test_every_saved_row_can_be_printed():
    for name, result in results.load(results.FOLDER).items():
        assert len({tuple(TIERS[name].line(each)) for each in result["rows"]}) == 1, name
