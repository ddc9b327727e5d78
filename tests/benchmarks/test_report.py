"""Results become targets and tables that say what was measured, and what was not."""

import re

import pytest

from benchmarks import machine, race, report, results, solving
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
    assert "| no wrong verdict | 1 | **missed** |" in report.targets(results.load(tmp_path))


def test_a_run_on_some_networks_keeps_only_comparable_records_of_the_others(tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "commit", lambda: "abc")
    rows = [row() | {"name": name} for name in ("1_1/holds", "1_5/holds")]
    results.save(tmp_path, "tight", rows, Options(), 1.0)
    assert results.of_other_networks(tmp_path, "tight", Options(networks=["1_5"])) == rows[:1]
    assert results.of_other_networks(tmp_path, "tight", Options(networks=["1_5"], cap=3)) == []
    assert results.of_other_networks(tmp_path, "tight", Options()) == []
    monkeypatch.setattr(machine, "commit", lambda: "abc" + machine.CHANGED)
    results.save(tmp_path, "tight", rows, Options(), 1.0)
    assert results.of_other_networks(tmp_path, "tight", Options(networks=["1_5"])) == []


def test_the_page_has_a_section_for_each_tier_and_keeps_its_prose():
    page = report.PAGE.read_text()
    assert set(TIERS) <= set(re.findall(r"<!-- begin (\S+) -->", page))
    rewritten = report.filled(page, {"wide": "a table"})
    assert "<!-- begin wide -->\n\na table\n\n<!-- end wide -->" in rewritten
    assert report.filled(rewritten, {}) == report.filled(page, {})
